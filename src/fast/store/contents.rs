//! Digests of files' contents.

use std::path::Path;

use crate::base::cache::{Key, answers};
use crate::base::os;

/// From this size on, reading a file costs more than looking its digest up.
const LARGE: u64 = 1 << 20;

/// `None` unless it is a regular file that can be read. A large file, such as a compiler's library, is
/// read once for as long as its stamp stays the same.
pub fn of_file(path: &Path, cache: &Path) -> Option<String> {
    let size = path.metadata().ok().filter(|about| about.is_file())?.len();
    let read = || {
        let file = os::open_without_waiting(path).ok()?;
        Some(blake3::Hasher::new().update_reader(file).ok()?.finalize().to_string())
    };
    match size < LARGE {
        true => read(),
        false => answers::remember(cache, Key::new("splitcc contents").stamp(path), read),
    }
}
