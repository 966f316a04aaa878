//! The prefix that icpx gives the names of a source's static device variables (`-fsycl-unique-prefix`).
//!
//! icpx draws a new one for each compile, since no two objects of a program may use the same. A paused compiler
//! cannot be given a new one. So a command's prefix is kept for its next run, but only while no object has used it.

use std::collections::HashMap;
use std::path::PathBuf;

use memchr::memmem;

use super::flags;
use super::session::Session;
use crate::base::cache::Key;
use crate::base::os;
use crate::fast::store::Shelf;
use crate::rewrite::argument::job::Job;

const FLAG: &str = "-fsycl-unique-prefix=";

pub struct SparePrefix {
    key: String,
    prefix: String,
    /// Where the device passes name each variable that has the prefix.
    footers: Vec<PathBuf>,
}

impl SparePrefix {
    /// For when the jobs are over.
    pub fn put_back_if_unused(&self, session: &Session) {
        let is_in = |path: &PathBuf| {
            os::map(path).is_ok_and(|text| memmem::find(&text, self.prefix.as_bytes()).is_some())
        };
        if !self.footers.iter().any(is_in) {
            let _ = session.keep(Shelf::Notes, &self.key, &self.prefix, b"");
        }
    }
}

/// Gives each source's jobs the prefix that its last compile has left unused, if there is one.
pub fn take_spares(jobs: &mut [Job], session: &Session) -> Vec<SparePrefix> {
    // They are by the prefix that icpx has drawn, which a source's jobs share.
    let mut spares = HashMap::new();
    for job in jobs.iter_mut().filter(|_| session.settings.speed.precompile) {
        let Some(drawn) = job.joined(FLAG) else { continue };
        let mut key = Key::new("splitcc spare prefix");
        key.word(os::working_folder()).word(flags::source(job)).words(&session.settings.output);
        let key = key.word(spares.len().to_string()).finish();
        let spare = spares.entry(drawn.to_owned()).or_insert_with(|| {
            let kept = session.store().ok().and_then(|store| store.take(Shelf::Notes, &key));
            SparePrefix { key, prefix: kept.unwrap_or(drawn.display().to_string()), footers: Vec::new() }
        });
        spare.footers.extend(job.joined("-fsycl-int-footer=").map(PathBuf::from));
        *job = job.clone().with_joined(FLAG, &spare.prefix);
    }
    spares.into_values().collect()
}
