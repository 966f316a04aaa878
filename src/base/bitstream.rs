//! LLVM's bitstream format: nested blocks of records, each a list of numbers.

use std::collections::HashMap;
use std::ops::Range;

pub const MAGIC: &[u8; 4] = b"BC\xc0\xde";

/// One part of a stream, as it is stored.
pub enum Piece<'a> {
    /// The start of the block of this id, up to the padding before its length.
    Entry(u64),
    /// The end of such a block, up to its padding.
    End(u64),
    /// An abbreviation, or a record about abbreviations.
    Definition,
    /// The first of its `values` is its code, and `blob` is where its bytes are. Its `fields` start after
    /// `code_width` bits.
    Record {
        block: u64,
        values: &'a mut [u64],
        blob: Option<Range<usize>>,
        code_width: usize,
        fields: &'a [Field],
    },
}

/// Says whether to read a block, given its id and how many blocks are around it.
pub type Wanted<'a> = &'a dyn Fn(u64, usize) -> bool;
/// Gets each piece in order, with its place in bits. `None` ends the walk.
type Visit<'a> = &'a mut dyn FnMut(Range<usize>, Piece) -> Option<()>;

/// A text that a record holds as one value for each character.
pub fn characters(values: &[u64]) -> Vec<u8> {
    values.iter().map(|&character| character as u8).collect()
}

/// Where each of a block's strings is. The blob holds their lengths and then, from `offset` on, their characters.
pub fn texts(bytes: &[u8], count: u64, offset: u64, blob: Range<usize>) -> Option<Vec<Range<usize>>> {
    let (mut lengths, mut start) =
        (Bits::at(&bytes[blob.clone()], 0), blob.start.checked_add(usize::try_from(offset).ok()?)?);
    let next = |_| {
        let end =
            start.checked_add(usize::try_from(lengths.variable(6)?).ok()?).filter(|&end| end <= blob.end)?;
        Some(std::mem::replace(&mut start, end)..end)
    };
    (0..count).map(next).collect()
}

/// `None` if the stream is not sound, or `visit` ended the walk.
pub fn walk(bytes: &[u8], is_wanted: Wanted, visit: Visit) -> Option<()> {
    bytes.starts_with(MAGIC).then_some(())?;
    let bits = Bits::at(bytes, MAGIC.len() * 8);
    let mut walk = Walk { bits, shared: HashMap::new(), values: Vec::new(), is_wanted, visit };
    // Zeros may pad the end.
    while bytes[walk.bits.position / 8..].iter().any(|&byte| byte != 0) {
        let start = walk.bits.position;
        (walk.bits.fixed(2)? == ENTER_SUBBLOCK).then_some(())?;
        walk.block(start, 0)?;
    }
    Some(())
}

/// The stream that `bytes` start with, without whatever follows its last block.
pub fn leading_stream(bytes: &[u8]) -> &[u8] {
    let mut end = MAGIC.len().min(bytes.len());
    // A block at the top starts with one word, and then its length in words.
    while let Some(&[first, _, _, _, a, b, c, d]) = bytes[end..].first_chunk()
        && u64::from(first & 3) == ENTER_SUBBLOCK
    {
        end = bytes.len().min(end + 8 + 4 * u32::from_le_bytes([a, b, c, d]) as usize);
    }
    &bytes[..end]
}

const END_BLOCK: u64 = 0;
const ENTER_SUBBLOCK: u64 = 1;
const DEFINE_ABBREV: u64 = 2;
const UNABBREV_RECORD: u64 = 3;

/// This block defines abbreviations for other blocks.
const BLOCKINFO_BLOCK_ID: u64 = 0;
const BLOCKINFO_CODE_SETBID: u64 = 1;
const DEEPEST: usize = 8;
const MOST_VALUES: usize = 1 << 23;

/// How one field of an abbreviated record is stored.
#[derive(Clone, Copy)]
pub enum Field {
    Literal(u64),
    Fixed(usize),
    Variable(usize),
    /// One of the 64 characters that names are mostly made of.
    Char6,
    /// A length, and then that many of the next field.
    Array,
    Blob,
}

