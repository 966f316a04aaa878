//! The id of each compilation unit (`-cuid`), which names a symbol in every object.
//!
//! The ids of a program's objects must differ. The driver hashes the whole command line, so any new flag
//! or target would change the device code. These ids change less often, and are the same in two checkouts
//! wherever the driver's objects would be. A command that splitcc has not edited keeps the driver's ids.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::base::cache::Key;
use crate::base::os;
use crate::fast::jobs::flags;
use crate::fast::jobs::listing::Listing;
use crate::fast::jobs::session::Session;
use crate::fast::store::Shelf;
use crate::rewrite::argument::job::{Job, after};
use crate::rewrite::launch::{CommandLine, JobSettings, UnitFlags};

const FLAG: &str = "-cuid=";

/// Whose ids a command's jobs get.
pub enum Ids<'a> {
    Listed,
    Own(&'a UnitFlags),
    /// That of a real run, in place of this listed one.
    Drivers(OsString),
}

/// An error means that only the driver can give the jobs the ids that it would.
pub fn choose<'a>(listing: &Listing, session: &'a Session) -> Result<Ids<'a>> {
    let has = |words: &[OsString], start: &str| words.iter().any(|word| after(word, start).is_some());
    let (hidden, mut listed) =
        (&listing.hidden_flags, listing.jobs.iter().filter_map(|job| job.joined(FLAG)));
    let first = listed.next().filter(|_| !has(&session.typed, FLAG) && !has(hidden, FLAG));
    Ok(match (first, session.settings.unit_flags.as_ref().filter(|_| !has(hidden, "-fuse-cuid="))) {
        (None, _) => Ids::Listed,
        // Where a command compiles and links with rdc, the driver's script names the listed ids.
        (_, Some(_)) if !listing.script.is_empty() => Ids::Listed,
        (_, Some(unit_flags)) => Ids::Own(unit_flags),
        (Some(first), None) if listing.script.is_empty() && listed.all(|other| other == first) => {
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
        Ids::Own(unit_flags) => use_own(listing, &session.settings, unit_flags),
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

fn use_own(listing: &mut Listing, settings: &JobSettings, unit_flags: &UnitFlags) {
    let folder = os::logical_working_folder();
    let names_folder = listing.jobs.iter().any(|job| debug_folder(job).is_some_and(|named| named == folder));
    let command =
        Command { settings, unit_flags, folder: names_folder.then_some(&folder), llvm: listing.llvm };
    for job in listing.jobs.iter_mut().filter(|job| job.args()[0] == "-cc1") {
        let key = if stands_alone(job) { command.device_key(job) } else { command.object_key(job) };
        *job = job.clone().with_joined(FLAG, &key.finish()[..16]);
    }
}

/// The folder that a job's debug info names, before any prefix map.
fn debug_folder(job: &Job) -> Option<&OsStr> {
    job.joined("-debug-info-kind=").and(job.joined("-fdebug-compilation-dir="))
}

/// Without rdc, a target's code is linked by itself, and nothing refers to it by its id.
fn stands_alone(job: &Job) -> bool {
    job.has("-fcuda-is-device") && job.starting_with(&["-fgpu-rdc", "-fprofile", "-fsanitize"]).is_none()
}

struct Command<'a> {
    settings: &'a JobSettings,
    unit_flags: &'a UnitFlags,
    /// The working folder, if the objects name it anyway.
    folder: Option<&'a Path>,
    llvm: Option<u32>,
}

impl Command<'_> {
    /// No flag counts here, and each path counts as the debug info has it.
    fn device_key(&self, job: &Job) -> Key {
        let output = self.settings.output.as_deref().unwrap_or_default().as_ref();
        let paths = [flags::source(job).as_os_str(), output].into_iter().chain(debug_folder(job));
        let mut key = Key::new("splitcc device id 1");
        key.words(paths.map(|path| flags::map_prefix(job, "-fdebug-prefix-map=", path)));
        key
    }

    fn object_key(&self, job: &Job) -> Key {
        let mut key = Key::new("splitcc unit id 2");
        key.word(flags::source(job)).words(self.folder).words(&self.settings.output);
        // Before LLVM 21, the driver hashes the source's real path.
        if self.llvm.is_none_or(|version| version < 21) {
            key.words(flags::source(job).canonicalize());
        }
        // Under rdc the device code has this id too. A folder and an output tell objects apart well
        // enough for most flags to be left out.
        match &self.unit_flags.sources_macros {
            Some(macros) if job.has("-fgpu-rdc") && self.folder.is_some() => key.word(macros),
            _ => key.word(&self.unit_flags.all),
        };
        key
    }
}
