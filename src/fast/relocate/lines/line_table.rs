//! One DWARF line table: its rows, and the bytes that LLVM writes for them.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use gimli::{AttributeValue, LineProgramHeader, Reader as _, constants as dw, leb128::write::Leb128};

use super::sections::Bytes;

/// What a row says that can change when lines move.
#[derive(Clone, Copy)]
pub struct Mark {
    pub line: u64,
    pub is_statement: bool,
}

pub struct Row {
    pub file: u64,
    pub mark: Mark,
    /// From the start of its sequence.
    pub address: u64,
    /// The opcode that turns `is_statement` over, or the place where it would stand.
    negation: Range<usize>,
    /// The opcodes that advance the line and the address, and add the row.
    opcodes: Range<usize>,
    /// In instructions of the shortest length.
    address_step: u64,
}

/// The rows of one stretch of code.
#[derive(Default)]
pub struct Sequence {
    /// Where the stretch's address stands in the section.
    pub address_offset: usize,
    pub length: u64,
    pub rows: Vec<Row>,
}

pub struct Table<'a> {
    header: LineProgramHeader<Bytes<'a>>,
    /// Where it is in its section.
    pub range: Range<usize>,
    /// Where it starts in the rewritten section.
    pub new_start: usize,
    /// The last part of each file's name, by its number.
    pub names: HashMap<u64, &'a [u8]>,
    pub sequences: Vec<Sequence>,
}

impl<'a> Table<'a> {
    /// `strings` is the section `.debug_line_str`.
    pub fn read(section: &'a [u8], strings: &'a [u8], start: usize, new_start: usize) -> Result<Self> {
        let all = gimli::DebugLine::new(section, gimli::LittleEndian);
        let header = all.program(gimli::DebugLineOffset(start), 8, None, None)?.header().clone();
        ensure!(header.format() == gimli::Format::Dwarf32 && header.line_range() > 0);
        let strings = gimli::DebugLineStr::new(strings, gimli::LittleEndian);
        let mut names = HashMap::new();
        for (number, file) in (u64::from(header.version() < 5)..).zip(header.file_names()) {
            let path = match file.path_name() {
                AttributeValue::String(path) => path,
                AttributeValue::DebugLineStrRef(offset) => strings.get_str(offset)?,
                _ => bail!("no name"),
            };
            names.extend(path.slice().rsplit(|&byte| byte == b'/').next().map(|name| (number, name)));
        }
        let range = start..start + 4 + header.unit_length();
        let mut table = Self { header, range, new_start, names, sequences: Vec::new() };
        table.read_rows()?;
        Ok(table)
    }

