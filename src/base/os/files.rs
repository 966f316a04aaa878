//! Reading files that users name, with a bound on how much.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use memmap2::Mmap;
use tempfile::NamedTempFile;

use super::unix::{open_without_waiting, ordinary_permissions};

/// Reads at most one byte more than `limit`, so that the caller can tell that it was passed.
pub fn read_bounded(file: File, limit: usize) -> io::Result<Vec<u8>> {
    let most = limit as u64 + 1;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().saturating_add(1).min(most) as usize);
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A regular file's facts as it is opened, and its contents.
pub fn read_with_facts(path: &Path) -> io::Result<(Metadata, Vec<u8>)> {
    let (mut file, mut bytes) = (open_without_waiting(path)?, Vec::new());
    let facts = Some(file.metadata()?).filter(Metadata::is_file).ok_or(io::ErrorKind::InvalidInput)?;
    file.read_to_end(&mut bytes)?;
    Ok((facts, bytes))
}

/// Maps a regular file, so that its size costs no heap.
pub fn map(path: &Path) -> io::Result<Mmap> {
    let file = open_without_waiting(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // SAFETY: the map is only read. As for any linker, the file must not shrink meanwhile.
    unsafe { Mmap::map(&file) }
}

/// Fails if the system would not let a program run code from this file.
pub fn check_loadable(library: &Path) -> io::Result<()> {
    // SAFETY: the map is never read.
    unsafe { memmap2::MmapOptions::new().map_exec(&File::open(library)?) }.map(drop)
}

/// The working directory. One that was deleted reads as `.`, which holds nothing.
pub fn working_folder() -> PathBuf {
    std::env::current_dir().unwrap_or_else(|_| ".".into())
}

/// Adds bytes to a file's end in one write, so that several processes need no lock.
pub fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    File::options().append(true).open(path)?.write_all(bytes)
}

/// A file with a temporary name, which is removed unless it is given its real one.
pub fn draft_in(folder: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().permissions(ordinary_permissions()).tempfile_in(folder)?;
    file.write_all(contents)?;
    Ok(file)
}

/// Writes a file so that every reader sees the old contents or the new, and never a part.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    draft_in(path.parent().unwrap_or(path), contents)?.persist(path)?;
    Ok(())
}

pub fn remove_if_there(path: &Path) -> io::Result<()> {
    std::fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// It is held until it is dropped. Where files cannot be locked, it excludes nobody.
pub struct Lock {
    _file: Option<File>,
}

/// A holder that has been stopped must not stop every build, so the wait has an end. `None` after that.
pub fn lock(path: &Path, patience: Duration) -> Option<Lock> {
    let file = File::create(path).ok();
    let start = Instant::now();
    while let Some(Err(TryLockError::WouldBlock)) = file.as_ref().map(File::try_lock) {
        if start.elapsed() > patience {
            return None;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Some(Lock { _file: file })
}
