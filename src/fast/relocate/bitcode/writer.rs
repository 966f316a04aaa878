//! Writes a module again with some records changed, to the bytes that LLVM would have written.
//!
//! Each record keeps its abbreviation. The lengths of blocks, and the records that point at other places in
//! the file, follow what has moved.

use std::ops::Range;

use super::codes::*;
use super::digest::digest;
use super::line_fields::line_fields;
use crate::base::bitstream::{self, Bits, Field, MAGIC, Piece, Wanted};

type NewText<'a> = &'a dyn Fn(&[u8]) -> Option<Vec<u8>>;

/// The module with a `new_line` for each line, by its file's name and old number, and a `new_text` for each name
/// or checksum. `None` if either has no answer.
pub fn with_positions(
    bytes: &[u8],
    new_line: &dyn Fn(&[u8], u64) -> Option<u64>,
    new_text: NewText,
) -> Option<Vec<u8>> {
    let digest = digest(bytes)?;
    let moved = digest.positions.lines.iter().map(|(file, line)| new_line(file.as_bytes(), *line));
    let lines: Vec<u64> = moved.collect::<Option<_>>()?;
    let line_fields: Vec<u64> = digest.line_uses.iter().map(|&index| lines[index as usize]).collect();
    write(bytes, &|_, _| true, Some(&line_fields), new_text)
}

/// The module without the names of the values in its functions. clang discards those when it compiles source,
/// and never when it compiles bitcode. The module's own table of symbols stays.
pub fn without_value_names(bytes: &[u8]) -> Option<Vec<u8>> {
    let is_kept = |block, depth| block != VALUE_SYMTAB_BLOCK_ID || depth < 2;
    write(bytes, &is_kept, None, &|text| Some(text.to_vec()))
}

/// The first pass learns where each piece goes. The fields that point forward have a fixed width, so the
/// second pass moves nothing.
fn write(bytes: &[u8], is_kept: Wanted, lines: Option<&[u64]>, new_text: NewText) -> Option<Vec<u8>> {
    let pass = |moves, is_second_pass| {
        let out = Output { bytes: MAGIC.to_vec(), length: MAGIC.len() * 8 };
        let mut writer =
            Writer { bytes, lines, new_text, out, moves, is_second_pass, blocks: Vec::new(), index_start: 0 };
        bitstream::walk(bytes, is_kept, &mut |bits, piece| writer.write_piece(bits, piece))?;
        Some(writer)
    };
    let first = pass(Vec::new(), false)?;
    Some(pass(first.moves, true)?.out.bytes)
}

struct Writer<'a> {
    bytes: &'a [u8],
    /// The new value of each line field that is still to come, in order.
    lines: Option<&'a [u64]>,
    new_text: NewText<'a>,
    out: Output,
    /// The old and new place of each piece that has moved by another distance than the one before it.
    moves: Vec<(u64, u64)>,
    is_second_pass: bool,
    /// Where the contents of each open block start, in bytes.
    blocks: Vec<usize>,
    /// The old place that the index of metadata counts from.
    index_start: u64,
}

