//! One run of a job that can pause: from its start, or as a copy of a paused one.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::events::{Event, first_change};
use super::observe::Observer;
use super::padding::{self, Padding, Source};
use super::protocol::{EventKind, FOLDER, PAUSE_MARK, RESUME_SIGNAL};
use crate::base::os::{self, Process, os_str};
use crate::fast::jobs::children::{Output, Streams, Watch};
use crate::fast::jobs::session::StepContext;
use crate::fast::jobs::threads::{lock, with_ticks};
use crate::fast::jobs::{flags, scratch};
use crate::fast::store::paused::{PausedList, ProcessName};
use crate::rewrite::argument::job::Job;

pub const LEFT: &str = "its paused compiler has left: it was idle or stopped, or others needed its memory";

/// A paused compiler that does not answer for this long, or a copy that does no work, is given up.
const PATIENCE: Duration = Duration::from_secs(2);

/// A paused process, and how far its job had got.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pause {
    pub process: ProcessName,
    /// How many events it had logged.
    pub events: usize,
    pub messages: Vec<u8>,
    pub seconds: f64,
}

/// A run to the job's end. Its output and events start with those of the pause that it resumed.
pub struct Finished {
    pub output: Output,
    pub events: Vec<Event>,
    /// The new ones. Unless they are listed, they leave once their attempt is dropped.
    pub pauses: Vec<Pause>,
}

pub struct Attempt<'a> {
    /// A paused job keeps its command, so this names each temporary file in the same way for every run.
    pub job: Job,
    /// What those names lead to in this run.
    pub folder: PathBuf,
    /// For each file there, by its number, the path that the real job has for it. The first is the output.
    files: Vec<PathBuf>,
    pub source: Source,
    pub padding: Padding,
    /// The pause that it resumes, with the events up to it.
    resumed: Option<(Pause, Vec<Event>)>,
    observer: Observer,
    cx: &'a StepContext<'a>,
}

impl<'a> Attempt<'a> {
    /// Before: `-o /tmp/k-5be1.o`. After: `-o /proc/self/fd/237/0.o`.
    pub fn new(job: &Job, cx: &'a StepContext) -> Result<Self> {
        let source = Source::read(flags::source(job))?;
        let mut attempt = Self {
            job: job.clone(),
            folder: cx.new_folder()?,
            files: vec![job.value("-o").context("the job has no output")?.into()],
            padding: Padding::for_source(&source),
            source,
            resumed: None,
            observer: Observer::new()?,
            cx,
        };
        let mut words = job.clone().with_value("-o", attempt.place(FOLDER.as_ref(), 0)).0;
        let scratch = &cx.session.scratch;
        for word in &mut words[1..job.args().len()] {
            if let Some(path) =
                scratch::file_in(word, scratch).filter(|path| scratch::is_temporary(path, scratch))
            {
                let start = os_str(&word.as_encoded_bytes()[..word.len() - path.as_os_str().len()]);
                *word = [start, attempt.take_in(path)?.as_os_str()].into_iter().collect::<OsString>();
            }
        }
        Ok(Self { job: Job(words), ..attempt })
    }

    fn place(&self, folder: &Path, number: usize) -> PathBuf {
        folder.join(number.to_string()).with_extension(self.files[number].extension().unwrap_or_default())
    }

    fn take_in(&mut self, path: &Path) -> Result<PathBuf> {
        let number = self.files.iter().position(|known| known == path).unwrap_or(self.files.len());
        if number == self.files.len() {
            self.files.push(path.to_owned());
            if path.exists() {
                os::symlink(path, self.place(&self.folder, number))?;
            }
        }
        Ok(self.place(FOLDER.as_ref(), number))
    }

    /// Makes this a copy of a paused job. `events` are those of the run that paused.
    pub fn start_from(&mut self, pause: &Pause, padding: &Padding, events: &[Event]) {
        self.resumed = Some((pause.clone(), events[..pause.events].to_vec()));
        self.padding = padding.clone();
    }

