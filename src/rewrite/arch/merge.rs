//! Combining lists of targets.

use anyhow::{Result, ensure};

use super::amd::{AmdTarget, MODES};
use super::target::Target;

/// The most targets that one list or one command may name.
const MAX_TARGETS: usize = 512;

/// Appends the targets that the list does not have yet.
pub fn extend_unique(list: &mut Vec<Target>, more: impl IntoIterator<Item = Target>) -> Result<()> {
    for target in more {
        if !list.contains(&target) {
            list.push(target);
            within_limit(list)?;
        }
    }
    Ok(())
}

pub fn same_set(left: &[Target], right: &[Target]) -> bool {
    left.iter().all(|target| right.contains(target)) && right.iter().all(|target| left.contains(target))
}

/// clang refuses `gfx90a` beside `gfx90a:xnack+`: a mode must be set in all of a processor's targets
/// or in none. Spelling the open one out both ways keeps every GPU that either would have run on.
pub fn without_clashes(mut targets: Vec<Target>) -> Result<Vec<Target>> {
    for mode in 0..MODES.len() {
        let is_set_for = |chip: &AmdTarget| {
            targets.iter().any(|other| {
                matches!(other, Target::Amd(other)
                    if other.processor == chip.processor && other.modes[mode].is_some())
            })
        };
        let mut settled = Vec::new();
        for target in &targets {
            match target {
                Target::Amd(chip) if is_set_for(chip) => {
                    extend_unique(&mut settled, chip.clone().both_ways(mode).into_iter().map(Target::Amd))?;
                }
                _ => settled.push(target.clone()),
            }
        }
        targets = settled;
    }
    Ok(targets)
}

fn within_limit(targets: &[Target]) -> Result<()> {
    ensure!(targets.len() <= MAX_TARGETS, "more than {MAX_TARGETS} GPU targets; name fewer");
    Ok(())
}
