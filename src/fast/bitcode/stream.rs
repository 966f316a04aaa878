//! LLVM's bitstream format: nested blocks of records, each a list of numbers.

use std::collections::HashMap;
use std::ops::Range;

use super::MAGIC;

/// Is told what a stream holds, in order.
pub trait Visitor {
    /// Says whether to read the block that starts here.
    fn enter(&mut self, block: u64) -> bool;

    /// `None` ends the walk, as it does for a record.
    fn leave(&mut self, block: u64) -> Option<()>;

    /// The first of the `values` is the record's code. `blob` is where its bytes are, if it has any.
    fn record(&mut self, block: u64, values: &mut [u64], blob: Option<Range<usize>>) -> Option<()>;

    /// For a visitor that writes the stream again: each piece as it is stored, with its place in bits. A
    /// record's piece comes before the call of `record`.
    fn piece(&mut self, _bits: Range<usize>, _piece: Piece) -> Option<()> {
        Some(())
    }
}

pub enum Piece<'a> {
    /// The start of a block that is read, up to the padding before its length.
    Entry,
    /// The end of such a block, up to its padding.
    End,
    /// An abbreviation, or a record about abbreviations.
    Definition,
    /// Its `fields` start after `code_width` bits.
    Record {
        block: u64,
        code_width: usize,
        fields: &'a [Field],
        values: &'a [u64],
        blob: Option<Range<usize>>,
    },
}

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

/// `None` if the stream is not sound, or the visitor ended the walk.
pub fn walk(bytes: &[u8], visitor: &mut impl Visitor) -> Option<()> {
    bytes.starts_with(MAGIC).then_some(())?;
    let mut walk =
        Walk { bits: Bits::at(bytes, MAGIC.len() * 8), shared: HashMap::new(), values: Vec::new() };
    // Zeros may pad the end.
    while bytes[walk.bits.position / 8..].iter().any(|&byte| byte != 0) {
        let start = walk.bits.position;
        (walk.bits.fixed(2)? == ENTER_BLOCK).then_some(())?;
        walk.block(start, visitor, 0)?;
    }
    Some(())
}

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;

/// This block defines abbreviations for other blocks.
const BLOCK_INFO: u64 = 0;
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
}

impl Walk<'_> {
    /// Reads a block from just after its entry code, which is at `start`.
    fn block(&mut self, start: usize, visitor: &mut impl Visitor, depth: usize) -> Option<()> {
        let (kind, code_width) = (self.bits.variable(8)?, self.bits.count(4)?);
        let entry = start..self.bits.position;
        self.bits.align_and_skip(0)?;
        let words = usize::try_from(self.bits.fixed(32)?).ok()?;
        let body = self.bits.align_and_skip(words * 4).filter(|_| depth < DEEPEST)?;
        if kind == BLOCK_INFO || visitor.enter(kind) {
            visitor.piece(entry, Piece::Entry)?;
            self.bits.position = body.start * 8;
            self.contents(kind, code_width, visitor, depth)?;
            self.bits.position = Some(body.end * 8).filter(|&end| end >= self.bits.position)?;
        }
        Some(())
    }

    fn contents(
        &mut self,
        kind: u64,
        code_width: usize,
        visitor: &mut impl Visitor,
        depth: usize,
    ) -> Option<()> {
        let mut abbreviations = self.shared.get(&kind).cloned().unwrap_or_default();
        let mut described = None;
        loop {
            let start = self.bits.position;
            let fields = match self.bits.fixed(code_width)? {
                END_BLOCK => {
                    visitor.piece(start..self.bits.position, Piece::End)?;
                    return if kind == BLOCK_INFO { Some(()) } else { visitor.leave(kind) };
                }
                ENTER_BLOCK => {
                    self.block(start, visitor, depth + 1)?;
                    continue;
                }
                DEFINE_ABBREVIATION => {
                    let list = match kind {
                        BLOCK_INFO => Some(self.shared.entry(described?).or_default())
                            .filter(|shared| shared.len() < 256)?,
                        _ => &mut abbreviations,
                    };
                    list.push(self.bits.abbreviation()?);
                    visitor.piece(start..self.bits.position, Piece::Definition)?;
                    continue;
                }
                PLAIN_RECORD => &[Field::Variable(6), Field::Array, Field::Variable(6)][..],
                code => abbreviations.get(usize::try_from(code - PLAIN_RECORD - 1).ok()?)?,
            };
            let blob = self.record(fields)?;
            let record =
                Piece::Record { block: kind, code_width, fields, values: &self.values, blob: blob.clone() };
            visitor.piece(
                start..self.bits.position,
                if kind == BLOCK_INFO { Piece::Definition } else { record },
            )?;
            match (kind, &self.values[..]) {
                (BLOCK_INFO, &[1, block]) => described = Some(block),
                (BLOCK_INFO, _) => {}
                _ => visitor.record(kind, &mut self.values, blob)?,
            }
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
