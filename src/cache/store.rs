//! The store of device code: one file for each entry, named by its key.
//!
//! An entry is a checksum, and then its bytes. It gets its name only once it is whole, so readers need
//! no lock. Its modification time is its last use. Running totals sit in one small file, so that neither
//! a hit nor a write has to list the store.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::os;

/// The store's place in the cache folder.
pub const FOLDER: &str = "device";
const TOTALS: &str = "totals";
/// Entries that are still being written.
const DRAFTS: &str = "drafts";
const CHECKSUM_BYTES: usize = blake3::OUT_LEN;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub hits: u64,
    pub misses: u64,
    pub bytes: u64,
}

pub struct Store {
    pub folder: PathBuf,
    /// The most bytes that its entries may take.
    pub limit: u64,
}

pub struct Entry {
    path: PathBuf,
    pub bytes: u64,
    last_use: SystemTime,
}

impl Store {
    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(&key[..2]).join(&key[2..])
    }

    /// The key is part of the sum, so that one entry cannot pass for another.
    fn checksum(key: &str, parts: &[&[u8]]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        parts.iter().fold(hasher.update(key.as_bytes()), |hasher, part| hasher.update(part)).finalize()
    }

    /// `None` for an entry that is missing or damaged.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let mut file = os::open_without_waiting(&self.path(key)).ok()?;
        file.metadata().ok().filter(|about| about.is_file())?;
        let (mut checksum, mut bytes) = ([0; CHECKSUM_BYTES], Vec::new());
        file.read_exact(&mut checksum).and_then(|()| file.read_to_end(&mut bytes)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        (Self::checksum(key, &[&bytes]) == checksum).then_some(bytes)
    }

    /// Stores `parts` end to end. A failure costs a later miss and nothing else, so it is not reported.
    pub fn put(&self, key: &str, parts: &[&[u8]]) {
        let size = (CHECKSUM_BYTES + parts.iter().map(|part| part.len()).sum::<usize>()) as u64;
        let path = self.path(key);
        let replaced = path.metadata().map_or(0, |old| old.len());
        // Counting comes first, so that a kill can make the total too high but never too low.
        let add = |totals: &mut Totals| {
            totals.bytes = totals.bytes.saturating_sub(replaced).saturating_add(size);
            if totals.bytes > self.limit {
                totals.bytes = self.trim(size) + size;
            }
        };
        if size <= self.limit && self.update(add).is_some() {
            let _ = self.write(&path, &[&[Self::checksum(key, parts).as_bytes().as_slice()], parts].concat());
        }
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let drafts = self.folder.join(DRAFTS);
        os::make_private_folders(&drafts)?;
        os::make_private_folders(path.parent().unwrap_or(path))?;
        // A draft this old belongs to a splitcc that was killed.
        let is_abandoned =
            |draft: &Entry| draft.last_use.elapsed().is_ok_and(|age| age > Duration::from_secs(600));
        entries_in(&drafts).filter(is_abandoned).for_each(|draft| drop(fs::remove_file(draft.path)));

        let mut draft = os::draft_in(&drafts, b"")?;
        parts.iter().try_for_each(|part| draft.write_all(part))?;
        draft.persist(path)?;
        Ok(())
    }

    pub fn count(&self, is_hit: bool) {
        self.update(|totals| {
            let counter = if is_hit { &mut totals.hits } else { &mut totals.misses };
            *counter = counter.saturating_add(1);
        });
    }

    fn update(&self, change: impl FnOnce(&mut Totals)) -> Option<()> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join(TOTALS));
        let mut file = os::lock(file.ok()?, Duration::from_secs(5))?;
        let recount =
            || Totals { bytes: self.entries().iter().map(|entry| entry.bytes).sum(), ..Totals::default() };
        let mut totals = self.totals().unwrap_or_else(recount);
        change(&mut totals);
        // One write of a fixed length replaces all of the old text.
        let text = format!("{:<120}", serde_json::to_string(&totals).ok()?);
        file.rewind()
            .and_then(|()| file.write_all(text.as_bytes()))
            .and_then(|()| file.set_len(text.len() as u64))
            .ok()
    }

    pub fn totals(&self) -> Option<Totals> {
        serde_json::from_slice(&fs::read(self.folder.join(TOTALS)).ok()?).ok()
    }

    pub fn entries(&self) -> Vec<Entry> {
        (0..=u8::MAX).flat_map(|start| entries_in(&self.folder.join(format!("{start:02x}")))).collect()
    }

    /// Removes the entries that were used longest ago, and returns the size of the rest. It frees a tenth
    /// more than `needed`, so that the next writes do not each list the store again.
    fn trim(&self, needed: u64) -> u64 {
        let mut entries = self.entries();
        entries.sort_by_key(|entry| entry.last_use);
        let mut bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            if bytes + needed > self.limit / 10 * 9 && fs::remove_file(&entry.path).is_ok() {
                bytes -= entry.bytes;
            }
        }
        bytes
    }

    /// Removes every entry, and sets the counts to zero.
    pub fn clear(&self) -> io::Result<()> {
        let entries = self.entries().into_iter().chain(entries_in(&self.folder.join(DRAFTS)));
        for path in entries.map(|entry| entry.path).chain([self.folder.join(TOTALS)]) {
            fs::remove_file(path)
                .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}

fn entries_in(folder: &Path) -> impl Iterator<Item = Entry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let about = entry.metadata().ok()?;
        Some(Entry { path: entry.path(), bytes: about.len(), last_use: about.modified().ok()? })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().to_owned(), limit: 4000 };
        for key in ["aa1", "aa2", "bb3"] {
            store.put(key, &[&[7; 1000]]);
            std::thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(store.get("aa1").unwrap(), [7; 1000]);
        store.put("cc4", &[&[7; 1000]]);
        store.put("dd5", &[&[7; 5000]]);
        assert_eq!(
            ["aa1", "aa2", "bb3", "cc4", "dd5"].map(|key| store.get(key).is_some()),
            [true, false, true, true, false]
        );
        assert_eq!(store.totals().unwrap().bytes, 3 * 1032);
    }

    #[test]
    fn a_damaged_or_misplaced_entry_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().to_owned(), limit: 4000 };
        store.put("aa1", &[b"device ", b"code"]);
        let whole = fs::read(store.path("aa1")).unwrap();
        fs::write(store.path("aa2"), &whole).unwrap();
        assert_eq!((store.get("aa1").unwrap(), store.get("aa2")), (b"device code".to_vec(), None));
        for damaged in [&whole[..10], &whole[..35], &[&whole[..], b"!"].concat()] {
            fs::write(store.path("aa1"), damaged).unwrap();
            assert_eq!(store.get("aa1"), None);
        }
    }
}
