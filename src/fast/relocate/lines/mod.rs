//! Rewrites an object's line numbers, so that it is what the compiler makes after those lines have moved.
//!
//! Lines are in three places: the rows of `.debug_line`, the calls and declarations in `.debug_info`, and the
//! names of lambdas in `.debug_str`. Whatever cannot be done exactly is an error.

mod info_entries;
mod line_table;
mod moves;
mod sections;
mod statements;
mod strings;

pub use moves::Moves;
use moves::{Inexact, new_line};
use sections::{Offsets, Section, section, with_section};

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};

use super::elf::Elf;
use crate::base::text::is_among;
use crate::rewrite::arch::amd;
use info_entries::Written;
use line_table::{Sequence, Table};

pub fn rewrite(code: &[u8], moves: &Moves) -> Result<Vec<u8>> {
    // With no debug info, only the names of types in the bitcode had lines.
    if Elf::parse(code)?.section_by_name(".debug_line").is_none() {
        return Ok(code.to_vec());
    }
    try_rewrite(code, moves).and_then(|code| strings::rewrite(code, moves)).or_else(|error| {
        let cause = error
            .downcast_ref()
            .map_or("splitcc cannot rewrite this line table exactly", |own: &Inexact| own.0);
        bail!("its lines moved, and {cause}")
    })
}

fn try_rewrite(code: &[u8], moves: &Moves) -> Result<Vec<u8>> {
    let elf = Elf::parse(code)?;
    let generation = amd::processor_of_machine(elf.elf_header().e_flags.get(LittleEndian).0 as u8)
        .and_then(amd::generation);
    let strings = elf.section_by_name(".debug_line_str").map_or(Ok(&[][..]), |strings| strings.data())?;
    let section = section(&elf, ".debug_line")?;
    let relocations = relocations(&elf, &section)?;
    // The names of files are offsets, which an object leaves to its linker.
    let mut linked = section.data()?.to_vec();
    for (offset, (_, value)) in &relocations {
        let field = linked.get_mut(*offset..offset + 4).context("no room")?;
        field.copy_from_slice(&(*value as u32).to_le_bytes());
    }

    let mut tables = Vec::new();
    let mut contents = Vec::new();
    let mut new_offsets = Offsets::new();
    let mut start = 0;
    while start < linked.len() {
        let table = Table::read(&linked, strings, start, contents.len())?;
        // Writing the old lines must give the old bytes, or this is not a compiler that splitcc knows.
        let mut unchanged = Vec::new();
        let old_marks = |sequence: &Sequence| Ok(sequence.rows.iter().map(|row| row.mark).collect());
        table.write(section.data()?, old_marks, &mut unchanged)?;
        ensure!(section.data()?.get(table.range.clone()) == Some(&unchanged[..]));
        let new_marks = |sequence: &Sequence| {
            let new_lines = sequence
                .rows
                .iter()
                .map(|row| new_line(moves, table.names.get(&row.file).copied(), row.mark.line));
            let code = instructions(&elf, &linked, &relocations, sequence)?;
            statements::marks(sequence, &new_lines.collect::<Result<Vec<_>>>()?, code, generation)
        };
        new_offsets.insert(start, contents.len());
        let address_offsets = table.write(section.data()?, new_marks, &mut contents)?;
        new_offsets
            .extend(table.sequences.iter().map(|sequence| sequence.address_offset).zip(address_offsets));
        start = table.range.end;
        tables.push(table);
    }
    // An object leaves the offset of a second table to its linker too.
    ensure!(relocations.is_empty() || tables.len() == 1);

    let written = rewrite_entries(&elf, &tables, moves)?;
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

fn rewrite_entries<'a>(elf: &'a Elf, tables: &'a [Table<'a>], moves: &'a Moves) -> Result<Written> {
    let old_entries = section(elf, ".debug_info")?.data()?;
    let old_abbreviations = section(elf, ".debug_abbrev")?.data()?;
    let unchanged = info_entries::rewrite(old_entries, old_abbreviations, tables, None)?;
    ensure!(old_entries == unchanged.entries && old_abbreviations == unchanged.abbreviations);
    let written = info_entries::rewrite(old_entries, old_abbreviations, tables, Some(moves))?;
    check_other_sections(elf, written.offsets != unchanged.offsets)?;
    Ok(written)
}

/// A debug section that is not known to be free of lines and offsets, or a second one of a name, would go stale.
fn check_other_sections(elf: &Elf, entries_moved: bool) -> Result<()> {
    const KNOWN: &str = "info abbrev line line_str str str_offsets addr ranges rnglists loc loclists frame";
    const INDEXES_OF_ENTRIES: &str = "aranges names pubnames pubtypes gnu_pubnames gnu_pubtypes";
    let mut seen = HashSet::new();
    for name in elf.sections().filter_map(|section| section.name().ok()?.strip_prefix(".debug_")) {
        ensure!(
            seen.insert(name)
                && (is_among(name, KNOWN) || (is_among(name, INDEXES_OF_ENTRIES) && !entries_moved))
        );
    }
    Ok(())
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
