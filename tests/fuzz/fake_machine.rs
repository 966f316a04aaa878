//! A machine for tests: it has the files that it is given, and no links, programs or GPUs.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::base::cache::answers::Answer;
use crate::base::os::{FileFacts, Process};
use crate::base::variables::Variables;
use crate::rewrite::machine::Machine;

#[derive(Debug, Default)]
pub struct FakeMachine {
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

impl Machine for FakeMachine {
    fn file(&self, path: &Path) -> io::Result<FileFacts> {
        self.entry(path).ok_or(ErrorKind::NotFound.into())
    }

    fn entry(&self, path: &Path) -> Option<FileFacts> {
        self.files.contains_key(path).then(|| FileFacts { is_regular: true, ..FileFacts::default() })
    }

    fn read(&self, path: &Path, _: usize) -> io::Result<Vec<u8>> {
        self.files.get(path).cloned().ok_or(ErrorKind::NotFound.into())
    }

    fn list(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    fn link_target(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        Some(path.to_owned())
    }

    fn is_this_program(&self, _: &Path) -> bool {
        false
    }

    fn ask(&self, _: &Path, _: &[&str], _: &Variables) -> Option<Answer> {
        None
    }

    fn callers(&self) -> Box<dyn Iterator<Item = Process>> {
        Box::new(std::iter::empty())
    }
}
