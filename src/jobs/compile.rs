//! One `-cc1` job, and the running of it or of a variant of it.

use std::ffi::OsStr;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::children::Output;
use super::flags::{self, Effect};
use super::session::Turn;
use crate::argument::job::Job;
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
}

impl Compile {
    pub fn new(job: Job, folder: PathBuf) -> Self {
        Self {
            users_depfile: job.value(DEPFILE).map(PathBuf::from),
            target: listing::summarise(&job).and_then(|summary| summary.target).unwrap_or("host".to_owned()),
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

    /// Runs `variant`, which is this job or one made from it, and shows its messages as they come.
    pub fn run(&self, turn: &Turn, variant: &Job) -> Result<Output> {
        let transcript = &turn.session.transcript;
        transcript.rewind(turn.rank);
        turn.run_watching(variant.command(), |line| {
            // A later run may have more to say before the count.
            transcript.say(turn.rank, before_count(line));
            ControlFlow::Continue(())
        })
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
