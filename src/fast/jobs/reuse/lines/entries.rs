//! Writes the entries of `.debug_info` again with other lines, as LLVM would have.
//!
//! A line takes as few bytes as it can. So one that crosses 255 changes its entry's abbreviation, the numbers of
//! the abbreviations that are first used after it, and the offset of every later entry.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use gimli::{AttributeValue, DwAt, DwForm, DwTag, constants as dw, leb128::write::Leb128};

use super::{Bytes, Inexact, Lines, Offsets};

/// The last part of a file's name, and a line of that file.
type Place<'a> = (&'a [u8], u64);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Abbreviation {
    tag: DwTag,
    has_children: bool,
    attributes: Vec<(DwAt, DwForm, Option<i64>)>,
}

enum Value<'a> {
    Other,
    Line(Place<'a>),
    /// The offset of a line table.
    Table(usize),
    /// The offset of an entry in the section, and the offset that its stored value counts from.
    Reference {
        entry: usize,
        base: usize,
    },
}

struct Entry<'a> {
    offset: usize,
    /// `None` for the mark that ends a list of children.
    abbreviation: Option<Abbreviation>,
    values: Vec<(Range<usize>, Value<'a>)>,
}

struct Unit<'a> {
    header: Range<usize>,
    /// Where in the header the offset of its abbreviations stands, and that offset.
    abbreviations: (usize, usize),
    entries: Vec<Entry<'a>>,
}

pub struct Entries<'a> {
    section: &'a [u8],
    units: Vec<Unit<'a>>,
    /// A function's definition has a line of its own only if its declaration has another. These are the pairs.
    definitions: Vec<[Place<'a>; 2]>,
}

#[derive(Default)]
pub struct Written {
    pub entries: Vec<u8>,
    pub abbreviations: Vec<u8>,
    /// The new offset of each unit, entry and value, by the old one.
    pub offsets: Offsets,
}

