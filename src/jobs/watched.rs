//! The files that a result depends on, where only making the result shows which those are.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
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

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Watched {
    /// Each file that was read, with its stamp and a digest of its contents.
    files: Vec<(PathBuf, String, String)>,
    /// Where a file may have been looked for, and what was there.
    places: Vec<(PathBuf, Found)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Found {
    Nothing,
    Folder,
    File,
}

impl Found {
    fn at(path: &Path) -> Self {
        path.metadata().map_or(Self::Nothing, |about| if about.is_dir() { Self::Folder } else { Self::File })
    }
}

impl Watched {
    /// Adds a file that a job has read since `start`. `None` if it may have changed under the job.
    pub fn add_file(&mut self, path: &Path, start: Moment, cache: &Path) -> Option<()> {
        let (stamp, digest) = (os::stamp(path)?, contents::of_file(path, cache)?);
        self.files.push((path.to_owned(), stamp, digest));
        start.is_after_last_change_of(path).then_some(())
    }

    /// Adds each of `names` in each of `folders`, as places where a job may have looked since `start`. `None`
    /// if a file may have come there meanwhile.
    pub fn add_places<'a>(
        &mut self,
        folders: &[&Path],
        names: impl Iterator<Item = &'a Path>,
        start: Moment,
    ) -> Option<()> {
        let mut names: Vec<Vec<&OsStr>> = names.map(|name| name.iter().collect()).collect();
        names.sort_unstable();
        let mut places = BTreeMap::new();
        folders.iter().for_each(|folder| look(folder, &names, 0, &mut places));
        self.files.iter().for_each(|file| _ = places.remove(file.0.as_os_str()));
        let is_settled = places
            .iter()
            .all(|(path, found)| *found != Found::File || start.is_after_last_change_of(path.as_ref()));
        self.places.extend(places.into_iter().map(|(path, found)| (path.into(), found)));
        is_settled.then_some(())
    }

    /// The first difference between then and now, as a reason.
    pub fn change(&self, cache: &Path) -> Option<String> {
        let is_same = |(path, stamp, digest): &&(PathBuf, String, String)| {
            os::stamp(path).as_ref() == Some(stamp) || contents::of_file(path, cache).as_ref() == Some(digest)
        };
        let edited =
            self.files.iter().find(|file| !is_same(file)).map(|file| format!("{} changed", file.0.display()));
        edited.or_else(|| {
            let (path, found) = self.places.iter().find(|(path, found)| Found::at(path) != *found)?;
            Some(format!(
                "{} {}",
                path.display(),
                if *found == Found::Nothing { "now exists" } else { "is gone" }
            ))
        })
    }
}

/// Notes what is at `path`, and below it at the `names` from their part `depth` on. A missing folder stands
/// for all that would be inside it.
fn look(path: &Path, names: &[Vec<&OsStr>], depth: usize, places: &mut BTreeMap<OsString, Found>) {
    let is_here = path.as_os_str().is_empty();
    if is_here || *places.entry(path.into()).or_insert_with(|| Found::at(path)) == Found::Folder {
        for group in names.chunk_by(|left, right| left.get(depth) == right.get(depth)) {
            group[0].get(depth).into_iter().for_each(|part| look(&path.join(part), group, depth + 1, places));
        }
    }
}
