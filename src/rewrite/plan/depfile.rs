//! Lists the policy in the depfile, so that an edit to it rebuilds.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::context::{Cache, Context};
use super::draft::Draft;
use crate::base::os::os_string;
use crate::rewrite::invocation::Invocation;
use crate::rewrite::policy::relative;

/// Returns a note for the user if the policy cannot be listed.
///
/// Before: `clang -MD -c a.c`. After: the same, and `-Xclang -fdepfile-entry=splitcc.toml`.
pub fn plan(draft: &mut Draft, cx: &Context) -> Option<String> {
    // GCC has no such flag, and sccache will not cache a command that has it.
    let can_list = draft.compiler.driver.takes_clang_options() && cx.cache != Some(Cache::Sccache);
    // Bazel refuses a dependency that the rule has not declared.
    let is_bazels = cx.site.variables.is_bazel_action();
    if cx.policy.file.is_none() || !can_list || is_bazels || cx.policy.build.watches_policy {
        return None;
    }
    let view = draft.view();
    let path = policy_path(&view, cx).filter(|_| view.writes_dependencies() && !view.sources.is_empty())?;
    // clang escapes only spaces, `#` and `$`. Make or Ninja would read any of these as more than text.
    if path
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .any(|byte| b":;=%|\\*?[]()<>&'\"`^~".contains(byte) || byte.is_ascii_control())
    {
        return Some(format!(
            "a depfile cannot hold the path {}, so an edit to the policy will not rebuild this file",
            path.display()
        ));
    }
    let mut flag = OsString::from("-fdepfile-entry=");
    flag.push(path);
    if !draft.args().any(|arg| arg.flag() == flag.as_encoded_bytes()) {
        draft.append("an edit to the policy rebuilds this file", ["-Xclang".into(), flag]);
    }
    None
}

/// A policy in the tree that is being built gets a relative path. A copy of the tree then follows its own
/// policy, and a cache hashes the same flag in every checkout.
fn policy_path(view: &Invocation, cx: &Context) -> Option<PathBuf> {
    let (file, home) = (cx.policy.file.as_deref()?, cx.policy.folder()?);
    // The system follows `..` from where a folder really is.
    let real_home = cx.site.machine.real_path(home)?;
    let holds = |source: &[u8]| {
        let source = PathBuf::from(os_string(source.to_vec()));
        (source.is_relative() || cx.cache.is_some())
            && !relative(&cx.site.path(source), home).starts_with("..")
    };
    let is_in_tree = (cx.site.folder.starts_with(&real_home) && real_home != Path::new("/"))
        || view.sources.iter().any(|source| holds(source.path));
    Some(if is_in_tree {
        relative(&real_home.join(file.file_name()?), cx.site.folder)
    } else {
        file.to_owned()
    })
}
