//! The MD5 sums of source files, which DWARF 5 puts in device code.
//!
//! Any edit to a file changes its sum, even an edit to host code. So a key leaves the sums out, and on a
//! hit the new ones are written over the old. In bitcode a sum is a metadata string of 32 hex digits, and
//! in an object it is those 16 bytes.

use std::ops::Range;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::cache::Key;

pub const BITCODE: &[u8; 4] = b"BC\xc0\xde";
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
        let in_bitcode = code.starts_with(BITCODE).then(|| places_in_bitcode(code));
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
pub fn places_in_bitcode(file: &[u8]) -> Vec<Range<usize>> {
    let mut places: Vec<Range<usize>> = Vec::new();
    let mut done = 0;
    while let Some(found) = file.get(done..).and_then(|rest| memmem::find(rest, BITCODE)) {
        let start = done + found;
        let mut reader = Reader { bytes: &file[start..], bit: BITCODE.len() * 8, strings: Vec::new() };
        let is_whole = reader.module().is_some();
        let is_sum = |place: &Range<usize>| {
            place.len() == DIGITS
                && reader.bytes[place.clone()].iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let sums = reader.strings.iter().filter(|place| is_whole && is_sum(place));
        places.extend(sums.map(|place| start + place.start..start + place.end));
        done = start + reader.bit.div_ceil(8);
    }
    places
}

/// Reads just enough of LLVM's bitstream format to find the metadata strings.
struct Reader<'a> {
    bytes: &'a [u8],
    bit: usize,
    strings: Vec<Range<usize>>,
}

/// How one field of an abbreviated record is stored.
#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(usize),
    Variable(usize),
    /// A length, and then that many of the next field.
    Array,
    Blob,
}

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;

const MODULE_BLOCK: u64 = 8;
const FUNCTION_BLOCK: u64 = 12;
const METADATA_BLOCK: u64 = 15;
const METADATA_STRINGS: u64 = 35;

impl Reader<'_> {
    fn fixed(&mut self, width: usize) -> Option<u64> {
        let mut value = 0;
        for index in 0..width {
            value |=
                u64::from(self.bytes.get(self.bit / 8)? >> (self.bit % 8) & 1).checked_shl(index as u32)?;
            self.bit += 1;
        }
        Some(value)
    }

    /// Chunks of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, width: usize) -> Option<u64> {
        let data_bits = width.checked_sub(1).filter(|bits| (1..32).contains(bits))?;
        let mut value = 0;
        for shift in (0..64).step_by(data_bits) {
            let chunk = self.fixed(width)?;
            value |= (chunk & ((1 << data_bits) - 1)) << shift;
            if chunk >> data_bits == 0 {
                return Some(value);
            }
        }
        None
    }

    /// A count of things that each take at least a bit.
    fn count(&mut self, width: usize) -> Option<usize> {
        usize::try_from(self.variable(width)?).ok().filter(|&count| count <= self.bytes.len() * 8)
    }

    fn align(&mut self) {
        self.bit = self.bit.next_multiple_of(32);
    }

    fn module(&mut self) -> Option<()> {
        while self.fixed(2)? == ENTER_BLOCK {
            if self.block(None)? == MODULE_BLOCK {
                return Some(());
            }
        }
        None
    }

    /// Reads a block from just after its entry code, and returns its kind.
    fn block(&mut self, parent: Option<u64>) -> Option<u64> {
        let (kind, code_width) = (self.variable(8)?, self.count(4)?);
        self.align();
        let words = usize::try_from(self.fixed(32)?).ok()?;
        let end = Some(self.bit + words * 32).filter(|&end| end <= self.bytes.len() * 8)?;
        let may_hold_strings = matches!(
            (parent, kind),
            (None, MODULE_BLOCK)
                | (Some(MODULE_BLOCK), FUNCTION_BLOCK)
                | (Some(MODULE_BLOCK | FUNCTION_BLOCK), METADATA_BLOCK)
        );
        if may_hold_strings {
            self.contents(kind, code_width)?;
        }
        self.bit = Some(end).filter(|&end| end >= self.bit)?;
        Some(kind)
    }

    /// Stops early where no more strings can follow.
    fn contents(&mut self, kind: u64, code_width: usize) -> Option<()> {
        let mut abbreviations: Vec<Vec<Field>> = Vec::new();
        loop {
            match self.fixed(code_width)? {
                END_BLOCK => return Some(()),
                ENTER_BLOCK => _ = self.block(Some(kind))?,
                DEFINE_ABBREVIATION => abbreviations.push(self.abbreviation()?),
                PLAIN_RECORD => {
                    self.variable(6)?;
                    (0..self.count(6)?).try_for_each(|_| self.variable(6).map(drop))?;
                }
                // A function's metadata comes before its instructions.
                _ if kind == FUNCTION_BLOCK => return Some(()),
                code => {
                    let fields = abbreviations.get(usize::try_from(code - PLAIN_RECORD - 1).ok()?)?;
                    if let (METADATA_BLOCK, (values, Some(blob))) = (kind, self.record(fields)?)
                        && let [METADATA_STRINGS, count, offset] = values[..]
                    {
                        return self.read_strings(count, usize::try_from(offset).ok()?, blob);
                    }
                }
            }
        }
    }

    fn abbreviation(&mut self) -> Option<Vec<Field>> {
        const CHAR6: Field = Field::Fixed(6);
        let count = self.count(5).filter(|&count| count <= 64)?;
        let field = |_| match (self.fixed(1)?, self.bit) {
            (1, _) => Some(Field::Literal(self.variable(8)?)),
            _ => match self.fixed(3)? {
                1 => Some(Field::Fixed(self.count(5)?)),
                2 => Some(Field::Variable(self.count(5)?)),
                3 => Some(Field::Array),
                4 => Some(CHAR6),
                5 => Some(Field::Blob),
                _ => None,
            },
        };
        (0..count).map(field).collect()
    }

    fn scalar(&mut self, field: Field) -> Option<u64> {
        match field {
            Field::Literal(value) => Some(value),
            Field::Fixed(width) => self.fixed(width),
            Field::Variable(width) => self.variable(width),
            Field::Array | Field::Blob => None,
        }
    }

    /// A record's single values, and the place of its blob.
    fn record(&mut self, fields: &[Field]) -> Option<(Vec<u64>, Option<Range<usize>>)> {
        let (mut values, mut blob) = (Vec::new(), None);
        let mut fields = fields.iter().copied();
        while let Some(field) = fields.next() {
            match field {
                Field::Array => {
                    let element = fields
                        .next()
                        .filter(|field| matches!(field, Field::Fixed(1..) | Field::Variable(_)))?;
                    (0..self.count(6)?).try_for_each(|_| self.scalar(element).map(drop))?;
                }
                Field::Blob => {
                    let length = self.count(6)?;
                    self.align();
                    blob = Some(self.bit / 8..self.bit / 8 + length);
                    self.bit += length * 8;
                    self.align();
                }
                _ => values.push(self.scalar(field)?),
            }
        }
        Some((values, blob))
    }

    /// The blob holds each string's length and then, from `offset` on, their characters end to end.
    fn read_strings(&mut self, count: u64, offset: usize, blob: Range<usize>) -> Option<()> {
        let mut lengths = Reader { bytes: self.bytes.get(blob.clone())?, bit: 0, strings: Vec::new() };
        let mut start = blob.start.checked_add(offset)?;
        for _ in 0..count {
            let end = start.checked_add(lengths.count(6)?).filter(|&end| end <= blob.end)?;
            self.strings.extend((end - start == DIGITS).then_some(start..end));
            start = end;
        }
        Some(())
    }
}
