//! Rewrites an object's line numbers, so that it is what the compiler makes after those lines have moved.
//!
//! With line tables alone, lines are in three places: the rows of `.debug_line`, the `DW_AT_call_line` of
//! each inlined call in `.debug_info`, and the names of lambdas in `.debug_str`. Whatever cannot be done exactly is an error.

mod strings;
mod table;

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use gimli::{AttributeValue, EndianSlice, constants as dw};
use object::read::elf::ElfSection64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};

use crate::jobs::elf::{self, Elf};
use table::{Row, Sequence, Table};

type Bytes<'a> = EndianSlice<'a, gimli::LittleEndian>;
type Section<'a> = ElfSection64<'a, 'a, LittleEndian>;

/// The new number of each line, by the last part of its file's name and its old number.
pub type Moves<'a> = HashMap<(&'a [u8], u64), u64>;

/// Why lines that moved are a miss, where the user can tell it from a fault.
#[derive(Debug)]
struct Inexact(&'static str);

impl std::fmt::Display for Inexact {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

/// `chip` is the object's target.
pub fn rewrite(code: &[u8], moves: &Moves, chip: &str) -> Result<Vec<u8>> {
    // With no debug info, only the names of types in the bitcode had lines.
    if Elf::parse(code)?.section_by_name(".debug_line").is_none() {
        return Ok(code.to_vec());
    }
    try_rewrite(code, moves, chip).and_then(|code| strings::rewrite(code, moves)).or_else(|error| {
        let cause = error
            .downcast_ref()
            .map_or("splitcc cannot rewrite this line table exactly", |own: &Inexact| own.0);
        bail!("its lines moved, and {cause}")
    })
}

fn try_rewrite(code: &[u8], moves: &Moves, chip: &str) -> Result<Vec<u8>> {
    let elf = Elf::parse(code)?;
    let section = section(&elf, ".debug_line")?;
    let relocations = relocations(&elf, &section)?;
    // The names of files are offsets, which an object leaves to its linker.
    let mut linked = section.data()?.to_vec();
    for (offset, (_, value)) in &relocations {
        linked
            .get_mut(*offset..offset + 4)
            .context("no room")?
            .copy_from_slice(&(*value as u32).to_le_bytes());
    }

    let (mut tables, mut contents, mut new_offsets) = (Vec::new(), Vec::new(), HashMap::new());
    let mut start = 0;
    while start < linked.len() {
        let lines = Lines::new(Table::read(&linked, start)?, &elf, moves)?;
        // Writing the old lines must give the old bytes, or this is not a compiler that splitcc knows.
        let mut unchanged = Vec::new();
        lines.table.write(section.data()?, |row| Ok(row.line), &mut unchanged)?;
        ensure!(section.data()?.get(lines.table.range.clone()) == Some(&unchanged[..]));
        for sequence in &lines.table.sequences {
            lines.check_statements(sequence, instructions(&elf, &linked, &relocations, sequence)?, chip)?;
        }
        new_offsets.insert(start, contents.len());
        let address_offsets = lines.table.write(section.data()?, |row| lines.of_row(row), &mut contents)?;
        new_offsets.extend(
            lines.table.sequences.iter().map(|sequence| sequence.address_offset).zip(address_offsets),
        );
        start = lines.table.range.end;
        tables.push(lines);
    }
    // An object leaves the offset of a second table to its linker too.
    ensure!(relocations.is_empty() || tables.len() == 1);

    let mut edited = code.to_vec();
    rewrite_calls(&elf, &tables, &new_offsets, &mut edited)?;
    if !relocations.is_empty() {
        const ENTRY_BYTES: usize = 24;
        for entry in
            edited[file_range(&self::section(&elf, ".rela.debug_line")?)?].as_chunks_mut::<ENTRY_BYTES>().0
        {
            let offset = u64::from_le_bytes(entry[..8].try_into()?) as usize;
            entry[..8].copy_from_slice(&(*new_offsets.get(&offset).unwrap_or(&offset) as u64).to_le_bytes());
        }
    }
    let mut out = Vec::new();
    elf::write_with_section(&Elf::parse(&edited)?, section.index().0, &contents, &mut out)?;
    Ok(out)
}

fn section<'a>(elf: &'a Elf, name: &str) -> Result<Section<'a>> {
    elf.section_by_name(name).context("no such section")
}

