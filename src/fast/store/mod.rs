//! The store of results that can be used again: one file for each entry, named by its key.
//!
//! An entry gets its name only once it is whole, and nothing here takes a lock, so no splitcc can hold up
//! another. An entry's modification time is its last use. Each write adds its size to a ledger, so that
//! the store is listed only when it is nearly full.

pub mod contents;
pub mod paused;
pub mod records;

use std::fs;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::base::os;

/// The store's size when it was last listed, then the size of each later write: 8 bytes for each.
const LEDGER: &str = "sizes";
const LONGEST_LEDGER: usize = 64 << 10;
/// Entries that are still being written.
const DRAFTS: &str = "drafts";
/// In the cache folder: both results of each `--check` that has failed.
pub const CHECKS: &str = "checks";

/// The start of the key of an entry or a trial. It holds a digest of the engine's sources, so whatever another
/// build of splitcc has left is a miss.
pub fn key(purpose: &str) -> Key {
    Key::new(purpose).word(env!("SPLITCC_ENGINE_DIGEST")).clone()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    /// Device code and SYCL images.
    Code,
    /// Small facts about earlier builds.
    Notes,
}

const SHELVES: [Shelf; 2] = [Shelf::Code, Shelf::Notes];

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
        self.folder.join(match shelf {
            Shelf::Code => "device",
            Shelf::Notes => "notes",
        })
    }

    /// What is found on a shelf ends up in users' programs, so each must be as safe as the cache folder.
    pub fn check_shelves(&self) -> anyhow::Result<()> {
        SHELVES.into_iter().try_for_each(|shelf| crate::base::cache::open_at(self.shelf(shelf)).map(drop))
    }

    pub fn path(&self, shelf: Shelf, key: &str) -> PathBuf {
        self.shelf(shelf).join(&key[..2]).join(&key[2..])
    }

    /// The key is part of the sum, so that one entry cannot pass for another.
    fn checksum(key: &str, parts: &[&[u8]]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        parts.iter().fold(hasher.update(key.as_bytes()), |hasher, part| hasher.update(part)).finalize()
    }

    /// An entry's description and its bytes. `None` for one that is missing, damaged or of another format.
    pub fn get<Details: DeserializeOwned>(&self, shelf: Shelf, key: &str) -> Option<(Details, Vec<u8>)> {
        let path = self.path(shelf, key);
        let entry = os::read_with_facts(&path).ok()?.1;
        let (checksum, bytes) = entry.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        (Self::checksum(key, &[bytes]) == *checksum).then_some(())?;
        let _ = os::open_without_waiting(&path).and_then(|file| file.set_modified(SystemTime::now()));
        let line_end = memchr::memchr(b'\n', bytes)?;
        Some((serde_json::from_slice(&bytes[..line_end]).ok()?, bytes[line_end + 1..].to_vec()))
    }

    /// Removes an entry, and returns its description. Of several that try at once, only one gets it.
    pub fn take<Details: DeserializeOwned>(&self, shelf: Shelf, key: &str) -> Option<Details> {
        let details = self.get(shelf, key)?.0;
        fs::remove_file(self.path(shelf, key)).ok().map(|()| details)
    }

    /// Stores a checksum, a line of JSON and the bytes. A failure costs a later miss and nothing else.
    pub fn put(&self, shelf: Shelf, key: &str, details: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
        let line = serde_json::to_vec(details)?;
        let checksum = Self::checksum(key, &[&line, b"\n", bytes]);
        let parts = [checksum.as_bytes(), &line[..], b"\n", bytes];
        let size: u64 = parts.iter().map(|part| part.len() as u64).sum();
        if size > self.size_after_trim().min(os::file_size_limit()) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let path = self.path(shelf, key);
        let drafts = self.shelf(Shelf::Code).join(DRAFTS);
        os::make_private_folders(&drafts)?;
        os::make_private_folders(path.parent().unwrap_or(&path))?;
        // A draft this old belongs to a splitcc that was killed.
        let is_abandoned =
            |draft: &StoredFile| draft.last_use.elapsed().is_ok_and(|age| age > Duration::from_secs(600));
        entries_in(shelf, &drafts).filter(is_abandoned).for_each(|draft| drop(fs::remove_file(draft.path)));

        let mut draft = os::draft_in(&drafts, b"")?;
        parts.iter().try_for_each(|part| draft.write_all(part))?;
        draft.persist(path)?;
        // The limit is checked after the write, since two writers that checked first could both see room.
        let is_counted = os::append(&self.folder.join(LEDGER), &size.to_le_bytes()).is_ok();
        match self.ledger_total() {
            Some(total) if is_counted && total <= self.limit => Ok(()),
            _ => self.trim(),
        }
    }

    /// A tenth is left free, so that the next writes do not each list the store again.
    fn size_after_trim(&self) -> u64 {
        self.limit / 10 * 9
    }

    /// At least the store's size. `None` if the ledger is missing, damaged, or due to be written afresh.
    pub fn ledger_total(&self) -> Option<u64> {
        let ledger =
            fs::read(self.folder.join(LEDGER)).ok().filter(|ledger| ledger.len() < LONGEST_LEDGER)?;
        let (sizes @ [_, ..], []) = ledger.as_chunks() else { return None };
        sizes.iter().try_fold(0_u64, |total, &size| total.checked_add(u64::from_le_bytes(size)))
    }

    /// Removes what was used longest ago, and counts the rest afresh.
    fn trim(&self) -> io::Result<()> {
        // The new ledger comes before the listing, so that it has any write that the listing misses. It says
        // "full" until the count is known, so that such a writer trims too.
        let mut ledger =
            os::draft_in(&self.folder, &u64::MAX.to_le_bytes())?.persist(self.folder.join(LEDGER))?;
        let mut entries = self.entries();
        entries.sort_by_key(|entry| entry.last_use);
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            if total > self.size_after_trim() && os::remove_if_there(&entry.path).is_ok() {
                total -= entry.bytes;
            }
        }
        ledger.rewind().and_then(|()| ledger.write_all(&total.to_le_bytes()))
    }

    pub fn entries(&self) -> Vec<StoredFile> {
        let on_shelf = |shelf| {
            (0..=u8::MAX)
                .flat_map(move |start| entries_in(shelf, &self.shelf(shelf).join(format!("{start:02x}"))))
        };
        SHELVES.into_iter().flat_map(on_shelf).collect()
    }

    /// Removes every entry.
    pub fn clear(&self) -> io::Result<()> {
        let _ = fs::remove_dir_all(self.folder.join(CHECKS));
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
