//! Tries a speed-up on a sample, against the plain job, and remembers how that went.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};

use super::flags::{self, Effect, Flag};
use super::session::StepContext;
use crate::base::cache::answers;
use crate::fast::store;
use crate::rewrite::argument::job::Job;

const PATIENCE: Duration = Duration::from_secs(10);

/// The flags of a job that a sample can be built with.
pub fn is_for_samples(flag: &Flag) -> bool {
    flag.effect == Effect::Label || flag.effect.reaches_back_end()
}

/// An error says what went wrong with the sample. `purpose` tells this kind of trial from others.
///
/// A success holds for the compiler, with the job's unknown flags and each flag that `matters`. A failure
/// may have come from any flag, or from the machine, so it holds only for the very same flags, for a day.
pub fn pass(
    purpose: &str,
    job: &Job,
    matters: impl Fn(&Flag) -> bool,
    cx: &StepContext,
    try_sample: impl Fn() -> Result<()>,
) -> Result<()> {
    let counts = |flag: &Flag| matches!(flag.effect, Effect::Action | Effect::Unknown) || matters(flag);
    let cache = &cx.session.store()?.folder;
    let mut key = store::key(purpose);
    key.word(cx.session.tool(job.program())?).words(without_paths(job, counts));
    let has_passed = || answers::recall::<()>(cache, &key).is_some();
    if has_passed() {
        return Ok(());
    }
    // The first compiles of a build start together. One runs the trial, and the others wait for it.
    let _turn = answers::wait_for_turn(cache, &key, PATIENCE)
        .context("another compile is still running this test")?;
    if has_passed() {
        return Ok(());
    }
    let mut today = key.clone();
    today.words(without_paths(job, |flag| flag.effect.reaches_back_end()));
    today.word((SystemTime::UNIX_EPOCH.elapsed()?.as_secs() / 86_400).to_string());
    let failure = answers::remember(cache, &today, || {
        // A busy machine may spoil one try, and a build that is being stopped spoils every one.
        let failure = try_sample().or_else(|_| try_sample()).err();
        (!cx.session.children.is_called_off(cx.rank)).then(|| failure.map(|error| error.to_string()))
    });
    if let Some(failure) = failure.context("the job was called off")? {
        bail!(failure);
    }
    answers::remember(cache, &key, || Some(()));
    Ok(())
}

/// With no path in the flags, one answer serves for all of a project's sources.
fn without_paths(job: &Job, counts: impl Fn(&Flag) -> bool) -> Vec<String> {
    let words = flags::of(job).filter(counts).flat_map(|flag| flag.words);
    words
        .map(|word| word.to_string_lossy().split('=').take_while(|part| !part.contains('/')).collect())
        .collect()
}
