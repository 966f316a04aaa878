//! The folder of one `run`, from which each splitcc in its build learns the run's options.
//!
//! It is with the user's data, since the nodes of a cluster must see it too. The library beside it stays after
//! the run, because a server that the build has started may go on naming it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use super::protocol::{ASAN_OPTION, NAMES, PROGRAM, RUN};
use super::{cmake, tally};
use crate::adopt::setup;
use crate::base::cache::{self, Key};
use crate::base::os::{self, os_str};
use crate::base::text::is_among;
use crate::base::variables::Variables;
use crate::rewrite::launch::{self, marks::RUN_OPTIONS};
use crate::rewrite::machine::Site;
use crate::rewrite::options::PolicyOptions;
use crate::rewrite::policy::RUN_FOLDER;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/intercept.so"));
const LIBRARY_START: &str = "splitcc-intercept-";
/// splitcc's own variables, as `NAME=value` with a NUL after each. It is locked for as long as the run lasts.
const VARIABLES: &str = "variables";
/// Tells which machine and container the run is in.
const MACHINE: &str = "machine";
/// The variables that hold for the whole run, even where the build clears them.
const KEPT: &str = "SPLITCC_PROFILE SPLITCC_ARCH SPLITCC_FAST SPLITCC_JOBS SPLITCC_INCREMENTAL SPLITCC_PRECOMPILE \
    SPLITCC_CHECK SPLITCC_VERBOSE GPU_TARGETS AMDGPU_TARGETS PYTORCH_ROCM_ARCH";
/// The other variables that can change what splitcc makes of a command.
const ALSO_READ: &str = "SPLITCC_RUN_OPTIONS SPLITCC_DISABLE SPLITCC_KFD_TOPOLOGY HCC_AMDGPU_TARGET HSA_OVERRIDE_GFX_VERSION* \
    HSA_XNACK ROCM_TARGET_LST ROCM_PATH HIPCC_* HIP_PLATFORM HIP_CLANG_* HIP_COMPILE_CXX_AS_HIP CCC_OVERRIDE_OPTIONS";

pub struct RunFolder {
    folder: TempDir,
    library: PathBuf,
    _lock: File,
}

impl RunFolder {
    pub fn make(options: &PolicyOptions, site: Site) -> Result<Self> {
        let words = options.words();
        let has_line_break = words.iter().any(|word| word.as_encoded_bytes().contains(&b'\n'));
        ensure!(!has_line_break, "an option of `run` holds a line break; remove it");
        let options = words.join(OsStr::new("\n"));
        let library = install_library(site)?;
        for other in site.machine.list(&library.with_file_name("")) {
            let _ = File::open(other.join(VARIABLES)).map(|variables| remove_if_killed(&other, &variables));
        }
        let folder = tempfile::Builder::new().prefix("run-").tempdir_in(library.with_file_name(""))?;
        let path = |name: &str| folder.path().join(name);

        let mut kept: Variables = site.variables.iter().filter(|(name, _)| is_among(name, KEPT)).collect();
        kept.set(RUN_OPTIONS, &options);
        add_places(&mut kept, site);
        kept.set(tally::VARIABLE, path("tally"));
        fs::write(path(VARIABLES), as_text(&kept))?;
        let lock = File::options().append(true).open(path(VARIABLES))?;
        let _ = lock.lock();
        fs::write(path(MACHINE), os::process_space().unwrap_or_default())?;

        let program = setup::this_program()?;
        fs::write(path("tally"), "")?;
        cmake::write_files(folder.path(), &program, &options)?;
        os::symlink(program, path(PROGRAM))?;
        Ok(Self { folder, library, _lock: lock })
    }

    pub fn program(&self) -> PathBuf {
        self.folder.path().join(PROGRAM)
    }

    /// All that the build's variables gain. `names` are those of the policy's compilers.
    pub fn variables(&self, names: String, own: &Variables) -> Vec<(OsString, OsString)> {
        let joined =
            |parts: [Option<&OsStr>; 2]| Vec::from_iter(parts.into_iter().flatten()).join(OsStr::new(":"));
        let users_libraries = Some(without_library(own)).filter(|list| !list.is_empty());
        let mut variables = vec![
            (os_str(RUN.to_bytes()).into(), self.folder.path().into()),
            ("LD_PRELOAD".into(), joined([users_libraries.as_deref(), Some(self.library.as_ref())])),
            ("ASAN_OPTIONS".into(), joined([Some(ASAN_OPTION.as_ref()), own.get("ASAN_OPTIONS")])),
        ];
        variables.extend((!names.is_empty()).then(|| (os_str(NAMES.to_bytes()).into(), names.into())));
        // A relative path would mean something else in each of the build's folders.
        for name in ["SPLITCC_POLICY", "SPLITCC_CACHE_DIR"] {
            variables.extend(own.get(name).map(|path| (name.into(), os::working_folder().join(path).into())));
        }
        variables
    }

    /// Removes the folder, and returns what the build's commands have told it.
    pub fn end(self) -> Vec<tally::Line> {
        tally::read(&self.folder.path().join("tally"))
    }
}

