//! Rewrites the lines in the names of an object's functions, as in `launch<(lambda at k.hip:5:39)>`.
//!
//! A name may change its length, which moves the later ones. In a linked file it moves in any case, since lld
//! sorts the strings by their hashes.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget};
use xxhash_rust::{xxh3, xxh64};

use super::moves::{Inexact, Moves};
use super::sections::{Offsets, RELOCATION_BYTES, file_range, section, with_section};
use crate::fast::relocate::bitcode::names;
use crate::fast::relocate::elf::Elf;

/// Each string with its NUL, by its old offset.
type Strings = Vec<(u64, Vec<u8>)>;

pub fn rewrite(code: Vec<u8>, moves: &Moves) -> Result<Vec<u8>> {
    let elf = Elf::parse(&code)?;
    let table = section(&elf, ".debug_str")?;
    let texts = table.data()?.split_inclusive(|&byte| byte == 0);
    let old: Strings = texts
        .scan(0, |end, text| Some((std::mem::replace(end, *end + text.len() as u64), text.to_vec())))
        .collect();
    let renamed = |(offset, text): &(u64, Vec<u8>)| {
        Some((*offset, names::with_lines(text, |file, line| moves.get(&(file, line)).copied())?))
    };
    let mut new: Strings = old.iter().map(renamed).collect::<Option<_>>().context("no such line")?;
    if new == old {
        return Ok(code);
    }

    ensure!(elf.section_by_name(".debug_names").is_none());
    let is_linked = elf.kind() != ObjectKind::Relocatable;
    let references = if is_linked { listed_offsets(&elf)? } else { addends(&elf, table.index())? };
    let read = |place: usize| {
        code.get(place..).and_then(<[u8]>::first_chunk).map(|&bytes| u64::from(u32::from_le_bytes(bytes)))
    };
    let offsets: Vec<u64> =
        references.iter().map(|&place| read(place)).collect::<Option<_>>().context("no offset")?;
    if is_linked {
        new = as_lld_sorts(&old, new, &offsets)?;
    }
    let mut contents = Vec::new();
    let mut new_offsets = HashMap::new();
    let mut edited = code.clone();
    for (offset, text) in new {
        new_offsets.insert(offset, u32::try_from(contents.len())?);
        contents.extend(text);
    }
    for (place, offset) in references.into_iter().zip(offsets) {
        edited[place..place + 4]
            .copy_from_slice(&new_offsets.get(&offset).context("no such string")?.to_le_bytes());
    }
    with_section(edited, ".debug_str", &contents, &Offsets::new())
}

/// Where an object has offsets of strings: in the relocations that point into their section.
fn addends(elf: &Elf, strings: object::SectionIndex) -> Result<Vec<usize>> {
    const ADDEND: usize = 16;
    let mut places = Vec::new();
    for user in elf.sections() {
        for (index, (_, relocation)) in user.relocations().enumerate() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let symbol = elf.symbol_by_index(symbol)?;
            if symbol.section_index() == Some(strings) {
                ensure!(symbol.address() == 0);
                let relocations = file_range(&section(elf, &format!(".rela{}", user.name()?))?)?;
                places.push(relocations.start + index * RELOCATION_BYTES + ADDEND);
            }
        }
    }
    Ok(places)
}

/// Where a linked file has them: in one list for each object, in the order of that object's strings.
fn listed_offsets(elf: &Elf) -> Result<Vec<usize>> {
    const HEADER_BYTES: usize = 8;
    let lists = section(elf, ".debug_str_offsets")
        .context(Inexact("a lambda's name has its line, which needs DWARF 5 after a link"))?;
    let mut rest = lists.data()?;
    let mut start = file_range(&lists)?.start;
    let mut places = Vec::new();
    while let Some(&length) = rest.first_chunk() {
        let length = 4 + u32::from_le_bytes(length) as usize;
        rest.split_off(..length).context("the list is cut short")?;
        places.extend((start + HEADER_BYTES..start + length).step_by(4));
        start += length;
    }
    Ok(places)
}

/// lld puts each string in one of 32 groups by its hash, and keeps the order of first `uses` within a group.
/// Its releases hash in different ways, so the way is one that gives the `old` order.
fn as_lld_sorts(old: &Strings, new: Strings, uses: &[u64]) -> Result<Strings> {
    let first_use: HashMap<u64, usize> = uses.iter().copied().zip(0..uses.len()).rev().collect();
    ensure!(old.iter().all(|(offset, _)| first_use.contains_key(offset)));
    let sorted = |mut strings: Strings, hash: fn(&[u8]) -> u64| {
        strings.sort_by_cached_key(|(offset, text)| {
            (hash(text.strip_suffix(&[0]).unwrap_or(text)) as u32 >> 27, first_use[offset])
        });
        strings
    };
    let hashes: [fn(&[u8]) -> u64; 2] = [xxh3::xxh3_64, |text| xxh64::xxh64(text, 0)];
    let mut orders: Vec<Strings> = hashes
        .into_iter()
        .filter(|&hash| sorted(old.clone(), hash) == *old)
        .map(|hash| sorted(new.clone(), hash))
        .collect();
    orders.dedup();
    orders.pop().filter(|_| orders.is_empty()).context("the linker's order is not known")
}
