//! A Python wheel, which is a zip file.

use std::io::{self, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use zip::ZipArchive;

use super::bundle::Budget;
use super::container::is_built_file;
use super::found::Contents;
use super::image;
use crate::base::os;

pub fn starts(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// Each built file inside, by name. Its members and their bundles share one limit on expansion.
pub fn read(bytes: &[u8]) -> Result<Vec<(String, Result<Contents>)>> {
    const DAMAGED: &str = "the wheel is damaged or cut short; build or download it again";
    let mut archive = ZipArchive::new(Cursor::new(bytes)).context(DAMAGED)?;
    let mut budget = Budget::for_file(bytes.len());
    let mut found = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).context(DAMAGED)?;
        let (name, size) = (image::printable(member.name_raw()), member.size());
        let mut start = Vec::new();
        member.by_ref().take(64).read_to_end(&mut start).context(DAMAGED)?;
        if is_built_file(&name, &start) {
            budget.spend(size).with_context(|| format!("in the member {name}"))?;
            let contents = unpack(start.chain(member), size)
                .context(DAMAGED)
                .and_then(|map| read_member(&map, &mut budget));
            found.push((name, contents));
        }
    }
    Ok(found)
}

/// A member goes to a nameless file on disk, since it may be larger than memory.
fn unpack(member: impl Read, size: u64) -> Result<Mmap> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    ensure!(
        io::copy(&mut member.take(size.saturating_add(1)), &mut file)? == size,
        "a member is not of the size that it claims"
    );
    // SAFETY: nothing else can reach the file.
    Ok(unsafe { Mmap::map(&file) }?)
}

fn read_member(map: &Mmap, budget: &mut Budget) -> Result<Contents> {
    let mut pages = os::PageReleaser::new(map);
    super::container::read(
        map,
        budget,
        &|_, _| bail!("a thin archive's members are not in the wheel"),
        &mut |bytes| _ = pages.pass(bytes),
    )
}