pub struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    pub fn fixed(&mut self, width: usize) -> Option<u64> {
        (width <= 32 && self.position + width <= self.bytes.len() * 8).then_some(())?;
        let rest = &self.bytes[self.position / 8..];
        let word = match rest.first_chunk() {
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let value = (word >> (self.position % 8)) & ((1 << width) - 1);
        self.position += width;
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

    /// Moves to the next multiple of 32 bits, and then on by `bytes`.
    fn align_and_skip(&mut self, bytes: usize) -> Option<Range<usize>> {
        let start = self.position.next_multiple_of(32) / 8;
        let end = start.checked_add(bytes).filter(|&end| end <= self.bytes.len())?;
        self.position = end * 8;
        Some(start..end)
    }

    fn abbreviation(&mut self) -> Option<Vec<Field>> {
        let count = self.count(5).filter(|&count| count <= 64)?;
        let field = |_| match self.fixed(1)? {
            1 => Some(Field::Literal(self.variable(8)?)),
            _ => match self.fixed(3)? {
                1 => Some(Field::Fixed(self.count(5)?)),
                2 => Some(Field::Variable(self.count(5)?)),
                3 => Some(Field::Array),
                4 => Some(Field::Char6),
                5 => Some(Field::Blob),
                _ => None,
            },
        };
        (0..count).map(field).collect()
    }

    fn scalar(&mut self, field: Field) -> Option<u64> {
        const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match field {
            Field::Literal(value) => Some(value),
            Field::Fixed(width) => self.fixed(width),
            Field::Variable(width) => self.variable(width),
            Field::Char6 => Some(CHAR6[self.fixed(6)? as usize].into()),
            Field::Array | Field::Blob => None,
        }
    }
}

struct Walk<'a> {
    bits: Bits<'a>,
    /// The abbreviations that each kind of block starts with.
    shared: HashMap<u64, Vec<Vec<Field>>>,
    /// The latest record's.
    values: Vec<u64>,
    is_wanted: Wanted<'a>,
    visit: Visit<'a>,
}

impl Walk<'_> {
    /// Reads a block from just after its entry code, which is at `start`.
    fn block(&mut self, start: usize, depth: usize) -> Option<()> {
        let (kind, code_width) = (self.bits.variable(8)?, self.bits.count(4)?);
        let entry = start..self.bits.position;
        self.bits.align_and_skip(0)?;
        let words = usize::try_from(self.bits.fixed(32)?).ok()?;
        let body = self.bits.align_and_skip(words * 4).filter(|_| depth < DEEPEST)?;
        if kind == BLOCKINFO_BLOCK_ID || (self.is_wanted)(kind, depth) {
            (self.visit)(entry, Piece::Entry(kind))?;
            self.bits.position = body.start * 8;
            self.contents(kind, code_width, depth)?;
            self.bits.position = Some(body.end * 8).filter(|&end| end >= self.bits.position)?;
        }
        Some(())
    }

    fn contents(&mut self, kind: u64, code_width: usize, depth: usize) -> Option<()> {
        let mut abbreviations = self.shared.get(&kind).cloned().unwrap_or_default();
        let mut described = None;
        loop {
            let start = self.bits.position;
            let fields = match self.bits.fixed(code_width)? {
                END_BLOCK => return (self.visit)(start..self.bits.position, Piece::End(kind)),
                ENTER_SUBBLOCK => {
                    self.block(start, depth + 1)?;
                    continue;
                }
                DEFINE_ABBREV => {
                    let list = match kind {
                        BLOCKINFO_BLOCK_ID => Some(self.shared.entry(described?).or_default())
                            .filter(|shared| shared.len() < 256)?,
                        _ => &mut abbreviations,
                    };
                    list.push(self.bits.abbreviation()?);
                    (self.visit)(start..self.bits.position, Piece::Definition)?;
                    continue;
                }
                UNABBREV_RECORD => &[Field::Variable(6), Field::Array, Field::Variable(6)][..],
                code => abbreviations.get(usize::try_from(code - UNABBREV_RECORD - 1).ok()?)?,
            };
            let blob = self.record(fields)?;
            if let (BLOCKINFO_BLOCK_ID, &[BLOCKINFO_CODE_SETBID, block]) = (kind, &self.values[..]) {
                described = Some(block);
            }
            let record = Piece::Record { block: kind, values: &mut self.values, blob, code_width, fields };
            let piece = if kind == BLOCKINFO_BLOCK_ID { Piece::Definition } else { record };
            (self.visit)(start..self.bits.position, piece)?;
        }
    }

    /// Reads a record into `values`, and says where its blob is.
    fn record(&mut self, fields: &[Field]) -> Option<Option<Range<usize>>> {
        self.values.clear();
        let mut blob = None;
        let mut fields = fields.iter().copied();
        while let Some(field) = fields.next() {
            match field {
                Field::Array => {
                    let takes_bits = |field: &Field| !matches!(field, Field::Literal(_) | Field::Fixed(0));
                    let element = fields.next().filter(takes_bits)?;
                    for _ in 0..self.bits.count(6).filter(|count| count + self.values.len() <= MOST_VALUES)? {
                        self.values.push(self.bits.scalar(element)?);
                    }
                }
                Field::Blob => {
                    let length = self.bits.count(6)?;
                    blob = Some(self.bits.align_and_skip(length)?);
                    self.bits.align_and_skip(0)?;
                }
                _ => self.values.push(self.bits.scalar(field)?),
            }
        }
        Some(blob)
    }
}
