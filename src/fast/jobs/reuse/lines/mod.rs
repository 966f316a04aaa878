//! Rewrites an object's line numbers, so that it is what the compiler makes after those lines have moved.
//!
//! Lines are in three places: the rows of `.debug_line`, the calls and declarations in `.debug_info`, and the
//! names of lambdas in `.debug_str`. Whatever cannot be done exactly is an error.

mod entries;
mod statements;
mod strings;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use gimli::{AttributeValue, EndianSlice};
use object::read::elf::ElfSection64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};

use crate::fast::jobs::elf::{self, Elf};
use entries::Entries;
use table::{Sequence, Table};

type Bytes<'a> = EndianSlice<'a, gimli::LittleEndian>;
type Section<'a> = ElfSection64<'a, 'a, LittleEndian>;

/// The new number of each line, by the last part of its file's name and its old number.
pub type Moves<'a> = HashMap<(&'a [u8], u64), u64>;

/// The new offsets of some places in a section, by their old ones. What follows a place moves with it.
type Offsets = BTreeMap<usize, usize>;

const RELOCATION_BYTES: usize = 24;
const LINES_MEET: &str = "the debug info would differ, since two files have code on lines of the same number";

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

    let (mut tables, mut contents, mut new_offsets) = (Vec::new(), Vec::new(), Offsets::new());
    let mut start = 0;
    while start < linked.len() {
        let lines = Lines::new(Table::read(&linked, start)?, &elf, moves)?;
        // Writing the old lines must give the old bytes, or this is not a compiler that splitcc knows.
        let mut unchanged = Vec::new();
        let old_marks = |sequence: &Sequence| Ok(sequence.rows.iter().map(|row| row.mark).collect());
        lines.table.write(section.data()?, old_marks, &mut unchanged)?;
        ensure!(section.data()?.get(lines.table.range.clone()) == Some(&unchanged[..]));
        let new_marks = |sequence: &Sequence| {
            let new_lines = sequence.rows.iter().map(|row| lines.new_line(row.file, row.mark.line));
            let code = instructions(&elf, &linked, &relocations, sequence)?;
            statements::marks(sequence, &new_lines.collect::<Result<Vec<_>>>()?, code, chip)
        };
        new_offsets.insert(start, contents.len());
        let address_offsets = lines.table.write(section.data()?, new_marks, &mut contents)?;
        new_offsets.extend(
            lines.table.sequences.iter().map(|sequence| sequence.address_offset).zip(address_offsets),
        );
        start = lines.table.range.end;
        tables.push(lines);
    }
    // An object leaves the offset of a second table to its linker too.
    ensure!(relocations.is_empty() || tables.len() == 1);

    let entries = Entries::read(
        self::section(&elf, ".debug_info")?.data()?,
        self::section(&elf, ".debug_abbrev")?.data()?,
        &tables,
    )?;
    let (unchanged, written) = (
        entries.write(|(_, line)| Ok(line), Some)?,
        entries.write(
            |place| if place.1 == 0 { Ok(0) } else { moves.get(&place).copied().context("no such line") },
            |table| new_offsets.get(&table).copied(),
        )?,
    );
    ensure!(
        self::section(&elf, ".debug_info")?.data()? == unchanged.entries
            && self::section(&elf, ".debug_abbrev")?.data()? == unchanged.abbreviations
    );
    check_other_sections(&elf, written.offsets != unchanged.offsets)?;

    let mut code = code.to_vec();
    for (name, contents, offsets) in [
        (".debug_line", contents, new_offsets),
        (".debug_info", written.entries, written.offsets),
        (".debug_abbrev", written.abbreviations, Offsets::new()),
    ] {
        code = with_section(code, name, &contents, &offsets)?;
    }
    Ok(code)
}

/// A debug section that is not known to be free of lines and offsets, or a second one of a name, would go stale.
fn check_other_sections(elf: &Elf, entries_moved: bool) -> Result<()> {
    const KNOWN: &str = "info abbrev line line_str str str_offsets addr ranges rnglists loc loclists frame";
    const INDEXES_OF_ENTRIES: &str = "aranges names pubnames pubtypes gnu_pubnames gnu_pubtypes";
    let mut seen = HashSet::new();
    for name in elf.sections().filter_map(|section| section.name().ok()?.strip_prefix(".debug_")) {
        let is_in = |list: &str| list.split(' ').any(|known| known == name);
        ensure!(seen.insert(name) && (is_in(KNOWN) || (is_in(INDEXES_OF_ENTRIES) && !entries_moved)));
    }
    Ok(())
}

/// The code with other contents in a section, in which the places that the linker fills in have these new `offsets`.
fn with_section(mut code: Vec<u8>, name: &str, contents: &[u8], offsets: &Offsets) -> Result<Vec<u8>> {
    let relocations =
        Elf::parse(&code)?.section_by_name(&format!(".rela{name}")).as_ref().map(file_range).transpose()?;
    for entry in code[relocations.unwrap_or_default()].as_chunks_mut::<RELOCATION_BYTES>().0 {
        let offset = u64::from_le_bytes(entry[..8].try_into()?) as usize;
        let moved = offsets.range(..=offset).next_back().map_or(offset, |(old, new)| new + (offset - old));
        entry[..8].copy_from_slice(&(moved as u64).to_le_bytes());
    }
    let (elf, mut out) = (Elf::parse(&code)?, Vec::new());
    elf::write_with_section(&elf, section(&elf, name)?.index().0, contents, &mut out)?;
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
}
