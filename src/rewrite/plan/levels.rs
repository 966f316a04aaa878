//! Gives each side its level and debug info, in spellings that every driver accepts.
//!
//! The device's settings go plainly and the host's follow behind `-Xarch_host`, because a device link
//! reads only the plain level, and because `-Xarch_* -O2` is an error before LLVM 21.

use std::ffi::OsString;

use super::context::Context;
use super::draft::Draft;
use super::fast_math;
use super::profile::Choice;
use crate::base::os::os_string;
use crate::base::settings::{DebugInfo, Opt, Settings};
use crate::rewrite::arch::Target;
use crate::rewrite::argument::{AppliesTo, Arg, Carrier, Generates, Reach, Role, Switch, Word, response};
use crate::rewrite::invocation::{Invocation, Offload, Pass, embedded};
use crate::rewrite::policy::{Rules, SideRules};

/// One side's goal.
struct Goal {
    applies_to: AppliesTo,
    target: Option<Target>,
    settings: Settings,
}

impl Goal {
    fn pass(&self) -> Pass<'_> {
        match (&self.target, &self.applies_to) {
            (Some(target), _) => Pass::Target(target),
            (None, AppliesTo::Host) => Pass::Host,
            (None, _) => Pass::Device,
        }
    }

    fn name(&self) -> &str {
        match &self.applies_to {
            AppliesTo::Host => "host",
            AppliesTo::Target(name) => name,
            AppliesTo::Device | AppliesTo::Both => "device",
        }
    }

    /// `flag`, for this side alone.
    fn scoped(&self, flag: impl Into<OsString>) -> [OsString; 2] {
        [format!("-Xarch_{}", self.name()).into(), flag.into()]
    }
}

pub fn plan(draft: &mut Draft, choice: &Choice, cx: &Context) {
    remove_embedded_settings(draft, &choice.rules.device);
    let view = draft.view();
    let mut goals = goals(&view, &choice.rules);
    let is_link_only = view.sources.is_empty();
    let Some(first) = goals.first() else {
        return;
    };
    // A link states its level even when the default would do, since defaults differ between versions.
    // Without `-fgpu-rdc`, a HIP link most likely has no device code to generate.
    let is_sure = view.offload != Some(Offload::Hip) || view.is_on(Switch::Rdc);
    let must_state = is_link_only
        && is_sure
        && choice.rules.device.opt().is_some()
        && view.stated_opt(first.pass()).is_none();
    if must_state || !levels_are_right(&view, &goals) {
        replace_levels(draft, &mut goals, cx);
    }
    if !is_link_only
        && set_debug_info(draft, &goals, &choice.rules)
        && !levels_are_right(&draft.view(), &goals)
    {
        // icpx's default level depends on the debug flags.
        replace_levels(draft, &mut goals, cx);
    }
}

/// Intel's optimiser keeps no variable even at `-Og`, and its targets compile well at `-O0`.
pub fn keep_sycl_variables(choice: &mut Choice, view: &Invocation) -> Option<String> {
    let is_for_intel = view.offload == Some(Offload::Sycl)
        && view.targets().is_ok_and(|all| all.iter().all(Target::is_intels));
    let device = &mut choice.rules.device;
    let is_for_stepping = device.opt() == Some(Opt::Og) && device.debug() == Some(DebugInfo::Full);
    device.opt.as_mut().filter(|_| is_for_intel && is_for_stepping)?.value = Some(Opt::O0);
    Some("the device gets -O0 in place of -Og, at which Intel's SYCL targets lose their variables".to_owned())
}

