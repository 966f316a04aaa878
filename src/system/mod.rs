//! Everything outside the process: variables, files, PATH, GPUs and exec.

pub mod discover;
pub mod files;
pub mod gpus;
pub mod locate;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::arch::Target;
use crate::plan::Machine;

/// A variable's value. An empty one is unset.
pub fn var(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Whether a variable is set to anything but a word for "no".
pub fn is_on(name: &str) -> bool {
    var(name)
        .is_some_and(|value| !["0", "false", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no)))
}

/// The working directory. One that was deleted reads as `.`, which holds nothing.
pub fn working_folder() -> PathBuf {
    std::env::current_dir().unwrap_or_else(|_| ".".into())
}

#[derive(Default)]
pub struct ThisMachine {
    gpus: OnceCell<Vec<Target>>,
}

impl Machine for ThisMachine {
    fn var(&self, name: &str) -> Option<String> {
        var(name).map(|value| value.to_string_lossy().into_owned())
    }

    fn gpus(&self) -> Vec<Target> {
        self.gpus.get_or_init(gpus::find).clone()
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok()
    }
}