    fn read_rows(&mut self) -> Result<()> {
        let (base, range) = (self.header.opcode_base(), self.header.line_range());
        let unit = u64::from(self.header.minimum_instruction_length());
        let mut program = self.header.raw_program_buf();
        let mut sequence = Sequence::default();
        let mut file = 1;
        let mut line = 1_u64;
        let mut address_step = 0_u64;
        let mut row_start = self.range.end - program.len();
        let mut is_statement = self.header.default_is_stmt();
        let mut negation = None;
        while !program.is_empty() {
            let start = self.range.end - program.len();
            let opcode = program.read_u8()?;
            match gimli::DwLns(opcode) {
                _ if opcode >= base => {
                    let line_step = i64::from(self.header.line_base()) + i64::from((opcode - base) % range);
                    line = line.wrapping_add_signed(line_step);
                    address_step += u64::from((opcode - base) / range);
                }
                dw::DW_LNS_advance_line => line = line.wrapping_add_signed(program.read_sleb128()?),
                dw::DW_LNS_advance_pc => address_step += u64::from(program.read_uleb128_u32()?),
                dw::DW_LNS_const_add_pc => address_step += u64::from((255 - base) / range),
                dw::DW_LNS_set_file => file = program.read_uleb128()?,
                dw::DW_LNS_set_column | dw::DW_LNS_set_isa => program.skip_leb128()?,
                dw::DW_LNS_negate_stmt => {
                    is_statement = !is_statement;
                    negation = Some(start..start + 1);
                }
                dw::DW_LNS_set_basic_block | dw::DW_LNS_set_prologue_end | dw::DW_LNS_set_epilogue_begin => {
                    negation.get_or_insert(start..start);
                }
                dw::DW_LNS_fixed_advance_pc => bail!("LLVM does not write this opcode for a GPU"),
                gimli::DwLns(0) => {
                    let length = program.read_uleb128_u32()? as usize;
                    let operands = self.range.end - program.len() + 1;
                    match gimli::DwLne(program.split(length)?.read_u8()?) {
                        dw::DW_LNE_set_address => sequence.address_offset = operands,
                        dw::DW_LNE_end_sequence => {
                            sequence.length += std::mem::take(&mut address_step) * unit;
                            self.sequences.push(std::mem::take(&mut sequence));
                            (file, line, is_statement) = (1, 1, self.header.default_is_stmt());
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
            let adds_row = opcode >= base || opcode == dw::DW_LNS_copy.0;
            let is_advance = matches!(
                gimli::DwLns(opcode),
                dw::DW_LNS_advance_line | dw::DW_LNS_advance_pc | dw::DW_LNS_const_add_pc
            );
            let end = self.range.end - program.len();
            if adds_row {
                let address_step = std::mem::take(&mut address_step);
                sequence.length += address_step * unit;
                sequence.rows.push(Row {
                    file,
                    mark: Mark { line, is_statement },
                    address: sequence.length,
                    negation: negation.take().unwrap_or(row_start..row_start),
                    opcodes: row_start..end,
                    address_step,
                });
            }
            if adds_row || !is_advance {
                row_start = end;
            }
        }
        Ok(())
    }

    /// Adds the table to `out`, with another mark for each row. Returns each sequence's new `address_offset`.
    pub fn write(
        &self,
        section: &[u8],
        marks: impl Fn(&Sequence) -> Result<Vec<Mark>>,
        out: &mut Vec<u8>,
    ) -> Result<Vec<usize>> {
        let start = out.len();
        let mut copied = self.range.start;
        let mut address_offsets = Vec::new();
        for sequence in &self.sequences {
            address_offsets
                .push(out.len() + sequence.address_offset.checked_sub(copied).context("no address")?);
            let mut last = Mark { line: 1, is_statement: self.header.default_is_stmt() };
            for (row, mark) in sequence.rows.iter().zip(marks(sequence)?) {
                out.extend(&section[copied..row.negation.start]);
                out.extend((mark.is_statement != last.is_statement).then_some(dw::DW_LNS_negate_stmt.0));
                out.extend(&section[row.negation.end..row.opcodes.start]);
                self.encode(mark.line.wrapping_sub(last.line) as i64, row.address_step, out);
                (last, copied) = (mark, row.opcodes.end);
            }
        }
        out.extend(&section[copied..self.range.end]);
        let length = u32::try_from(out.len() - start - 4)?;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
        Ok(address_offsets)
    }

    /// Picks the opcodes as LLVM does: one special opcode if both steps fit in it, and else the fewest bytes.
    fn encode(&self, mut line_step: i64, address_step: u64, out: &mut Vec<u8>) {
        let (base, range) = (u64::from(self.header.opcode_base()), u64::from(self.header.line_range()));
        let line_part = |step: i64| step.wrapping_sub(self.header.line_base().into()) as u64;
        let is_far = line_part(line_step) >= range || line_part(line_step) + base > 255;
        if is_far {
            out.push(dw::DW_LNS_advance_line.0);
            out.extend(Leb128::signed(std::mem::take(&mut line_step)).bytes());
        }
        let special =
            |address_step: u64| u8::try_from(line_part(line_step) + base + address_step * range).ok();
        let after_constant = || special(address_step.checked_sub((255 - base) / range)?);
        if (line_step, address_step) == (0, 0) {
            out.push(dw::DW_LNS_copy.0);
        } else if let Some(opcode) = special(address_step) {
            out.push(opcode);
        } else if let Some(opcode) = after_constant() {
            out.extend([dw::DW_LNS_const_add_pc.0, opcode]);
        } else {
            out.push(dw::DW_LNS_advance_pc.0);
            out.extend(Leb128::unsigned(address_step).bytes());
            out.extend(if is_far { Some(dw::DW_LNS_copy.0) } else { special(0) });
        }
    }
}
