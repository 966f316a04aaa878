//! The MD5 sums of source files, which DWARF 5 puts in device code.
//!
//! Any edit to a file changes its sum, even an edit to host code. So a key leaves the sums out, and on a
//! hit the new ones are written over the old. In bitcode a sum is a metadata string of 32 hex digits, and
//! in an object it is those 16 bytes.

use std::ops::Range;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::bitcode;
use crate::cache::Key;

const DIGITS: usize = 32;

/// The different sums in a job's inputs, in the order of their first use.
#[derive(Default, Serialize, Deserialize)]
pub struct Checksums(Vec<String>);

impl Checksums {
    /// Adds a file to a key, with a number in place of each sum.
    pub fn add_without_sums(&mut self, key: &mut Key, file: &[u8]) {
        let mut done = 0;
        for place in places_in_bitcode(file) {
            let sum = String::from_utf8_lossy(&file[place.clone()]).into_owned();
            let number = self.0.iter().position(|known| *known == sum).unwrap_or(self.0.len());
            self.0.extend((number == self.0.len()).then_some(sum));
            key.bytes(&file[done..place.start]).bytes(&number.to_le_bytes());
            done = place.end;
        }
        key.bytes(&file[done..]);
    }

    pub fn add_to(&self, key: &mut Key) {
        key.words(&self.0);
    }

    /// Writes the `new` sums over these in `code`. It fails if one that has changed cannot be found, as when
    /// `-gz` has compressed it, or when it was some other string of hex digits.
    pub fn replace_in(&self, code: &mut [u8], new: &Self) -> Option<()> {
        (self.0.len() == new.0.len()).then_some(())?;
        let in_bitcode = code.starts_with(bitcode::MAGIC).then(|| places_in_bitcode(code));
        let mut edits = Vec::new();
        for (old, new) in self.0.iter().zip(&new.0).filter(|(old, new)| old != new) {
            let (starts, bytes): (Vec<usize>, _) = match &in_bitcode {
                Some(places) => {
                    let found = places.iter().filter(|&place| code[place.clone()] == *old.as_bytes());
                    (found.map(|place| place.start).collect(), new.as_bytes().to_vec())
                }
                None => (memmem::find_iter(code, &binary(old)?).collect(), binary(new)?.to_vec()),
            };
            (!starts.is_empty()).then_some(())?;
            edits.push((starts, bytes));
        }
        // All are found before any is written, since one file's new sum may be another's old one.
        for (starts, bytes) in edits {
            starts.into_iter().for_each(|start| code[start..start + bytes.len()].copy_from_slice(&bytes));
        }
        Some(())
    }
}

fn binary(sum: &str) -> Option<[u8; 16]> {
    u128::from_str_radix(sum, 16).ok().map(u128::to_be_bytes)
}

/// The places of the sums in a module, or in an archive of modules, in order. A module that cannot be
/// read has none, so all of its bytes count.
fn places_in_bitcode(file: &[u8]) -> Vec<Range<usize>> {
    let is_sum = |place: &Range<usize>| {
        file[place.clone()].iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let mut places = Vec::new();
    let mut done = 0;
    while let Some(found) = file.get(done..).and_then(|rest| memmem::find(rest, bitcode::MAGIC)) {
        let start = done + found;
        let (module, length) = bitcode::read(&file[start..], DIGITS);
        let strings = module.into_iter().flat_map(|module| module.strings);
        places.extend(strings.map(|place| start + place.start..start + place.end).filter(is_sum));
        done = start + length;
    }
    places
}
