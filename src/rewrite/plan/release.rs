//! Asks the compiler about the rules that differ between its releases, where a command depends on them.

use super::context::Context;
use super::profile::Choice;
use crate::base::settings::{DebugInfo, Opt, Settings};
use crate::rewrite::argument::{Arg, Role};
use crate::rewrite::driver::Compiler;
use crate::rewrite::invocation::listing::{self, Stage};
use crate::rewrite::invocation::{Invocation, Offload, Pass};

/// The command's compiler, with the answers filled in.
pub fn learn(view: &Invocation, choice: &Choice, cx: &Context) -> Compiler {
    let rules = &choice.rules;
    let mut compiler = view.compiler;
    if view.offload == Some(Offload::OpenMp) && (rules.sets_opt() || rules.sets_debug()) {
        // Old releases cannot give the sides different settings.
        compiler.llvm = cx.installed.llvm(compiler);
    }
    let sets_another_level =
        view.stated_opt(Pass::Device).zip(rules.device.opt()).is_some_and(|(own, wanted)| own != wanted);
    if view.is_hip_link()
        && view.offload.is_none()
        && (sets_another_level || !choice.arch.targets.value.is_empty())
    {
        // The new offload driver's link generates device code from any rdc objects, and later releases default to it.
        compiler.llvm = cx.installed.llvm(compiler);
    }
    if !compiler.driver.has_quirks() {
        return compiler;
    }
    let quirks = &mut compiler.quirks;
    if view.level_flags(Pass::Host).chain(view.level_flags(Pass::Device)).any(Arg::is_bare_level) {
        quirks.bare_level = sycl_device_under("-O", cx).map(|device| device.opt);
    }
    if view.offload == Some(Offload::Sycl) {
        let is_special = |arg: &Arg| matches!(arg.role, Role::Debug(flag) if flag.on_spir != flag.info);
        quirks.spir_takes_line_tables = view.debug_flags(Pass::Device).any(is_special)
            && sycl_device_under("-g1", cx).is_some_and(|device| device.debug == DebugInfo::Lines);
        // Any other level of a policy is written out, whatever the default was. -Og may stand for -O0.
        if matches!(rules.device.opt(), None | Some(Opt::O0 | Opt::Og))
            && view.stated_opt(Pass::Device).is_none()
            && view.debug_flags(Pass::Device).next().is_some()
        {
            quirks.sycl_debug_level = sycl_device_under("-g", cx).map(|device| device.opt);
        }
    }
    compiler
}

/// What the installed compiler gives SYCL device code under this flag alone.
fn sycl_device_under(flag: &str, cx: &Context) -> Option<Settings> {
    let jobs = listing::read(&cx.installed.listing(&["-fsycl", flag, "-x", "c++"])?);
    jobs.into_iter().find_map(|job| match job.stage {
        Stage::Compile(settings) if job.is_device => Some(settings),
        _ => None,
    })
}
