//! clang's offload bundles, plain and compressed.
//!
//! A plain one is the magic, a count, and (offset, size, id length, id) for each entry. A compressed
//! one is `CCOB`, a version, a method, its sizes and a hash, then a plain one in zlib or zstd.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};

use super::{Image, image, number, slice};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const MAX_ENTRIES: u64 = 4096;
const MAX_ID: u64 = 1024;

type Unit = Vec<(Image, u64)>;

/// How many more bytes a file's bundles may expand to. Real ones compress less than 50 to 1.
pub struct Budget(u64);

impl Budget {
    pub fn for_file(size: usize) -> Self {
        Self((size as u64).saturating_mul(250).saturating_add(1 << 30))
    }
}

struct Entry {
    offset: u64,
    size: u64,
    /// `None` for the host's.
    target: Option<String>,
}

pub fn starts(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(COMPRESSED)
}

/// Reads the bundle that `bytes` starts with, and says how long it is.
pub fn read(bytes: &[u8], budget: &mut Budget, advance: &mut dyn FnMut(usize)) -> Result<(Unit, usize)> {
    let (unit, length) = match bytes.strip_prefix(COMPRESSED) {
        Some(_) => compressed(bytes, budget)?,
        None => plain(bytes)?,
    };
    advance(length);
    Ok((unit, length))
}

/// The entries, in the order of their data, and the bundle's length by them.
fn entries(reader: &mut io::Take<impl Read>) -> Result<(Vec<Entry>, u64)> {
    let available = reader.limit();
    let mut magic = [0; MAGIC.len()];
    ensure!(reader.read_exact(&mut magic).is_ok() && magic == MAGIC, "these bytes start no bundle");
    let count = number::<8>(reader)?;
    ensure!(count <= MAX_ENTRIES, "the header claims {count} entries");
    let mut entries = Vec::new();
    for _ in 0..count {
        let (offset, size, id_length) = (number::<8>(reader)?, number::<8>(reader)?, number::<8>(reader)?);
        ensure!(id_length <= MAX_ID, "the header claims a name of {id_length} bytes");
        let mut id = vec![0; id_length as usize];
        reader.read_exact(&mut id).context("a header is cut short")?;
        entries.push(Entry { offset, size, target: image::target_of(&id) });
    }
    entries.sort_by_key(|entry| (entry.offset, entry.size));
    let mut end = available - reader.limit();
    for Entry { offset, size, .. } in entries.iter().filter(|entry| entry.size > 0) {
        ensure!(*offset >= end, "the header claims entries that overlap");
        end = offset.saturating_add(*size);
        ensure!(
            end <= available,
            "the header claims {size} bytes at offset {offset}, where there are only {available}"
        );
    }
    Ok((entries, end))
}

fn plain(bytes: &[u8]) -> Result<(Unit, usize)> {
    let (entries, end) = entries(&mut bytes.take(bytes.len() as u64))?;
    let mut unit = Vec::new();
    for Entry { offset, size, target } in entries {
        let data = slice(bytes, offset, size)?;
        unit.extend(target.map(|target| image::new(target, data)));
    }
    Ok((unit, end as usize))
}

fn compressed(bytes: &[u8], budget: &mut Budget) -> Result<(Unit, usize)> {
    let mut rest = &bytes[COMPRESSED.len()..];
    let (version, method) = (number::<2>(&mut rest)?, number::<2>(&mut rest)?);
    let (length, expanded) = match version {
        1 => (None, number::<4>(&mut rest)?),
        2 => (Some(number::<4>(&mut rest)?), number::<4>(&mut rest)?),
        3 => (Some(number::<8>(&mut rest)?), number::<8>(&mut rest)?),
        _ => bail!("compressed bundles of version {version} are unknown to this splitcc"),
    };
    let _hash = number::<8>(&mut rest)?;
    let header = bytes.len() - rest.len();
    if let Some(length) = length {
        rest = slice(bytes, 0, length)?.get(header..).context("the header claims less than its own size")?;
    }
    budget.0 = budget.0.checked_sub(expanded).with_context(|| {
        format!("it claims to expand to {expanded} bytes, past the limit for a file of this size")
    })?;

    let available = rest.len();
    let unit = match method {
        0 => expand(flate2::bufread::ZlibDecoder::new(&mut rest), expanded),
        1 => expand(zstd::Decoder::with_buffer(&mut rest)?.single_frame(), expanded),
        _ => bail!("compression method {method} is unknown to this splitcc"),
    }?;
    // A version 1 header has no size field, so the bundle ends where decompression stopped reading.
    Ok((unit, header + available - if length.is_some() { 0 } else { rest.len() }))
}

/// Streams through a compressed bundle, keeping only images that are small enough to be empty.
fn expand(stream: impl Read, expanded: u64) -> Result<Unit> {
    let mut stream = stream.take(expanded);
    let skip_to = |stream: &mut io::Take<_>, offset: u64| {
        let distance = offset.saturating_sub(expanded - stream.limit());
        let skipped = io::copy(&mut stream.by_ref().take(distance), &mut io::sink())?;
        ensure!(skipped == distance, "it expands to less than the {expanded} bytes that it claims");
        Ok(())
    };
    let mut unit = Vec::new();
    for Entry { offset, size, target } in entries(&mut stream)?.0 {
        let Some(target) = target else { continue };
        if size > image::LARGEST_EMPTY {
            unit.push((Image { target, is_empty: false }, size));
            continue;
        }
        let mut data = vec![0; size as usize];
        if size > 0 {
            skip_to(&mut stream, offset)?;
            stream.read_exact(&mut data)?;
        }
        unit.push(image::new(target, &data));
    }
    skip_to(&mut stream, expanded)?;
    ensure!(
        stream.into_inner().read(&mut [0])? == 0,
        "it expands to more than the {expanded} bytes that it claims"
    );
    Ok(unit)
}