/// A flag inside a list of targets would beat the policy's.
///
/// Before: `-fopenmp-targets=spir64="-O0 -DA"`. After: `-fopenmp-targets=spir64=-DA`.
fn remove_embedded_settings(draft: &mut Draft, device: &SideRules) {
    let differs = |arg: &Arg| match arg.role {
        Role::Level(level) => device.opt().is_some_and(|opt| opt != level.opt),
        Role::Debug(flag) => device.debug().is_some_and(|debug| flag.info.is_some_and(|info| info != debug)),
        _ => false,
    };
    draft.replace("its own flags would beat the device's settings", |list| {
        let is_list = matches!(list.role, Role::SyclTargets | Role::OffloadTriples);
        (is_list && embedded::entries(list).any(|(_, text)| embedded::parse(text).iter().any(differs)))
            .then_some(())?;
        let entry = |(target, text): (&[u8], &[u8])| {
            let kept =
                response::join(embedded::parse(text).iter().filter(|arg| !differs(arg)).flat_map(Arg::texts));
            if kept.is_empty() { target.to_vec() } else { [target, b"=", kept.trim_ascii_end()].concat() }
        };
        let entries: Vec<Vec<u8>> = embedded::entries(list).map(entry).collect();
        let text = os_string([&list.flag()[..list.value_at], &entries.join(&b',')].concat());
        Some(vec![Word { text, file: list.words[0].file }])
    });
}

/// The first goal is the one that plain flags serve.
fn goals(view: &Invocation, rules: &Rules) -> Vec<Goal> {
    let goal = |applies_to, target: Option<Target>, rules: &SideRules| {
        let mut goal =
            Goal { applies_to, target, settings: Settings { opt: Opt::O0, debug: DebugInfo::None } };
        let now = view.settings(goal.pass());
        let opt = rules.opt().or(view.stated_opt(goal.pass())).unwrap_or(now.opt);
        goal.settings = Settings { opt, debug: rules.debug().unwrap_or(now.debug) };
        goal
    };
    let mut host = goal(AppliesTo::Host, None, &rules.host);
    let device = goal(AppliesTo::Device, None, &rules.device);
    let mut goals = match view.generates() {
        None => return Vec::new(),
        Some(Generates::HostOnly) if view.has_separate_host() => return Vec::new(),
        Some(Generates::HostOnly) => return vec![host],
        Some(Generates::Both) if view.follows_host() => {
            // One level for both: the device's, since its code may not compile at the host's.
            host.settings.opt = device.settings.opt;
            return vec![host];
        }
        Some(Generates::Both) if !view.has_separate_host() => vec![device, host],
        Some(_) => vec![device],
    };
    for target in view.targets().unwrap_or_default() {
        let pass = Pass::Target(&target);
        if view
            .level_flags(pass)
            .chain(view.debug_flags(pass))
            .any(|arg| matches!(arg.applies_to, AppliesTo::Target(_)))
        {
            goals.push(goal(AppliesTo::Target(target.to_string()), Some(target), &rules.device));
        }
    }
    goals
}

/// Whether a device link would take the host's level: see [`Invocation::links_at_host_level`].
fn link_is_misled(view: &Invocation, host: Option<Opt>, device: Opt) -> bool {
    let differs = host.is_some_and(|host| host != device && (host == Opt::O0 || view.sources.is_empty()));
    differs && view.has_device() && view.links_at_host_level()
}

fn levels_are_right(view: &Invocation, goals: &[Goal]) -> bool {
    let is_right = |goal: &Goal| {
        view.settings(goal.pass()).opt == goal.settings.opt
            && !view.level_flags(goal.pass()).any(Arg::is_fragile_level)
    };
    goals.iter().all(is_right) && !link_is_misled(view, view.stated_opt(Pass::Host), goals[0].settings.opt)
}

/// Sets the levels, and keeps each side's arithmetic.
///
/// `-Ofast` either stays where it is or becomes `-O3`. In a new place it would undo a flag such as
/// `-fno-finite-math-only`, or reach the other side.
fn replace_levels(draft: &mut Draft, goals: &mut [Goal], cx: &Context) {
    let view = draft.view();
    let (plain, host_opt) = (&goals[0], host_goal(goals).map(|host| host.settings.opt));
    let fast_stays = plain.settings.opt == Opt::Ofast
        && is_plainly_stated(&view, plain)
        && !link_is_misled(&view, host_opt, Opt::Ofast)
        && !driver_would_stop_inlining(&view, host_opt, Opt::Ofast);
    for goal in goals.iter_mut().filter(|goal| goal.settings.opt == Opt::Ofast && !fast_stays) {
        goal.settings.opt = Opt::O3;
    }
    let stays_fast = |pass: Pass| {
        let is_for_pass = |goal: &&Goal| (goal.applies_to == AppliesTo::Host) == matches!(pass, Pass::Host);
        goals.iter().filter(is_for_pass).all(|goal| goal.settings.opt == Opt::Ofast)
    };
    fast_math::keep(draft, stays_fast, cx);
    set_levels(draft, goals);
}

