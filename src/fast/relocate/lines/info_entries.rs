//! Writes the entries of `.debug_info` again with other lines, as LLVM would have.
//!
//! A line takes as few bytes as it can. So one that crosses 255 changes its entry's abbreviation, the numbers of
//! the abbreviations that are first used after it, and the offset of every later entry.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use gimli::{AttributeValue, DwAt, DwForm, DwTag, constants as dw, leb128::write::Leb128};

use super::line_table::Table;
use super::moves::{Inexact, LINES_MEET, Moves, new_line};
use super::sections::{Bytes, Offsets};

#[derive(PartialEq, Eq, Hash)]
struct Abbreviation {
    tag: DwTag,
    has_children: bool,
    attributes: Vec<(DwAt, DwForm, Option<i64>)>,
}

/// The offset of an entry in the section, and the offset that its stored value counts from.
struct Reference {
    entry: usize,
    base: usize,
}

#[derive(Default)]
pub struct Written {
    pub entries: Vec<u8>,
    pub abbreviations: Vec<u8>,
    /// The new offset of each unit, entry and value, by the old one.
    pub offsets: Offsets,
}

#[derive(Default)]
struct Writer<'a> {
    section: &'a [u8],
    moves: Option<&'a Moves<'a>>,
    tables: &'a [Table<'a>],
    out: Written,
    /// The line table of the unit that is being written.
    table: Option<&'a Table<'a>>,
    /// The number of each abbreviation in the list that is being written.
    codes: HashMap<Abbreviation, u64>,
    /// The file and the old line of each earlier entry, by its old offset.
    places: HashMap<usize, (&'a [u8], u64)>,
    /// An entry may refer to a later one, so these are filled in last. Each is with its place in the new section.
    references: Vec<(usize, Reference)>,
}

/// With no `moves`, each line and table stays where it is, which must give the old bytes.
pub fn rewrite<'a>(
    section: &'a [u8],
    abbreviations: &[u8],
    tables: &'a [Table<'a>],
    moves: Option<&'a Moves>,
) -> Result<Written> {
    let abbreviations = gimli::DebugAbbrev::new(abbreviations, gimli::LittleEndian);
    let units: Vec<_> =
        gimli::DebugInfo::new(section, gimli::LittleEndian).units().collect::<Result<_, _>>()?;
    let mut writer = Writer { section, moves, tables, ..Writer::default() };
    // The units of one object share their abbreviations.
    for units in units.chunk_by(|left, right| left.debug_abbrev_offset() == right.debug_abbrev_offset()) {
        let first_abbreviation = writer.out.abbreviations.len();
        for unit in units {
            writer.write_unit(unit, &unit.abbreviations(&abbreviations)?, first_abbreviation)?;
        }
        writer.out.abbreviations.push(0);
        writer.codes.clear();
    }
    let Writer { mut out, references, .. } = writer;
    for (place, Reference { entry, base }) in references {
        let distance = out.offsets.get(&entry).and_then(|entry| entry.checked_sub(*out.offsets.get(&base)?));
        out.set(place, distance.context("no such entry")?)?;
    }
    Ok(out)
}

impl<'a> Writer<'a> {
    fn write_unit(
        &mut self,
        unit: &gimli::UnitHeader<Bytes<'a>>,
        known: &gimli::Abbreviations,
        first_abbreviation: usize,
    ) -> Result<()> {
        ensure!(unit.format() == gimli::Format::Dwarf32 && unit.type_() == gimli::UnitType::Compilation);
        let base = unit.offset().0;
        let start = self.out.entries.len();
        let abbreviations_field = if unit.version() < 5 { 6 } else { 8 };
        self.out.offsets.extend([(base, start), (base + abbreviations_field, start + abbreviations_field)]);
        self.out.entries.extend(&self.section[base..base + unit.header_size()]);
        self.table = None;
        let mut entries = unit.entries_raw(known, None)?;
        while !entries.is_empty() {
            self.write_entry(&mut entries, base)?;
        }
        self.out.set(start, self.out.entries.len() - start - 4)?;
        self.out.set(start + abbreviations_field, first_abbreviation)
    }

