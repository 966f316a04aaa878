//! Reuses a pass's parse of its headers, by resuming a compiler that was paused after them.
//!
//! A job that runs here leaves a paused copy of itself behind. A later run resumes that copy with the source's
//! new text, if the command and the preamble are the same, and so is the answer to every question that the job
//! had asked. Where a header's answer has changed, the new run pauses before that header too.

mod attempt;
pub mod preamble;
mod proof;
mod source;

use std::ffi::OsString;
use std::io::{IsTerminal, stderr};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::children::Watch;
use super::fingerprint::{FIRST_BUILD, Fingerprint};
use super::flags::{self, Effect};
use super::observe::protocol::event;
use super::observe::{self, Event, Request, Run, first_change};
use super::session::{StepContext, Verdict};
use crate::base::cache::Key;
use crate::base::os::{self, Process};
use crate::base::variables::Variables;
use crate::fast::store::Shelf;
use crate::fast::store::paused::{Activity, PausedCompiler, PausedList};
use crate::rewrite::argument::job::Job;
use attempt::{Attempt, Finished, Pause, is_beyond_a_copy};
use source::Source;

/// A resumed job cannot yet be given the real text without a write to the compiler's memory.
const IS_ON: bool = false;
const LEFT: &str = "its paused compiler has left: it was idle or stopped, or others needed its memory";

/// Tells a pass from the others of its command.
pub struct Pass {
    /// A chip's name, or `host`.
    pub target: String,
    /// How many earlier passes have the same source and target.
    pub number: usize,
}

/// What the store knows of a pass's last run, besides its events.
#[derive(Serialize, Deserialize)]
struct LastRun {
    fingerprint: Fingerprint,
    text_digest: u64,
    activity: Activity,
    /// In the job's order.
    pauses: Vec<Pause>,
}

/// Why a job cannot pause, if that is known before it runs.
pub fn check(job: &Job, cx: &StepContext) -> Result<()> {
    ensure!(IS_ON, "pausing is turned off");
    cx.session.store().and(Request::new())?;
    if let Some(flag) = flags::first_with(job, &[Effect::Opaque]) {
        bail!("the job has {}", flag.name().display());
    }
    ensure!(!flags::source(job).starts_with(&cx.session.scratch), "this icpx compiles a copy of the source");
    // With no unit id, clang names static device variables by the source's inode.
    let has_id = job.starting_with(&["-cuid=", "-fsycl-unique-prefix="]).is_some();
    ensure!(has_id || !job.has("-fgpu-rdc"), "the job has -fgpu-rdc and no -cuid");
    let is_awaited = os::is_traced() || Variables::of_this_process().is_bazel_action();
    ensure!(!is_awaited, "a sandbox or a tracer would wait for the paused compiler");
    let has_forced = flags::first_with(job, &[Effect::ForcedInclude]).is_some();
    ensure!(
        has_forced || Source::read(flags::source(job))?.preamble().contains(&b'#'),
        "the source does not start with an #include"
    );
    Ok(())
}

