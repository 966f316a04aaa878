//! The warning that a build's older objects were made with other targets or another profile.

use std::ffi::OsString;
use std::path::PathBuf;

use super::cmake;
use crate::base::cache::{self, Key};
use crate::base::os;
use crate::base::text::file_name;
use crate::rewrite::launch;
use crate::rewrite::machine::Site;
use crate::rewrite::options::PolicyOptions;
use crate::rewrite::plan::{CHANGED_OPTIONS, Warning};
use crate::rewrite::policy::{Policy, Severity, build};

/// `words` are the build's command. This also notes the run as the folder's last.
pub fn check(options: &PolicyOptions, policy: &Policy, words: &[OsString], site: Site) -> Option<Warning> {
    // When a folder is configured, the module removes each object that would now differ.
    if file_name(&words[0]) == "cmake" && cmake::configures(&words[1..]) {
        return None;
    }
    let mut named = words[1..].iter().take(16).map(|word| site.path(word)).chain([site.folder.to_owned()]);
    let module_folder = named
        .find(|folder| folder.join(build::MODULE_FOLDER).is_dir())
        .and_then(|folder| folder.canonicalize().ok());
    let with_module = |options: &PolicyOptions| {
        let cmake_dir = Some(build::encode_folder(module_folder.as_ref()?));
        launch::load_policy(&PolicyOptions { cmake_dir, ..options.clone() }, site).ok()
    };
    let now = with_module(options).as_ref().unwrap_or(policy).describe();
    let recorded = with_module(&PolicyOptions::default())
        .filter(|own| own.profile.is_some() || !own.arch.targets.value.is_empty());

    let folder: PathBuf = module_folder.clone().unwrap_or(site.folder.to_owned());
    let notes = cache::open(site.variables).and_then(|cache| cache::open_at(cache.join("runs"))).ok();
    let note = notes.map(|notes| notes.join(Key::new("splitcc last run").word(&folder).finish()));
    let last = note.as_ref().and_then(|note| site.read_text(note));
    if let Some(note) = note.filter(|_| last.as_ref() != Some(&now)) {
        let _ = os::replace_file(&note, now.as_bytes());
    }

    let earlier = match (
        last.filter(|last| *last != now),
        recorded.as_ref().map(Policy::describe).filter(|own| *own != now),
    ) {
        (_, Some(own)) => format!("the CMake folder {} has recorded {own}", folder.display()),
        (Some(last), None) => format!("the last `run` in {} had {last}", folder.display()),
        (None, None) => return None,
    };
    let message =
        format!("{earlier}, and this run has {now}; older objects keep theirs until you clean the build");
    let severity = Some(policy.severity(CHANGED_OPTIONS)).filter(|&severity| severity != Severity::Allow)?;
    Some(Warning { id: CHANGED_OPTIONS, message, severity })
}
