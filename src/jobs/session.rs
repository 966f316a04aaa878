//! What all the steps of one command share, and what each step knows besides.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::children::{Children, Output, Watch};
use super::mutex::lock;
use super::slots::Slots;
use super::tools::Tools;
use super::transcript::Transcript;
use crate::argument::job::Job;
use crate::cache::records::{Kind, Record, Reuse};
use crate::cache::store::{Shelf, Store};
use crate::launch::{CommandLine, JobSettings};
use crate::os::Signals;

pub struct Session {
    pub settings: JobSettings,
    store: Option<Store>,
    /// A private folder for all temporary files, the driver's included.
    pub scratch: PathBuf,
    pub slots: Slots,
    pub children: Children,
    pub transcript: Transcript,
    tools: Tools,
    /// The driver's arguments, so that a reason can name a flag as the user wrote it.
    pub typed: Vec<OsString>,
    report: Mutex<Report>,
}

/// What has been reused so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// Each with the rank of its step, and the seconds that its reuse saved.
    steps: Vec<(usize, Reuse, f64)>,
}

/// The seconds that a reused result took when it was made, or else why it was not reused.
pub type Verdict = std::result::Result<f64, String>;

impl Session {
    pub fn new(settings: JobSettings, store: Option<Store>, scratch: &Path, slots: Slots) -> Self {
        Self {
            settings,
            store,
            scratch: scratch.to_owned(),
            slots,
            children: Children::default(),
            transcript: Transcript::default(),
            tools: Tools::default(),
            typed: Vec::new(),
            report: Mutex::default(),
        }
    }

    pub fn for_command(self, command: &CommandLine) -> Self {
        let variables = command.marks.iter().cloned().chain([("TMPDIR", self.scratch.clone().into())]);
        Self { children: Children::with_variables(variables.collect()), typed: command.spelled_out(), ..self }
    }

    pub fn store(&self) -> Result<&Store> {
        self.store.as_ref().context("the cache folder cannot be used")
    }

    pub fn context(&self, rank: usize) -> StepContext<'_> {
        StepContext { session: self, rank }
    }

    pub fn take_report(&self) -> Report {
        std::mem::take(&mut lock(&self.report))
    }

    pub fn report_to(&self, record: &mut Record) {
        let Report { mut steps } = self.take_report();
        steps.sort_by_key(|(rank, reuse, _)| (*rank, reuse.kind == Kind::Headers));
        record.saved = steps.iter().fold(0.0, |all, step| all + step.2);
        record.steps = steps.into_iter().map(|step| step.1).collect();
    }

    /// Puts an entry in the store.
    pub fn keep(&self, shelf: Shelf, key: &str, details: &impl Serialize, bytes: &[u8]) -> Result<()> {
        self.store()?.put(shelf, key, details, bytes).context("the store cannot keep it")
    }

    /// A digest of a program and its libraries.
    pub fn tool(&self, program: &OsStr) -> Result<String> {
        self.tools.digest(program, &self.store()?.folder)
    }

    /// Does `work`. If a signal comes meanwhile, this ends every child, removes the temporary files and
    /// ends the process. It does not wait for `work`, which may be blocked on a full pipe.
    pub fn ending_on<T>(&self, signals: &Signals, work: impl FnOnce() -> T) -> T {
        let (working, done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let is_working =
                    || done.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout);
                while signals.caught().is_none() && is_working() {}
                if let Some(signal) = signals.caught() {
                    self.children.end_all();
                    self.slots.give_back_all();
                    let _ = std::fs::remove_dir_all(&self.scratch);
                    std::process::exit(signal.end_this_process().into());
                }
            });
            let result = work();
            drop(working);
            result
        })
    }
}

/// What a step works with.
pub struct StepContext<'a> {
    pub session: &'a Session,
    /// The step's number in the driver's order.
    pub rank: usize,
}

impl StepContext<'_> {
    /// Runs a job, and keeps what it prints.
    pub fn run(&self, job: &Job) -> Result<Output> {
        self.run_command(job.command())
    }

    pub fn run_command(&self, command: Command) -> Result<Output> {
        self.run_watching(command, &mut |_| ControlFlow::Continue(()))
    }

    pub fn run_watching(&self, command: Command, watch: Watch) -> Result<Output> {
        self.session.children.run(self.rank, command, watch)
    }

    /// An empty folder of this step's own.
    pub fn new_folder(&self) -> Result<PathBuf> {
        Ok(tempfile::Builder::new().prefix("step-").tempdir_in(&self.session.scratch)?.keep())
    }

    /// Notes what became of one result. A pass that runs twice counts its headers once, as they were last.
    pub fn note(&self, kind: Kind, target: &str, verdict: Verdict) {
        let saved = *verdict.as_ref().unwrap_or(&0.0);
        let reuse = Reuse { kind, target: target.to_owned(), reused: verdict.is_ok(), reason: verdict.err() };
        let steps = &mut lock(&self.session.report).steps;
        steps.retain(|(rank, old, _)| (*rank, old.kind, kind) != (self.rank, Kind::Headers, Kind::Headers));
        steps.push((self.rank, reuse, saved));
    }

    /// Takes in the report of another splitcc that worked for this step.
    pub fn note_all(&self, report: Report) {
        let steps = report.steps.into_iter().map(|(_, reuse, saved)| (self.rank, reuse, saved));
        lock(&self.session.report).steps.extend(steps);
    }
}