/// Writes a digest of what splitcc would do to a command at this `site`, for a cache that splitcc cannot get in front
/// of. Returns the file's path even if it could not be written, since a cache that cannot read it serves nothing.
pub fn write_settings(folder: &Path, options: &PolicyOptions, site: Site) -> PathBuf {
    let counts = |name| is_among(name, KEPT) || is_among(name, ALSO_READ);
    let variables: Variables = site.variables.iter().filter(|&(name, _)| counts(name)).collect();
    let policy_file = launch::load_policy(options, site).ok().and_then(|policy| policy.file);
    let mut key = Key::new("splitcc run settings");
    key.stamp(os::THIS_PROGRAM.as_ref()).bytes(&as_text(&variables));
    key.bytes(&policy_file.and_then(|file| fs::read(file).ok()).unwrap_or_default());
    let path = folder.join(format!("settings-{}", key.finish()));
    let _ = os::replace_file(&path, key.finish().as_bytes());
    path
}

/// Where the policy and the cache are, for a command that has another folder or no home.
fn add_places(kept: &mut Variables, site: Site) {
    let policy = site.variables.get("SPLITCC_POLICY").map(|path| site.path(path));
    kept.set(RUN_FOLDER, site.folder);
    kept.set("SPLITCC_POLICY", policy.unwrap_or_default());
    kept.set("SPLITCC_CACHE_DIR", cache::location(site.variables).unwrap_or_default());
    kept.set("XDG_CONFIG_HOME", site.variables.xdg_folder("XDG_CONFIG_HOME", ".config").unwrap_or_default());
}

fn as_text(variables: &Variables) -> Vec<u8> {
    let entry = |name: &OsStr, value: &OsStr| {
        [name.as_encoded_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat()
    };
    variables.iter().flat_map(|(name, value)| entry(name, value)).collect()
}

/// Writes the library to the first place that it can be loaded from.
fn install_library(site: Site) -> Result<PathBuf> {
    ensure!(
        !LIBRARY.is_empty(),
        "`run` needs Linux on x86-64 or AArch64; use the links or the module from `splitcc setup`"
    );
    let install = |place: PathBuf| -> Result<PathBuf> {
        let has_separator = place.as_os_str().as_encoded_bytes().iter().any(|byte| b": $".contains(byte));
        ensure!(!has_separator, "LD_PRELOAD cannot hold the path {}", place.display());
        let name =
            format!("{LIBRARY_START}{}.so", &Key::new("splitcc library").bytes(LIBRARY).finish()[..16]);
        let library = cache::open_at(place)?.join(name);
        if !fs::read(&library).is_ok_and(|contents| contents == LIBRARY) {
            os::replace_file(&library, LIBRARY)
                .with_context(|| format!("cannot write {}", library.display()))?;
        }
        os::check_loadable(&library)
            .with_context(|| format!("{} is on a noexec file system", library.display()))?;
        Ok(library)
    };
    let temporary = site.path(std::env::temp_dir()).join(format!("splitcc-{}", os::user()));
    let data =
        site.variables.xdg_folder("XDG_DATA_HOME", ".local/share").map(|data| install(data.join("splitcc")));
    let installed = match data {
        Some(Err(cause)) => install(temporary).map_err(|_| cause),
        data => data.unwrap_or_else(|| install(temporary)),
    };
    installed.map_err(|cause| {
        anyhow!("the build cannot load `run`'s library: {cause:#}; set XDG_DATA_HOME to a folder of yours from which programs can run")
    })
}

/// `LD_PRELOAD` with only the user's own libraries.
pub fn without_library(variables: &Variables) -> OsString {
    let libraries =
        variables.get("LD_PRELOAD").unwrap_or_default().as_encoded_bytes().split(|&byte| byte == b':');
    let others = libraries.filter(|path| memchr::memmem::find(path, LIBRARY_START.as_bytes()).is_none());
    os::os_string(Vec::from_iter(others).join(&b':'))
}

/// Says whether the folder's `run` was killed, and so left it behind. Another machine may not see the lock.
fn remove_if_killed(folder: &Path, variables: &File) -> bool {
    let is_here =
        || fs::read_to_string(folder.join(MACHINE)).is_ok_and(|machine| Some(machine) == os::process_space());
    let is_killed = variables.try_lock_shared().is_ok() && is_here();
    is_killed && fs::remove_dir_all(folder).is_ok()
}

/// If a `run` is going on around this process, gives `variables` those of the run's that they lack, and returns its folder.
pub fn join(variables: &mut Variables) -> Option<PathBuf> {
    let folder = Path::new(variables.get(RUN.to_str().ok()?)?).to_owned();
    let file = File::open(folder.join(VARIABLES)).ok()?;
    if remove_if_killed(&folder, &file) {
        return None;
    }
    for entry in os::read_bounded(file, 1 << 20).ok()?.split(|&byte| byte == 0) {
        if let Some((name, value)) = memchr::memchr(b'=', entry).map(|equals| entry.split_at(equals))
            && value.len() > 1
            && variables.get(str::from_utf8(name).ok()?).is_none()
        {
            variables.set(os_str(name), os_str(&value[1..]));
        }
    }
    Some(folder)
}
