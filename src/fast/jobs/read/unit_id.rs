//! The id of each compilation unit (`-cuid`), which names a symbol in every object.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};

use crate::base::cache::Key;
use crate::base::os;
use crate::fast::jobs::listing::Listing;
use crate::fast::jobs::session::Session;
use crate::fast::store::Shelf;
use crate::rewrite::argument::job::{Job, after};
use crate::rewrite::launch::CommandLine;

const FLAG: &str = "-cuid=";

/// Whose ids a command's jobs get.
pub enum Ids {
    Listed,
    /// That of a real run, in place of this listed one.
    Drivers(OsString),
}

/// An error means that only the driver can give the jobs the ids that it would.
pub fn choose(listing: &Listing, session: &Session) -> Result<Ids> {
    let has = |words: &[OsString], start: &str| words.iter().any(|word| after(word, start).is_some());
    let (hidden, mut listed) =
        (&listing.hidden_flags, listing.jobs.iter().filter_map(|job| job.joined(FLAG)));
    let first = listed.next().filter(|_| !has(&session.typed, FLAG) && !has(hidden, FLAG));
    Ok(match first {
        None => Ids::Listed,
        Some(first) if listing.script.is_empty() && listed.all(|other| other == first) => {
            Ids::Drivers(first.into())
        }
        _ => bail!(
            "it has several sources or an rdc link, and only the driver can give those its own unit ids"
        ),
    })
}

pub fn replace(listing: &mut Listing, command: &CommandLine, session: &Session) -> Result<()> {
    match choose(listing, session)? {
        Ids::Listed => {}
        Ids::Drivers(listed) => use_drivers(listing, &listed, command, session)?,
    }
    Ok(())
}

/// The driver hashes `-###` with the rest of the command, so the listed id is not that of a real run. This
/// starts a real run, and ends it as soon as the driver has logged its first job.
fn use_drivers(
    listing: &mut Listing,
    listed: &OsStr,
    command: &CommandLine,
    session: &Session,
) -> Result<()> {
    let key = Key::new("splitcc driver's id 1").word(listed).finish();
    let mut id: Option<String> =
        session.store().ok().and_then(|store| store.get(Shelf::Notes, &key)).map(|note| note.0);
    if id.is_none() {
        let mut driver = command.child()?;
        os::start_own_group(driver.env("CC_PRINT_OPTIONS", "1"));
        session.context(0).run_watching(driver, &mut |line| {
            id = id.take().or_else(|| Some(Job::from_line(line)?.joined(FLAG)?.to_str()?.to_owned()));
            if id.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        id.iter().for_each(|id| _ = session.keep(Shelf::Notes, &key, id, b""));
    }
    let id = id.context("the driver does not say which unit id it would use")?;
    listing.jobs.iter_mut().for_each(|job| *job = job.clone().with_joined(FLAG, &id));
    Ok(())
}
