//! Reads just enough of LLVM's bitstream format to find a module's metadata strings and its debug info.

use std::ops::Range;

use crate::settings::DebugInfo;

pub const MAGIC: &[u8; 4] = b"BC\xc0\xde";

#[derive(Default)]
pub struct Module {
    /// The places of the metadata strings that have the wanted length, in order.
    pub strings: Vec<Range<usize>>,
    /// What its first compile unit has. `None` if it has none.
    pub debug: Option<DebugInfo>,
}

/// Reads the module that `bytes` start with, if it is sound. Also says how many bytes were read.
pub fn read(bytes: &[u8], string_length: usize) -> (Option<Module>, usize) {
    let mut reader = Reader { bytes, bit: MAGIC.len() * 8, string_length, found: Module::default() };
    let is_sound = reader.module().is_some();
    (is_sound.then_some(reader.found), reader.bit.div_ceil(8))
}

struct Reader<'a> {
    bytes: &'a [u8],
    bit: usize,
    string_length: usize,
    found: Module,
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
const COMPILE_UNIT: u64 = 20;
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
            self.contents(kind, parent, code_width)?;
        }
        self.bit = Some(end).filter(|&end| end >= self.bit)?;
        Some(kind)
    }

    /// Stops early where nothing more of use can follow.
    fn contents(&mut self, kind: u64, parent: Option<u64>, code_width: usize) -> Option<()> {
        let mut abbreviations: Vec<Vec<Field>> = Vec::new();
        loop {
            let (values, blob) = match self.fixed(code_width)? {
                END_BLOCK => return Some(()),
                ENTER_BLOCK => self.block(Some(kind)).map(|_| Default::default())?,
                DEFINE_ABBREVIATION => self
                    .abbreviation()
                    .map(|fields| abbreviations.push(fields))
                    .map(|()| Default::default())?,
                PLAIN_RECORD => self.record(&[Field::Variable(6), Field::Array, Field::Variable(6)])?,
                // A function's metadata comes before its instructions.
                _ if kind == FUNCTION_BLOCK => return Some(()),
                code => self.record(abbreviations.get(usize::try_from(code - PLAIN_RECORD - 1).ok()?)?)?,
            };
            match (kind, &values[..], blob) {
                (METADATA_BLOCK, &[METADATA_STRINGS, count, offset], Some(blob)) => {
                    self.read_strings(count, usize::try_from(offset).ok()?, blob)?;
                    if parent == Some(FUNCTION_BLOCK) {
                        return Some(());
                    }
                }
                (METADATA_BLOCK, &[COMPILE_UNIT, _, _, _, _, _, _, _, _, emission, ..], _) => {
                    let debug = [DebugInfo::None, DebugInfo::Full].get(emission as usize).copied();
                    self.found.debug.get_or_insert(debug.unwrap_or(DebugInfo::Lines));
                    return Some(());
                }
                _ => {}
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

    /// A record's first values, and the place of its blob.
    fn record(&mut self, fields: &[Field]) -> Option<(Vec<u64>, Option<Range<usize>>)> {
        let (mut values, mut blob) = (Vec::new(), None);
        let mut fields = fields.iter().copied();
        while let Some(field) = fields.next() {
            match field {
                Field::Array => {
                    let element = fields
                        .next()
                        .filter(|field| matches!(field, Field::Fixed(1..) | Field::Variable(_)))?;
                    for _ in 0..self.count(6)? {
                        let value = self.scalar(element)?;
                        values.extend((values.len() < 16).then_some(value));
                    }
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
        let mut lengths = Reader {
            bytes: self.bytes.get(blob.clone())?,
            bit: 0,
            string_length: 0,
            found: Module::default(),
        };
        let mut start = blob.start.checked_add(offset)?;
        for _ in 0..count {
            let end = start.checked_add(lengths.count(6)?).filter(|&end| end <= blob.end)?;
            self.found.strings.extend((end - start == self.string_length).then_some(start..end));
            start = end;
        }
        Some(())
    }
}
