//! The warnings. Each is judged on the command as the compiler will get it.

use serde::Serialize;

use super::caches::CacheUse;
use super::context::Context;
use super::profile::Choice;
use super::summary::Summary;
use super::targets::Decision;
use crate::base::settings::{Opt, Settings};
use crate::base::text::list;
use crate::rewrite::arch::{Target, amd};
use crate::rewrite::argument::{Arg, Reach, Role};
use crate::rewrite::driver::FlagVariable;
use crate::rewrite::invocation::{Invocation, Offload, parse};
use crate::rewrite::policy::Severity;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Warning {
    pub id: &'static str,
    pub message: String,
    pub severity: Severity,
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{kind}: {} [{}]", self.message, self.id)
    }
}

pub struct Facts<'a> {
    /// The final command.
    pub view: &'a Invocation<'a>,
    pub after: &'a Summary,
    pub choice: &'a Choice,
    pub decision: &'a Decision,
    pub cache_use: &'a CacheUse,
    pub cx: &'a Context<'a>,
}

type Check = fn(&Facts) -> Option<String>;

const CHECKS: &[(&str, Check)] = &[
    (DEVICE_O0, device_o0),
    (DEVICE_O0_LEGACY, device_o0_legacy),
    ("no-arch", no_arch),
    ("target-conflict", target_conflict),
    ("guessed-debug", guessed_debug),
    ("hidden-flags", hidden_flags),
    ("cache-order", cache_order),
    ("unmet-policy", unmet_policy),
];

const DEVICE_O0: &str = "device-o0";
const DEVICE_O0_LEGACY: &str = "device-o0-legacy";

/// These two are given by `--check` and by `run`, and not for a plan.
pub const CHECK_FAILED: &str = "check-failed";
pub const CHANGED_OPTIONS: &str = "changed-options";

pub fn ids() -> Vec<&'static str> {
    CHECKS.iter().map(|check| check.0).chain([CHECK_FAILED, CHANGED_OPTIONS]).collect()
}

pub fn find(facts: &Facts) -> Vec<Warning> {
    let run = |&(id, check): &(&'static str, Check)| {
        let severity = Some(facts.cx.policy.severity(id)).filter(|severity| *severity != Severity::Allow)?;
        Some(Warning { id, message: check(facts)?, severity })
    };
    CHECKS.iter().filter_map(run).collect()
}

/// The `-O0` faults that the final targets would have had at the command's own levels.
pub fn averted(before: &Summary, after: &Summary) -> Vec<Warning> {
    let mut mended = after.clone();
    mended.chips.retain(|chip| chip.1.opt != Opt::O0);
    for (target, settings) in &mut mended.chips {
        *settings = before.of_target(target).unwrap_or(*settings);
    }
    let faults = [
        (DEVICE_O0, true, "where kernels can fail to compile or give wrong results"),
        (DEVICE_O0_LEGACY, false, "where kernels are slow and can fail to launch"),
    ];
    let describe = |(id, modern, harm)| {
        let message = format!("{} would have been built at -O0, {harm}", at_o0(&mended, modern)?);
        Some(Warning { id, message, severity: Severity::Allow })
    };
    faults.into_iter().filter_map(describe).collect()
}

/// The AMD chips at `-O0`: those from gfx10 on, or those before it.
fn at_o0(summary: &Summary, modern: bool) -> Option<String> {
    let generation = |target: &Target| amd::generation(&target.amd()?.processor);
    let is_hit = |(target, settings): &&(Target, Settings)| {
        settings.opt == Opt::O0 && generation(target).is_some_and(|major| (major >= 10) == modern)
    };
    let chips = list(summary.chips.iter().filter(is_hit).map(|chip| &chip.0));
    (summary.generates_device_code() && !chips.is_empty()).then_some(chips)
}

/// What the command builds, with the chips that the driver will find by itself.
fn with_drivers_targets(facts: &Facts) -> Summary {
    let mut summary = facts.after.clone();
    let chips =
        facts.decision.left_to_driver.iter().filter_map(|chip| Some((chip.clone(), facts.after.device?)));
    summary.chips.extend(chips);
    summary
}

fn raise_the_level(choice: &Choice) -> String {
    format!(
        "use the debug or device-debug profile, or set profiles.{}.device.opt to g or higher",
        choice.profile
    )
}

fn device_o0(facts: &Facts) -> Option<String> {
    Some(format!(
        "device code for {} is built at -O0, where branches meant for other chips survive, so kernels can \
         fail to compile (\"Invalid dpp_ctrl value\") or give wrong results; {}",
        at_o0(&with_drivers_targets(facts), true)?,
        raise_the_level(facts.choice)
    ))
}

fn device_o0_legacy(facts: &Facts) -> Option<String> {
    Some(format!(
        "device code for {} is built at -O0, where kernels are slow, use much scratch memory, and can fail to \
         compile, or to launch without PCIe atomics; {}",
        at_o0(&with_drivers_targets(facts), false)?,
        raise_the_level(facts.choice)
    ))
}

