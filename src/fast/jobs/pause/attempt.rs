//! One run of a job that can pause: from its start, or as a copy of a paused one.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::source::Source;
use crate::base::os::{self, Process, os_str};
use crate::fast::jobs::children::{Output, Streams, Watch};
use crate::fast::jobs::observe::protocol::{
    FOLDER, FOLDER_FILE, Field, PAUSE_MARK, REGULAR_FILE, RESUME_SIGNAL, event,
};
use crate::fast::jobs::observe::{Event, Request, first_change};
use crate::fast::jobs::session::StepContext;
use crate::fast::jobs::{flags, scratch};
use crate::fast::store::paused::{PausedList, ProcessName};
use crate::rewrite::argument::job::Job;

/// A paused compiler that does not answer for this long, or a copy that does no work, is given up.
const PATIENCE: Duration = Duration::from_secs(2);

/// A paused process, and how far its job had got.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pause {
    pub process: ProcessName,
    /// The size that it believes its source has.
    pub room: usize,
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
    /// For each file there, by its number, the path that the real job has for it.
    files: Vec<PathBuf>,
    pub source: Source,
    request: Request,
    cx: &'a StepContext<'a>,
}

impl<'a> Attempt<'a> {
    /// Before: `-o /tmp/k-5be1.o`. After: `-o /proc/self/fd/237/0.o`.
    pub fn new(job: &Job, cx: &'a StepContext) -> Result<Self> {
        let (source, request) = (Source::read(flags::source(job))?, Request::new()?);
        let output = job.value("-o").context("the job has no output")?;
        let files = vec![output.into()];
        let mut attempt = Self { job: job.clone(), folder: cx.new_folder()?, files, source, request, cx };
        let mut words = job.clone().with_value("-o", attempt.place(FOLDER.as_ref(), 0)).0;
        let (count, scratch) = (words.len(), &cx.session.scratch);
        for word in &mut words[1..count - 1] {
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

    /// Moves what the job has written to where the real job would have put it.
    pub fn deliver(&self) -> Result<()> {
        for (number, path) in self.files.iter().enumerate() {
            let written = self.place(&self.folder, number);
            if written.symlink_metadata().is_ok_and(|file| file.is_file()) {
                os::move_file(&written, path)
                    .with_context(|| format!("{} cannot be written", path.display()))?;
            }
        }
        Ok(())
    }

    /// Runs the job, from a pause and its events if there is one. It pauses after the preamble, and before
    /// `header`. An error says why the run does not count.
    pub fn run(
        &mut self,
        from: Option<(&Pause, &[Event])>,
        header: &OsStr,
        watch: Watch,
    ) -> Result<Finished> {
        let (pause, session) = (from.map(|from| from.0), self.cx.session);
        let room = pause.map_or(self.source.room_to_grow(), |pause| pause.room);
        let list = PausedList::in_cache(&session.store()?.folder)?;
        self.source.describe(room, &mut self.request);
        self.request.set_text(Field::PauseBefore, header.as_encoded_bytes());
        self.request.set_text(Field::Listing, list.path_start().as_os_str().as_encoded_bytes());
        self.request.set(Field::IdleSeconds, session.settings.speed.cache.idle_seconds);
        self.request.set_file(Field::Folder, File::open(&self.folder)?);
        self.request.set_file(Field::Lifeline, os::pipe()?.1);

        let mut messages = pause.map(|pause| pause.messages.clone()).unwrap_or_default();
        messages.split_inclusive(|&byte| byte == b'\n').for_each(|line| _ = watch(line));
        let mut has_crashed = false;
        let watch = &mut |line: &[u8]| {
            has_crashed |= is_crash_report(line);
            if has_crashed {
                ControlFlow::Break(())
            } else {
                watch(line.strip_suffix(PAUSE_MARK).unwrap_or(line))
            }
        };
        let output = match pause {
            Some(pause) => self.resume(pause.process, watch)?,
            None => self.start(watch)?,
        };
        ensure!(!has_crashed, "the compiler crashed with splitcc's library inside it");

        let mut events = from.map(|(pause, events)| events[..pause.events].to_vec()).unwrap_or_default();
        let (first, skipped) = (events.len(), pause.map_or(0.0, |pause| pause.seconds));
        events.extend(self.request.events(self.cx)?);
        // What the job asks as it opens its source does not count, since each copy is given the new one.
        let opened = events.iter().find(|event| event.kind == event::SOURCE_OPENED).and_then(Event::file);
        let opening = events.iter_mut().take_while(|event| event.kind != event::SOURCE_MAPPED);
        opening
            .filter(|event| opened.is_some() && event.file() == opened)
            .for_each(|event| event.kind = event::SOURCE_OPENED);
        let (mut pauses, mut rest) = (Vec::new(), &output.stderr[..]);
        for (index, event) in
            events.iter().enumerate().skip(first).filter(|(_, event)| event.kind == event::PAUSED)
        {
            let mark = memmem::find(rest, PAUSE_MARK).context("the job was cut short")?;
            messages.extend(&rest[..mark]);
            rest = &rest[mark + PAUSE_MARK.len()..];
            let (messages, seconds) = (messages.clone(), skipped + event.seconds());
            pauses.extend(ProcessName::of(event.number as u32).map(|process| Pause {
                process,
                room,
                events: index,
                messages,
                seconds,
            }));
        }
        messages.extend(rest);
        let exit = events.last().filter(|last| last.kind == event::EXITED && output.signal.is_none());
        let refusal = events
            .last()
            .filter(|last| last.kind == event::CANNOT_PAUSE)
            .map(|last| last.name.display().to_string());
        let exit = exit
            .context(refusal.unwrap_or(
                "the compiler did not run to its end with splitcc's library inside it".to_owned(),
            ))?;
        ensure!(
            events.iter().any(|event| event.kind == event::MENDED),
            "the compiler did not pause after its headers"
        );
        let output = Output {
            code: exit.number as i32,
            stderr: messages,
            seconds: output.seconds.min(exit.seconds()),
            ..output
        };
        Ok(Finished { output, events, pauses })
    }

    fn start(&mut self, watch: Watch) -> Result<Output> {
        let command = self.request.attach(self.job.command())?;
        self.cx.run_watching(command, &mut self.request.once_started(watch))
    }

    fn resume(&mut self, paused: ProcessName, watch: Watch) -> Result<Output> {
        let (streams, start) = (Streams::new()?, Instant::now());
        self.request.set(Field::Stdout, os::descriptor(&streams.stdout).into());
        self.request.set(Field::Stderr, os::descriptor(&streams.stderr).into());
        os::queue_signal(paused.running().context(super::LEFT)?, RESUME_SIGNAL, self.request.seal()?)?;
        while !self.request.has_started() {
            ensure!(
                start.elapsed() < PATIENCE && paused.running().is_some(),
                "its paused compiler did not answer"
            );
            std::thread::sleep(Duration::from_micros(500));
        }
        let pid = self.request.events(self.cx)?.first().context("the job was cut short")?.number as u32;
        let copy = ProcessName::of(pid);

        // A copy that has gone astray may say what the plain job would not, so it is checked before each message.
        let (mut checked, mut verdict) = (0, Ok(()));
        let watch = &mut |line: &[u8]| {
            if verdict.is_ok() {
                verdict = self.check_copy(&mut checked);
            }
            if verdict.is_ok() { watch(line) } else { ControlFlow::Break(()) }
        };
        let (working, done) = mpsc::channel::<()>();
        let (_, output) = std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut last = None;
                while done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    let ticks = Process::with_id(pid).ticks();
                    copy.filter(|_| std::mem::replace(&mut last, ticks) == ticks)
                        .into_iter()
                        .for_each(ProcessName::kill);
                }
            });
            let result =
                self.cx.session.children.follow(self.cx.rank, streams, watch, || Ok(Process::with_id(pid)));
            drop(working);
            result
        })?;
        verdict.and_then(|()| self.check_copy(&mut checked))?;
        Ok(Output { seconds: start.elapsed().as_secs_f64(), ..output })
    }

    /// A copy has the variables and the open files of its first build, and knows its source by the first inode. An
    /// error says how that has misled it, since this offset in its log.
    fn check_copy(&self, offset: &mut u64) -> Result<()> {
        let events = self.request.events_from(offset, self.cx)?;
        let variables = events.iter().filter(|event| event.kind == event::VARIABLE);
        let reason = events
            .iter()
            .find_map(|event| is_beyond_a_copy(event, &self.source))
            .or_else(|| Some(first_change(variables, &self.folder, &self.cx.session.children)?.1));
        reason.map_or(Ok(()), |reason| Err(anyhow!(reason)))
    }
}

/// The plain job may not crash, so such a line must not be shown.
fn is_crash_report(line: &[u8]) -> bool {
    ["LLVM ERROR: ", "PLEASE ", "terminate called "].iter().any(|start| line.starts_with(start.as_bytes()))
}

pub fn is_beyond_a_copy(event: &Event, source: &Source) -> Option<String> {
    let is_stream = ![0, REGULAR_FILE, FOLDER_FILE].contains(&event.answer[0]) && event.kind == event::LOOK;
    match event.is_about_a_file() {
        true if event.file() == source.reading.file() => Some("the source includes itself".to_owned()),
        true if is_stream || event.names_a_descriptor() => {
            Some(format!("the job reads {}, which is no ordinary file", event.name.display()))
        }
        _ => None,
    }
}
