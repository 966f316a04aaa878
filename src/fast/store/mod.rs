//! The store of results that can be used again: one file for each entry, named by its key.
//!
//! An entry gets its name only once it is whole, and nothing here takes a lock, so no splitcc can hold up
//! another. An entry's modification time is its last use. Each write adds its size to a ledger, so that
//! the store is listed only when it is nearly full.

pub mod contents;
pub mod paused;
pub mod records;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::os;

/// A list of changes to the store's size, 8 bytes for each.
const LEDGER: &str = "sizes";
const LONGEST_LEDGER: usize = 64 << 10;
/// Entries that are still being written.
const DRAFTS: &str = "drafts";
const CHECKSUM_BYTES: usize = blake3::OUT_LEN;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    /// Precompiled headers that an older release left. Nothing reads them, so they are removed first.
    Headers,
    /// Device code and SYCL images.
    Code,
    /// Small facts about earlier builds.
    Notes,
}

impl Shelf {
    const ALL: [Self; 3] = [Self::Headers, Self::Code, Self::Notes];

    fn name(self) -> &'static str {
        match self {
            Self::Headers => "headers",
            Self::Code => "device",
            Self::Notes => "notes",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Store {
    /// The cache folder.
    pub folder: PathBuf,
    /// The most bytes that its entries may take.
    pub limit: u64,
}

pub struct StoredFile {
    pub shelf: Shelf,
    path: PathBuf,
    pub bytes: u64,
    last_use: SystemTime,
}

impl Store {
    fn shelf(&self, shelf: Shelf) -> PathBuf {
        self.folder.join(shelf.name())
    }

    /// What is found on a shelf ends up in users' programs, so each must be as safe as the cache folder.
    pub fn check_shelves(&self) -> anyhow::Result<()> {
        Shelf::ALL.into_iter().try_for_each(|shelf| crate::base::cache::open_at(self.shelf(shelf)).map(drop))
    }

    fn path(&self, shelf: Shelf, key: &str) -> PathBuf {
        self.shelf(shelf).join(&key[..2]).join(&key[2..])
    }

    /// The key is part of the sum, so that one entry cannot pass for another.
    fn checksum(key: &str, parts: &[&[u8]]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        parts.iter().fold(hasher.update(key.as_bytes()), |hasher, part| hasher.update(part)).finalize()
    }

    fn open(&self, shelf: Shelf, key: &str) -> Option<File> {
        let file = os::open_without_waiting(&self.path(shelf, key)).ok()?;
        file.metadata().ok().filter(|about| about.is_file())?;
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// An entry's description and its bytes. `None` for one that is missing, damaged or of another format.
    pub fn get<Details: DeserializeOwned>(&self, shelf: Shelf, key: &str) -> Option<(Details, Vec<u8>)> {
        let mut file = self.open(shelf, key)?;
        let (mut checksum, mut bytes) = ([0; CHECKSUM_BYTES], Vec::new());
        file.read_exact(&mut checksum).and_then(|()| file.read_to_end(&mut bytes)).ok()?;
        (Self::checksum(key, &[&bytes]) == checksum).then_some(())?;
        let line_end = memchr::memchr(b'\n', &bytes)?;
        let about = serde_json::from_slice(&bytes[..line_end]).ok()?;
        bytes.drain(..=line_end);
        Some((about, bytes))
    }

    /// Removes an entry, and returns its description. Of several that try at once, only one gets it.
    pub fn take<Details: DeserializeOwned>(&self, shelf: Shelf, key: &str) -> Option<Details> {
        let (path, details) = (self.path(shelf, key), self.get(shelf, key)?.0);
        let size = path.metadata().ok()?.len();
        fs::remove_file(path).and_then(|()| self.note_growth(-(size as i64))).ok().map(|()| details)
    }

    /// Stores a checksum, a line of JSON and the bytes. A failure costs a later miss and nothing else.
    pub fn put(&self, shelf: Shelf, key: &str, details: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
        let line = serde_json::to_vec(details)?;
        let checksum = Self::checksum(key, &[&line, b"\n", bytes]);
        let parts = [checksum.as_bytes(), &line[..], b"\n", bytes];
        let size: u64 = parts.iter().map(|part| part.len() as u64).sum();
        let (path, drafts) = (self.path(shelf, key), self.shelf(Shelf::Code).join(DRAFTS));
        if size > self.limit.min(os::file_size_limit()) || !self.make_room(size) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        // Counting comes first, so that a kill can make the total too high but never too low.
        self.note_growth(size as i64 - path.metadata().map_or(0, |old| old.len() as i64))?;
        os::make_private_folders(&drafts)?;
        os::make_private_folders(path.parent().unwrap_or(&path))?;
        // A draft this old belongs to a splitcc that was killed.
        let is_abandoned =
            |draft: &StoredFile| draft.last_use.elapsed().is_ok_and(|age| age > Duration::from_secs(600));
        entries_in(shelf, &drafts).filter(is_abandoned).for_each(|draft| drop(fs::remove_file(draft.path)));

        let mut draft = os::draft_in(&drafts, b"")?;
        parts.iter().try_for_each(|part| draft.write_all(part))?;
        draft.persist(path)?;
        Ok(())
    }

    fn note_growth(&self, bytes: i64) -> io::Result<()> {
        os::append(&self.folder.join(LEDGER), &bytes.to_le_bytes())
    }

    /// `None` if the ledger is missing, damaged, or due to be written afresh.
    fn ledger_total(&self) -> Option<u64> {
        let ledger =
            fs::read(self.folder.join(LEDGER)).ok().filter(|ledger| ledger.len() < LONGEST_LEDGER)?;
        let (changes @ [_, ..], []) = ledger.as_chunks() else { return None };
        let total =
            changes.iter().try_fold(0_i64, |total, &change| total.checked_add(i64::from_le_bytes(change)));
        total?.try_into().ok()
    }

    /// Says whether `needed` more bytes now fit. Where they did not, this frees a tenth more, so that the
    /// next writes do not each list the store again.
    fn make_room(&self, needed: u64) -> bool {
        if self.ledger_total().is_some_and(|total| total + needed <= self.limit) {
            return true;
        }
        let mut entries = self.entries();
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let is_full = total + needed > self.limit;
        entries.retain(|_| is_full);
        entries.sort_by_key(|entry| (entry.shelf != Shelf::Headers, entry.last_use));
        for entry in entries {
            if total + needed > self.limit / 10 * 9 && fs::remove_file(&entry.path).is_ok() {
                total -= entry.bytes;
            }
        }
        os::replace_file(&self.folder.join(LEDGER), &total.to_le_bytes()).is_ok()
            && total + needed <= self.limit
    }

    pub fn entries(&self) -> Vec<StoredFile> {
        let on_shelf = |shelf| {
            (0..=u8::MAX)
                .flat_map(move |start| entries_in(shelf, &self.shelf(shelf).join(format!("{start:02x}"))))
        };
        Shelf::ALL.into_iter().flat_map(on_shelf).collect()
    }

    /// Removes every entry.
    pub fn clear(&self) -> io::Result<()> {
        let drafts = entries_in(Shelf::Code, &self.shelf(Shelf::Code).join(DRAFTS));
        let paths = self.entries().into_iter().chain(drafts).map(|entry| entry.path);
        paths.chain([self.folder.join(LEDGER)]).try_for_each(|path| os::remove_if_there(&path))
    }
}

fn entries_in(shelf: Shelf, folder: &Path) -> impl Iterator<Item = StoredFile> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(move |entry| {
        let about = entry.metadata().ok()?;
        Some(StoredFile { shelf, path: entry.path(), bytes: about.len(), last_use: about.modified().ok()? })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put_slowly(store: &Store, shelf: Shelf, key: &str, size: usize) {
        assert_eq!(store.put(shelf, key, &(), &vec![7; size]).is_ok(), size < 4000);
        std::thread::sleep(Duration::from_millis(20));
    }

    fn get(store: &Store, shelf: Shelf, key: &str) -> Option<Vec<u8>> {
        store.get::<()>(shelf, key).map(|entry| entry.1)
    }

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().to_owned(), limit: 4000 };
        for key in ["aa1", "aa2", "bb3"] {
            put_slowly(&store, Shelf::Code, key, 1000);
        }
        assert_eq!(get(&store, Shelf::Code, "aa1").unwrap(), [7; 1000]);
        put_slowly(&store, Shelf::Code, "cc4", 1000);
        put_slowly(&store, Shelf::Code, "dd5", 5000);
        assert_eq!(
            ["aa1", "aa2", "bb3", "cc4", "dd5"].map(|key| get(&store, Shelf::Code, key).is_some()),
            [true, false, true, true, false]
        );
        assert_eq!(store.ledger_total(), Some(3 * 1037));
    }

    #[test]
    fn a_damaged_or_misplaced_entry_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().to_owned(), limit: 4000 };
        store.put(Shelf::Code, "aa1", &(), b"device code").unwrap();
        let whole = fs::read(store.path(Shelf::Code, "aa1")).unwrap();
        fs::write(store.path(Shelf::Code, "aa2"), &whole).unwrap();
        assert_eq!(get(&store, Shelf::Code, "aa1").unwrap(), b"device code");
        assert_eq!(get(&store, Shelf::Code, "aa2"), None);
        for damaged in [&whole[..10], &whole[..35], &[&whole[..], b"!"].concat()] {
            fs::write(store.path(Shelf::Code, "aa1"), damaged).unwrap();
            assert_eq!(get(&store, Shelf::Code, "aa1"), None);
        }
    }
}