fn no_arch(facts: &Facts) -> Option<String> {
    let Facts { view, after, .. } = facts;
    let takes_them_from_objects = !after.has_sources && view.uses_new_driver();
    let is_missing = after.offload == Some(Offload::Hip)
        && after.generates_device_code()
        && after.targets.is_empty()
        && facts.decision.left_to_driver.is_empty()
        && !view.has_foreign_device()
        && !takes_them_from_objects
        && !hidden(facts).any(|(_, args)| args.iter().any(|arg| arg.role == Role::Arch));
    let passed_over =
        facts.decision.unreadable_variable.as_ref().map(|why| format!(". {why}")).unwrap_or_default();
    is_missing.then(|| {
        format!(
            "this HIP command names no GPU target, so the compiler will silently pick one (gfx906 or gfx803); \
             name yours with --arch, SPLITCC_ARCH, or arch.targets in splitcc.toml{passed_over}"
        )
    })
}

fn target_conflict(facts: &Facts) -> Option<String> {
    facts.decision.conflict.clone().filter(|_| facts.after.generates_device_code())
}

fn guessed_debug(facts: &Facts) -> Option<String> {
    let Facts { after, choice, .. } = facts;
    let is_lowered = after.builds_host() && after.job >= Reach::Compile && after.host.opt == Opt::O0;
    let asked = choice.guessed_from?;
    (is_lowered && after.has_sources).then(|| {
        format!(
            "{asked} with -g may be a Debug build or a release with debug info; splitcc guessed Debug, and builds the \
             host at -O0. To settle it, set SPLITCC_PROFILE (or `profile` in splitcc.toml) to debug or relwithdebinfo, \
             or pass --build-type"
        )
    })
}

/// Each variable that edits this command, with the flags that it may add or take away.
fn hidden<'a>(facts: &'a Facts) -> impl Iterator<Item = (&'static str, Vec<Arg>)> + 'a {
    let driver = facts.view.compiler.driver;
    let applies = |variable: &&FlagVariable| {
        (variable.on_compiles && facts.after.has_sources)
            || (variable.on_links && facts.after.job == Reach::Link)
    };
    driver.flag_variables().iter().filter(applies).filter_map(move |variable| {
        let flags = (variable.flags)(&facts.cx.site.variables.text(variable.name)?);
        Some((variable.name, parse::parse_flags(flags, driver)))
    })
}

fn hidden_flags(facts: &Facts) -> Option<String> {
    facts.after.generates?;
    let rules = &facts.choice.rules;
    let undoes = |arg: &Arg| match arg.role {
        Role::Level(level) => rules.sets_opt() || (level.opt == Opt::O0 && facts.after.device.is_some()),
        Role::Debug(_) => rules.sets_debug(),
        Role::Arch | Role::NoArch | Role::SyclTargets => facts.decision.origin.is_some(),
        _ => false,
    };
    let names = list(hidden(facts).filter(|(_, args)| args.iter().any(undoes)).map(|(name, _)| name));
    (!names.is_empty()).then(|| {
        format!(
            "{names} changes levels, debug info or targets after splitcc has set them, which can undo the policy; \
             move those flags to the build or the policy, or check the result with `splitcc explain --verify`"
        )
    })
}

fn cache_order(facts: &Facts) -> Option<String> {
    if let Some(harm) = &facts.cache_use.at_risk {
        return Some(format!(
            "{harm}; name the cache in place of the script, as in `splitcc CACHE COMPILER`"
        ));
    }
    let cache = facts.cx.cache_in_front.filter(|_| facts.after.generates.is_some())?.name();
    Some(format!(
        "{cache} runs in front of splitcc, so it cannot see the policy and can serve stale objects; \
         put splitcc first, as in `splitcc {cache} COMPILER`"
    ))
}

fn unmet_policy(facts: &Facts) -> Option<String> {
    compiler_is_too_old(facts).or_else(|| settings_are_unmet(facts))
}

/// A compiler's own error for the command's own target is clear enough, so it is not asked about that.
fn compiler_is_too_old(facts: &Facts) -> Option<String> {
    let Facts { view, after, cx, .. } = facts;
    if after.offload != Some(Offload::Hip)
        || !(facts.decision.origin.is_some() || view.compiler.llvm.is_some())
    {
        return None;
    }
    after.targets.iter().filter_map(Target::amd).find_map(|target| {
        let chip = &target.processor;
        let needed = amd::first_llvm(chip)?;
        let version = cx.installed.llvm(view.compiler).filter(|&version| version < needed)?;
        // AMD's own builds know a chip before upstream LLVM of the same number does.
        let flags = ["-nogpuinc", "-nogpulib", &format!("--offload-arch={chip}"), "-x", "hip"];
        (cx.installed.accepts(&flags) == Some(false)).then(|| {
            format!(
                "this compiler is too old for {chip}: it is built on LLVM {version}, and {chip} needs LLVM {needed}; \
                 use a newer compiler, or leave that target out"
            )
        })
    })
}

fn settings_are_unmet(facts: &Facts) -> Option<String> {
    let Facts { view, after, choice, .. } = facts;
    if !choice.partly_matched.is_empty() {
        return Some(format!(
            "the override at {} matches only some of this command's sources, which share their flags, so it is not \
             applied; compile those files in commands of their own, and keep them out of a unity build",
            list(&choice.partly_matched)
        ));
    }
    let wanted = choice.rules.host.opt().filter(|opt| *opt != after.host.opt && view.follows_host())?;
    after.builds_host().then(|| {
        format!(
            "this clang builds OpenMP device code at the host's level, so the host gets {} and not {wanted}; \
             use a newer clang",
            after.host.opt
        )
    })
}
