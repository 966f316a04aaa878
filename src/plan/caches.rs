//! Keeps caches and incremental builds true to the policy.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::Context;
use super::draft::Draft;
use crate::argument::{Arg, CCACHE_SKIP, Carrier, Role, Word};
use crate::invocation::Invocation;
use crate::os::os_string;
use crate::policy::{Rules, relative};
use crate::text::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Ccache,
    Sccache,
}

impl Cache {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ccache => "ccache",
            Self::Sccache => "sccache",
        }
    }

    pub fn from_program(program: &OsStr) -> Option<Self> {
        [Self::Ccache, Self::Sccache].into_iter().find(|cache| file_name(program) == cache.name())
    }
}

/// Guarding a flag takes it out of its response file, where hipcc would not have seen it. So the command's
/// own flags are guarded before anything is decided.
pub fn prepare(draft: &mut Draft, cx: &Context) {
    if cx.cache == Some(Cache::Ccache) && draft.view().generates().is_some() {
        guard_from_ccache(draft, &Rules::default());
    }
}

pub fn plan(draft: &mut Draft, rules: &Rules, cx: &Context) {
    depend_on_policy(draft, cx);
    if cx.cache == Some(Cache::Ccache) {
        guard_from_ccache(draft, rules);
    }
}

/// Lists the policy in the depfile, so that an edit to it rebuilds.
///
/// Before: `clang -MD -c a.c`. After: the same, and `-Xclang -fdepfile-entry=splitcc.toml`.
fn depend_on_policy(draft: &mut Draft, cx: &Context) {
    // GCC has no such flag, and sccache will not cache a command that has it.
    if cx.policy.file.is_none()
        || !draft.compiler.driver.takes_clang_options()
        || cx.cache == Some(Cache::Sccache)
    {
        return;
    }
    let view = draft.view();
    let Some(path) =
        policy_path(&view, cx).filter(|_| view.writes_dependencies() && !view.sources.is_empty())
    else {
        return;
    };
    let mut flag = OsString::from("-fdepfile-entry=");
    flag.push(path);
    // A depfile has no way to write a newline.
    let is_writable = !flag.as_encoded_bytes().contains(&b'\n');
    if is_writable && !draft.args().any(|arg| arg.flag() == flag.as_encoded_bytes()) {
        draft.append("an edit to the policy rebuilds this file", ["-Xclang".into(), flag]);
    }
}

/// A cache hashes the flag, so a policy inside the checkout is named the same way in every checkout.
fn policy_path(view: &Invocation, cx: &Context) -> Option<PathBuf> {
    let (file, home) = (cx.policy.file.as_deref()?, cx.policy.folder()?);
    let holds =
        |path: &[u8]| !relative(&cx.site.folder.join(os_string(path.to_vec())), home).starts_with("..");
    if cx.cache.is_some() && view.sources.iter().any(|source| holds(source.path)) {
        // The system follows `..` from where a folder really is.
        let real_home = cx.site.machine.real_path(home)?;
        return Some(relative(&real_home.join(file.file_name()?), cx.site.folder));
    }
    Some(file.to_owned())
}

/// ccache 4.9.1 to 4.11.3 drop `-Xarch_host` and its value without a word, and no version caches a
/// command with `-Xarch_device` beside it. Neither happens to words that ccache is told to skip.
///
/// Before: `-Xarch_host -O0`. After: `--ccache-skip -Xarch_host --ccache-skip -O0`.
fn guard_from_ccache(draft: &mut Draft, rules: &Rules) {
    let has_side_flags =
        rules.host.flags.is_some() || rules.device.flags.is_some() || rules.host_only.is_some();
    let is_scoped = |arg: &Arg| arg.carrier == Carrier::Xarch;
    let is_ours =
        |arg: &Arg| is_scoped(arg) && (has_side_flags || matches!(arg.role, Role::Level(_) | Role::Debug(_)));
    if draft.args().any(is_ours) {
        // The guards stay out of response files: when ccache gives up, it takes them out of the
        // command line only.
        draft.replace("some versions of ccache would drop it", |arg| {
            let guarded = arg.texts().flat_map(|text| [Word::new(CCACHE_SKIP), Word::new(text)]);
            (is_scoped(arg) && !arg.is_guarded()).then(|| guarded.collect())
        });
    }
}