/// The host's goal, where it is not the one that plain flags serve.
fn host_goal(goals: &[Goal]) -> Option<&Goal> {
    goals[1..].iter().find(|goal| goal.applies_to == AppliesTo::Host)
}

/// The device's level goes plainly, and each other goal's behind its `-Xarch_*`.
///
/// Before: `clang++ -O0 -c k.hip`. After: `clang++ -c k.hip -O2 -Xarch_host -O0`.
fn set_levels(draft: &mut Draft, goals: &[Goal]) {
    let view = draft.view();
    let (plain, others) = (&goals[0], &goals[1..]);
    let host = host_goal(goals);
    let host_opt = host.map(|goal| goal.settings.opt);
    let needs_restating = driver_would_stop_inlining(&view, host_opt, plain.settings.opt);

    if link_is_misled(&view, host_opt, plain.settings.opt) {
        // With no plain level at all, the host is at -O0 and the link at its own -O2.
        remove_levels(draft, |_| false);
        append_device_level(
            draft,
            plain,
            "the device's level; a host -O0 would reach the device link in LLVM 19",
        );
    } else {
        set_plain_level(draft, plain);
        if let Some(host) = host.filter(|_| needs_restating) {
            draft.append("the host's level", host.scoped("-O0"));
            append_device_level(
                draft,
                plain,
                "restates the device's level; hipcc 5 stops inlining when the last -O is -O0",
            );
        }
    }
    for goal in others {
        if draft.view().settings(goal.pass()).opt != goal.settings.opt {
            draft.append(
                &format!("the {}'s level", goal.name()),
                goal.scoped(scoped_level(goal.settings.opt)),
            );
        }
    }
}

fn driver_would_stop_inlining(view: &Invocation, host: Option<Opt>, device: Opt) -> bool {
    view.compiler.driver.acts_on_last_level_word()
        && view.offload == Some(Offload::Hip)
        && view.job >= Reach::Compile
        && host == Some(Opt::O0)
        && device != Opt::O0
}

/// Leaves one level in the command: the goal's, as a plain flag. It stays in place if it is there already.
fn set_plain_level(draft: &mut Draft, goal: &Goal) {
    let is_stated = is_plainly_stated(&draft.view(), goal);
    remove_levels(draft, |arg| is_stated && is_plain_level(arg, goal.settings.opt));
    if !is_stated {
        draft.append(&format!("the {}'s level", goal.name()), [goal.settings.opt.to_string()]);
    }
}

fn is_plain_level(arg: &Arg, opt: Opt) -> bool {
    arg.carrier == Carrier::None && arg.is_visible() && arg.flag() == opt.to_string().as_bytes()
}

/// Whether the goal's level would be the last one once the scoped levels are gone.
fn is_plainly_stated(view: &Invocation, goal: &Goal) -> bool {
    let counts = |arg: &&Arg| arg.carrier == Carrier::None || !is_replaceable_level(arg);
    view.level_flags(goal.pass()).rfind(counts).is_some_and(|arg| is_plain_level(arg, goal.settings.opt))
}

fn remove_levels(draft: &mut Draft, stays: impl Fn(&Arg) -> bool) {
    draft.remove("compilers before LLVM 21 refuse or ignore this spelling", Arg::is_fragile_level);
    draft.remove("replaced by the levels below", |arg| is_replaceable_level(arg) && !stays(arg));
}

fn is_replaceable_level(arg: &Arg) -> bool {
    matches!(arg.role, Role::Level(level) if !level.has_other_effects)
}

/// Appends `-Xarch_device --optimize=2`. A driver that looks only at words that start with `-O` gets
/// `-Xarch_device -O3` before that, since `-O3` is one of the few levels that old drivers take there.
fn append_device_level(draft: &mut Draft, device: &Goal, why: &str) {
    let spelling = scoped_level(device.settings.opt);
    if draft.compiler.driver.acts_on_last_level_word() && !spelling.starts_with("-O") {
        draft.append(why, device.scoped("-O3"));
    }
    draft.append(why, device.scoped(spelling));
}

