//! The source as a job that can pause is given it: padded to one size, so that no edit moves its end.
//!
//! A resumed job is simply a compiler that was given the padded text. This file has all that the padding can
//! change. Only the checksum is put right; for the rest, the plain job runs.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use md5::{Digest, Md5};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::events::Event;
use super::preamble;
use super::protocol::{self, EventKind, FIXED_TAIL, FOLDER, PADDING_LINES};
use crate::base::os;
use crate::fast::jobs::flags;
use crate::rewrite::argument::job::Job;

/// The compiler looks for a byte-order mark in this many bytes before it reads any header.
const LONGEST_MARK: usize = 4;

/// One reading of a source.
pub struct Source {
    pub text: Vec<u8>,
    pub reading: Event,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let (status, text) = os::read_with_facts(path)?;
        ensure!(text.len() < 64 << 20, "the source is too large to leave room for a longer one");
        ensure!(text.len() >= LONGEST_MARK, "the source is all but empty");
        ensure!(text.ends_with(b"\n"), "the source does not end in a line break");
        let joins_next_line = [&b"\\"[..], b"??/"].iter().any(|end| text.trim_ascii_end().ends_with(end));
        ensure!(!joins_next_line, "the source ends in a backslash");
        Ok(Self { reading: Event::reading(path, &status, &text), text })
    }

    pub fn preamble_length(&self) -> usize {
        preamble::length(&self.text).max(LONGEST_MARK)
    }
}

/// What a paused compiler believes about its source.
#[derive(Clone, Serialize, Deserialize)]
pub struct Padding {
    /// The size.
    pub room: usize,
    /// The bytes that it may have read.
    pub start: Vec<u8>,
}

impl Padding {
    /// clang maps a file only if it is large, and its size is no multiple of a page's. So the room is odd.
    pub fn for_source(source: &Source) -> Self {
        let room = 2 * source.text.len() + (128 << 10) + FIXED_TAIL + 1;
        Self { room, start: source.text[..source.preamble_length()].to_vec() }
    }

    /// A pause holds for any text that starts with the same bytes, and fits.
    pub fn check(&self, source: &Source) -> Result<()> {
        ensure!(source.text.starts_with(&self.start), "the text up to the source's last #include changed");
        ensure!(
            source.text.len() + FIXED_TAIL <= self.room,
            "the source has outgrown the room that its paused compiler has for it"
        );
        Ok(())
    }

    /// Puts the source's own checksum in a front end's bitcode. The compiler has taken one before its pause and
    /// one after it. The reader of the bitcode merges the two strings, once they are equal.
    pub fn correct_checksums(&self, bitcode: &mut [u8], source: &Source) -> Result<()> {
        let real = checksum(&source.text);
        let [first, second] = [&self.start, &source.text].map(|text| {
            let mut padded = vec![0; self.room];
            protocol::pad(text, &mut padded);
            Vec::from_iter(memmem::find_iter(bitcode, &checksum(&padded)))
        });
        ensure!(!first.is_empty(), "the compiler did not start by taking the source's checksum");
        for place in first.into_iter().chain(second) {
            bitcode[place..][..real.len()].copy_from_slice(&real);
        }
        Ok(())
    }
}

/// As LLVM writes it in bitcode.
fn checksum(text: &[u8]) -> Vec<u8> {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(text).into())).into_bytes()
}

/// Whether the job records each source's MD5 sum, as DWARF does from version 5.
pub fn takes_checksum(job: &Job) -> bool {
    job.joined("-debug-info-kind=").is_some()
        && job.joined("-dwarf-version=").is_some_and(|version| version >= "5")
}

/// Fails for a flag that lets the padding show.
pub fn check_flags(job: &Job) -> Result<()> {
    for flag in flags::of(job) {
        let name = flag.name().display();
        if flag.starts_with(&["-fopenmp", "-fiopenmp"]) {
            bail!("under {name}, the names of some symbols depend on the source's size");
        }
        ensure!(!flag.starts_with(&["-gembed-source", "-fno-show-source-location"]), "the job has {name}");
    }
    Ok(())
}

/// Fails if what a job has asked or printed shows that the padding has made a difference.
pub fn check_run(events: &[Event], messages: &[u8]) -> Result<()> {
    ensure!(
        events.iter().all(|event| event.kind != EventKind::SourceTimeUsed),
        "the source uses __TIMESTAMP__"
    );
    for (mark, subject) in [
        ("older than dependency", "the source's time"),
        ("address space usage", "the source's size"),
        (FOLDER, "a temporary file"),
    ] {
        ensure!(memmem::find(messages, mark.as_bytes()).is_none(), "a message is about {subject}");
    }
    ensure!(!names_a_line_in_the_padding(messages), "a message is about the end of the source");
    Ok(())
}

/// clang writes a place as `k.hip:7:1`, `k.hip(7,1)` or `k.hip +7:1`.
fn names_a_line_in_the_padding(messages: &[u8]) -> bool {
    messages.split(|byte| b":(+".contains(byte)).skip(1).any(|part| {
        let digits = part.split(|byte| b",)}".contains(byte)).next().unwrap_or_default();
        str::from_utf8(digits)
            .is_ok_and(|digits| digits.parse().is_ok_and(|line: usize| line >= PADDING_LINES))
    })
}
