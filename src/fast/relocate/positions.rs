//! Writes today's source positions into code that was made when the sources' text was different.
//!
//! Any edit to a file changes its checksum, which DWARF 5 records, even an edit to host code. In bitcode
//! a checksum is a string of 32 hex digits, and in an object it is those 16 bytes. An edit above a
//! kernel moves its [lines] too.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use object::{CompressionFormat, Object, ObjectSection};

use super::bitcode::{self, Positions, names};
use super::elf::Elf;
use super::lines;

/// The code with the `new` positions in it. An error says why that would not be exactly the compiler's.
pub fn rewrite(mut code: Vec<u8>, old: &Positions, new: &Positions) -> Result<Vec<u8>> {
    if old == new {
        return Ok(code);
    }
    ensure!(old.lines.iter().zip(&new.lines).all(|(old, new)| old.0 == new.0), "a source has another name");
    // Where some releases of LLVM merge two places in such a function, they take a line of one file for the other's.
    let mut moved_files =
        old.lines.iter().zip(&new.lines).filter(|(old, new)| old != new).map(|(old, _)| &old.0);
    if let Some(file) = moved_files.find(|file| old.mixed_files.contains(*file)) {
        bail!("lines of {file} moved, and one function has code from it and from another file");
    }
    let moves =
        one_to_one(&old.lines, &new.lines).context("its lines moved in some objects and not in others")?;
    let moves: lines::Moves =
        moves.into_iter().map(|(old, new)| ((old.0.as_bytes(), old.1), new.1)).collect();
    let sums = one_to_one(&old.checksums, &new.checksums)
        .context("a header changed in some objects and not in others, or no longer equals another")?;
    let new_line = |file: &[u8], line| moves.get(&(file, line)).copied();
    if code.starts_with(crate::base::bitstream::MAGIC) {
        let new_sum = |text: &[u8]| {
            let old_sum = str::from_utf8(text).ok().filter(|text| text.len() == 32)?.to_owned();
            Some(sums.get(&old_sum)?.as_bytes().to_vec())
        };
        let new_text = |text: &[u8]| new_sum(text).or_else(|| names::with_lines(text, new_line));
        return bitcode::with_positions(&code, &new_line, &new_text)
            .context("its lines moved, and splitcc cannot rewrite this bitcode exactly");
    }
    ensure!(
        !is_compressed(&code)?,
        "a source changed, and -gz has compressed the debug info that names its lines and checksum"
    );
    if old.lines != new.lines {
        code = lines::rewrite(&code, &moves)?;
    }
    replace_checksums(&mut code, &sums).context("a source's checksum is no MD5 sum")?;
    Ok(code)
}

fn is_compressed(code: &[u8]) -> Result<bool> {
    let is_plain = |data: object::CompressedData| data.format == CompressionFormat::None;
    Ok(!Elf::parse(code)?.sections().all(|section| section.compressed_data().is_ok_and(is_plain)))
}

/// Each old value's new one. `None` if two that were equal no longer are, or the other way round.
fn one_to_one<'a, T: Eq + Hash>(old: &'a [T], new: &'a [T]) -> Option<HashMap<&'a T, &'a T>> {
    let (forward, back): (HashMap<_, _>, HashMap<_, _>) =
        (old.iter().zip(new).collect(), new.iter().zip(old).collect());
    let agrees = old.iter().zip(new).all(|(old, new)| forward[old] == new && back[new] == old);
    (agrees && old.len() == new.len()).then_some(forward)
}

/// An object has no sum for a file from which no code is left.
fn replace_checksums(code: &mut [u8], sums: &HashMap<&String, &String>) -> Option<()> {
    let binary =
        |sum: &str| u128::from_str_radix(sum, 16).ok().filter(|_| sum.len() == 32).map(u128::to_be_bytes);
    let mut edits = Vec::new();
    for (old, new) in sums.iter().filter(|(old, new)| old != new) {
        edits.push((memmem::find_iter(code, &binary(old)?).collect::<Vec<_>>(), binary(new)?));
    }
    // All are found before any is written, since one file's new sum may be another's old one.
    for (starts, bytes) in edits {
        starts.into_iter().for_each(|start| code[start..start + bytes.len()].copy_from_slice(&bytes));
    }
    Some(())
}
