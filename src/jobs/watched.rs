//! The files that a result depends on, where only making the result shows which those are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::session::Turn;
use crate::cache::contents;
use crate::os;

/// A time on the file system's clock.
#[derive(Clone, Copy)]
pub struct Moment((i64, i64));

impl Moment {
    pub fn now(turn: &Turn) -> Result<Self> {
        let file = os::draft_in(&turn.session.scratch, b"")?;
        Ok(Self(os::change_time(file.path()).unwrap_or_default()))
    }

    /// Whether a file has been as it is now since before this moment, whatever its time stamps were set to.
    pub fn is_after_last_change_of(self, path: &Path) -> bool {
        os::change_time(path).is_some_and(|time| time < self.0)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Watched {
    /// Each file that was read, with its stamp and a digest of its contents.
    files: Vec<(PathBuf, String, String)>,
}

impl Watched {
    /// Adds a file that a job has read since `start`. `None` if it may have changed under the job.
    pub fn add_file(&mut self, path: &Path, start: Moment, cache: &Path) -> Option<()> {
        let (stamp, digest) = (os::stamp(path)?, contents::of_file(path, cache)?);
        self.files.push((path.to_owned(), stamp, digest));
        start.is_after_last_change_of(path).then_some(())
    }

    /// The first difference between then and now, as a reason.
    pub fn change(&self, cache: &Path) -> Option<String> {
        let is_same = |(path, stamp, digest): &&(PathBuf, String, String)| {
            os::stamp(path).as_ref() == Some(stamp) || contents::of_file(path, cache).as_ref() == Some(digest)
        };
        self.files.iter().find(|file| !is_same(file)).map(|file| format!("{} changed", file.0.display()))
    }
}
