//! Reading files that users name, with a bound on how much.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use memmap2::Mmap;

use crate::argument::response::{self, Contents};
use crate::os;

/// Reads at most one byte more than `limit`, so that the caller can tell that it was passed.
pub fn read_bounded(file: File, size_hint: u64, limit: usize) -> io::Result<Vec<u8>> {
    let most = limit as u64 + 1;
    let mut bytes = Vec::with_capacity(size_hint.saturating_add(1).min(most) as usize);
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `None` where there is no such file, or it is a pipe and `read_pipes` is off.
pub fn response_file(path: &Path, read_pipes: bool) -> Result<Option<Contents>> {
    let about = match path.metadata() {
        Ok(about) if about.is_dir() || !(about.is_file() || read_pipes) => return Ok(None),
        Ok(about) => about,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error.into()),
        Err(_) => return Ok(None),
    };
    let bytes = read_bounded(File::open(path)?, about.len(), response::MAX_BYTES)?;
    Ok(Some(Contents { bytes, is_pipe: !about.is_file() }))
}

/// Maps a regular file, so that its size costs no heap.
pub fn map(path: &Path) -> Result<Mmap> {
    let file = os::open_without_waiting(path)?;
    ensure!(file.metadata()?.is_file(), "not a regular file");
    // SAFETY: the map is only read. As for any linker, the file must not shrink meanwhile.
    Ok(unsafe { Mmap::map(&file) }?)
}
