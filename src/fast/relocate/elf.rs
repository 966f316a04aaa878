//! Gives one section of an ELF file other contents, and lays the file out as LLVM would have.
//!
//! LLVM's assembler and linker put each section at the first offset that its alignment allows, and the
//! table of sections last. This checks that the file follows that rule before it relies on it.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as LE, pod};

pub type Elf<'a> = ElfFile64<'a, LE>;

/// Writes `elf` with `contents` in the section of this index.
pub fn write_with_section(elf: &Elf, index: usize, contents: &[u8], mut out: impl Write) -> Result<()> {
    let bytes = elf.data();
    let old = elf.elf_section_table().iter().as_slice();
    let size_in_file = |section: &SectionHeader64<LE>| section.file_range(LE).map_or(0, |(_, size)| size);
    let position = |index: usize| (old[index].sh_offset(LE), size_in_file(&old[index]) > 0, index);
    let mut moved: Vec<usize> = (1..old.len()).filter(|&other| position(other) > position(index)).collect();
    moved.sort_by_key(|&other| position(other));

    let (mut header, mut new): (FileHeader64<LE>, _) = (*elf.elf_header(), old.to_vec());
    let start = old[index].sh_offset(LE);
    new[index].sh_size.set(LE, contents.len() as u64);
    let (mut old_end, mut new_end) = (start + size_in_file(&old[index]), start + contents.len() as u64);
    for &other in &moved {
        let (alignment, size) = (old[other].sh_addralign(LE).max(1), size_in_file(&old[other]));
        let is_movable = old[other].sh_addr(LE) == 0;
        ensure!(is_movable && old[other].sh_offset(LE) == old_end.next_multiple_of(alignment));
        new[other].sh_offset.set(LE, new_end.next_multiple_of(alignment));
        (old_end, new_end) = (old[other].sh_offset(LE) + size, new[other].sh_offset(LE) + size);
    }
    let table = old_end.next_multiple_of(8);
    ensure!(header.e_shoff.get(LE) == table && table + size_of_val(old) as u64 == bytes.len() as u64);
    header.e_shoff.set(LE, new_end.next_multiple_of(8));

    let mut written = 0;
    let mut write_at = |offset: u64, piece: &[u8]| -> Result<()> {
        out.write_all(&vec![0; offset.checked_sub(written).context("the sections overlap")? as usize])?;
        written = offset + piece.len() as u64;
        Ok(out.write_all(piece)?)
    };
    let header_size = size_of_val(&header);
    write_at(0, pod::bytes_of(&header))?;
    write_at(header_size as u64, bytes.get(header_size..start as usize).context("the sections overlap")?)?;
    write_at(start, contents)?;
    for other in moved {
        write_at(new[other].sh_offset(LE), old[other].data(LE, bytes)?)?;
    }
    write_at(header.e_shoff.get(LE), pod::bytes_of_slice(&new))?;
    Ok(out.flush()?)
}
