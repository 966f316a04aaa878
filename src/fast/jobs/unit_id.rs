//! The id of each compilation unit (`-cuid`), which names a symbol in every object.
//!
//! The driver makes it from the source's path and all of the command's options. `-###` is one of those, so the
//! ids in the listing are not those of a real run. This gives the jobs the real ones.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};

use super::ask_driver::{self, Listing};
use super::flags;
use super::session::Session;
use crate::base::os;
use crate::fast::store::{self, Shelf};
use crate::rewrite::argument::job::{Job, after};
use crate::rewrite::launch::CommandLine;
use crate::rewrite::plan::apply::Piece;

const FLAG: &str = "-cuid=";

/// Each source with its listed id, unless the user has named one. An error means that only the driver can
/// give the jobs their ids.
pub fn listed(listing: &Listing, session: &Session) -> Result<Vec<(OsString, OsString)>> {
    let is_named = session.typed.iter().chain(&listing.hidden_flags).any(|word| after(word, FLAG).is_some());
    let mut ids: Vec<(OsString, OsString)> = Vec::new();
    for job in listing.jobs.iter().filter(|_| !is_named) {
        if let Some(id) = job.joined(FLAG).filter(|&id| ids.iter().all(|known| known.1 != id)) {
            ids.push((flags::source(job).into(), id.into()));
        }
    }
    ensure!(
        ids.is_empty() || listing.script.is_empty(),
        "it compiles and links with -fgpu-rdc, and only the driver can put its unit ids in that link"
    );
    Ok(ids)
}

pub fn use_drivers(listing: &mut Listing, command: &CommandLine, session: &Session) -> Result<()> {
    let ids = listed(listing, session)?;
    for (source, listed) in &ids {
        let key = store::key("unit id").word(listed).finish();
        let id: String = match session.store().ok().and_then(|store| store.get(Shelf::Notes, &key)) {
            Some((id, _)) => id,
            None if *source == ids[0].0 => first_real_id(command, session)?,
            None => {
                first_real_id(&with_source_first(command, (source, listed), &ids[0].0, session)?, session)?
            }
        };
        let _ = session.keep(Shelf::Notes, &key, &id, b"");
        for job in listing.jobs.iter_mut().filter(|job| job.joined(FLAG) == Some(listed)) {
            *job = job.clone().with_joined(FLAG, &id);
        }
    }
    Ok(())
}

/// Starts a real run, and ends it as soon as the driver has logged its first job that has an id.
fn first_real_id(command: &CommandLine, session: &Session) -> Result<String> {
    let mut driver = command.child()?;
    os::start_own_group(driver.env("CC_PRINT_OPTIONS", "1"));
    let mut id = None;
    session.context(0).run_watching(driver, &mut |line| {
        id = id.take().or_else(|| Some(Job::from_line(line)?.joined(FLAG)?.to_str()?.to_owned()));
        if id.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    id.context("the driver does not say which unit id it would use")
}

/// The command with a source in the place of the `first`. Its listing must show that this has not changed the id.
fn with_source_first(
    command: &CommandLine,
    (source, listed): (&OsStr, &OsStr),
    first: &OsStr,
    session: &Session,
) -> Result<CommandLine> {
    const ONLY_THE_DRIVER: &str = "only the driver can give its several sources their unit ids";
    let place = |name: &OsStr| command.args.iter().position(|piece| *piece == Piece::Word(name.into()));
    let (from, to) = place(source).zip(place(first)).context(ONLY_THE_DRIVER)?;
    let mut swapped = command.clone();
    swapped.args.swap(from, to);
    let jobs = ask_driver::ask(&swapped, session)?.jobs;
    ensure!(jobs.iter().find_map(|job| job.joined(FLAG)) == Some(listed), ONLY_THE_DRIVER);
    Ok(swapped)
}