/// Runs a job to its end, and says whether it resumed. An error says why the plain job must run in its place.
pub fn run(job: &Job, pass: &Pass, cx: &StepContext, watch: Watch) -> Result<(Run, Verdict)> {
    check(job, cx)?;
    proof::check(job, cx)?;
    let (session, mut attempt) = (cx.session, Attempt::new(job, cx)?);
    let (list, fingerprint) = (PausedList::in_cache(&session.store()?.folder)?, fingerprint(&attempt, cx)?);
    let mut key = Key::new("splitcc last run 1");
    key.word(list.path_start())
        .word(os::working_folder())
        .word(flags::source(job))
        .words(&session.settings.output);
    key.word(format!("{} {} {}", pass.target, pass.number, job.has("-disable-llvm-passes")));
    let (last, log) = session.store()?.get::<LastRun>(Shelf::Notes, &key.finish()).unzip();
    let log = log.and_then(|log| zstd::decode_all(&log[..]).ok()).unwrap_or_default();
    let events: Vec<Event> = observe::decode(&log).collect();

    let Choice { mut pauses, header, reason } = choose(last.as_ref(), &events, &fingerprint, &attempt, cx);
    let is_stale = |old: &&Pause| pauses.iter().all(|pause| pause.process != old.process);
    last.iter().flat_map(|last| &last.pauses).filter(is_stale).for_each(|pause| list.end(pause.process));
    let (resumed, text_digest) = (pauses.last().cloned(), attempt.source.reading.answer[5]);
    let has_output = session.settings.output.as_ref().is_none_or(|output| Path::new(output).exists());
    let activity = match &last {
        Some(last) if last.text_digest != text_digest => Activity::Edited,
        Some(last) if resumed.is_some() && reason.is_none() => last.activity,
        // With no old object, this is a clean build.
        Some(last) if resumed.is_some() || (has_output && !header.is_empty()) => {
            last.activity.max(Activity::HeaderEdited)
        }
        _ => Activity::Unedited,
    };
    let source = os::working_folder().join(flags::source(job)).display().to_string();
    if activity != Activity::Edited {
        list.thin_out(Some(&source));
    }
    let finished = attempt.run(resumed.as_ref().map(|pause| (pause, &events[..])), &header, watch);
    // A run that splitcc has called off, as after another pass's error, says nothing against its pauses.
    if finished.is_err() && !session.children.is_called_off(cx.rank) {
        pauses.iter().for_each(|pause| list.end(pause.process));
    }
    let mut finished = finished?;
    attempt.deliver()?;

    let obstacle = first_obstacle(&finished, &attempt.source);
    for pause in std::mem::take(&mut finished.pauses) {
        if obstacle.as_ref().is_none_or(|(index, _)| pause.events < *index) {
            pauses.push(pause)
        } else {
            pause.process.kill()
        }
    }
    let this_run = LastRun { fingerprint, text_digest, activity, pauses };
    let kept = keep(&this_run, &finished.events, &key, (&source, pass), cx);

    let skipped_seconds = resumed.as_ref().map_or(0.0, |pause| pause.seconds);
    let verdict = match resumed {
        Some(_) => Ok(skipped_seconds),
        None => Err(obstacle
            .map(|(_, why)| why)
            .or(kept.err().map(|why| why.to_string()))
            .or(reason)
            .unwrap_or(LEFT.to_owned())),
    };
    finished.events.push(attempt.source.reading);
    Ok((Run { output: finished.output, events: Some(finished.events), skipped_seconds }, verdict))
}

/// All that a paused job has taken in without asking.
fn fingerprint(attempt: &Attempt, cx: &StepContext) -> Result<Fingerprint> {
    const READ_BY_THE_SYSTEM: [&str; 7] = ["LD_", "GLIBC_", "MALLOC_", "LANG", "LC_", "LOCPATH", "TZ"];
    let (job, source) = (&attempt.job, flags::source(&attempt.job));
    let mut fingerprint = Fingerprint::of_tool(cx.session.tool(job.program())?);
    flags::of(job).for_each(|flag| fingerprint.add_flag(flag.words));
    fingerprint.add_variables(|name| READ_BY_THE_SYSTEM.iter().any(|start| name.starts_with(start)));
    fingerprint.add_input("splitcc", observe::LIBRARY);
    fingerprint.add_input("the compiler's path", job.program().as_encoded_bytes());
    fingerprint.add_input("the source's path", source.canonicalize()?.as_os_str().as_encoded_bytes());
    fingerprint.add_input("the text up to the source's last #include", attempt.source.preamble());
    fingerprint.add_input("the user, the limits or the sandbox", os::inheritance());
    fingerprint.add_input("whether messages go to a terminal", [u8::from(stderr().is_terminal())]);
    Ok(fingerprint)
}

#[derive(Default)]
struct Choice {
    /// Those that still hold. The job resumes the last.
    pauses: Vec<Pause>,
    /// The path before which it pauses too, or nothing.
    header: OsString,
    /// Why it cannot resume after the whole preamble.
    reason: Option<String>,
}