fn file_range(section: &Section) -> Result<std::ops::Range<usize>> {
    let (start, size) = (section.file_range().context("no contents")?.0 as usize, section.data()?.len());
    Ok(start..start + size)
}

/// For each offset in a section that the linker will fill in: the section that it points into, and where.
type Relocations = HashMap<usize, (SectionIndex, u64)>;

fn relocations(elf: &Elf, section: &Section) -> Result<Relocations> {
    let resolve = |(offset, relocation): (u64, object::Relocation)| {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { bail!("no symbol") };
        let symbol = elf.symbol_by_index(symbol)?;
        let value = symbol.address().wrapping_add_signed(relocation.addend());
        Ok((offset as usize, (symbol.section_index().context("no section")?, value)))
    };
    section.relocations().map(resolve).collect()
}

/// The code that a sequence describes.
fn instructions<'a>(
    elf: &'a Elf,
    table: &[u8],
    relocations: &Relocations,
    sequence: &Sequence,
) -> Result<&'a [u8]> {
    let code = match relocations.get(&sequence.address_offset) {
        Some(&(section, start)) => elf.section_by_index(section)?.data_range(start, sequence.length)?,
        None => {
            let address =
                table.get(sequence.address_offset..).and_then(<[u8]>::first_chunk).context("no address")?;
            section(elf, ".text")?.data_range(u64::from_le_bytes(*address), sequence.length)?
        }
    };
    // The linker leaves the rows of a function that it has dropped.
    Ok(code.unwrap_or_default())
}

/// A line table, and where its lines go.
struct Lines<'a> {
    table: Table<'a>,
    /// The last part of each file's name, by its number.
    names: HashMap<u64, &'a [u8]>,
    moves: &'a Moves<'a>,
}

impl<'a> Lines<'a> {
    fn new(table: Table<'a>, elf: &'a Elf, moves: &'a Moves) -> Result<Self> {
        let first = u64::from(table.header.version() < 5);
        let mut names = HashMap::new();
        for (number, file) in (first..).zip(table.header.file_names()) {
            let path = match file.path_name() {
                AttributeValue::String(path) => path,
                AttributeValue::DebugLineStrRef(offset) => {
                    gimli::DebugLineStr::new(section(elf, ".debug_line_str")?.data()?, gimli::LittleEndian)
                        .get_str(offset)?
                }
                _ => bail!("no name"),
            };
            names.extend(path.slice().rsplit(|&byte| byte == b'/').next().map(|name| (number, name)));
        }
        Ok(Self { table, names, moves })
    }

    fn new_line(&self, file: u64, line: u64) -> Result<u64> {
        let moved = || self.moves.get(&(*self.names.get(&file)?, line)).copied();
        if line == 0 { Ok(0) } else { moved().context("no such line") }
    }

    fn of_row(&self, row: &Row) -> Result<u64> {
        self.new_line(row.file, row.line)
    }

    /// LLVM marks a row as a statement unless the row before it has the same line number, in whatever
    /// file. From LLVM 20, a branch to the row counts as coming before it too. So lines of different
    /// files must not meet or part there.
    fn check_statements(&self, sequence: &Sequence, code: &[u8], chip: &str) -> Result<()> {
        let rows: Vec<&Row> = sequence.rows.iter().filter(|row| row.line != 0).collect();
        let mut pairs: Vec<(usize, usize)> = (1..rows.len()).map(|index| (index - 1, index)).collect();
        let row_at = |address: u64| rows.partition_point(|row| row.address <= address).saturating_sub(1);
        for (from, to) in branches(code, chip) {
            // Where a block starts with no line, its first line is that of the next row.
            let is_lineless = sequence.rows[..sequence.rows.partition_point(|row| row.address <= to)]
                .last()
                .is_some_and(|row| row.line == 0);
            pairs.push((row_at(from), row_at(to) + usize::from(is_lineless)));
        }
        for (&before, &after) in
            pairs.into_iter().filter_map(|(before, after)| rows.get(before).zip(rows.get(after)))
        {
            ensure!(
                (before.line == after.line) == (self.of_row(before)? == self.of_row(after)?),
                Inexact(
                    "a line has the same number as one in another file, which changes the line table's flags"
                )
            );
        }
        Ok(())
    }
}

