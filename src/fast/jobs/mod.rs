//! Runs a driver's jobs in its place, so that they run side by side and unchanged results are reused.
//!
//! ```text
//! -### ── ask_driver ── read ──> steps ── schedule ── work ──> a transcript, and a record
//! ```
//!
//! Whatever is not fully understood, and any failure but a plain compile or link error, goes back to the
//! driver.

pub mod ask_driver;
mod check;
pub mod children;
pub mod compile;
pub mod cut;
mod early_host;
mod failure;
pub mod fingerprint;
pub mod flags;
pub mod linker_wrapper;
pub mod messages;
mod read;
pub mod schedule;
pub mod scratch;
pub mod session;
pub mod slots;
pub mod threads;
mod tools;
pub mod transcript;
pub mod trial;
mod unique_prefix;
mod unit_id;
mod work;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::method::JobSettings;
use super::store::records::Record;
use super::store::{self, Store};
use crate::base::cache::{self, Untrusted};
use crate::base::os::{self, Signal, Signals};
use crate::base::variables::Variables;
use crate::rewrite::launch::CommandLine;
use scratch::Scratch;
use session::Session;
use slots::Slots;
use work::Work;

pub enum Ending {
    Exited(u8),
    Signalled(Signal),
    /// Nothing has been printed. The driver must run the command, for this reason.
    LeftToDriver(anyhow::Error),
}

impl Ending {
    fn of(driver: &children::Output) -> Self {
        driver.signal.map_or(Self::Exited(driver.code as u8), Self::Signalled)
    }
}

/// `record` learns what was reused, or why the driver had to run the command.
pub fn run(
    command: &CommandLine,
    settings: &JobSettings,
    variables: &Variables,
    record: &mut Record,
) -> Ending {
    let start = Instant::now();
    let mut attempt = || {
        os::survive_the_file_size_limit();
        let signals = Signals::catch()?;
        let (session, _scratch) = open_session(command, settings, variables)?;
        session.ending_on(&signals, || {
            let result = run_steps(command, &session).inspect_err(|_| session.forget_savings_from(0));
            session.report_to(record, start.elapsed().as_secs_f64());
            if let (Ok(Ending::Exited(code)), true) = (&result, settings.is_checked()) {
                let cache = cache::open(variables).unwrap_or_else(|_| std::env::temp_dir());
                let (output, failure) =
                    check::against_driver(*code, command, &cache.join(store::CHECKS), &session)?;
                record.checked = true;
                record.check_failure = failure;
                record.saved = 0.0;
                return Ok(Ending::of(&output));
            }
            match result {
                // If nothing has been printed, the driver can replace this process.
                Err(reason) if session.transcript.start_over() => {
                    record.plain = Some(format!("{reason:#}"));
                    Ok(Ending::of(&failure::hand_back(command, &session)?))
                }
                result => result,
            }
        })
    };
    attempt().unwrap_or_else(|reason| {
        record.plain = Some(format!("{reason:#}"));
        Ending::LeftToDriver(reason)
    })
}

/// For `explain`: what [`run`] would do with this command's jobs, or why it would leave them to the driver.
pub fn survey(command: &CommandLine, settings: &JobSettings, variables: &Variables) -> Result<String> {
    let (session, _scratch) = open_session(command, settings, variables)?;
    let listing = ask_driver::ask(command, &session)?;
    let count = listing.jobs.len();
    unit_id::listed(&listing, &session)?;
    let steps = read::steps(listing, &session)?;
    let works: Vec<&Work> = steps.iter().map(|step| &step.work).collect();
    let reuse = work::describe_reuse(&works, &session);
    Ok(format!("splitcc runs the driver's {count} jobs itself, {}{reuse}", settings.speed.jobs))
}

/// The session's temporary files last as long as the second value.
fn open_session(
    command: &CommandLine,
    settings: &JobSettings,
    variables: &Variables,
) -> Result<(Session, Scratch)> {
    let store = open_store(settings, variables)?;
    let scratch = Scratch::new()?;
    let slots = Slots::new(settings.speed.jobs, variables);
    Ok((Session::new(settings.clone(), store, scratch.folder.path(), slots).for_command(command), scratch))
}

/// A store that cannot be opened holds nothing, which costs only time. One that strangers could fill is
/// an error.
fn open_store(settings: &JobSettings, variables: &Variables) -> Result<Result<Store, String>> {
    let open = || -> Result<Store> {
        let store = Store { folder: cache::open(variables)?, limit: settings.speed.cache.size };
        store.check_shelves().map(|()| store)
    };
    match settings.speed.uses_the_store().then(open) {
        Some(Err(error)) if error.is::<Untrusted>() => Err(error),
        Some(store) => Ok(store.map_err(|error| {
            // Some of these errors have the cure in them.
            let cure = Some("; set SPLITCC_CACHE_DIR to a folder that you can write to")
                .filter(|_| !error.to_string().contains("SPLITCC_CACHE_DIR"));
            format!("{error:#}{}", cure.unwrap_or_default())
        })),
        None => Ok(Err("no speed setting uses the store".to_owned())),
    }
}

/// An error means that the driver must run the command.
fn run_steps(command: &CommandLine, session: &Session) -> Result<Ending> {
    let mut listing = ask_driver::ask(command, session)?;
    let drivers_warnings = std::mem::take(&mut listing.messages);
    unit_id::use_drivers(&mut listing, command, session)?;
    let prefixes = unique_prefix::take_spares(&mut listing.jobs, session);
    let steps = read::steps(listing, session)?;
    session.transcript.start(&drivers_warnings);

    let perform = |rank, work: &Work| {
        let output = work.perform(&session.context(rank))?;
        if output.succeeded() {
            session.transcript.finish(rank, &output);
        }
        Ok(output)
    };
    let call_off = |rank| session.children.stop_from(rank, Signal::TERMINATE);
    let outputs = schedule::run(&steps, &session.slots, perform, call_off)?;
    session.note_job_time(outputs.iter().map(|output| output.seconds).sum());
    session.forget_savings_from(outputs.len());
    prefixes.iter().for_each(|prefix| prefix.put_back_if_unused(session));

    let works: Vec<&Work> = steps.iter().map(|step| &step.work).collect();
    let failed = outputs.last().filter(|output| !output.succeeded());
    let (done, left_undone) = works.split_at(outputs.len());
    let last_words = failed.map(|output| failure::last_words(done, left_undone, output, command, session));
    let last_words = last_words.transpose()?;
    done.iter().filter_map(|work| work.compile()).try_for_each(|compile| compile.publish_depfile())?;
    if let Some(output) = &last_words {
        // The driver removes the output of the job that failed, and no other.
        let written = done.last().and_then(|work| work.job.value("-o")).map(Path::new);
        if let Some(path) = written.filter(|path| path.is_file()) {
            let _ = std::fs::remove_file(path);
        }
        session.transcript.finish(done.len() - 1, output);
    }
    Ok(Ending::Exited(u8::from(last_words.is_some())))
}
