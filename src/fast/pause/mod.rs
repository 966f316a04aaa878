//! Reuses a pass's parse of its headers, by resuming a compiler that was paused after them.
//!
//! A job that runs here leaves a paused copy of itself behind. A later run resumes that copy with the source's
//! new text, if the command and the start of the text are the same, and so is the answer to every question that
//! the job had asked. Where a header's answer has changed, the new run pauses before that header too.

mod attempt;
pub mod events;
mod last_run;
pub mod observe;
pub mod padding;
pub mod preamble;
mod proof;
#[path = "library/protocol.rs"]
pub mod protocol;

use std::io::{IsTerminal, stderr};

use anyhow::{Result, bail, ensure};
use memchr::memmem;

use crate::base::os;
use crate::base::text::is_among;
use crate::base::variables::Variables;
use crate::fast::jobs::children::Watch;
use crate::fast::jobs::fingerprint::Fingerprint;
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::jobs::session::{Saving, StepContext, Verdict};
use crate::fast::store::paused::Activity;
use crate::rewrite::argument::job::Job;
use attempt::{Attempt, Finished, Pause};
use last_run::History;
use observe::{Observer, Run};
use padding::Source;
use protocol::EventKind;

pub use last_run::Pass;

/// Why a job cannot pause, if that is known before it runs.
pub fn check(job: &Job, cx: &StepContext) -> Result<()> {
    cx.session.store().and(Observer::new())?;
    if let Some(flag) = flags::first_with(job, &[Effect::Opaque]) {
        bail!("the job has {}", flag.name().display());
    }
    padding::check_flags(job)?;
    ensure!(!flags::source(job).starts_with(&cx.session.scratch), "this icpx compiles a copy of the source");
    // With no unit id, clang names static device variables by the source's inode.
    let has_id = job.starting_with(&["-cuid=", "-fsycl-unique-prefix="]).is_some();
    ensure!(has_id || !job.has("-fgpu-rdc"), "the job has -fgpu-rdc and no -cuid");
    let is_awaited = os::is_traced() || Variables::of_this_process().is_bazel_action();
    ensure!(!is_awaited, "a sandbox or a tracer would wait for the paused compiler");
    let source = Source::read(flags::source(job))?;
    let has_forced = flags::first_with(job, &[Effect::ForcedInclude]).is_some();
    ensure!(has_forced || preamble::length(&source.text) > 3, "the source does not start with an #include");
    Ok(())
}

/// Runs a job that has passed [`check`], and says whether it resumed. A job that [takes a
/// checksum](padding::takes_checksum) must be a front end. An error says why the plain job must run in its place.
pub fn run(job: &Job, pass: &Pass, cx: &StepContext, show: Watch) -> Result<(Run, Verdict)> {
    proof::check(job, cx)?;
    let mut attempt = Attempt::new(job, cx)?;
    let history = History::load(job, fingerprint(&attempt, cx)?, pass, cx)?;
    let choice = history.choose(&mut attempt);
    let activity = history.activity(&choice, &attempt.source);
    history.end_all_but(&choice.pauses);
    if activity != Activity::Edited {
        history.make_room();
    }

    let mut finished = attempt.run(&choice.header, show).inspect_err(|_| {
        // A run that splitcc has called off, as after another pass's error, says nothing against its pauses.
        if !cx.session.children.is_called_off(cx.rank) {
            history.end_all_but(&[]);
        }
    })?;
    let obstacle = drop_spoilt_pauses(&mut finished);
    let pauses = [&choice.pauses[..], &finished.pauses].concat();
    let kept = history.replace(activity, pauses, &attempt, &finished.events);
    attempt.deliver(&finished)?;

    let verdict = match choice.pauses.last() {
        Some(pause) => {
            Ok(Saving { seconds: pause.seconds, limit: limit_of_reuse(pause, &attempt, &finished) })
        }
        None => {
            let not_kept = kept.err().map(|why| why.to_string());
            Err(obstacle.or(not_kept).or(choice.reason).unwrap_or(attempt::LEFT.to_owned()))
        }
    };
    finished.events.push(attempt.source.reading);
    Ok((Run { output: finished.output, events: Some(finished.events) }, verdict))
}

/// The inputs that no system call shows: the command, the locale and the process's limits.
fn fingerprint(attempt: &Attempt, cx: &StepContext) -> Result<Fingerprint> {
    let job = &attempt.job;
    let mut fingerprint = Fingerprint::of_tool(cx.session.tool(job.program())?);
    flags::of(job).for_each(|flag| fingerprint.add_flag(flag.words));
    fingerprint.add_variables(|name| is_among(name, "LD_* GLIBC_* MALLOC_* LANG* LC_* LOCPATH TZ*"));
    fingerprint.add_input("the compiler's path", job.program().as_encoded_bytes());
    fingerprint
        .add_input("the source's path", flags::source(job).canonicalize()?.as_os_str().as_encoded_bytes());
    fingerprint.add_input("the user, the limits or the sandbox", os::inheritance());
    fingerprint.add_input("whether messages go to a terminal", [u8::from(stderr().is_terminal())]);
    Ok(fingerprint)
}

/// Ends each new pause that comes after something which a copy could not repeat, and says what that is.
fn drop_spoilt_pauses(finished: &mut Finished) -> Option<String> {
    let mut early = finished.events.iter().take_while(|event| event.kind != EventKind::TextGiven).enumerate();
    let (place, reason) = early.find_map(|(index, event)| {
        let name = event.name.display();
        let reason = match event.kind {
            _ if !finished.output.stdout.is_empty() => "the job prints to standard output".to_owned(),
            EventKind::Clock => "the headers look at the clock, as __DATE__ and __TIME__ do".to_owned(),
            EventKind::Write if !event.is_temporary() => format!("the job writes {name} early"),
            EventKind::CannotPause => name.to_string(),
            _ => return None,
        };
        Some((index, reason))
    })?;
    for pause in finished.pauses.extract_if(.., |pause| pause.events >= place) {
        pause.process.kill();
    }
    Some(reason)
}

/// For `why`: the first header that a resumed job has had to read, and what paused the job before it.
fn limit_of_reuse(pause: &Pause, attempt: &Attempt, finished: &Finished) -> Option<String> {
    let later = &finished.events[pause.events..];
    let first_read = later.iter().position(|event| event.reads_a_lasting_file())?;
    let header = later[first_read].path();
    let limit = format!("up to {}", header.strip_prefix(".").unwrap_or(header).display());

    let is_after_text = later[..first_read].iter().any(|event| event.kind == EventKind::TextGiven);
    let (start, rest) = attempt.source.text.split_at(attempt.padding.start.len());
    if !is_after_text || memmem::find(rest, header.file_name()?.as_encoded_bytes()).is_some() {
        return Some(limit);
    }
    // The compiler has counted the source's lines, which it does for a warning, and in some releases for a macro.
    let messages = anstream::adapter::strip_bytes(&finished.output.stderr[pause.messages.len()..]).into_vec();
    let messages = String::from_utf8_lossy(&messages);
    let warning = messages
        .lines()
        .find_map(|line| Some(format!("the warning at {}", line.split_once(": warning: ")?.0)));
    let definition =
        preamble::first_definition(start).map(|(line, name)| format!("the #define of {name} on line {line}"));
    let causes: Vec<String> = definition.into_iter().chain(warning).collect();
    Some(if causes.is_empty() {
        limit
    } else {
        format!("{limit}, since {} paused the job early", causes.join(" or "))
    })
}
