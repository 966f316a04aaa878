//! `-Ofast` is a level and a kind of arithmetic. This keeps the arithmetic when the level is replaced.

use std::ffi::OsString;

use super::context::Context;
use super::draft::Draft;
use super::side_effects::{for_passes, passes};
use crate::base::settings::Opt;
use crate::rewrite::arch::Target;
use crate::rewrite::argument::{AppliesTo, Arg, LevelFlag, Role};
use crate::rewrite::invocation::{Invocation, Pass};

/// The arithmetic of `-Ofast` on a GPU. `-ffast-math` would go further there: it also picks less accurate
/// device libraries, and approximates sine and cosine.
const FAST_ON_DEVICE: [&str; 9] = [
    "-fno-honor-infinities",
    "-fno-honor-nans",
    "-fno-math-errno",
    "-fassociative-math",
    "-freciprocal-math",
    "-fapprox-func",
    "-fno-signed-zeros",
    "-fno-rounding-math",
    "-ffp-contract=fast",
];

/// clang 18 says that `-fcx-limited-range` overrides an option, even when there is none.
const NO_OVERRIDE_WARNING: &str = "-Wno-overriding-option";

/// Call this before the levels are replaced.
///
/// Before: `clang++ -Ofast -c a.cpp`. After: `clang++ -ffast-math -c a.cpp -O0`.
pub fn keep(draft: &mut Draft, stays_fast: impl Fn(Pass) -> bool, cx: &Context) {
    if !draft.args().any(is_fast) {
        return;
    }
    let view = draft.view();
    let ends_fast = |pass| view.level_flags(pass).next_back().is_some_and(is_fast);
    if view.sources.is_empty() {
        // On a link, the host's arithmetic picks the start-up code that flushes denormals.
        if ends_fast(Pass::Host) {
            insert(draft, Pass::Host, vec!["-ffast-math".into()]);
        }
        return;
    }
    let targets = view.targets().unwrap_or_default();
    let mut fast = passes_with_own_levels(&view, &targets);
    fast.retain(|&pass| ends_fast(pass));
    if fast.iter().all(|&pass| stays_fast(pass)) {
        return;
    }
    let words = Vec::from_iter(fast.iter().map(|&pass| words_for(pass, draft, cx)));
    fast.into_iter().zip(words).for_each(|(pass, words)| insert(draft, pass, words));
}

/// An `-Ofast` whose arithmetic ends when it is replaced.
fn is_fast(arg: &Arg) -> bool {
    arg.role == Role::Level(LevelFlag { opt: Opt::Ofast, has_other_effects: false })
}

/// The command's passes, with each target in the device's place if any has a level of its own.
fn passes_with_own_levels<'a>(view: &Invocation, targets: &'a [Target]) -> Vec<Pass<'a>> {
    let mut all = passes(view);
    let has_own_level = |target| {
        view.level_flags(Pass::Target(target)).any(|arg| matches!(arg.applies_to, AppliesTo::Target(_)))
    };
    if view.has_device() && !view.follows_host() && targets.iter().any(has_own_level) {
        all.retain(|pass| matches!(pass, Pass::Host));
        all.extend(targets.iter().map(Pass::Target));
    }
    all
}

fn words_for(pass: Pass, draft: &Draft, cx: &Context) -> Vec<OsString> {
    let view = draft.view();
    // These undo all of an earlier -ffast-math, as they did all of -Ofast.
    let starts_afresh = |arg: &Arg| arg.flag() == b"-fno-fast-math" || arg.flag().starts_with(b"-ffp-model=");
    let mut later = draft.args().rev().filter(|arg| pass.sees(arg)).take_while(|arg| !is_fast(arg));
    if matches!(pass, Pass::Host) || later.any(starts_afresh) {
        return for_passes("-ffast-math", &[pass], &view);
    }
    let llvm = cx.installed.llvm(view.compiler);
    let complex_range = llvm.is_some_and(|version| version >= 18).then_some("-fcx-limited-range");
    let flags = FAST_ON_DEVICE.into_iter().chain(complex_range);
    let quiet = (llvm == Some(18)).then(|| NO_OVERRIDE_WARNING.into());
    quiet.into_iter().chain(flags.flat_map(|flag| for_passes(flag, &[pass], &view))).collect()
}

/// The words go where a flag such as `-fno-finite-math-only` still wins if it did before.
fn insert(draft: &mut Draft, pass: Pass, words: Vec<OsString>) {
    let counts = |arg: &Arg| is_fast(arg) && pass.sees(arg);
    let mut left = draft.args().filter(|arg| counts(arg)).count();
    let goes_first = draft.compiler.driver.reads_levels_first();
    draft.insert("keeps the arithmetic of -Ofast", words, |arg| {
        left -= usize::from(counts(arg));
        goes_first || left == 0
    });
}
