//! When a back end that was silent would be silent again. Code whose back end has a message is never reused.
//!
//! Bitcode does not record which warnings are on. So unless the back end was silent with all of them on, its
//! silence holds only where the flags decide, and no pragma could.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::pause::observe::Run;
use crate::rewrite::argument::job::Job;

/// A pragma can affect a back end's messages only if it has one of these names.
const BACK_END_GROUPS: &str = "pass-failed Weverything frame-larger-than Winline-asm backend-plugin attribute-warning \
    source-mgr Wmisexpect option-ignored profile-instr linker-warnings";

#[derive(Serialize, Deserialize)]
pub enum Silence {
    WithEveryWarningOn,
    /// It could not unroll or vectorise some loop, and the command hid that.
    WithFailedPassesHidden,
    /// The job ran whole, under its own warnings. This is what [`circumstances`] gave for it.
    Under(String),
}

impl Silence {
    /// `front` is today's run of the job's front end.
    pub fn check(&self, job: &Job, front: &Run) -> Result<()> {
        match self {
            Self::WithEveryWarningOn => {}
            Self::WithFailedPassesHidden => check_failed_passes_hidden(job, front)?,
            Self::Under(then) => ensure!(*then == circumstances(job, front)?, "other warnings are on"),
        }
        Ok(())
    }
}

pub fn check_failed_passes_hidden(job: &Job, front: &Run) -> Result<()> {
    ensure!(turns_off(job, "pass-failed"), "its back end has a message");
    for_each_text(job, front, |name, text| check_pragmas(name, text, "pass-failed Weverything", job))
}

/// A digest of all that decides which of the back end's warnings are on. Fails if a pragma may have a part in that.
pub fn circumstances(job: &Job, front: &Run) -> Result<String> {
    // Some warnings are hidden in system headers.
    let counts = |flag: &flags::Flag| matches!(flag.effect, Effect::Warning | Effect::SystemFolder);
    let mut key = Key::new("splitcc warnings");
    key.words(flags::of(job).filter(counts).flat_map(|flag| flag.words));
    for_each_text(job, front, |name, text| {
        key.words(memmem::find(text, b"system_header").map(|_| name));
        check_pragmas(name, text, BACK_END_GROUPS, job)
    })?;
    Ok(key.finish())
}

fn turns_off(job: &Job, group: &str) -> bool {
    let about_it =
        |flag: &flags::Flag| flag.effect == Effect::Warning && flag.name().to_string_lossy().contains(group);
    let last = flags::of(job).filter(about_it).last();
    job.has("-w") || last.is_some_and(|flag| flag.name() == format!("-Wno-{group}").as_str())
}

/// A text may name a group only to turn off what the command turns off anyway.
fn check_pragmas(name: &str, text: &[u8], groups: &str, job: &Job) -> Result<()> {
    for group in groups.split_whitespace() {
        let is_needless = |place| text[..place].ends_with(b"ignored \"-W") && turns_off(job, group);
        ensure!(
            memmem::find_iter(text, group).all(is_needless),
            "{name} may turn a warning of the back end's on or off ({group})"
        );
    }
    Ok(())
}

/// Each text that a pragma could come from, with its name: the command's macros, and the files that the job has read.
fn for_each_text(job: &Job, front: &Run, mut each: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
    for flag in flags::of(job).filter(|flag| flag.effect == Effect::Macro) {
        each("a macro in the command", flag.value.as_encoded_bytes())?;
    }
    let events = front.events.as_ref().context("splitcc cannot see which files this compiler reads")?;
    for file in events.iter().filter(|event| event.reads_a_lasting_file()) {
        each(&file.name.to_string_lossy(), &std::fs::read(file.path())?)?;
    }
    Ok(())
}