    /// Runs the job. It pauses after the preamble, and before `header`. An error says why it did not reach its end.
    ///
    /// Its messages are held back, since the attempt may be thrown away. Only where it goes on for long after an
    /// error does `show` get them early, once it is sure that the plain job starts with the same ones.
    pub fn run(&mut self, header: &OsStr, show: Watch) -> Result<Finished> {
        self.write_request(header)?;
        let start = Instant::now();
        let held = Mutex::new(self.resumed.as_ref().map(|from| from.0.messages.clone()).unwrap_or_default());
        let mut has_crashed = false;
        let hold = &mut |line: &[u8]| {
            has_crashed |= is_crash_report(line);
            if has_crashed {
                return ControlFlow::Break(());
            }
            lock(&held).extend(line.strip_suffix(PAUSE_MARK).unwrap_or(line));
            ControlFlow::Continue(())
        };
        let output = match self.resumed.as_ref().map(|from| from.0.process) {
            Some(paused) => {
                let streams = Streams::new()?;
                let copy = self.ask_for_a_copy(paused, &streams)?;
                let output = self.showing_errors(&held, show, || self.follow_copy(copy, streams, hold))?;
                Output { seconds: start.elapsed().as_secs_f64(), ..output }
            }
            None => {
                let command = self.observer.attach(self.job.command())?;
                self.showing_errors(&held, show, || self.cx.run_watching(command, hold))?
            }
        };
        ensure!(!has_crashed, "the compiler crashed with splitcc's library inside it");
        self.put_together(output)
    }

    fn write_request(&mut self, header: &OsStr) -> Result<()> {
        let session = self.cx.session;
        let listing = PausedList::in_cache(&session.store()?.folder)?.path_start();
        let observer = &mut self.observer;
        observer.request.room = self.padding.room;
        observer.request.readable = self.padding.start.len();
        observer.request.takes_checksum = padding::takes_checksum(&self.job).into();
        observer.request.idle_seconds = session.settings.speed.cache.idle_seconds;
        observer.request.text = observer.add_text(&self.source.text);
        observer.request.source_path = observer.add_text(self.source.reading.name.as_encoded_bytes());
        observer.request.pause_before = observer.add_text(header.as_encoded_bytes());
        observer.request.listing = observer.add_text(listing.as_os_str().as_encoded_bytes());
        observer.request.folder = observer.hold(File::open(&self.folder)?).into();
        observer.request.lifeline = observer.hold(os::pipe()?.1).into();
        Ok(())
    }

    fn ask_for_a_copy(&mut self, paused: ProcessName, streams: &Streams) -> Result<Process> {
        self.observer.request.stdout = os::descriptor(&streams.stdout).into();
        self.observer.request.stderr = os::descriptor(&streams.stderr).into();
        os::queue_signal(paused.running().context(LEFT)?, RESUME_SIGNAL, self.observer.seal()?)?;
        let start = Instant::now();
        while !self.observer.has_started() {
            ensure!(
                start.elapsed() < PATIENCE && paused.running().is_some(),
                "its paused compiler did not answer"
            );
            std::thread::sleep(Duration::from_micros(500));
        }
        let events = self.observer.events(self.cx)?;
        Ok(Process::with_id(events.first().context("the job was cut short")?.number as u32))
    }

    /// A copy is not in the build's process group, so splitcc passes Ctrl-Z on to it. One that somebody else has
    /// stopped is killed.
    fn follow_copy(&self, copy: Process, streams: Streams, watch: Watch) -> Result<Output> {
        let _stops_too = os::StopsWithThisProcess::new(copy);
        let name = ProcessName::of(copy.id());
        let mut last_ticks = None;
        let kill_if_stalled = || {
            if let Some(name) = name.filter(|_| copy.ticks() == last_ticks) {
                name.kill();
            }
            last_ticks = copy.ticks();
        };
        let follow = || self.cx.session.children.follow(self.cx.rank, streams, watch, || Ok(copy));
        Ok(with_ticks(PATIENCE, kill_if_stalled, follow)?.1)
    }

    fn showing_errors<T>(&self, held: &Mutex<Vec<u8>>, show: Watch, work: impl FnOnce() -> T) -> T {
        let mut shown = 0;
        let show_errors = || {
            let messages = lock(held).clone();
            let is_sure = || self.events().is_ok_and(|events| self.check(&events, &messages).is_ok());
            if messages.len() > shown && memmem::find(&messages, b"error: ").is_some() && is_sure() {
                messages[shown..].split_inclusive(|&byte| byte == b'\n').for_each(|line| _ = show(line));
                shown = messages.len();
            }
        };
        with_ticks(Duration::from_secs(1), show_errors, work)
    }

