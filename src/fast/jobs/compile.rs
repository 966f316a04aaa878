//! One `-cc1` job, and the running of it or of a variant of it.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use memchr::memmem;

use super::flags;
use super::mutex::lock;
use super::observe::{self, Run};
use super::pause::{self, Pass};
use super::session::StepContext;
use crate::base::os;
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::Job;
use crate::rewrite::invocation::listing;

pub const DEPFILE: &str = "-dependency-file";
pub const NO_VERIFIER: &str = "-disable-llvm-verifier";

pub struct Compile {
    /// Several jobs may name one depfile, so here each writes one of its own.
    pub job: Job,
    /// `None` once it has been written.
    users_depfile: Mutex<Option<PathBuf>>,
    /// For its temporary files.
    pub folder: PathBuf,
    pub pass: Pass,
}

impl Compile {
    /// `earlier` are the command's compiles before this one.
    pub fn new<'a>(job: Job, folder: PathBuf, earlier: impl Iterator<Item = &'a Self>) -> Self {
        let target = listing::summarise(&job).and_then(|summary| summary.target).unwrap_or("host".to_owned());
        let number = earlier
            .filter(|other| other.pass.target == target && other.source() == flags::source(&job))
            .count();
        Self {
            users_depfile: job.value(DEPFILE).map(PathBuf::from).into(),
            pass: Pass { target, number },
            job: job.with_value(DEPFILE, folder.join("depfile")),
            folder,
        }
    }

    pub fn source(&self) -> &Path {
        flags::source(&self.job)
    }

    pub fn output(&self) -> Option<&Path> {
        self.job.value("-o").map(Path::new)
    }

    pub fn is_hip(&self) -> bool {
        self.job.value("-x").is_some_and(|language| language == "hip")
    }

    /// Whether it is a pass that `precompile` is for.
    pub fn is_offload_pass(&self) -> bool {
        self.is_hip() || self.job.has("-fsycl-is-host") || self.job.has("-fsycl-is-device")
    }

    /// Runs `variant`, which is this job or one made from it, and shows its messages as they come. What an
    /// earlier run has shown is not shown again.
    pub fn run(&self, cx: &StepContext, variant: &Job) -> Result<Run> {
        let adds_verifier = self.job.has(NO_VERIFIER) && !variant.has(NO_VERIFIER);
        let run = self.resume_or_start(cx, variant, adds_verifier)?;
        if adds_verifier && run.output.succeeded() {
            let mut show = show_from_start(cx, false);
            run.output.stderr.split_inclusive(|&byte| byte == b'\n').for_each(|line| _ = show(line));
        }
        Ok(run)
    }

    fn resume_or_start(&self, cx: &StepContext, variant: &Job, adds_verifier: bool) -> Result<Run> {
        let speed = cx.session.settings.speed;
        if speed.precompile && self.is_offload_pass() {
            let show = &mut show_from_start(cx, adds_verifier);
            let (run, verdict) = match pause::run(variant, &self.pass, cx, show) {
                Ok((run, verdict)) => (Some(run), verdict),
                Err(reason) if cx.session.children.is_called_off(cx.rank) => return Err(reason),
                Err(reason) => (None, Err(reason.to_string())),
            };
            cx.note(Kind::Headers, &self.pass.target, verdict);
            if let Some(run) = run {
                return Ok(run);
            }
        }
        let show = &mut show_from_start(cx, adds_verifier);
        // Reusing device code needs to know which files the job has read.
        match speed.incremental && variant.has("-fcuda-is-device") {
            true => observe::run(&|| variant.command(), cx, show),
            false => Ok(Run { output: cx.run_watching(variant.command(), show)?, ..Run::default() }),
        }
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

/// Shows the lines of one run. A verifier's complaints are not the user's, and look like any other text. So where
/// one `may_complain`, the lines wait for an error in the source, after which it does not run.
fn show_from_start<'a>(
    cx: &'a StepContext,
    mut may_complain: bool,
) -> impl FnMut(&[u8]) -> ControlFlow<()> + 'a {
    cx.session.transcript.rewind(cx.rank);
    let mut waiting = Vec::new();
    move |line| {
        // A later run may have more to say before the count.
        waiting.extend(before_count(line));
        may_complain &= memmem::find(line, b"error: ").is_none() || is_back_end_error(&waiting);
        if !may_complain {
            cx.session.transcript.say(cx.rank, &std::mem::take(&mut waiting));
        }
        ControlFlow::Continue(())
    }
}

/// Whether LLVM has given up, as it does on a module that its verifier refuses.
pub fn is_back_end_error(messages: &[u8]) -> bool {
    memmem::find(messages, b"error in backend").is_some()
}

/// A line of messages without the count that ends them, as in `1 warning generated when compiling for host.`
pub fn before_count(line: &[u8]) -> &[u8] {
    // The escape that ends the last message's colour comes after its line break.
    let mut rest = line;
    while let Some(after) = rest.strip_prefix(b"\x1b[0m") {
        rest = after;
    }
    let is_count = match rest.splitn(3, |&byte| byte == b' ').collect::<Vec<_>>()[..] {
        [[b'1'..=b'9', ..], b"warning" | b"warnings" | b"error" | b"errors", end] => {
            end.starts_with(b"generated") || end.starts_with(b"and ")
        }
        _ => false,
    };
    if is_count { &line[..line.len() - rest.len()] } else { line }
}
