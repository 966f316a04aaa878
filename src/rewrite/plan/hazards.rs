//! Flags and targets that are known to break device code. `explain` names each with its fix.

use super::Plan;
use crate::base::text::list;
use crate::rewrite::arch::amd::{self, XNACK};
use crate::rewrite::arch::{AmdTarget, Target};
use crate::rewrite::argument::{AppliesTo, Arg};

pub fn find(plan: &Plan) -> Vec<String> {
    let reaches_device = |arg: &&Arg| plan.after.device.is_some() && arg.applies_to != AppliesTo::Host;
    let mut notes: Vec<String> =
        plan.args().filter(reaches_device).filter_map(|arg| hazard(arg, plan)).collect();
    notes.dedup();
    notes.extend(other_wavefront(plan));
    notes
}

/// A project may have been configured for its own targets' wavefront size, as Kokkos is.
pub fn other_wavefront(plan: &Plan) -> Option<String> {
    let size = |target: &Target| amd::wavefront_size(&target.amd()?.processor);
    let (before, after) = (&plan.before.targets, &plan.after.targets);
    let old_size = before
        .iter()
        .find_map(size)
        .filter(|&first| before.iter().filter_map(size).all(|other| other == first))?;
    let others: Vec<&Target> =
        after.iter().filter(|target| size(target).is_some_and(|size| size != old_size)).collect();
    let new_size = size(others.first()?)?;
    Some(format!(
        "the command was written for {}, whose wavefront has {old_size} lanes, and it now builds for {}, whose \
         wavefront has {new_size}; if the project was configured for its wavefront size, configure it for the new target",
        list(before),
        list(others)
    ))
}

/// On gfx1250 and its kin the mode is on unless it is turned off.
fn has_xnack(target: &AmdTarget) -> bool {
    target.modes[XNACK].unwrap_or(target.processor.starts_with("gfx125"))
}

fn hazard(arg: &Arg, plan: &Plan) -> Option<String> {
    let flag = str::from_utf8(arg.flag()).ok()?;
    let host_only = |pattern: &str| {
        format!("set profiles.{}.host_only = [\"{pattern}\"] in splitcc.toml", plan.choice.profile)
    };
    match flag {
        _ if flag.starts_with("-fsanitize=") => {
            let amd = plan.after.targets.iter().filter_map(Target::amd);
            let unfit: Vec<_> = amd.filter(|target| flag != "-fsanitize=address" || !has_xnack(target)).collect();
            (!unfit.is_empty()).then(|| {
                format!(
                    "{flag} does not work on {}: AMD GPUs have only the address sanitizer, and only with xnack+. clang \
                     ignores it with a warning, which -Werror makes fatal; build for a target such as gfx90a:xnack+, or {}",
                    list(unfit),
                    host_only("-fsanitize=*")
                )
            })
        }
        _ if flag.starts_with("-fcf-protection") && !flag.ends_with("=none") => Some(format!(
            "{flag} is for CPUs, and some compilers refuse it for the device; {}",
            host_only("-fcf-protection*")
        )),
        "-G" => Some(
            "-G is nvcc's flag for device debugging, and clang takes the next word as its value; remove it, and use \
             the device-debug profile"
                .to_owned(),
        ),
        _ => None,
    }
}