/// `--optimize=N` gets past the old drivers' check, but for 0 it loses the frame pointer.
fn scoped_level(opt: Opt) -> String {
    match opt {
        Opt::O0 => opt.to_string(),
        _ => format!("--optimize={}", opt.suffix()),
    }
}

/// Says whether it changed anything.
///
/// Before: `clang++ -g3 -c k.hip`. After: `clang++ -c k.hip -gline-tables-only -Xarch_host -g3`.
fn set_debug_info(draft: &mut Draft, goals: &[Goal], rules: &Rules) -> bool {
    let view = draft.view();
    if rules.device.debug() == Some(DebugInfo::Full)
        && view.has_device()
        && view.limits_cuda_debug(Pass::Device)
    {
        draft.append(
            "ptxas has full debug info only without its own optimiser",
            ["--cuda-noopt-device-debug"],
        );
    }
    let view = draft.view();
    if goals.iter().all(|goal| view.settings(goal.pass()).debug == goal.settings.debug) {
        return false;
    }
    let flags: Vec<OsString> = goals.iter().map(|goal| debug_flag(&view, goal)).collect();
    draft.remove(
        "replaced by the debug info below",
        |arg| matches!(arg.role, Role::Debug(flag) if !flag.has_other_effects),
    );

    let mut inherited = OsString::from("-g");
    for (index, (goal, flag)) in goals.iter().zip(flags).enumerate() {
        let wanted = goal.settings.debug;
        if draft.view().settings(goal.pass()).debug == wanted
            && (wanted == DebugInfo::None || flag == inherited)
        {
            continue;
        }
        let why = format!("{wanted} for the {}", goal.name());
        if index == 0 {
            inherited.clone_from(&flag);
            draft.append(&why, [flag]);
        } else {
            draft.append(&why, goal.scoped(flag));
        }
    }
    true
}

/// The user's own spelling, such as `-g3`, where it gives what is wanted.
fn debug_flag(view: &Invocation, goal: &Goal) -> OsString {
    let wanted = goal.settings.debug;
    let own = view
        .debug_flags(goal.pass())
        .rfind(|arg| matches!(arg.role, Role::Debug(flag) if !flag.has_other_effects));
    let fits = |arg: &&Arg| {
        matches!(arg.role, Role::Debug(flag) if flag.info == Some(wanted) && flag.on_spir == flag.info)
            && arg.flag().starts_with(b"-g")
    };
    match (own.filter(fits), wanted) {
        (Some(arg), _) => os_string(arg.flag().to_vec()),
        (None, DebugInfo::None) => "-g0".into(),
        (None, DebugInfo::Full) => "-g".into(),
        // SPIR-V targets ignore the usual flag, or warn about it.
        (None, DebugInfo::Lines)
            if goal.applies_to != AppliesTo::Host
                && (view.has_spir_target() || view.has_intel_openmp_target()) =>
        {
            "-gline-directives-only".into()
        }
        (None, DebugInfo::Lines) => view.compiler.driver.line_tables_flag().into(),
    }
}

/// icpx turns range rounding off for a side at `-O0`. On the host, that slows kernels of awkward sizes.
///
/// Before: `icpx -fsycl -O2 -Xarch_host -O0`. After: the same, and `-fsycl-range-rounding=on`.
pub fn keep_range_rounding(draft: &mut Draft, stands_for_og: bool, cx: &Context) {
    const FLAG: &str = "-fsycl-range-rounding=on";
    let view = draft.view();
    let is_off = |pass| view.stated_opt(pass) == Some(Opt::O0);
    // icpx 2024 and upstream clang lack the flag, and the open DPC++ has it under clang's name.
    let has_flag = || cx.installed.accepts(&["-fsycl", FLAG, "-x", "c++"]);
    if view.offload == Some(Offload::Sycl)
        && view.generates() == Some(Generates::Both)
        && !view.has_separate_host()
        && (is_off(Pass::Host) != is_off(Pass::Device) || stands_for_og)
        && view.last(Role::RangeRounding).is_none()
        && has_flag().unwrap_or(view.compiler.driver.turns_off_range_rounding())
    {
        draft.append("-O0 on one side would turn it off, and slow the kernels", [FLAG]);
    }
}
