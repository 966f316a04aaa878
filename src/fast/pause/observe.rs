//! Watches a job from inside, through the library in `library/`, to learn what it really reads.

use std::fs::File;
use std::io::Write;
use std::ops::ControlFlow;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::events::{self, Event};
use super::protocol::{Message, REQUEST_VARIABLE, Request, Span};
use crate::base::os::{self, Process, os_str};
use crate::fast::jobs::children::{Output, Watch};
use crate::fast::jobs::session::StepContext;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pause.so"));
const TUNABLES: &str = "GLIBC_TUNABLES";

/// A job's run. It has events only if the library was inside it.
#[derive(Default)]
pub struct Run {
    pub output: Output,
    pub events: Option<Vec<Event>>,
}

/// What the library is asked to do in one run, and its log. The files that it names stay open while this lives.
pub struct Observer {
    pub request: Request,
    texts: Vec<u8>,
    log: File,
    files: Vec<File>,
}

impl Observer {
    /// One that only records. An error says why no job can be watched here.
    pub fn new() -> Result<Self> {
        ensure!(!LIBRARY.is_empty(), "splitcc cannot look into a compiler on this kind of processor");
        ensure!(
            os::file_size_limit() >= 1 << 30,
            "the limit on a file's size is too low to record what the job reads"
        );
        os::process_space().context("this sandbox does not show its processes under /proc")?;
        let log = os::memory_file()?;
        let request = Request {
            owner: Process::this().id().into(),
            log: os::descriptor(&log).into(),
            ..Request::default()
        };
        Ok(Self { request, texts: Vec::new(), log, files: Vec::new() })
    }

    pub fn add_text(&mut self, text: &[u8]) -> Span {
        let start = size_of::<Request>() + self.texts.len();
        self.texts.extend(text);
        Span { start, length: text.len() }
    }

    /// Keeps a file open, and returns its descriptor.
    pub fn hold(&mut self, file: File) -> u32 {
        os::descriptor(self.files.push_mut(file))
    }

    fn hold_bytes(&mut self, contents: &[u8]) -> Result<u32> {
        let mut file = os::memory_file()?;
        file.write_all(contents)?;
        Ok(self.hold(file))
    }

    /// Writes the request out, and returns the descriptor under which this process has it.
    pub fn seal(&mut self) -> Result<u32> {
        self.hold_bytes(&[self.request.as_bytes(), &self.texts].concat())
    }

    /// Has a command load the library and serve this request.
    pub fn attach(&mut self, mut command: Command) -> Result<Command> {
        let mut libraries = Process::this().open_file(self.hold_bytes(LIBRARY)?).into_os_string();
        if let Some(users_own) = std::env::var_os("LD_PRELOAD") {
            libraries.extend([":".into(), users_own]);
        }
        command.env("LD_PRELOAD", libraries);
        command.env(os_str(REQUEST_VARIABLE.to_bytes()), Process::this().open_file(self.seal()?));
        // A heap of huge pages takes fewer page faults, which pays for those that a pause adds.
        if std::env::var_os(TUNABLES).is_none() {
            command.env(TUNABLES, "glibc.malloc.hugetlb=1");
        }
        Ok(command)
    }

    pub fn has_started(&self) -> bool {
        self.log.metadata().is_ok_and(|log| log.len() > 0)
    }

    /// What the job has logged so far, without what concerns only this run's temporary files or the machine.
    pub fn events(&self, cx: &StepContext) -> Result<Vec<Event>> {
        let log = std::fs::read(Process::this().open_file(os::descriptor(&self.log)))?;
        Ok(events::decode(&log).filter(|event| event.can_matter(&cx.session.scratch)).collect())
    }
}

/// Runs the command that `command` makes, and records its questions if it can.
pub fn run(command: &dyn Fn() -> Command, cx: &StepContext, watch: Watch) -> Result<Run> {
    if let Ok(mut observer) = Observer::new() {
        let watched = observer.attach(command())?;
        // A loader that refuses the library says so among the job's messages, which then must not be shown.
        let output = cx.run_watching(watched, &mut |line| match observer.has_started() {
            true => watch(line),
            false => ControlFlow::Continue(()),
        })?;
        let events = observer.has_started().then(|| observer.events(cx)).transpose()?;
        if events.is_some() || output.stderr.is_empty() {
            return Ok(Run { output, events });
        }
    }
    Ok(Run { output: cx.run_watching(command(), watch)?, events: None })
}
