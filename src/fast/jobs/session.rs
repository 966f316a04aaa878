//! What all the steps of one command share, and what each step knows besides.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::children::{Children, Output, Watch};
use super::slots::Slots;
use super::threads::{lock, with_ticks};
use super::tools;
use super::transcript::Transcript;
use crate::base::os::Signals;
use crate::fast::method::JobSettings;
use crate::fast::store::records::{Kind, Record, Reuse};
use crate::fast::store::{Shelf, Store};
use crate::rewrite::argument::job::Job;
use crate::rewrite::launch::CommandLine;

pub struct Session {
    pub settings: JobSettings,
    /// An error says why there is none.
    store: Result<Store, String>,
    /// A private folder for all temporary files, the driver's included.
    pub scratch: PathBuf,
    pub slots: Slots,
    pub children: Children,
    pub transcript: Transcript,
    /// The driver's arguments, so that a reason can name a flag as the user wrote it.
    pub typed: Vec<OsString>,
    report: Mutex<Report>,
    /// The files that the command writes for the user.
    pub users_files: Mutex<BTreeSet<PathBuf>>,
}

/// What has been reused so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    steps: Vec<Noted>,
    /// What the jobs that the driver would have run too have taken now.
    job_seconds: f64,
    cannot_keep: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Noted {
    rank: usize,
    reuse: Reuse,
    saved: f64,
}

/// What reuse has saved, or else why a result was not reused.
pub type Verdict = std::result::Result<Saving, String>;

#[derive(Default)]
pub struct Saving {
    /// What the reused work took when it was done.
    pub seconds: f64,
    /// See [`Reuse::limit`].
    pub limit: Option<String>,
}

impl Session {
    pub fn new(settings: JobSettings, store: Result<Store, String>, scratch: &Path, slots: Slots) -> Self {
        let cannot_keep = store.clone().err().filter(|_| settings.speed.uses_the_store());
        Self {
            transcript: Transcript::new(settings.is_checked()),
            settings,
            store,
            scratch: scratch.to_owned(),
            slots,
            children: Children::default(),
            users_files: Mutex::default(),
            typed: Vec::new(),
            report: Mutex::new(Report { cannot_keep, ..Report::default() }),
        }
    }

    pub fn for_command(self, command: &CommandLine) -> Self {
        let variables = command.marks.iter().cloned().chain([("TMPDIR", self.scratch.clone().into())]);
        Self { children: Children::with_variables(variables.collect()), typed: command.spelled_out(), ..self }
    }

    pub fn store(&self) -> Result<&Store> {
        self.store.as_ref().map_err(|reason| anyhow!(reason.clone()))
    }

    pub fn context(&self, rank: usize) -> StepContext<'_> {
        StepContext { session: self, rank }
    }

    pub fn take_report(&self) -> Report {
        std::mem::take(&mut lock(&self.report))
    }

    /// `seconds` is what the command has taken. The driver would have run the jobs in turn, and done the
    /// work that was reused too.
    pub fn report_to(&self, record: &mut Record, seconds: f64) {
        let Report { mut steps, job_seconds, cannot_keep } = self.take_report();
        steps.sort_by_key(|step| (step.rank, step.reuse.kind == Kind::Headers));
        let reused: f64 = steps.iter().map(|step| step.saved).sum();
        record.saved = (reused + job_seconds - seconds).max(0.0);
        record.steps = steps.into_iter().map(|step| step.reuse).collect();
        record.cannot_keep = cannot_keep;
    }

    pub fn note_job_time(&self, seconds: f64) {
        lock(&self.report).job_seconds += seconds;
    }

    /// Reuse saves nothing in a step that the driver would never have reached, or has had to run again.
    pub fn forget_savings_from(&self, rank: usize) {
        for step in lock(&self.report).steps.iter_mut().filter(|step| step.rank >= rank) {
            step.saved = 0.0;
        }
    }

    /// Puts an entry in the store.
    pub fn keep(&self, shelf: Shelf, key: &str, details: &impl Serialize, bytes: &[u8]) -> Result<()> {
        let store = self.store()?;
        store.put(shelf, key, details, bytes).map_err(|cause| {
            let reason = format!("the store in {} cannot take it ({cause}); raise cache.size, free some room, or set SPLITCC_CACHE_DIR", store.folder.display());
            anyhow!(lock(&self.report).cannot_keep.insert(reason).clone())
        })
    }

    /// A digest of a program and its libraries.
    pub fn tool(&self, program: &OsStr) -> Result<String> {
        tools::digest(program, &self.store()?.folder)
    }

    /// Does `work`. If a signal comes meanwhile, this ends every child, removes the temporary files and
    /// ends the process. It does not wait for `work`, which may be blocked on a full pipe.
    pub fn ending_on<T>(&self, signals: &Signals, work: impl FnOnce() -> T) -> T {
        let end_if_signalled = || {
            if let Some(signal) = signals.caught() {
                self.children.end_all();
                self.slots.give_back_all();
                // A step may still be adding a file.
                let _ = (0..10).any(|_| std::fs::remove_dir_all(&self.scratch).is_ok());
                std::process::exit(signal.end_this_process().into());
            }
        };
        let result = with_ticks(Duration::from_millis(20), end_if_signalled, work);
        end_if_signalled();
        result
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
        let reason = verdict.as_ref().err().cloned();
        let Saving { seconds: saved, limit } = verdict.unwrap_or_default();
        let reuse = Reuse { kind, target: target.to_owned(), reused: reason.is_none(), reason, limit };
        let steps = &mut lock(&self.session.report).steps;
        steps.retain(|old| !(kind == Kind::Headers && old.reuse.kind == kind && old.rank == self.rank));
        steps.push(Noted { rank: self.rank, reuse, saved });
    }

    /// Takes in the report of another splitcc that worked for this step.
    pub fn note_all(&self, report: Report) {
        let steps = report.steps.into_iter().map(|step| Noted { rank: self.rank, ..step });
        let own = &mut *lock(&self.session.report);
        own.steps.extend(steps);
        own.cannot_keep = own.cannot_keep.take().or(report.cannot_keep);
    }
}
