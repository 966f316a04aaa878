//! Runs a driver's jobs in its place, so that targets build side by side and unchanged device code is reused.
//!
//! The driver lists its jobs for `-###`. They become a graph, and the graph is run. Whatever is not fully
//! understood, and any failure but a plain compile error, goes back to the driver.

mod checksums;
mod children;
mod early_host;
mod graph;
pub mod linker_wrapper;
pub mod listing;
mod reuse;
mod schedule;
mod tokens;

use std::io::{Write, stderr, stdout};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::cache::{self, Untrusted, store::Store};
use crate::launch::{CommandLine, JobSettings};
use crate::os::{Signal, Signals};
use crate::plan::apply::Piece;
use crate::variables::Variables;
use children::Children;
use graph::Graph;
use tokens::Tokens;

pub enum Ending {
    Exited(u8),
    /// Every child has ended, and every temporary file is gone.
    Signalled(Signal),
    /// Nothing has been printed. The driver must run the command, for this reason.
    LeftToDriver(anyhow::Error),
}

/// What every job of one command shares.
struct Session<'a> {
    settings: &'a JobSettings,
    children: Children,
    /// A private folder for all temporary files, the driver's included.
    scratch: &'a Path,
    /// `None` unless device code is to be reused.
    store: Option<Store>,
}

/// The store, if it is wanted and can be used. One that strangers could fill is an error.
pub fn open_store(settings: &JobSettings, variables: &Variables) -> Result<Option<Store>> {
    let folder =
        settings.incremental.then(|| cache::open_at(cache::open(variables)?.join(cache::store::FOLDER)));
    match folder {
        Some(Err(error)) if error.is::<Untrusted>() => Err(error),
        _ => Ok(folder.and_then(Result::ok).map(|folder| Store { folder, limit: settings.cache_size })),
    }
}

fn scratch() -> Result<TempDir> {
    let parent = std::path::absolute(std::env::temp_dir())?;
    let folder = tempfile::Builder::new()
        .prefix("splitcc-")
        .tempdir_in(parent)
        .context("there is no temporary folder")?;
    // Jobs hold its path in comma-separated lists, and hipcc in a shell command.
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@ ".contains(byte);
    ensure!(
        folder.path().as_os_str().as_encoded_bytes().iter().all(is_plain),
        "TMPDIR has unusual characters"
    );
    Ok(folder)
}

pub fn run(command: &CommandLine, settings: &JobSettings, variables: &Variables) -> Ending {
    let signals = match Signals::catch() {
        Ok(signals) => signals,
        Err(error) => return Ending::LeftToDriver(error.into()),
    };
    let attempt = || {
        let (store, scratch) = (open_store(settings, variables)?, scratch()?);
        let session = Session {
            settings,
            children: Children::new(command, scratch.path()),
            scratch: scratch.path(),
            store,
        };
        session.children.stop_on(&signals, || {
            let graph = list_jobs(command, &session)?;
            schedule::run(&graph, &session, &Tokens::new(settings.jobs, variables))
        })
    };
    match (attempt(), signals.caught()) {
        (_, Some(signal)) => Ending::Signalled(signal),
        (Err(reason), None) => Ending::LeftToDriver(reason),
        (Ok(output), None) => {
            // As for the compiler, a closed stream is no reason to fail.
            let _ = (stdout().write_all(&output.stdout), stderr().write_all(&output.stderr));
            Ending::Exited(u8::from(!output.succeeded()))
        }
    }
}

/// For `explain`: what [`run`] would do with this command's jobs, or why it would leave them to the driver.
pub fn survey(command: &CommandLine, settings: &JobSettings, variables: &Variables) -> Result<String> {
    open_store(settings, variables)?;
    let scratch = scratch()?;
    let session = Session {
        settings,
        children: Children::new(command, scratch.path()),
        scratch: scratch.path(),
        store: None,
    };
    let graph = list_jobs(command, &session)?;
    let mut text = format!("splitcc runs the driver's {} jobs itself, {}", graph.jobs.len(), settings.jobs);
    if settings.incremental {
        text += &match graph.jobs.iter().find_map(reuse::obstacle) {
            Some(obstacle) => format!(", but reuses no device code, because {obstacle}"),
            None => ", and reuses unchanged device code".to_owned(),
        };
    }
    Ok(text)
}

fn list_jobs(command: &CommandLine, session: &Session) -> Result<Graph> {
    let mut asking = command.clone();
    let settings = session.settings;
    // The driver would derive the id from the whole command line, so that a new target changed every other.
    let id = settings.unit_id.as_ref().map(|id| format!("-cuid={id}"));
    let script = settings.is_link.then(|| listing::PRINT_SCRIPT.to_owned());
    asking.args.splice(
        ..0,
        ["-###".to_owned()].into_iter().chain(id).chain(script).map(|word| Piece::Word(word.into())),
    );
    let output = session.children.run(0, asking.child()?)?;
    ensure!(
        output.succeeded() && output.stdout.is_empty(),
        "the driver does not list its jobs for this command"
    );
    Graph::new(listing::read(&output.stderr)?, session.scratch)
}
