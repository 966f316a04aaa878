//! Where a command runs.

use std::path::{Path, PathBuf};

use super::world::Machine;
use crate::base::text;
use crate::base::variables::Variables;

/// A machine, with one command's working folder and variables.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub machine: &'a dyn Machine,
    /// Absolute, with its links resolved.
    pub folder: &'a Path,
    pub variables: &'a Variables,
}

impl Site<'_> {
    /// A path as the command would find it.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    /// A small text file that another tool wrote, or `None` if it cannot be read.
    pub fn read_text(&self, path: impl AsRef<Path>) -> Option<String> {
        const MAX_BYTES: usize = 16 << 20;
        let path = self.path(path);
        self.machine.file(&path).ok().filter(|file| file.is_regular)?;
        Some(text::decode(&self.machine.read(&path, MAX_BYTES).ok()?).into_owned())
    }
}