/// The address of each word that may be a branch, and of its target.
fn branches<'a>(code: &'a [u8], chip: &str) -> impl Iterator<Item = (u64, u64)> + use<'a> {
    // A branch is a SOPP instruction. Its opcodes changed with gfx11.
    let is_old = ["gfx6", "gfx7", "gfx8", "gfx9", "gfx10"].iter().any(|start| chip.starts_with(start));
    (0_u64..).step_by(4).zip(code.as_chunks().0).filter_map(move |(address, &word)| {
        let word = u32::from_le_bytes(word);
        let is_branch = if is_old {
            matches!(word >> 16, 0xbf82 | 0xbf84..=0xbf89)
        } else {
            matches!(word >> 16, 0xbfa0..=0xbfa6)
        };
        Some((address, (address + 4).checked_add_signed(i64::from(word as i16) * 4).filter(|_| is_branch)?))
    })
}

/// Writes each inlined call's new line, and each unit's new table offset, into `edited`.
fn rewrite_calls(
    elf: &Elf,
    tables: &[Lines],
    new_offsets: &HashMap<usize, usize>,
    edited: &mut [u8],
) -> Result<()> {
    let info = section(elf, ".debug_info")?;
    let edited = &mut edited[file_range(&info)?];
    let abbreviations = gimli::DebugAbbrev::new(section(elf, ".debug_abbrev")?.data()?, gimli::LittleEndian);
    let mut units = gimli::DebugInfo::new(info.data()?, gimli::LittleEndian).units();
    while let Some(unit) = units.next()? {
        let abbreviations = unit.abbreviations(&abbreviations)?;
        let (mut entries, mut lines, mut file) = (unit.entries_raw(&abbreviations, None)?, None, 0);
        while !entries.is_empty() {
            for &specification in entries.read_abbreviation()?.iter().flat_map(|entry| entry.attributes()) {
                let start = unit.offset().0 + entries.next_offset().0;
                let attribute = entries.read_attribute(specification)?;
                let bytes = &mut edited[start..unit.offset().0 + entries.next_offset().0];
                let mut write = |number: u64| {
                    bytes.iter_mut().zip(number.to_le_bytes()).for_each(|(old, new)| *old = new)
                };
                match (attribute.name(), attribute.value()) {
                    (dw::DW_AT_stmt_list, AttributeValue::DebugLineRef(offset)) => {
                        lines = tables.iter().find(|lines| lines.table.range.start == offset.0);
                        write(*new_offsets.get(&offset.0).context("no such table")? as u64);
                    }
                    (dw::DW_AT_call_file, AttributeValue::FileIndex(number)) => file = number,
                    (dw::DW_AT_call_line, AttributeValue::Udata(line)) => {
                        let new = lines.context("no table")?.new_line(file, line)?;
                        let width = |line: u64| [0xff, 0xffff].iter().filter(|&&most| line > most).count();
                        ensure!(
                            width(line) == width(new),
                            Inexact("an inlined call crossed line 255 or 65,535, which changes its size")
                        );
                        ensure!(matches!(
                            specification.form(),
                            dw::DW_FORM_data1 | dw::DW_FORM_data2 | dw::DW_FORM_data4
                        ));
                        write(new);
                    }
                    (dw::DW_AT_decl_line | dw::DW_AT_call_line, _) => {
                        bail!(Inexact("the device has full debug info"))
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}
