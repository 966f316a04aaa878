//! One reading of a source, as a job that can pause is given it.

use std::path::Path;

use anyhow::{Result, ensure};
use md5::{Digest, Md5};
use xxhash_rust::{xxh3, xxh64};

use super::preamble;
use crate::base::os;
use crate::fast::jobs::observe::protocol::{Field, PADDING_END};
use crate::fast::jobs::observe::{Event, Request};

pub struct Source {
    pub text: Vec<u8>,
    pub reading: Event,
    preamble_length: usize,
    /// In seconds, as clang keeps it.
    modified: i64,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let (facts, text) = os::read_with_facts(path)?;
        let preamble_length = preamble::length(&text);
        // clang refuses other byte-order marks as it opens the file, when it would not see them.
        ensure!(
            preamble_length > 0 || text.iter().take(4).all(|byte| matches!(byte, 1..0x80)),
            "the source is not in UTF-8"
        );
        ensure!(text.len() < 64 << 20, "the source is too large to leave room for a longer one");
        let modified = os::Status::of(&facts).modified.div_euclid(1_000_000_000);
        Ok(Self { reading: Event::reading(path, &facts, &text), text, preamble_length, modified })
    }

    pub fn preamble(&self) -> &[u8] {
        &self.text[..self.preamble_length]
    }

    /// The room to ask for. clang maps a file only if it is large, and its size is no multiple of a page's.
    pub fn room_to_grow(&self) -> usize {
        2 * self.text.len() + (256 << 10) + 1
    }

    pub fn describe(&self, room: usize, request: &mut Request) {
        let mut padded = self.preamble().to_vec();
        padded.resize(room - PADDING_END.len(), b' ');
        padded.extend(PADDING_END);
        request.set(Field::Room, room as u64);
        request.set(Field::PreambleLength, self.preamble_length as u64);
        request.set(Field::TextLength, self.text.len() as u64);
        request.set(Field::Modified, self.modified as u64);
        request.set_text(Field::SourcePath, self.reading.name.as_encoded_bytes());
        request.set_text(Field::Text, &self.text);
        request.set_text(Field::Checksum, &checksum(&self.text));
        request.set_text(Field::PaddedChecksum, &checksum(&padded));
    }
}

/// As [`Field::Checksum`] describes it. LLVM's tables hash with the first up to release 16, and with the last from 17.
fn checksum(text: &[u8]) -> Vec<u8> {
    let digits = format!("{:032x}", u128::from_be_bytes(Md5::digest(text).into())).into_bytes();
    let bernstein =
        digits.iter().fold(0_u32, |hash, &digit| hash.wrapping_mul(33).wrapping_add(digit.into()));
    let hashes = [bernstein, xxh64::xxh64(&digits, 0) as u32, xxh3::xxh3_64(&digits) as u32];
    [&digits, hashes.map(u32::to_le_bytes).as_flattened()].concat()
}
