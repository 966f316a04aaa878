//! The split changes a program's speed, and never its meaning. These rules keep the device's new level from
//! changing a layout or a result, or from stopping a build. What the user has typed for the device wins.

use std::ffi::OsString;

use super::context::Context;
use super::draft::Draft;
use super::profile::Choice;
use super::side_effects::for_passes;
use super::summary::Summary;
use crate::base::settings::Opt;
use crate::rewrite::argument::{AppliesTo, Arg, Carrier, Reach, Word};
use crate::rewrite::invocation::{Invocation, Pass};
use crate::rewrite::policy::Rules;

/// Flags that only hold the optimiser back, as a Debug build has them. A `*` stands for any ending.
const HOLD_BACK: &str = "-fno-inline -fno-inline-functions -finline-hint-functions -inline-level=0 -inline-level=1 \
    -fno-unroll-loops -unroll=0 -unroll0 -fno-vectorize -fno-tree-vectorize -fno-slp-vectorize -fno-tree-slp-vectorize \
    -no-vec -fno-optimize-sibling-calls -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -fextend-variable-liveness* \
    -fextend-lifetimes -fextend-this-ptr -fno-sycl-early-optimizations -fno-sycl-force-inline-kernel-lambda";

/// The levels before and after splitcc has set them.
struct Levels {
    /// Even where this command does not build the host, it is the level that the host's half of the program gets.
    host: Opt,
    /// That of the device, or of each of its targets.
    device: Vec<Opt>,
    has_changed: bool,
    /// Some device code was at `-O0`, and no longer is.
    is_raised: bool,
}

impl Levels {
    fn new(view: &Invocation, before: &Summary, rules: &Rules) -> Self {
        let host = match view.has_host() && !view.has_separate_host() {
            true => view.settings(Pass::Host).opt,
            false => rules.host.opt().unwrap_or(before.host.opt),
        };
        let targets = view.targets().unwrap_or_default();
        let of_target = |target| (before.of_target(target), view.settings(Pass::Target(target)).opt);
        let mut moves: Vec<_> = targets.iter().map(of_target).collect();
        if moves.is_empty() {
            moves.push((before.device, view.settings(Pass::Device).opt));
        }
        let mut moves = moves.into_iter().map(|(old, new)| (old.map_or(new, |old| old.opt), new));
        Self {
            host,
            device: moves.clone().map(|(_, new)| new).collect(),
            has_changed: host != before.host.opt || moves.clone().any(|(old, new)| old != new),
            is_raised: moves.any(|(old, new)| old == Opt::O0 && new != Opt::O0),
        }
    }

    fn optimises_device(&self) -> bool {
        self.device.iter().any(|&opt| opt != Opt::O0)
    }
}

/// Call this once the levels are set.
pub fn plan(draft: &mut Draft, before: &Summary, choice: &Choice, cx: &Context) {
    let view = draft.view();
    let levels = Levels::new(&view, before, &choice.rules);
    if !view.has_device() || !levels.has_changed {
        return;
    }
    let is_link_only = view.sources.is_empty();
    if levels.optimises_device() {
        draft.remove("icpx takes it only at -O0", |arg| arg.flag() == b"-fsycl-optimize-non-user-code");
    }
    if is_link_only {
        return;
    }
    let host_inlines = levels.host != Opt::O0 && allows_inlining(draft, Pass::Host);
    if levels.optimises_device() && choice.rules.device.opt().is_some() {
        keep_hindrances_on_host(draft, &choice.rules);
    }
    // hipcc is a script too, but has `-Xarch_device` anyway.
    let is_behind_script = !cx.scripts.is_empty() && !draft.compiler.driver.acts_on_last_level_word();
    share_level_macros(draft, &levels, host_inlines, is_behind_script);
    if levels.is_raised {
        keep_arithmetic_exact(draft);
        quieten_the_optimiser(draft, &levels);
    }
}

fn for_device(flags: &[&str], view: &Invocation) -> Vec<OsString> {
    flags.iter().flat_map(|flag| for_passes(flag, &[Pass::Device], view)).collect()
}

fn allows_inlining(draft: &Draft, pass: Pass) -> bool {
    const CHOICES: &str = "-fno-inline -finline-functions -fno-inline-functions -finline-hint-functions";
    draft
        .args()
        .rfind(|arg| pass.sees(arg) && arg.is_among(CHOICES))
        .is_none_or(|arg| arg.flag() != b"-fno-inline")
}

/// Before: `-fno-inline -O2 -Xarch_host -O0`. After: `-Xarch_host -fno-inline -O2 -Xarch_host -O0`.
fn keep_hindrances_on_host(draft: &mut Draft, rules: &Rules) {
    let view = draft.view();
    let has_host = view.has_host() && !view.has_separate_host();
    if view.follows_host() {
        return;
    }
    let policys_own: Vec<&Arg> =
        [&rules.flags, &rules.device.flags].into_iter().flatten().flat_map(|list| &list.value).collect();
    draft.replace("it only holds the optimiser back, so the device does without it", |arg| {
        let is_policys = || policys_own.iter().any(|own| own.flag() == arg.flag());
        if arg.carrier != Carrier::None || !arg.is_among(HOLD_BACK) || is_policys() {
            return None;
        }
        // These two are for the device alone.
        let is_for_host = has_host && !arg.is_among("-fno-sycl*");
        let words = ["-Xarch_host".into(), arg.texts().next()?.to_owned()];
        Some(if is_for_host {
            words.map(|text| Word { text, file: arg.words[0].file }).into()
        } else {
            Vec::new()
        })
    });
}

