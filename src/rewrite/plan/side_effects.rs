//! A new level or amount of debug info must change nothing else. These rules undo its side effects.

use std::ffi::OsString;

use super::draft::Draft;
use super::summary::Summary;
use crate::base::settings::{DebugInfo, Opt, Settings};
use crate::rewrite::argument::{AppliesTo, Arg, Carrier, Generates, Word};
use crate::rewrite::invocation::{Invocation, Offload, Pass, Way};

/// The passes of a command that can have settings of their own.
pub fn passes(view: &Invocation) -> Vec<Pass<'static>> {
    let host = (view.has_host() && !view.has_separate_host()).then_some(Pass::Host);
    host.into_iter()
        .chain((view.has_device() && !(view.follows_host() && view.has_host())).then_some(Pass::Device))
        .collect()
}

/// `flag` for `some` of a command's passes: plainly if that is all of them.
pub fn for_passes(flag: &str, some: &[Pass], view: &Invocation) -> Vec<OsString> {
    match some {
        [] => Vec::new(),
        [Pass::Target(target)] => vec![format!("-Xarch_{target}").into(), flag.into()],
        _ if some.len() == passes(view).len() => vec![flag.into()],
        [Pass::Host] => vec!["-Xarch_host".into(), flag.into()],
        _ => vec!["-Xarch_device".into(), flag.into()],
    }
}

pub fn plan(draft: &mut Draft, before: &Summary) {
    undefine_fortify(draft, before);
    allow_idle_size_check(draft, before);
    drop_unused_debug_types(draft, before);
    keep_dwarf_flags_from_bare_side(draft, before);
    allow_split_dwarf_beside_cuda(draft, before);
}

fn settings_before(before: &Summary, pass: Pass) -> Option<Settings> {
    if matches!(pass, Pass::Host) { Some(before.host) } else { before.device }
}

/// The passes that were optimised, and no longer are.
fn lowered_passes(view: &Invocation, before: &Summary) -> Vec<Pass<'static>> {
    let was_optimised = |pass| settings_before(before, pass).is_some_and(|old| old.opt != Opt::O0);
    let mut lowered = passes(view);
    lowered.retain(|&pass| view.settings(pass).opt == Opt::O0 && was_optimised(pass));
    lowered
}

/// clang leaves this check out at `-O0`, and warns that it has.
///
/// Before: `clang -O2 -fsanitize=object-size`. After: `clang -fsanitize=object-size -O0 -Wno-invalid-command-line-argument`.
fn allow_idle_size_check(draft: &mut Draft, before: &Summary) {
    let view = draft.view();
    let asks_for_it = |arg: &Arg| {
        let checks = arg.flag().strip_prefix(b"-fsanitize=").unwrap_or_default();
        checks.split(|&byte| byte == b',').any(|check| check == b"object-size")
    };
    if view.compiler.driver.takes_clang_options()
        && !lowered_passes(&view, before).is_empty()
        && draft.args().any(asks_for_it)
    {
        draft.append("the check of object sizes needs the optimiser", ["-Wno-invalid-command-line-argument"]);
    }
}

/// glibc warns about `_FORTIFY_SOURCE` at `-O0`, where it cannot work.
///
/// Before: `gcc -O2 -D_FORTIFY_SOURCE=2`. After: `gcc -D_FORTIFY_SOURCE=2 -O0 -U_FORTIFY_SOURCE`.
fn undefine_fortify(draft: &mut Draft, before: &Summary) {
    let view = draft.view();
    let mut lowered = lowered_passes(&view, before);
    // glibc goes by `__OPTIMIZE__`, which an optimised device loses with the host.
    let had_macro = |pass| settings_before(before, pass).is_some_and(|old| old.opt != Opt::O0);
    if view.has_device()
        && had_macro(Pass::Device)
        && draft.added().any(|arg| arg.flag() == b"-U__OPTIMIZE__")
    {
        lowered = passes(&view);
    }
    lowered.retain(|&pass| !view.sources.is_empty() && view.fortifies(pass).is_some());
    let words = match lowered.iter().filter_map(|&pass| view.fortifies(pass)).map(Way::of).max() {
        None => return,
        // GCC leaves the macro out by itself, and says so.
        Some(Way::Implied) => vec!["-Wno-hardened".into()],
        Some(Way::Plain) => for_passes("-U_FORTIFY_SOURCE", &lowered, &view),
        Some(Way::PassedOn) => for_passes("-Wp,-U_FORTIFY_SOURCE", &lowered, &view),
        Some(Way::Direct) => vec!["-Xclang".into(), "-U_FORTIFY_SOURCE".into()],
    };
    draft.append("hardening needs the optimiser, and there is a warning without it", words);
}

