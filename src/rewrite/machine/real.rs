//! The machine that splitcc runs on.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::site::Site;
use super::world::Machine;
use crate::base::cache::answers::{self, Answer};
use crate::base::os::{self, FileFacts, Process};
use crate::base::variables::Variables;

pub struct ThisMachine;

impl Machine for ThisMachine {
    fn file(&self, path: &Path) -> io::Result<FileFacts> {
        path.metadata().map(FileFacts::from)
    }

    fn entry(&self, path: &Path) -> Option<FileFacts> {
        path.symlink_metadata().ok().map(FileFacts::from)
    }

    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        os::read_bounded(File::open(path)?, limit)
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(path).ok()
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok()
    }

    fn is_this_program(&self, path: &Path) -> bool {
        let compare = |this: PathBuf| -> io::Result<bool> {
            let (mine, theirs) = (self.file(&this)?, self.file(path)?);
            Ok(mine.size == theirs.size && (mine.id == theirs.id || fs::read(this)? == fs::read(path)?))
        };
        compare(os::THIS_PROGRAM.into()).unwrap_or(false)
    }

    fn ask(&self, program: &Path, args: &[&str], variables: &Variables) -> Option<Answer> {
        answers::ask(program, args, variables)
    }

    fn callers(&self) -> Box<dyn Iterator<Item = Process>> {
        Box::new(os::callers())
    }
}

/// Does some work in this process's own folder, with its own variables.
pub fn here<T>(work: impl FnOnce(Site) -> T) -> T {
    work(Site {
        machine: &ThisMachine,
        folder: &os::working_folder(),
        variables: &Variables::of_this_process(),
    })
}