/// A header may give a struct other members under these macros, so both sides must see the host's. The flags
/// change nothing on the host, so they go plainly.
///
/// Before: `-O2 -Xarch_host -O0`. After: the same, and `-U__OPTIMIZE__ -D__NO_INLINE__`.
fn share_level_macros(draft: &mut Draft, levels: &Levels, host_inlines: bool, is_behind_script: bool) {
    /// Whether each of the macros is defined.
    fn defined(opt: Opt, inlines: bool) -> [bool; 3] {
        [opt != Opt::O0, matches!(opt, Opt::Os | Opt::Oz), opt == Opt::O0 || !inlines]
    }
    const MACROS: [&str; 3] = ["__OPTIMIZE__", "__OPTIMIZE_SIZE__", "__NO_INLINE__"];
    let view = draft.view();
    if view.sources.iter().all(|source| source.is_preprocessed) {
        return;
    }
    let device_inlines = allows_inlining(draft, Pass::Device);
    let on_host = defined(levels.host, host_inlines);
    let must_set = |index: usize| {
        levels.device.iter().any(|&opt| defined(opt, device_inlines)[index] != on_host[index])
            && !view.sets_macro(MACROS[index])
    };
    let flags: Vec<String> = (0..MACROS.len())
        .filter(|&index| must_set(index))
        .map(|index| format!("-{}{}", if on_host[index] { 'D' } else { 'U' }, MACROS[index]))
        .collect();

    // Without `__OPTIMIZE__`, libstdc++ 15 and later would put their assertions into kernels.
    const NO_ASSERTIONS: &str = "_GLIBCXX_NO_ASSERTIONS";
    let has_other_library = draft.args().any(|arg| arg.is_among("-stdlib=libc++ --stdlib=libc++"));
    let keeps_assertions_out =
        must_set(0) && !on_host[0] && !has_other_library && !view.sets_macro(NO_ASSERTIONS);
    let mut assertions = for_device(&[&format!("--define-macro={NO_ASSERTIONS}")], &view);
    // A script may run ccache 4.7, which caches no command that has `-Xarch_device` beside `-Xarch_host`.
    if is_behind_script && assertions.len() == 2 {
        assertions.remove(0);
        assertions.extend(for_passes(&format!("--undefine-macro={NO_ASSERTIONS}"), &[Pass::Host], &view));
    }
    draft.append("both sides see the host's level macros, so that a struct has one layout", flags);
    if keeps_assertions_out {
        draft.append("libstdc++'s assertions stay on the host", assertions);
    }
}

/// icpx's default arithmetic is fast, but only an optimiser acts on that. The flags go first, so that any of the
/// user's own about one rule of arithmetic still wins.
///
/// Before: `icpx -fsycl -O2 -Xarch_host -O0`. After: `icpx -Xarch_device -fp-model=precise ... -fsycl -O2 -Xarch_host -O0`.
fn keep_arithmetic_exact(draft: &mut Draft) {
    const MODELS: &str = "-fp-model* -ffp-model=* -ffast-math -fno-fast-math -Ofast -fast";
    let view = draft.view();
    let names_a_model = draft.args().any(|arg| Pass::Device.sees(arg) && arg.is_among(MODELS));
    if view.compiler.driver.has_fast_arithmetic() && view.job >= Reach::Compile && !names_a_model {
        // The precise model alone would still fuse a multiplication and an addition, which `-O0` does not.
        let mut words = for_device(&["-fp-model=precise", "-ffp-contract=off"], &view);
        words.push("-Wno-overriding-option".into());
        draft.insert(
            "the kernel computes what it did at -O0; name a model with -fp-model to change that",
            words,
            |_| true,
        );
    }
}

/// These warnings come from the optimiser, so the command did not have them, and `-Werror` would make them fatal.
fn quieten_the_optimiser(draft: &mut Draft, levels: &Levels) {
    let view = draft.view();
    if view.job < Reach::Compile || draft.args().any(|arg| arg.flag() == b"-w") {
        return;
    }
    let last_about = |group: &str| {
        let is_about = |arg: &&Arg| {
            arg.flag().starts_with(b"-W") && memchr::memmem::find(arg.flag(), group.as_bytes()).is_some()
        };
        draft.args().filter(|arg| Pass::Device.sees(arg)).rfind(is_about)
    };
    let is_open = |arg: &Arg| {
        arg.applies_to == AppliesTo::Both
            && (!arg.flag().starts_with(b"-Wno-") || arg.flag().starts_with(b"-Wno-error"))
    };
    let mut words = Vec::new();
    if last_about("pass-failed").is_none_or(is_open) {
        // A host at -O0 never has this warning, so there the flag can go plainly.
        const FLAG: &str = "-Wno-pass-failed";
        words.extend(if levels.host == Opt::O0 { vec![FLAG.into()] } else { for_device(&[FLAG], &view) });
    }
    // Inlining can make a frame larger.
    if last_about("frame-larger-than").or(last_about("stack-usage")).is_some_and(is_open) {
        words.extend(for_device(&["-Wno-error=frame-larger-than"], &view));
    }
    draft.append("only the optimiser gives this warning, so it must not stop the build", words);
}
