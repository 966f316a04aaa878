//! The id of each compilation unit (`-cuid`), which names a symbol in every object.
//!
//! The ids of a program's objects must differ. The driver hashes the whole command line, so any new flag
//! or target would change the device code. These ids change less often, and are the same in two checkouts
//! wherever the driver's objects would be.

use std::ffi::OsStr;
use std::path::Path;

use crate::argument::job::{Job, after};
use crate::cache::Key;
use crate::jobs::flags;
use crate::jobs::listing::Listing;
use crate::launch::{JobSettings, UnitFlags};
use crate::os;

const FLAG: &str = "-cuid=";

pub fn replace(listing: &mut Listing, settings: &JobSettings) {
    let has_own =
        listing.hidden_flags.iter().any(|flag| after(flag, FLAG).or(after(flag, "-fuse-cuid=")).is_some());
    // Where a command compiles and links with rdc, the driver's script names its own ids.
    let Some(unit_flags) = settings.unit_flags.as_ref().filter(|_| !has_own && listing.script.is_empty())
    else {
        return;
    };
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