    fn earlier_events(&self) -> &[Event] {
        self.resumed.as_ref().map_or(&[], |from| &from.1)
    }

    /// All so far. What the job asks as it opens its source does not count, since each copy is given the new one.
    fn events(&self) -> Result<Vec<Event>> {
        let mut events = [self.earlier_events(), &self.observer.events(self.cx)?].concat();
        let opened = events.iter().find(|event| event.kind == EventKind::SourceOpened).and_then(Event::file);
        for event in events.iter_mut().take_while(|event| event.kind != EventKind::SourceMapped) {
            if opened.is_some() && event.file() == opened {
                event.kind = EventKind::SourceOpened;
            }
        }
        Ok(events)
    }

    /// Joins what this run has printed and logged to what came before its pause.
    fn put_together(&self, output: Output) -> Result<Finished> {
        let events = self.events()?;
        let exit = events.last().filter(|last| last.kind == EventKind::Exited && output.signal.is_none());
        let exit = exit.context("the compiler did not run to its end with splitcc's library inside it")?;

        let resumed = self.resumed.as_ref().map(|from| &from.0);
        let mut messages = resumed.map(|pause| pause.messages.clone()).unwrap_or_default();
        let mut unread = &output.stderr[..];
        let mut pauses = Vec::new();
        let new_events = events.iter().enumerate().skip(self.earlier_events().len());
        for (index, event) in new_events.filter(|(_, event)| event.kind == EventKind::Paused) {
            let mark = memmem::find(unread, PAUSE_MARK).context("the job was cut short")?;
            messages.extend(&unread[..mark]);
            unread = &unread[mark + PAUSE_MARK.len()..];
            if let Some(process) = ProcessName::of(event.number as u32) {
                let seconds = resumed.map_or(0.0, |pause| pause.seconds) + event.seconds();
                pauses.push(Pause { process, events: index, messages: messages.clone(), seconds });
            }
        }
        messages.extend(unread);
        let seconds = output.seconds.min(exit.seconds());
        let output = Output { code: exit.number as i32, stderr: messages, seconds, ..output };
        Ok(Finished { output, events, pauses })
    }

    /// Fails if the job may have done anything so far that the plain job would not.
    fn check(&self, events: &[Event], messages: &[u8]) -> Result<()> {
        let has_text = events.iter().any(|event| event.kind == EventKind::TextGiven);
        ensure!(has_text, "the compiler did not pause after its headers");
        for event in events.iter().filter(|event| event.is_about_a_file()) {
            ensure!(event.file() != self.source.reading.file(), "the source includes itself");
            let Event { answer, name, .. } = event;
            let is_stream = event.kind == EventKind::Stat
                && answer.exists()
                && !(answer.is_regular_file() || answer.is_folder());
            ensure!(
                !is_stream && !event.names_a_descriptor(),
                "the job reads {}, which is no ordinary file",
                name.display()
            );
        }
        // A copy still has the variables of the build that paused.
        let own_events = &events[self.earlier_events().len()..];
        let variables =
            own_events.iter().filter(|event| self.resumed.is_some() && event.kind == EventKind::Variable);
        if let Some((_, change)) = first_change(variables, &self.folder, &self.cx.session.children) {
            bail!(change);
        }
        padding::check_run(events, messages)
    }

    /// Writes the job's files where the real job would have. Fails if the result may not be the plain job's.
    pub fn deliver(&self, finished: &Finished) -> Result<()> {
        self.check(&finished.events, &finished.output.stderr)?;
        for (number, path) in self.files.iter().enumerate() {
            let written = self.place(&self.folder, number);
            if !written.symlink_metadata().is_ok_and(|file| file.is_file()) {
                continue;
            }
            let mut contents = fs::read(written)?;
            if number == 0 && padding::takes_checksum(&self.job) {
                self.padding.correct_checksums(&mut contents, &self.source)?;
            }
            // A new file, unlike a moved one, gets its folder's group and access list.
            os::replace_file(&os::working_folder().join(path), &contents)
                .with_context(|| format!("{} cannot be written", path.display()))?;
        }
        Ok(())
    }
}

/// The plain job may not crash, so such a line must not be shown.
fn is_crash_report(line: &[u8]) -> bool {
    ["LLVM ERROR: ", "PLEASE ", "terminate called "].iter().any(|start| line.starts_with(start.as_bytes()))
}