    /// `base` is the old offset of the entry's unit.
    fn write_entry(&mut self, entries: &mut gimli::EntriesRaw<Bytes<'a>>, base: usize) -> Result<()> {
        let offset = base + entries.next_offset().0;
        self.out.offsets.insert(offset, self.out.entries.len());
        let Some(old) = entries.read_abbreviation()? else {
            // This ends a list of children.
            self.out.entries.push(0);
            return Ok(());
        };
        let mut attributes = Vec::new();
        let mut ranges = Vec::new();
        for &specification in old.attributes() {
            let start = base + entries.next_offset().0;
            attributes.push(entries.read_attribute(specification)?);
            ranges.push(start..base + entries.next_offset().0);
        }
        let line = u32::try_from(self.new_line_of(&attributes, offset, base)?)?;
        let (line_form, line_width) = match line {
            ..=0xff => (dw::DW_FORM_data1, 1),
            0x100..=0xffff => (dw::DW_FORM_data2, 2),
            _ => (dw::DW_FORM_data4, 4),
        };
        self.write_code(old, line_form);

        for (attribute, range) in attributes.iter().zip(ranges).filter(|(_, range)| !range.is_empty()) {
            let place = self.out.entries.len();
            self.out.offsets.insert(range.start, place);
            let bytes = if is_line(attribute.name()) {
                &line.to_le_bytes()[..line_width]
            } else {
                &self.section[range]
            };
            self.out.entries.extend(bytes);
            if let Some(reference) = reference(attribute, base) {
                ensure!(bytes.len() == 4);
                self.references.push((place, reference));
            } else if attribute.name() == dw::DW_AT_stmt_list && self.moves.is_some() {
                self.out.set(place, self.table.context("no such table")?.new_start)?;
            }
        }
        Ok(())
    }

    /// It is 0 for an entry with no line.
    fn new_line_of(
        &mut self,
        attributes: &[gimli::Attribute<Bytes>],
        offset: usize,
        base: usize,
    ) -> Result<u64> {
        let mut file = None;
        let mut line = None;
        let mut declaration = None;
        for attribute in attributes {
            match (attribute.name(), attribute.value()) {
                (dw::DW_AT_stmt_list, AttributeValue::DebugLineRef(start)) => {
                    self.table = self.tables.iter().find(|table| table.range.start == start.0);
                }
                (dw::DW_AT_call_file | dw::DW_AT_decl_file, AttributeValue::FileIndex(number)) => {
                    file = self.table.and_then(|table| table.names.get(&number)).copied();
                }
                (name, AttributeValue::Udata(number)) if is_line(name) => line = Some(number),
                (dw::DW_AT_specification, _) => declaration = reference(attribute, base),
                _ => {}
            }
        }
        let moved = |(file, line)| self.moves.map_or(Ok(line), |moves| new_line(moves, Some(file), line));
        // A function's definition leaves out whichever of the two it shares with its declaration.
        if let Some(declaration) = declaration.filter(|_| file.is_some() || line.is_some()) {
            let declared = *self.places.get(&declaration.entry).context("no declaration")?;
            let defined = (*file.get_or_insert(declared.0), *line.get_or_insert(declared.1));
            ensure!((defined.1 == declared.1) == (moved(defined)? == moved(declared)?), Inexact(LINES_MEET));
        }
        let Some(line) = line else { return Ok(0) };
        let place = (file.context("no file")?, line);
        self.places.insert(offset, place);
        moved(place)
    }

    /// Writes an entry's code. Abbreviations are numbered, and written, in the order of their first use.
    fn write_code(&mut self, old: &gimli::Abbreviation, line_form: DwForm) {
        let with_line_form = |one: &gimli::AttributeSpecification| {
            (one.name(), if is_line(one.name()) { line_form } else { one.form() }, one.implicit_const_value())
        };
        let attributes = old.attributes().iter().map(with_line_form).collect();
        let new = Abbreviation { tag: old.tag(), has_children: old.has_children(), attributes };
        let next = self.codes.len() as u64 + 1;
        let code = self.codes.entry(new).or_insert_with_key(|new| {
            let out = &mut self.out.abbreviations;
            for number in [next, new.tag.0.into(), new.has_children.into()] {
                out.extend(Leb128::unsigned(number).bytes());
            }
            for (name, form, constant) in &new.attributes {
                out.extend(Leb128::unsigned(name.0.into()).bytes());
                out.extend(Leb128::unsigned(form.0.into()).bytes());
                constant.iter().for_each(|&number| out.extend(Leb128::signed(number).bytes()));
            }
            out.extend([0, 0]);
            next
        });
        self.out.entries.extend(Leb128::unsigned(*code).bytes());
    }
}

fn is_line(name: DwAt) -> bool {
    matches!(name, dw::DW_AT_call_line | dw::DW_AT_decl_line)
}

fn reference(attribute: &gimli::Attribute<Bytes>, base: usize) -> Option<Reference> {
    match attribute.value() {
        AttributeValue::UnitRef(entry) => Some(Reference { entry: base.saturating_add(entry.0), base }),
        AttributeValue::DebugInfoRef(entry) => Some(Reference { entry: entry.0, base: 0 }),
        _ => None,
    }
}

impl Written {
    fn set(&mut self, place: usize, number: usize) -> Result<()> {
        let field = self.entries.get_mut(place..place + 4).context("no room")?;
        field.copy_from_slice(&u32::try_from(number)?.to_le_bytes());
        Ok(())
    }
}