/// clang calls these flags unused unless some pass has full debug info, and `-Werror` makes that fatal.
///
/// Before: `--offload-device-only -g -fno-eliminate-unused-debug-types`. After: `--offload-device-only -gline-tables-only`.
fn drop_unused_debug_types(draft: &mut Draft, before: &Summary) {
    let view = draft.view();
    let had_full =
        |&pass: &Pass| settings_before(before, pass).is_some_and(|old| old.debug == DebugInfo::Full);
    let has_full = |&pass: &Pass| view.settings(pass).debug == DebugInfo::Full;
    if view.compiler.driver.takes_clang_options()
        && passes(&view).iter().any(had_full)
        && !passes(&view).iter().any(has_full)
    {
        draft.remove("it has no use without full debug info", |arg| {
            arg.flag().ends_with(b"eliminate-unused-debug-types")
        });
    }
}

/// clang refuses these flags for a pass that has no debug info.
///
/// Before: `-g -gdwarf64`. After, with no device debug info: `-Xarch_host -gdwarf64 -Xarch_host -g`.
fn keep_dwarf_flags_from_bare_side(draft: &mut Draft, before: &Summary) {
    let view = draft.view();
    let has_some = |pass: Pass| view.settings(pass).debug != DebugInfo::None;
    let has_lost_it = |&pass: &Pass| {
        !has_some(pass) && settings_before(before, pass).is_some_and(|old| old.debug != DebugInfo::None)
    };
    if !view.compiler.driver.takes_clang_options() || !passes(&view).iter().any(has_lost_it) {
        return;
    }
    let carrier = match (view.generates(), has_some(Pass::Host), has_some(Pass::Device)) {
        (Some(Generates::Both), true, _) => Some("-Xarch_host"),
        (Some(Generates::Both), _, true) => Some("-Xarch_device"),
        _ => None,
    };
    draft.replace("clang refuses it for a side with no debug info", |arg| {
        let needs_dwarf = matches!(arg.flag(), b"-gdwarf32" | b"-gdwarf64" | b"-gembed-source");
        let moved = |carrier: &str| [carrier.into(), arg.words[0].text.clone()].map(Word::new);
        let is_plain = arg.carrier == Carrier::None && arg.applies_to == AppliesTo::Both;
        (needs_dwarf && is_plain).then(|| carrier.into_iter().flat_map(moved).collect())
    });
}

/// NVIDIA's targets have no split DWARF, and clang warns about that once they have debug info.
///
/// Before: `-gsplit-dwarf k.cu`. After: `-gsplit-dwarf k.cu -g -Wno-unsupported-target-opt`.
fn allow_split_dwarf_beside_cuda(draft: &mut Draft, before: &Summary) {
    let view = draft.view();
    let has_gained_it = before.device.is_some_and(|old| old.debug == DebugInfo::None)
        && view.settings(Pass::Device).debug != DebugInfo::None;
    if has_gained_it
        && view.offload == Some(Offload::Cuda)
        && draft.args().any(|arg| arg.flag().starts_with(b"-gsplit-dwarf"))
    {
        draft.append("the device cannot split its new debug info", ["-Wno-unsupported-target-opt"]);
    }
}
