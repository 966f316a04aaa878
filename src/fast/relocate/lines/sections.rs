//! Finds and replaces the debug sections of an object.

use anyhow::{Context, Result};
use gimli::EndianSlice;
use object::read::elf::ElfSection64;
use object::{LittleEndian, Object, ObjectSection};

use crate::fast::relocate::elf::{self, Elf};

pub type Bytes<'a> = EndianSlice<'a, gimli::LittleEndian>;

pub type Section<'a> = ElfSection64<'a, 'a, LittleEndian>;

/// The new offsets of some places in a section, by their old ones. What follows a place moves with it.
pub type Offsets = std::collections::BTreeMap<usize, usize>;

pub const RELOCATION_BYTES: usize = 24;

/// The code with other contents in a section, in which the places that the linker fills in have these new `offsets`.
pub fn with_section(mut code: Vec<u8>, name: &str, contents: &[u8], offsets: &Offsets) -> Result<Vec<u8>> {
    let relocations =
        Elf::parse(&code)?.section_by_name(&format!(".rela{name}")).as_ref().map(file_range).transpose()?;
    for entry in code[relocations.unwrap_or_default()].as_chunks_mut::<RELOCATION_BYTES>().0 {
        let offset = u64::from_le_bytes(entry[..8].try_into()?) as usize;
        let moved = offsets.range(..=offset).next_back().map_or(offset, |(old, new)| new + (offset - old));
        entry[..8].copy_from_slice(&(moved as u64).to_le_bytes());
    }
    let elf = Elf::parse(&code)?;
    let mut out = Vec::new();
    elf::write_with_section(&elf, section(&elf, name)?.index().0, contents, &mut out)?;
    Ok(out)
}

pub fn section<'a>(elf: &'a Elf, name: &str) -> Result<Section<'a>> {
    elf.section_by_name(name).context("no such section")
}

pub fn file_range(section: &Section) -> Result<std::ops::Range<usize>> {
    let (start, size) = (section.file_range().context("no contents")?.0 as usize, section.data()?.len());
    Ok(start..start + size)
}