fn choose(
    last: Option<&LastRun>,
    events: &[Event],
    fingerprint: &Fingerprint,
    attempt: &Attempt,
    cx: &StepContext,
) -> Choice {
    let afresh = |reason: &str| Choice { reason: Some(reason.to_owned()), ..Choice::default() };
    let Some(last) = last else { return afresh(FIRST_BUILD) };
    if let Some(change) = fingerprint.change_since(&last.fingerprint, &cx.session.typed) {
        return afresh(&change);
    } else if last.pauses.iter().any(|pause| attempt.source.text.len() >= pause.room) {
        return afresh("the source has outgrown the room that its paused compiler has for it");
    }
    let (held, reason) = first_change(events, &attempt.folder, &cx.session.children).unzip();
    // A copy keeps the priority of its paused compiler.
    let is_fit = |pause: &&Pause| {
        pause.events <= held.unwrap_or(events.len())
            && pause.process.running().is_some_and(|process| process.niceness() == Process::this().niceness())
    };
    // One earlier pause stays, for a user who edits two headers in turn.
    let mut pauses: Vec<Pause> = last.pauses.iter().rev().filter(is_fit).take(2).cloned().collect();
    pauses.reverse();
    let is_new_place = |index: &usize| {
        pauses
            .last()
            .is_none_or(|pause| events[pause.events..*index].iter().any(|event| event.kind == event::READ))
    };
    let changed = held.filter(is_new_place).map(|index| &events[index]);
    let header = changed
        .filter(|event| event.is_about_a_file() && !event.is_temporary())
        .map(|event| event.name.clone());
    Choice { pauses, header: header.unwrap_or_default(), reason }
}

/// The first event after which no pause can be used again, and why.
fn first_obstacle(finished: &Finished, source: &Source) -> Option<(usize, String)> {
    let printed =
        || (!finished.output.stdout.is_empty()).then(|| "the job prints to standard output".to_owned());
    if let Some(reason) =
        finished.events.iter().find_map(|event| is_beyond_a_copy(event, source)).or_else(printed)
    {
        return Some((0, reason));
    }
    let mut early = finished.events.iter().take_while(|event| event.kind != event::MENDED).enumerate();
    early.find_map(|(index, event)| match event.kind {
        event::CLOCK => {
            Some((index, "the headers look at the clock, as __DATE__ and __TIME__ do".to_owned()))
        }
        event::WRITE if !event.is_temporary() => {
            Some((index, format!("the job writes {} early", event.name.display())))
        }
        event::CANNOT_PAUSE => Some((index, event.name.display().to_string())),
        _ => None,
    })
}

/// For the proof, which needs the pause after the preamble.
fn last_pause(finished: &Finished) -> Result<&Pause> {
    let refusal = finished.events.iter().find(|event| event.kind == event::CANNOT_PAUSE);
    finished
        .pauses
        .last()
        .with_context(|| refusal.map_or(LEFT.to_owned(), |event| event.name.display().to_string()))
}

/// Stores what the run has asked, and lists its pauses. An error says why they cannot stay.
fn keep(
    run: &LastRun,
    events: &[Event],
    key: &Key,
    (source, pass): (&str, &Pass),
    cx: &StepContext,
) -> Result<()> {
    let (list, limits) =
        (PausedList::in_cache(&cx.session.store()?.folder)?, cx.session.settings.speed.cache);
    let early = events.split(|event| event.kind == event::MENDED).next().unwrap_or_default();
    cx.session.keep(Shelf::Notes, &key.finish(), run, &zstd::encode_all(&observe::encode(early)[..], 1)?)?;
    for (index, pause) in run.pauses.iter().enumerate() {
        // A header's next edit needs only the pause before it. The one after it waits for an edit to the source.
        let is_after_header = index > 0 && index + 1 == run.pauses.len();
        let activity = match run.activity {
            Activity::HeaderEdited if is_after_header => Activity::Unedited,
            activity => activity,
        };
        let (source, target) = (source.to_owned(), pass.target.clone());
        list.add(&PausedCompiler { process: pause.process, source, target, activity })?;
    }
    let ended = list.trim(limits.memory);
    ensure!(
        run.pauses.last().is_none_or(|pause| !ended.contains(&pause.process)),
        "its paused compiler does not fit in cache.memory"
    );
    Ok(())
}