impl<'a> Entries<'a> {
    pub fn read(section: &'a [u8], abbreviations: &'a [u8], tables: &[Lines<'a>]) -> Result<Self> {
        let abbreviations = gimli::DebugAbbrev::new(abbreviations, gimli::LittleEndian);
        let mut headers = gimli::DebugInfo::new(section, gimli::LittleEndian).units();
        let mut all = Self { section, units: Vec::new(), definitions: Vec::new() };
        let mut declarations = HashMap::new();
        while let Some(header) = headers.next()? {
            ensure!(
                header.format() == gimli::Format::Dwarf32 && header.type_() == gimli::UnitType::Compilation
            );
            let (start, known) = (header.offset().0, header.abbreviations(&abbreviations)?);
            let entries = all.read_entries(&header, &known, tables, &mut declarations)?;
            let abbreviations = (if header.version() < 5 { 6 } else { 8 }, header.debug_abbrev_offset().0);
            all.units.push(Unit { header: start..start + header.header_size(), abbreviations, entries });
        }
        Ok(all)
    }

    /// `declarations` has the place of each earlier entry, by its offset.
    fn read_entries(
        &mut self,
        header: &gimli::UnitHeader<Bytes<'a>>,
        known: &gimli::Abbreviations,
        tables: &[Lines<'a>],
        declarations: &mut HashMap<usize, Place<'a>>,
    ) -> Result<Vec<Entry<'a>>> {
        let (base, mut raw) = (header.offset().0, header.entries_raw(known, None)?);
        let (mut entries, mut table) = (Vec::new(), None::<&Lines>);
        while !raw.is_empty() {
            let (offset, abbreviation) = (base + raw.next_offset().0, raw.read_abbreviation()?);
            let (mut values, mut file, mut line, mut declaration) = (Vec::new(), None, None, None);
            for &specification in abbreviation.iter().flat_map(|entry| entry.attributes()) {
                let (start, attribute) = (base + raw.next_offset().0, raw.read_attribute(specification)?);
                let value = match (attribute.name(), attribute.value()) {
                    (dw::DW_AT_stmt_list, AttributeValue::DebugLineRef(offset)) => {
                        table = tables.iter().find(|lines| lines.table.range.start == offset.0);
                        Value::Table(offset.0)
                    }
                    (dw::DW_AT_call_file | dw::DW_AT_decl_file, AttributeValue::FileIndex(number)) => {
                        file = table.and_then(|table| table.names.get(&number)).copied();
                        Value::Other
                    }
                    (dw::DW_AT_call_line | dw::DW_AT_decl_line, AttributeValue::Udata(number)) => {
                        line = Some(number);
                        Value::Line((b"", number))
                    }
                    (_, AttributeValue::UnitRef(entry)) => {
                        Value::Reference { entry: base.saturating_add(entry.0), base }
                    }
                    (_, AttributeValue::DebugInfoRef(entry)) => Value::Reference { entry: entry.0, base: 0 },
                    _ => Value::Other,
                };
                if let (dw::DW_AT_specification, Value::Reference { entry, .. }) = (attribute.name(), &value)
                {
                    declaration = Some(*entry);
                }
                values.push((start..base + raw.next_offset().0, value));
            }
            // A definition leaves out whichever of the two it shares with its declaration.
            if let Some(entry) = declaration.filter(|_| file.is_some() || line.is_some()) {
                let declared: Place = *declarations.get(&entry).context("no declaration")?;
                (file, line) = (file.or(Some(declared.0)), line.or(Some(declared.1)));
                self.definitions.extend(file.zip(line).map(|place| [place, declared]));
            }
            declarations.extend(file.zip(line).map(|place| (offset, place)));
            for (_, value) in &mut values {
                if let Value::Line(place) = value {
                    place.0 = file.context("no file")?;
                }
            }
            let abbreviation = abbreviation.map(|entry| Abbreviation {
                tag: entry.tag(),
                has_children: entry.has_children(),
                attributes: entry
                    .attributes()
                    .iter()
                    .map(|one| (one.name(), one.form(), one.implicit_const_value()))
                    .collect(),
            });
            entries.push(Entry { offset, abbreviation, values });
        }
        Ok(entries)
    }

    pub fn write(
        &self,
        new_line: impl Fn(Place) -> Result<u64>,
        new_table: impl Fn(usize) -> Option<usize>,
    ) -> Result<Written> {
        for &[defined, declared] in &self.definitions {
            ensure!(
                (defined.1 == declared.1) == (new_line(defined)? == new_line(declared)?),
                Inexact(super::LINES_MEET)
            );
        }
        let (mut out, mut references) = (Written::default(), Vec::new());
        // The units of one object share their abbreviations.
        for units in self.units.chunk_by(|left, right| left.abbreviations.1 == right.abbreviations.1) {
            let (first_abbreviation, mut codes) = (out.abbreviations.len(), HashMap::new());
            for unit in units {
                let (start, field) = (out.entries.len(), unit.abbreviations.0);
                out.offsets.extend([(unit.header.start, start), (unit.header.start + field, start + field)]);
                out.entries.extend(&self.section[unit.header.clone()]);
                for entry in &unit.entries {
                    let (abbreviation, values) = self.with_lines(entry, &new_line, &new_table)?;
                    out.offsets.insert(entry.offset, out.entries.len());
                    let code = abbreviation.map_or(0, |abbreviation| out.code(abbreviation, &mut codes));
                    out.entries.extend(Leb128::unsigned(code).bytes());
                    for ((range, value), bytes) in
                        entry.values.iter().zip(values).filter(|(_, bytes)| !bytes.is_empty())
                    {
                        out.offsets.insert(range.start, out.entries.len());
                        if let Value::Reference { entry, base } = value {
                            ensure!(bytes.len() == 4);
                            references.push((out.entries.len(), *entry, *base));
                        }
                        out.entries.extend(bytes);
                    }
                }
                out.set(start, out.entries.len() - start - 4)?;
                out.set(start + field, first_abbreviation)?;
            }
            out.abbreviations.push(0);
        }
        for (place, entry, base) in references {
            let distance =
                out.offsets.get(&entry).and_then(|entry| entry.checked_sub(*out.offsets.get(&base)?));
            out.set(place, distance.context("no such entry")?)?;
        }
        Ok(out)
    }

    /// An entry's new abbreviation, and the bytes of each of its values.
    fn with_lines(
        &self,
        entry: &Entry,
        new_line: impl Fn(Place) -> Result<u64>,
        new_table: impl Fn(usize) -> Option<usize>,
    ) -> Result<(Option<Abbreviation>, Vec<Vec<u8>>)> {
        let (mut abbreviation, mut values) = (entry.abbreviation.clone(), Vec::new());
        for ((range, value), attribute) in
            entry.values.iter().zip(abbreviation.iter_mut().flat_map(|own| &mut own.attributes))
        {
            values.push(match *value {
                Value::Line(place) => {
                    let line = u32::try_from(new_line(place)?)?;
                    let (form, width) = match line {
                        ..=0xff => (dw::DW_FORM_data1, 1),
                        0x100..=0xffff => (dw::DW_FORM_data2, 2),
                        _ => (dw::DW_FORM_data4, 4),
                    };
                    attribute.1 = form;
                    line.to_le_bytes()[..width].to_vec()
                }
                Value::Table(offset) => {
                    u32::try_from(new_table(offset).context("no such table")?)?.to_le_bytes().to_vec()
                }
                _ => self.section[range.clone()].to_vec(),
            });
        }
        Ok((abbreviation, values))
    }
}

impl Written {
    fn set(&mut self, place: usize, number: usize) -> Result<()> {
        self.entries
            .get_mut(place..place + 4)
            .context("no room")?
            .copy_from_slice(&u32::try_from(number)?.to_le_bytes());
        Ok(())
    }

    /// Abbreviations are numbered, and written, in the order of their first use.
    fn code(&mut self, abbreviation: Abbreviation, codes: &mut HashMap<Abbreviation, u64>) -> u64 {
        let next = codes.len() as u64 + 1;
        *codes.entry(abbreviation).or_insert_with_key(|Abbreviation { tag, has_children, attributes }| {
            let out = &mut self.abbreviations;
            [next, tag.0.into(), (*has_children).into()]
                .into_iter()
                .for_each(|number| out.extend(Leb128::unsigned(number).bytes()));
            for (name, form, constant) in attributes {
                [name.0, form.0]
                    .into_iter()
                    .for_each(|number| out.extend(Leb128::unsigned(number.into()).bytes()));
                constant.iter().for_each(|&number| out.extend(Leb128::signed(number).bytes()));
            }
            out.extend([0, 0]);
            next
        })
    }
}