impl Writer<'_> {
    fn new_place(&self, old: u64) -> u64 {
        let last = self.moves[..self.moves.partition_point(|piece| piece.0 <= old)].last();
        last.map_or(old, |(from, to)| (old - from).wrapping_add(*to))
    }

    fn distance(&self, from: u64, length: u64) -> Option<u64> {
        self.new_place(from.checked_add(length)?).checked_sub(self.new_place(from))
    }

    /// Changes the values of a record that ends at `end`. Returns its new blob, if it has one.
    fn change(
        &mut self,
        block: u64,
        values: &mut Vec<u64>,
        blob: Option<Range<usize>>,
        end: u64,
    ) -> Option<Option<Vec<u8>>> {
        if let Some(lines) = &mut self.lines {
            for (index, _) in line_fields(block, values) {
                values[index] = *lines.split_off_first()?;
            }
        }
        match (block, &mut values[..]) {
            (MODULE_BLOCK_ID, [MODULE_CODE_VSTOFFSET, word])
            | (VALUE_SYMTAB_BLOCK_ID, [VST_CODE_FNENTRY, _, word]) => {
                *word = self.new_place(word.checked_mul(32)?) / 32;
            }
            (METADATA_BLOCK_ID, [METADATA_INDEX_OFFSET, low, high]) => {
                self.index_start = end;
                let distance = if self.is_second_pass { self.distance(end, *low | *high << 32)? } else { 0 };
                (*low, *high) = (distance & 0xffff_ffff, distance >> 32);
            }
            (METADATA_BLOCK_ID, [METADATA_INDEX, steps @ ..]) => {
                let mut place = self.index_start;
                for step in steps {
                    (place, *step) = (place.checked_add(*step)?, self.distance(place, *step)?);
                }
            }
            (METADATA_BLOCK_ID, [METADATA_STRINGS, count, offset]) => {
                let mut lengths = Output::default();
                let mut characters = Vec::new();
                for range in bitstream::texts(self.bytes, *count, *offset, blob?)? {
                    let text = (self.new_text)(&self.bytes[range])?;
                    lengths.variable(text.len() as u64, 6)?;
                    characters.extend(text);
                }
                lengths.align();
                *offset = lengths.bytes.len() as u64;
                return Some(Some([lengths.bytes, characters].concat()));
            }
            (TYPE_BLOCK_ID_NEW, [TYPE_CODE_STRUCT_NAME, name @ ..]) => {
                let name = (self.new_text)(&bitstream::characters(name))?;
                values.splice(1.., name.into_iter().map(u64::from));
            }
            _ => {}
        }
        Some(blob.map(|blob| self.bytes[blob].to_vec()))
    }

    fn write_piece(&mut self, bits: Range<usize>, piece: Piece) -> Option<()> {
        let (old, new) = (bits.start as u64, self.out.length as u64);
        if !self.is_second_pass && self.new_place(old) != new {
            self.moves.push((old, new));
        }
        match piece {
            Piece::Record { block, code_width, fields, values, blob } => {
                let mut changed = values.to_vec();
                let blob = self.change(block, &mut changed, blob, bits.end as u64)?;
                if changed == values && blob.is_none() {
                    return self.out.copy(self.bytes, bits);
                }
                self.out.copy(self.bytes, bits.start..bits.start + code_width)?;
                return self.out.record(fields, &changed, &blob.unwrap_or_default());
            }
            Piece::Definition => self.out.copy(self.bytes, bits)?,
            Piece::Entry(_) => {
                self.out.copy(self.bytes, bits)?;
                self.out.align();
                self.out.fixed(0, 32)?;
                self.blocks.push(self.out.bytes.len());
            }
            Piece::End(_) => {
                self.out.copy(self.bytes, bits)?;
                self.out.align();
                let start = self.blocks.pop()?;
                let words = u32::try_from((self.out.bytes.len() - start) / 4).ok()?;
                self.out.bytes[start - 4..start].copy_from_slice(&words.to_le_bytes());
            }
        }
        Some(())
    }
}

#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    /// In bits.
    length: usize,
}

impl Output {
    /// `None` if the value does not fit.
    fn fixed(&mut self, value: u64, width: usize) -> Option<()> {
        (width <= 32 && value >> width == 0).then_some(())?;
        let (start, bits) = (self.length / 8, value << (self.length % 8));
        self.length += width;
        self.bytes.resize(self.length.div_ceil(8), 0);
        self.bytes[start..].iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, new)| *byte |= new);
        Some(())
    }

    fn variable(&mut self, mut value: u64, width: usize) -> Option<()> {
        let more = 1 << width.checked_sub(1).filter(|bits| (1..32).contains(bits))?;
        while value >= more {
            self.fixed((value % more) | more, width)?;
            value /= more;
        }
        self.fixed(value, width)
    }

    fn align(&mut self) {
        self.length = self.length.next_multiple_of(32);
        self.bytes.resize(self.length / 8, 0);
    }

    fn copy(&mut self, bytes: &[u8], range: Range<usize>) -> Option<()> {
        let mut bits = Bits::at(bytes, range.start);
        let mut widths = range.clone().step_by(32).map(|start| (range.end - start).min(32));
        widths.try_for_each(|width| self.fixed(bits.fixed(width)?, width))
    }

    fn scalar(&mut self, field: Field, value: u64) -> Option<()> {
        match field {
            Field::Literal(literal) => (value == literal).then_some(()),
            Field::Fixed(width) => self.fixed(value, width),
            Field::Variable(width) => self.variable(value, width),
            // No text that has a line in it is made of those 64 characters.
            Field::Char6 | Field::Array | Field::Blob => None,
        }
    }

    fn record(&mut self, fields: &[Field], mut values: &[u64], blob: &[u8]) -> Option<()> {
        let mut fields = fields.iter().copied();
        while let Some(field) = fields.next() {
            match field {
                Field::Array => {
                    let element = fields.next()?;
                    self.variable(values.len() as u64, 6)?;
                    std::mem::take(&mut values).iter().try_for_each(|&value| self.scalar(element, value))?;
                }
                Field::Blob => {
                    self.variable(blob.len() as u64, 6)?;
                    self.align();
                    self.bytes.extend(blob);
                    self.length += blob.len() * 8;
                    self.align();
                }
                _ => self.scalar(field, *values.split_off_first()?)?,
            }
        }
        Some(())
    }
}
