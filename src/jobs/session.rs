//! What all the steps of one command share, and one step's use of it.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::children::{Children, Output};
use super::fingerprint::Tools;
use super::slots::Slots;
use super::transcript::Transcript;
use crate::argument::job::Job;
use crate::cache::records::{Kind, Record, Reuse};
use crate::cache::store::Store;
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
    pub tools: Tools,
    /// The driver's arguments, so that a reason can name a flag as the user wrote it.
    pub typed: Vec<OsString>,
    report: Mutex<Report>,
}

/// What has been reused so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// Each with the rank of its step.
    steps: Vec<(usize, Reuse)>,
    saved: f64,
}

/// No holder of a lock here leaves its value half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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

    pub fn turn(&self, rank: usize) -> Turn<'_> {
        Turn { session: self, rank }
    }

    pub fn take_report(&self) -> Report {
        std::mem::take(&mut lock(&self.report))
    }

    pub fn report_to(&self, record: &mut Record) {
        let Report { mut steps, saved } = self.take_report();
        steps.sort_by_key(|(rank, _)| *rank);
        (record.steps, record.saved) = (steps.into_iter().map(|(_, reuse)| reuse).collect(), saved);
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

/// One step's use of the session.
pub struct Turn<'a> {
    pub session: &'a Session,
    /// The step's number in the driver's order.
    pub rank: usize,
}

impl Turn<'_> {
    /// Runs a job, and keeps what it prints.
    pub fn run(&self, job: &Job) -> Result<Output> {
        self.run_command(job.command())
    }

    pub fn run_command(&self, command: Command) -> Result<Output> {
        self.run_watching(command, |_| ControlFlow::Continue(()))
    }

    /// `watch` gets each line of the command's messages as it is printed, and can end the command.
    pub fn run_watching(
        &self,
        command: Command,
        watch: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Output> {
        self.session.children.run(self.rank, command, watch)
    }

    /// An empty folder of this step's own.
    pub fn new_folder(&self) -> Result<PathBuf> {
        Ok(tempfile::Builder::new().prefix("step-").tempdir_in(&self.session.scratch)?.keep())
    }

    /// Notes that a result was reused or, with a reason, that it was not.
    pub fn note(&self, kind: Kind, target: &str, reason: Option<String>) {
        let reuse = Reuse { kind, target: target.to_owned(), reused: reason.is_none(), reason };
        lock(&self.session.report).steps.push((self.rank, reuse));
    }

    /// `seconds` is what a reused result was measured to take when it was made.
    pub fn note_saving(&self, seconds: f64) {
        lock(&self.session.report).saved += seconds.max(0.0);
    }

    /// Takes in the report of another splitcc that worked for this step.
    pub fn note_all(&self, report: Report) {
        self.note_saving(report.saved);
        lock(&self.session.report)
            .steps
            .extend(report.steps.into_iter().map(|(_, reuse)| (self.rank, reuse)));
    }
}
