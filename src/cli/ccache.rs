//! Reads and adds to ccache's own settings, and stands in for a build's own ccache under `run`.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::base::cache::Key;
use crate::base::os::{self, os_str};
use crate::base::text::file_name;
use crate::base::variables::Variables;
use crate::rewrite::launch::{CannotStart, locate};
use crate::rewrite::policy::Policy;

const EXTRA_FILES: &str = "CCACHE_EXTRAFILES";
/// The start of the name of the file that tells a `run`'s objects from all others.
pub const RUNS_FILE: &str = "splitcc-settings-";

/// Its value, from ccache's files or variables.
pub fn setting(ccache: &OsStr, key: &str) -> OsString {
    let printed = Command::new(ccache).args(["-k", key]).output().map(|output| output.stdout);
    os_str(printed.unwrap_or_default().trim_ascii()).to_owned()
}

/// The variable that makes one more file a part of each object's key, beside any that the user has named.
pub fn also_hash(ccache: &OsStr, file: &OsStr) -> (&'static str, OsString) {
    let own = std::env::var_os(EXTRA_FILES).unwrap_or_else(|| setting(ccache, "extra_files_to_hash"));
    (EXTRA_FILES, if own.is_empty() { file.to_owned() } else { [&own, file].join(OsStr::new(":")) })
}

/// A ccache that the build calls by its full path runs in front of splitcc, and sees the bare build's command.
/// So it is told to hash `file` too, which gets a digest of what `run` does to commands.
pub fn keep_runs_objects_apart(file: &Path, policy: &Policy, variables: &mut Variables) -> Result<()> {
    const SETTINGS: [&str; 9] = [
        "SPLITCC_RUN_OPTIONS",
        "SPLITCC_PROFILE",
        "SPLITCC_ARCH",
        "GPU_TARGETS",
        "AMDGPU_TARGETS",
        "PYTORCH_ROCM_ARCH",
        "HCC_AMDGPU_TARGET",
        "HSA_OVERRIDE_GFX_VERSION",
        "HIPCC_COMPILE_FLAGS_APPEND",
    ];
    let mut key = Key::new("splitcc run settings 1");
    key.stamp(os::THIS_PROGRAM.as_ref()).words(SETTINGS.map(|name| variables.get(name).unwrap_or_default()));
    key.bytes(&policy.file.as_deref().map(std::fs::read).transpose()?.unwrap_or_default());
    std::fs::write(file, key.finish())?;
    let (name, value) = also_hash("ccache".as_ref(), file.as_os_str());
    variables.set(name, value);
    Ok(())
}

/// Behind splitcc, ccache sees the real command, and needs no such file.
pub fn without_runs_file(variables: &Variables) -> Option<(&'static str, OsString)> {
    let files = std::env::split_paths(variables.get(EXTRA_FILES)?)
        .filter(|path| !file_name(path.as_os_str()).starts_with(RUNS_FILE));
    Some((EXTRA_FILES, std::env::join_paths(files).ok()?))
}

/// Whether splitcc was started under this name to stand in for ccache.
pub fn is_link(own_name: &OsStr) -> bool {
    file_name(own_name) == "ccache"
}

/// The words for splitcc in front of the real ccache, if `args` start with a compiler. Any other command
/// replaces this process.
pub fn in_front_of_real(args: &[OsString]) -> Result<Vec<OsString>> {
    let (real, is_planned) = crate::rewrite::machine::here(|site| {
        (
            locate::compiler("ccache".as_ref(), true, site).program,
            site.variables.is_on(crate::rewrite::launch::PLANNED),
        )
    });
    let real = real.ok_or_else(|| CannotStart::OnlySplitcc("ccache".into()))?;
    let words = [&[real.clone().into()], args].concat();
    match args.first().is_some_and(|first| !first.as_encoded_bytes().starts_with(b"-")) && !is_planned {
        true => Ok(words),
        false => Err(CannotStart::refused(&real, &os::exec(&real, &words, &[])).into()),
    }
}
