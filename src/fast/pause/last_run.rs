//! What the store knows of a pass's last run, and which of its pauses the next run can resume.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, Pause};
use super::events::{self, Event, first_change};
use super::padding::{Padding, Source};
use super::protocol::EventKind;
use crate::base::os::{self, Process};
use crate::fast::jobs::fingerprint::{FIRST_BUILD, Fingerprint};
use crate::fast::jobs::flags;
use crate::fast::jobs::session::StepContext;
use crate::fast::store::paused::{Activity, PausedCompiler, PausedList};
use crate::fast::store::{self, Shelf};
use crate::rewrite::argument::job::Job;

/// See [`LastRun::is_outgrown`].
const MOST_ADDED_BYTES: u64 = 2 << 20;

/// Tells a pass from the others of its command.
pub struct Pass {
    /// A chip's name, or `host`.
    pub target: String,
    /// How many earlier passes have the same source and target.
    pub number: usize,
}

#[derive(Serialize, Deserialize)]
struct LastRun {
    fingerprint: Fingerprint,
    text_digest: u64,
    activity: Activity,
    padding: Padding,
    /// In the job's order.
    pauses: Vec<Pause>,
    /// So much has been included below the paused preamble that a new pause is worth a whole parse.
    is_outgrown: bool,
}

#[derive(Default)]
pub struct Choice {
    /// Those that still hold. The job resumes the last.
    pub pauses: Vec<Pause>,
    /// The path before which it pauses too, or nothing.
    pub header: OsString,
    /// Why it cannot resume after the whole preamble.
    pub reason: Option<String>,
}

pub struct History<'a> {
    key: String,
    /// Today's.
    fingerprint: Fingerprint,
    last: Option<LastRun>,
    /// What the last run had asked when it was given its text.
    events: Vec<Event>,
    list: PausedList,
    /// The source's absolute path.
    source: String,
    pass: &'a Pass,
    cx: &'a StepContext<'a>,
}

impl<'a> History<'a> {
    pub fn load(job: &Job, fingerprint: Fingerprint, pass: &'a Pass, cx: &'a StepContext) -> Result<Self> {
        let store = cx.session.store()?;
        let list = PausedList::in_cache(&store.folder)?;
        let mut key = store::key("last run");
        key.word(list.path_start()).word(os::working_folder()).word(flags::source(job));
        key.words(&cx.session.settings.output);
        key.word(format!("{} {} {}", pass.target, pass.number, job.has("-disable-llvm-passes")));
        let (last, log) = store.get(Shelf::Notes, &key.finish()).unzip();
        let log = log.and_then(|log| zstd::decode_all(&log[..]).ok()).unwrap_or_default();
        let source = os::working_folder().join(flags::source(job)).display().to_string();
        let events = events::decode(&log).collect();
        Ok(Self { key: key.finish(), fingerprint, last, events, list, source, pass, cx })
    }

    /// Picks the pauses that still hold, and has the attempt start from the last of them.
    pub fn choose(&self, attempt: &mut Attempt) -> Choice {
        let afresh = |reason: &str| Choice { reason: Some(reason.to_owned()), ..Choice::default() };
        let Some(last) = &self.last else { return afresh(FIRST_BUILD) };
        if let Some(change) = self.fingerprint.change_since(&last.fingerprint, &self.cx.session.typed) {
            return afresh(&change);
        } else if let Err(change) = last.padding.check(&attempt.source) {
            return afresh(&change.to_string());
        } else if last.is_outgrown {
            return afresh("large headers were added, so the job now pauses after those");
        }
        let events = &self.events;
        let (first_changed, reason) =
            first_change(events, &attempt.folder, &self.cx.session.children).unzip();
        // A copy keeps the priority of its paused compiler.
        let holds = |pause: &&Pause| {
            let niceness = pause.process.running().map(Process::niceness);
            pause.events <= first_changed.unwrap_or(events.len())
                && niceness == Some(Process::this().niceness())
        };
        // One earlier pause stays, for a user who edits two headers in turn.
        let mut pauses: Vec<Pause> = last.pauses.iter().rev().filter(holds).take(2).cloned().collect();
        pauses.reverse();
        if let Some(pause) = pauses.last() {
            attempt.start_from(pause, &last.padding, events);
        }

        let is_new_place = |&index: &usize| {
            let reads_before =
                |pause: &Pause| events[pause.events..index].iter().any(|event| event.kind == EventKind::Read);
            pauses.last().is_none_or(reads_before)
        };
        let changed = first_changed.filter(is_new_place).map(|index| &events[index]);
        let header = changed.filter(|event| event.is_about_a_file() && !event.is_temporary());
        Choice { header: header.map(|event| event.name.clone()).unwrap_or_default(), pauses, reason }
    }

    /// How likely the source is to be built again soon.
    pub fn activity(&self, choice: &Choice, source: &Source) -> Activity {
        let is_resumed = !choice.pauses.is_empty();
        // With no old object, this is a clean build.
        let has_output =
            self.cx.session.settings.output.as_ref().is_none_or(|output| Path::new(output).exists());
        match &self.last {
            Some(last) if last.text_digest != source.reading.answer.contents => Activity::Edited,
            Some(last) if is_resumed && choice.reason.is_none() => last.activity,
            Some(last) if is_resumed || (has_output && !choice.header.is_empty()) => {
                last.activity.max(Activity::HeaderEdited)
            }
            _ => Activity::Unedited,
        }
    }

    pub fn end_all_but(&self, spared: &[Pause]) {
        for old in self.last.iter().flat_map(|last| &last.pauses) {
            if spared.iter().all(|pause| pause.process != old.process) {
                self.list.end(old.process);
            }
        }
    }

    /// Ends the paused compilers that this source's will push out, so that its job gets their memory.
    pub fn make_room(&self) {
        self.list.thin_out(Some(&self.source));
    }

    /// Stores what a run has asked, and lists its pauses. An error says why they cannot stay.
    pub fn replace(
        self,
        activity: Activity,
        pauses: Vec<Pause>,
        attempt: &Attempt,
        events: &[Event],
    ) -> Result<()> {
        let session = self.cx.session;
        let Attempt { source, padding, .. } = attempt;
        let early = events.split(|event| event.kind == EventKind::TextGiven).next().unwrap_or_default();
        let late_reads = events[early.len()..].iter().filter(|event| event.reads_a_lasting_file());
        let is_outgrown = source.preamble_length() > padding.start.len()
            && late_reads.map(|event| event.answer.size).sum::<u64>() > MOST_ADDED_BYTES;
        let text_digest = source.reading.answer.contents;
        let fingerprint = self.fingerprint;
        let run =
            LastRun { fingerprint, text_digest, activity, padding: padding.clone(), pauses, is_outgrown };
        session.keep(Shelf::Notes, &self.key, &run, &zstd::encode_all(&events::encode(early)[..], 1)?)?;
        for (index, pause) in run.pauses.iter().enumerate() {
            // A header's next edit needs only the pause before it. The one after it waits for an edit to the source.
            let is_after_header = index > 0 && index + 1 == run.pauses.len();
            let activity = match run.activity {
                Activity::HeaderEdited if is_after_header => Activity::Unedited,
                activity => activity,
            };
            let source = self.source.clone();
            let target = self.pass.target.clone();
            self.list.add(&PausedCompiler { process: pause.process, source, target, activity })?;
        }
        let ended = self.list.trim(session.settings.speed.cache.memory);
        ensure!(
            run.pauses.last().is_none_or(|pause| !ended.contains(&pause.process)),
            "its paused compiler does not fit in cache.memory, or too many others are paused"
        );
        Ok(())
    }
}
