//! One `-cc1` job, and the running of it or of a variant of it.

use std::ffi::OsStr;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};

use super::children::Output;
use super::flags::{self, Effect};
use super::message_count::MessageCount;
use super::reuse::headers::{Doubt, Precompiled};
use super::session::Turn;
use crate::argument::job::Job;
use crate::cache::records::Kind;
use crate::invocation::listing;
use crate::os;

pub const DEPFILE: &str = "-dependency-file";

pub struct Compile {
    /// Several jobs may name one depfile, so here each writes one of its own.
    pub job: Job,
    users_depfile: Option<PathBuf>,
    /// For its temporary files.
    pub folder: PathBuf,
    /// A chip's name, or `host`.
    pub target: String,
    /// Why its toolchain cannot precompile its headers.
    pub obstacle: Option<&'static str>,
    /// Under rdc, the host names device variables as a device job does, so it needs the same verdict on
    /// the headers.
    pub partner: OnceLock<Arc<Compile>>,
    precompiled: OnceLock<Result<Precompiled>>,
    doubt: OnceLock<Doubt>,
}

impl Compile {
    pub fn new(job: Job, folder: PathBuf, obstacle: Option<&'static str>) -> Self {
        Self {
            users_depfile: job.value(DEPFILE).map(PathBuf::from),
            target: listing::summarise(&job).and_then(|summary| summary.target).unwrap_or("host".to_owned()),
            obstacle,
            partner: OnceLock::new(),
            precompiled: OnceLock::new(),
            doubt: OnceLock::new(),
            job: job.with_value(DEPFILE, folder.join("depfile")),
            folder,
        }
    }

    pub fn source(&self) -> &Path {
        self.job.0.last().map_or(Path::new(""), Path::new)
    }

    pub fn output(&self) -> Option<&Path> {
        self.job.value("-o").map(Path::new)
    }

    pub fn is_hip(&self) -> bool {
        self.job.value("-x").is_some_and(|language| language == "hip")
    }

    /// Whether it is a pass that `precompile` is for.
    pub fn precompiles(&self) -> bool {
        self.is_hip() || self.job.has("-fsycl-is-host")
    }

    /// The precompiled header that this job runs on. The first call finds or makes it.
    pub fn precompiled(&self, turn: &Turn, show: &dyn Fn(&[u8])) -> Option<&Precompiled> {
        let is_wanted =
            self.precompiles() && turn.session.settings.speed.precompile && self.doubt.get().is_none();
        is_wanted.then(|| self.prepare(turn, show).as_ref().ok())?
    }

    fn prepare(&self, turn: &Turn, show: &dyn Fn(&[u8])) -> &Result<Precompiled> {
        self.precompiled.get_or_init(|| {
            let own = Precompiled::prepare(self, turn, show)?;
            let agrees = self.partner.get().is_none_or(|partner| partner.prepare(turn, &|_| ()).is_ok());
            ensure!(agrees, "under -fgpu-rdc the host does as the device does");
            Ok(own)
        })
    }

    /// Runs `variant`, which is this job or one made from it, and shows its messages as they come.
    pub fn run(&self, turn: &Turn, variant: &Job) -> Result<Output> {
        let transcript = &turn.session.transcript;
        self.run_showing(turn, variant, &|| transcript.rewind(turn.rank), &|text| {
            transcript.say(turn.rank, text)
        })
    }

    pub fn run_quietly(&self, turn: &Turn, variant: &Job) -> Result<Output> {
        self.run_showing(turn, variant, &|| (), &|_| ())
    }

    fn run_showing(
        &self,
        turn: &Turn,
        variant: &Job,
        rewind: &dyn Fn(),
        show: &dyn Fn(&[u8]),
    ) -> Result<Output> {
        let precompiled = self.precompiled(turn, show);
        rewind();
        let doubt =
            match precompiled.map(|precompiled| precompiled.run(self, variant, turn, show)).transpose()? {
                Some(Ok(output)) => return Ok(output),
                Some(Err(doubt)) => Some(self.doubt.get_or_init(|| doubt)),
                None => None,
            };
        rewind();
        let output = turn.run_watching(variant.command(), |line| {
            // A later run may have more to say before the count.
            show(MessageCount::split_off(line).0);
            ControlFlow::Continue(())
        })?;
        if let Some((precompiled, doubt)) =
            precompiled.zip(doubt).filter(|(_, doubt)| doubt.is_lasting && output.succeeded())
        {
            precompiled.refuse(&doubt.reason, turn);
        }
        Ok(output)
    }

    /// Notes in the record what became of the headers, once the compile is over.
    pub fn note_headers(&self, turn: &Turn) {
        let reason = match (self.doubt.get(), self.precompiled.get()) {
            (_, None) => return,
            (Some(doubt), _) => Some(doubt.reason.clone()),
            (None, Some(Err(obstacle))) => Some(obstacle.to_string()),
            (None, Some(Ok(precompiled))) => {
                turn.note_saving(if precompiled.reason.is_none() { precompiled.seconds() } else { 0.0 });
                precompiled.reason.clone()
            }
        };
        turn.note(Kind::Headers, &self.target, reason);
    }

    /// After a missing header, a job leaves no depfile, and removes the old one.
    pub fn publish_depfile(&self) -> Result<()> {
        match (&self.users_depfile, fs::read(self.folder.join("depfile"))) {
            (Some(path), Ok(text)) => fs::write(path, text).context("the depfile cannot be written"),
            (Some(path), Err(_)) => Ok(os::remove_if_there(path)?),
            (None, _) => Ok(()),
        }
    }

    /// Whether a header is one whose warnings the compiler hides. This goes by the innermost search
    /// folder that holds it.
    pub fn is_system_header(&self) -> impl Fn(&Path) -> bool {
        let folders = flags::of(&self.job)
            .filter(|flag| matches!(flag.effect, Effect::UserFolder | Effect::SystemFolder));
        let folders: Vec<(&OsStr, bool)> =
            folders.map(|flag| (flag.value, flag.effect == Effect::SystemFolder)).collect();
        move |header| {
            let holders = folders.iter().filter(|(folder, _)| header.starts_with(folder));
            holders
                .max_by_key(|(folder, is_system)| (folder.len(), *is_system))
                .is_some_and(|holder| holder.1)
        }
    }
}
