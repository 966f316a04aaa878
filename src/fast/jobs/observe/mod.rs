//! Watches a job from inside, through the library in `preload/`, to learn what it really reads.

mod events;
#[path = "../../pause/library/protocol.rs"]
pub mod protocol;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub use events::{Event, decode, encode, first_change};
use protocol::{EVENT_WORDS, Field, REQUEST_VARIABLE};

use super::children::{Output, Watch};
use super::session::StepContext;
use crate::base::os::{self, Process, os_str};

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

const FIELDS: usize = Field::PaddedChecksum as usize + 1;
const TUNABLES: &str = "GLIBC_TUNABLES";

/// A job's run. It has events only if the library was inside it.
#[derive(Default)]
pub struct Run {
    pub output: Output,
    pub events: Option<Vec<Event>>,
    /// What the headers took in an earlier run, if this one resumed after them.
    pub skipped_seconds: f64,
}

/// What the library is asked to do in one run. The files that it names stay open while this lives.
pub struct Request {
    fields: [u64; FIELDS],
    texts: Vec<u8>,
    log: File,
    files: Vec<File>,
}

impl Request {
    /// A request only to record. An error says why no job can be watched here.
    pub fn new() -> Result<Self> {
        ensure!(!LIBRARY.is_empty(), "splitcc cannot look into a compiler on this kind of processor");
        ensure!(
            os::file_size_limit() >= 1 << 30,
            "the limit on a file's size is too low to record what the job reads"
        );
        let owner = os::process_space()
            .map(|_| Process::this())
            .context("this sandbox does not show its processes under /proc")?;
        let mut request =
            Self { fields: [0; FIELDS], texts: Vec::new(), log: os::memory_file()?, files: Vec::new() };
        request.set(Field::Owner, owner.id().into());
        request.set(Field::Log, os::descriptor(&request.log).into());
        Ok(request)
    }

    pub fn set(&mut self, field: Field, number: u64) {
        self.fields[field as usize] = number;
    }

    pub fn set_text(&mut self, field: Field, text: &[u8]) {
        self.set(field, (FIELDS * 8 + self.texts.len()) as u64);
        self.texts.extend(text.iter().chain(&[0]));
    }

    pub fn set_file(&mut self, field: Field, file: File) {
        self.set(field, os::descriptor(&file).into());
        self.files.push(file);
    }

    fn hold(&mut self, contents: &[u8]) -> Result<u32> {
        let file = self.files.push_mut(os::memory_file()?);
        file.write_all(contents)?;
        Ok(os::descriptor(file))
    }

    /// Writes it out, and returns the descriptor under which this process has it.
    pub fn seal(&mut self) -> Result<u32> {
        self.hold(&[self.fields.map(u64::to_le_bytes).as_flattened(), &self.texts].concat())
    }

    /// Has a command load the library and serve this request.
    pub fn attach(&mut self, mut command: Command) -> Result<Command> {
        let path = |descriptor| -> PathBuf { Process::this().open_file(descriptor) };
        let mut libraries = path(self.hold(LIBRARY)?).into_os_string();
        libraries.extend(std::env::var_os("LD_PRELOAD").map(|own| [":".into(), own]).into_iter().flatten());
        command.env("LD_PRELOAD", libraries).env(os_str(REQUEST_VARIABLE.to_bytes()), path(self.seal()?));
        // A heap of huge pages takes fewer page faults, which pays for those that a pause adds.
        if std::env::var_os(TUNABLES).is_none() {
            command.env(TUNABLES, "glibc.malloc.hugetlb=1");
        }
        Ok(command)
    }

    pub fn has_started(&self) -> bool {
        self.log.metadata().is_ok_and(|log| log.len() > 0)
    }

    /// A loader that refuses the library says so among the job's messages, which then must not be shown.
    pub fn once_started<'a>(&'a self, watch: Watch<'a>) -> impl FnMut(&[u8]) -> ControlFlow<()> + 'a {
        move |line| if self.has_started() { watch(line) } else { ControlFlow::Continue(()) }
    }

    /// What the job has logged so far, without what concerns only this run's temporary files or the machine.
    pub fn events(&self, cx: &StepContext) -> Result<Vec<Event>> {
        self.events_from(&mut 0, cx)
    }

    /// The same, from an `offset` in the log, which then moves past them.
    pub fn events_from(&self, offset: &mut u64, cx: &StepContext) -> Result<Vec<Event>> {
        let (mut file, mut log) =
            (File::open(Process::this().open_file(os::descriptor(&self.log)))?, Vec::new());
        file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut log))?;
        let events = decode(&log).inspect(|event| *offset += (EVENT_WORDS * 8 + event.name.len()) as u64);
        Ok(events.filter(|event| event.can_matter(&cx.session.scratch)).collect())
    }
}

/// Runs the command that `command` makes, and records its questions if it can.
pub fn run(command: &dyn Fn() -> Command, cx: &StepContext, watch: Watch) -> Result<Run> {
    if let Ok(mut request) = Request::new() {
        let watched = request.attach(command())?;
        let output = cx.run_watching(watched, &mut request.once_started(watch))?;
        let events = request.has_started().then(|| request.events(cx)).transpose()?;
        if events.is_some() || output.stderr.is_empty() {
            return Ok(Run { output, events, ..Run::default() });
        }
    }
    Ok(Run { output: cx.run_watching(command(), watch)?, ..Run::default() })
}
