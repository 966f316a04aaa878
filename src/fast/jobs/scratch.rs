//! The folder for one command's temporary files.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use tempfile::TempDir;

use crate::base::os::{self, FileFacts, os_str};

const PREFIX: &str = "splitcc-jobs-";
/// A file inside, which is locked for as long as the folder's owner lives.
const LOCK: &str = "lock";

/// A folder inside whose name starts with this holds a sample, which stands for a user's files.
pub const SAMPLE_PREFIX: &str = "sample-";

/// It is removed when it is dropped.
pub struct Scratch {
    pub folder: TempDir,
    _lock: File,
}

impl Scratch {
    /// This also removes the folders that a killed splitcc has left.
    pub fn new() -> Result<Self> {
        let parent = std::path::absolute(std::env::temp_dir())?;
        for other in fs::read_dir(&parent).into_iter().flatten().flatten() {
            let is_scratch = other.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
            let is_own = |facts: FileFacts| facts.is_folder && !facts.is_another_users;
            let is_unlocked = || {
                let lock = File::options().write(true).open(other.path().join(LOCK));
                lock.is_ok_and(|file| file.try_lock().is_ok())
            };
            if is_scratch && other.metadata().map(FileFacts::from).is_ok_and(is_own) && is_unlocked() {
                let _ = fs::remove_dir_all(other.path());
            }
        }

        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .tempdir_in(parent)
            .context("there is no temporary folder")?;
        // Jobs hold its path in comma-separated lists, and hipcc in a shell command.
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@ ".contains(byte);
        ensure!(
            folder.path().as_os_str().as_encoded_bytes().iter().all(is_plain),
            "TMPDIR has unusual characters"
        );
        // The file gets its name only once it is locked. Where files cannot be locked, nobody can take it either.
        let lock = os::draft_in(folder.path(), b"")?;
        let _ = lock.as_file().try_lock();
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }
}

/// The temporary file that a word ends in.
pub fn file_in<'a>(word: &'a OsStr, scratch: &Path) -> Option<&'a Path> {
    let text = word.as_encoded_bytes();
    Some(Path::new(os_str(&text[memmem::find(text, scratch.as_os_str().as_encoded_bytes())?..])))
}

/// Whether a path is that of a temporary file, and not of a user's file or a sample.
pub fn is_temporary(path: &Path, scratch: &Path) -> bool {
    path.strip_prefix(scratch).is_ok_and(|rest| !rest.to_string_lossy().starts_with(SAMPLE_PREFIX))
}
