//! What a command's resolution may ask about the world.

use std::io;
use std::path::{Path, PathBuf};

use crate::base::cache::answers::Answer;
use crate::base::os::{FileFacts, Process};
use crate::base::variables::Variables;

pub trait Machine {
    /// The file at `path`, after following links.
    fn file(&self, path: &Path) -> io::Result<FileFacts>;

    /// The folder entry at `path` itself, even if it is a link that leads nowhere.
    fn entry(&self, path: &Path) -> Option<FileFacts>;

    /// A file's bytes, up to one more than `limit`.
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>>;

    /// The paths of a folder's entries.
    fn list(&self, folder: &Path) -> Vec<PathBuf>;

    /// What a symbolic link holds.
    fn link_target(&self, path: &Path) -> Option<PathBuf>;

    /// A path with all its links resolved.
    fn real_path(&self, path: &Path) -> Option<PathBuf>;

    /// Whether a file is the running splitcc, or a copy of it.
    fn is_this_program(&self, path: &Path) -> bool;

    /// What a program prints for these arguments. It is run once, and its answer remembered.
    fn ask(&self, program: &Path, args: &[&str], variables: &Variables) -> Option<Answer>;

    /// The process that started this one, then the one that started that, and so on.
    fn callers(&self) -> Box<dyn Iterator<Item = Process>>;
}
