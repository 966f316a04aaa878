//! Finds the policy file, and gathers what options and variables ask for.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{files, var};
use crate::options::{Name, Options};
use crate::os;
use crate::plan;
use crate::policy::{self, Origin, Policy, PolicyFile, Requests, Sourced};

/// The policy for a command that runs in `folder`.
pub fn policy(options: &Options, folder: &Path) -> Result<Policy> {
    let text = |name| {
        let Sourced { value, origin } = setting(options, name)?;
        let value = value.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some(Sourced { value, origin })
    };
    let requests = Requests {
        profile: text(Name::Profile),
        arch: text(Name::Arch),
        build_type: text(Name::BuildType).map(|name| name.value),
        build_arch: text(Name::BuildArch),
    };
    Policy::new(find(options, folder)?.as_ref(), &requests, &plan::warning_ids())
}

/// An option, or else its variable.
pub fn setting(options: &Options, name: Name) -> Option<Sourced<OsString>> {
    let spec = name.spec();
    let (value, origin) = match options.get(name) {
        Some(value) => (value.to_owned(), spec.flag),
        None => (var(spec.variable?)?, spec.variable?),
    };
    Some(Sourced { value, origin: Origin::Named(origin) })
}

fn find(options: &Options, folder: &Path) -> Result<Option<PolicyFile>> {
    if let Some(Sourced { value, origin }) = setting(options, Name::Policy) {
        let path = folder.join(value);
        let file = File::open(&path).with_context(|| {
            format!("{}: cannot open the policy that {origin} names (correct it, or write one with `splitcc init`)", path.display())
        })?;
        return read(file, path).map(Some);
    }
    let source = options.get(Name::SourceDir).map(|source| folder.join(source));
    for start in source.as_deref().into_iter().chain([folder]) {
        for ancestor in start.ancestors() {
            let path = ancestor.join(policy::FILE_NAME);
            if let Ok(entry) = fs::symlink_metadata(&path) {
                refuse_if_planted(&path, &entry, ancestor)?;
                return read_found(path).map(Some);
            }
        }
    }
    let config =
        var("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(Path::new(&var("HOME")?).join(".config")));
    let path = config.map(|config| folder.join(config).join("splitcc/config.toml"));
    path.filter(|path| fs::symlink_metadata(path).is_ok()).map(read_found).transpose()
}

/// Anyone can leave a file in a folder such as /tmp, and a policy can add compiler flags.
fn refuse_if_planted(path: &Path, entry: &fs::Metadata, folder: &Path) -> Result<()> {
    if os::is_another_users(entry) && fs::metadata(folder).is_ok_and(|folder| os::is_world_writable(&folder))
    {
        bail!(
            "{}: refusing a policy that belongs to another user and sits in a world-writable folder; \
             remove it, or name it with --policy or SPLITCC_POLICY if you trust it",
            path.display()
        );
    }
    Ok(())
}

fn read_found(path: PathBuf) -> Result<PolicyFile> {
    let file = os::open_without_waiting(&path)
        .with_context(|| format!("{}: cannot open the policy", path.display()))?;
    ensure!(
        file.metadata()?.is_file(),
        "{}: the policy is not a regular file; replace or remove it",
        path.display()
    );
    read(file, path)
}

fn read(file: File, path: PathBuf) -> Result<PolicyFile> {
    let name = path.display();
    let bytes = files::read_bounded(file, 1024, policy::MAX_BYTES)
        .with_context(|| format!("{name}: cannot read the policy"))?;
    ensure!(
        bytes.len() <= policy::MAX_BYTES,
        "{name}: a policy may be at most {} MiB; shorten it",
        policy::MAX_BYTES >> 20
    );
    Ok(PolicyFile { path, bytes })
}
