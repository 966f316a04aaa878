//! One `-cc1` job, and the ways to run it: whole or cut in two, and each of those plainly or from a pause.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::children::Output;
use super::cut::{self, BackEnd, NO_VERIFIER};
use super::flags;
use super::messages::{is_back_end_error, show_from_start};
use super::session::StepContext;
use super::threads::lock;
use crate::base::os;
use crate::fast::pause::observe::{self, Run};
use crate::fast::pause::{self, Pass, padding};
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::Job;
use crate::rewrite::invocation::listing;

pub const DEPFILE: &str = "-dependency-file";
pub const INVALID_BITCODE: &str = "clang makes invalid bitcode for this source";

pub struct Compile {
    /// Several jobs may name one depfile, so here each writes one of its own.
    pub job: Job,
    /// `None` once it has been written.
    users_depfile: Mutex<Option<PathBuf>>,
    /// For its temporary files.
    pub folder: PathBuf,
    pub pass: Pass,
    /// It makes bitcode, from which a link of the same command generates the code.
    pub is_linked_next: bool,
}

impl Compile {
    /// `earlier` are the command's compiles before this one.
    pub fn new<'a>(job: Job, folder: PathBuf, earlier: impl Iterator<Item = &'a Self>) -> Self {
        let target = listing::summarise(&job).and_then(|summary| summary.target).unwrap_or("host".to_owned());
        let is_alike = |other: &&Self| other.pass.target == target && other.source() == flags::source(&job);
        let number = earlier.filter(is_alike).count();
        Self {
            users_depfile: job.value(DEPFILE).map(PathBuf::from).into(),
            pass: Pass { target, number },
            job: job.with_value(DEPFILE, folder.join("depfile")),
            folder,
            is_linked_next: false,
        }
    }

    pub fn source(&self) -> &Path {
        flags::source(&self.job)
    }

    pub fn output(&self) -> &Path {
        self.job.value("-o").unwrap_or_default().as_ref()
    }

    /// Where its front end's output goes.
    pub fn bitcode(&self) -> PathBuf {
        self.folder.join("front.bc")
    }

    pub fn is_hip(&self) -> bool {
        self.job.value("-x").is_some_and(|language| language == "hip")
    }

    /// Whether it is a pass that `precompile` is for.
    pub fn is_offload_pass(&self) -> bool {
        self.is_hip() || self.job.has("-fsycl-is-host") || self.job.has("-fsycl-is-device")
    }

    /// Why the job must read its headers, if that is known before anything runs.
    pub fn check_pausing(&self, cx: &StepContext) -> Result<()> {
        pause::check(&self.job, cx)?;
        if padding::takes_checksum(&self.job) {
            // The checksum can be put right only in bitcode. A cut can change an optimised host's debug info.
            ensure!(self.is_hip(), "a SYCL pass with DWARF 5 cannot be paused; -gdwarf-4 would allow it");
            let is_optimised = self.job.joined("-O").is_some_and(|level| level != "0");
            ensure!(
                self.job.has("-fcuda-is-device") || !is_optimised,
                "an optimised host with DWARF 5 cannot be paused; -gdwarf-4 would allow it"
            );
        }
        Ok(())
    }

    /// Runs `job`, which is this one with other files, in the quickest way that is exact.
    pub fn run(&self, job: &Job, cx: &StepContext) -> Result<Output> {
        if !self.wants_pausing(cx) || !padding::takes_checksum(job) {
            return Ok(self.run_whole(job, "", cx)?.output);
        }
        let obstacle = match self.check_pausing(cx).and_then(|()| cut::check(job, self.is_linked_next, cx)) {
            Err(obstacle) => obstacle.to_string(),
            Ok(()) => match self.resume(&cut::front_end(job, &self.bitcode()), cx)? {
                None => return Ok(self.start(job, cx)?.output),
                Some(front) if is_back_end_error(&front.output.stderr) => INVALID_BITCODE.to_owned(),
                Some(front) if !front.output.succeeded() => return Ok(front.output),
                Some(front) => match cut::run_back_end(job, &self.bitcode(), &front, cx)? {
                    BackEnd::Silent { output, .. } => return Ok(output),
                    BackEnd::Unusable(obstacle) => obstacle.to_owned(),
                },
            },
        };
        Ok(self.run_whole(job, &obstacle, cx)?.output)
    }

    /// Runs the job in one piece. With a checksum that cannot resume, and `why_not_cut` is then the reason.
    pub fn run_whole(&self, job: &Job, why_not_cut: &str, cx: &StepContext) -> Result<Run> {
        if !padding::takes_checksum(job) {
            return self.resume(job, cx)?.map_or_else(|| self.start(job, cx), Ok);
        }
        if self.wants_pausing(cx) {
            cx.note(Kind::Headers, &self.pass.target, Err(why_not_cut.to_owned()));
        }
        self.start(job, cx)
    }

    pub fn run_front_end(&self, cx: &StepContext) -> Result<Run> {
        let front_end = cut::front_end(&self.job, &self.bitcode());
        self.resume(&front_end, cx)?.map_or_else(|| self.start(&front_end, cx), Ok)
    }

    fn wants_pausing(&self, cx: &StepContext) -> bool {
        cx.session.settings.speed.precompile && self.is_offload_pass()
    }

    fn adds_verifier(&self, variant: &Job) -> bool {
        self.job.has(NO_VERIFIER) && !variant.has(NO_VERIFIER)
    }

    /// Runs this job or its front end so that it can pause, and from a pause if there is one. `None` if it cannot.
    fn resume(&self, variant: &Job, cx: &StepContext) -> Result<Option<Run>> {
        if !self.wants_pausing(cx) {
            return Ok(None);
        }
        let show = &mut show_from_start(cx, self.adds_verifier(variant));
        let (run, verdict) =
            match self.check_pausing(cx).and_then(|()| pause::run(variant, &self.pass, cx, show)) {
                Ok((run, verdict)) => (Some(run), verdict),
                Err(reason) if cx.session.children.is_called_off(cx.rank) => return Err(reason),
                Err(reason) => (None, Err(reason.to_string())),
            };
        cx.note(Kind::Headers, &self.pass.target, verdict);
        Ok(run.inspect(|run| show_warnings(run, cx)))
    }

    /// Runs this job or its front end plainly, and shows its messages as they come. What an earlier run has shown
    /// is not shown again.
    fn start(&self, variant: &Job, cx: &StepContext) -> Result<Run> {
        let show = &mut show_from_start(cx, self.adds_verifier(variant));
        // Reusing device code needs to know which files the job has read.
        let run = match cx.session.settings.speed.incremental && variant.has("-fcuda-is-device") {
            true => observe::run(&|| variant.command(), cx, show)?,
            false => Run { output: cx.run_watching(variant.command(), show)?, events: None },
        };
        show_warnings(&run, cx);
        Ok(run)
    }

    /// After a missing header, a job leaves no depfile, and removes the old one.
    pub fn publish_depfile(&self) -> Result<()> {
        match (lock(&self.users_depfile).take(), fs::read(self.folder.join("depfile"))) {
            (Some(path), Ok(text)) => fs::write(path, text).context("the depfile cannot be written"),
            (Some(path), Err(_)) => Ok(os::remove_if_there(&path)?),
            (None, _) => Ok(()),
        }
    }
}

/// Shows what a run has held back, so that the user need not wait for a back end.
fn show_warnings(run: &Run, cx: &StepContext) {
    if run.output.succeeded() {
        let mut show = show_from_start(cx, false);
        run.output.stderr.split_inclusive(|&byte| byte == b'\n').for_each(|line| _ = show(line));
    }
}
