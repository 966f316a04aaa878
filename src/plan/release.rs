//! Asks the compiler about those of its levels that differ between releases, where a command depends on them.

use super::Context;
use crate::driver::Compiler;
use crate::invocation::listing::{self, Stage};
use crate::invocation::{Invocation, Offload};
use crate::policy::Rules;
use crate::settings::Opt;

/// The command's compiler, with the answers filled in.
pub fn learn(view: &Invocation, rules: &Rules, cx: &Context) -> Compiler {
    let mut compiler = view.compiler;
    if view.offload == Some(Offload::OpenMp) && (rules.sets_opt() || rules.sets_debug()) {
        // Old releases cannot give the sides different settings.
        compiler.llvm = cx.installed.llvm(compiler);
    }
    // Any other level than -O0 is written out, whatever the default was.
    if matches!(rules.device.opt(), None | Some(Opt::O0)) && view.leaves_sycl_level_to_release() {
        compiler.sycl_debug_level = sycl_debug_level(cx);
    }
    compiler
}

fn sycl_debug_level(cx: &Context) -> Option<Opt> {
    let jobs = listing::read(&cx.installed.listing(&["-fsycl", "-g", "-x", "c++"])?);
    jobs.into_iter().find_map(|job| match job.stage {
        Stage::Compile(settings) if job.is_device => Some(settings.opt),
        _ => None,
    })
}
