//! clang's offload bundles, plain and compressed.
//!
//! A plain one is the magic, a count, and (offset, size, id length, id) for each entry. A compressed
//! one is `CCOB`, a version, a method, its sizes and a hash, then a plain one in zlib or zstd.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use md5::{Digest, Md5};

use super::fields::{number, slice};
use super::found::{Image, State, TooNew};
use super::{code_object, image};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const MAX_ENTRIES: u64 = 4096;
const MAX_ID: u64 = 1024;
/// A compressed image larger than this is not held in memory, so only its first bytes are checked.
const MAX_HELD: u64 = 64 << 20;

type Unit = Vec<(Image, u64)>;

/// How many more bytes a file's contents may expand to. Real ones compress less than 50 to 1.
pub struct Budget(u64);

impl Budget {
    pub fn for_file(size: usize) -> Self {
        Self((size as u64).saturating_mul(250).saturating_add(1 << 30))
    }

    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        let too_much =
            || format!("it claims to expand to {bytes} bytes, past the limit for a file of this size");
        self.0 = self.0.checked_sub(bytes).with_context(too_much)?;
        Ok(())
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
        unit.extend(target.map(|target| image::new(target, data)).transpose()?);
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
        _ => bail!(TooNew(format!("version {version} of compressed bundles"))),
    };
    let hash = number::<8>(&mut rest)?;
    let header = bytes.len() - rest.len();
    if let Some(length) = length {
        rest = slice(bytes, 0, length)?.get(header..).context("the header claims less than its own size")?;
    }
    budget.spend(expanded)?;

    let available = rest.len();
    let unit = match method {
        0 => expand(flate2::bufread::ZlibDecoder::new(&mut rest), expanded, hash),
        1 => expand(zstd::Decoder::with_buffer(&mut rest)?.single_frame(), expanded, hash),
        _ => bail!(TooNew(format!("compression method {method}"))),
    }?;
    // A version 1 header has no size field, so the bundle ends where decompression stopped reading.
    Ok((unit, header + available - if length.is_some() { 0 } else { rest.len() }))
}

/// A stream that sums what is read from it.
struct Summed<Stream>(Stream, Md5);

impl<Stream: Read> Read for Summed<Stream> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.update(&buffer[..count]))
    }
}

/// Streams through a compressed bundle, one image at a time. `hash` is the start of its MD5, or 0.
fn expand(stream: impl Read, expanded: u64, hash: u64) -> Result<Unit> {
    let mut stream = Summed(stream, Md5::new()).take(expanded);
    let skip_to = |stream: &mut io::Take<_>, offset: u64| {
        let distance = offset.saturating_sub(expanded - stream.limit());
        let skipped = io::copy(&mut stream.by_ref().take(distance), &mut io::sink())?;
        ensure!(skipped == distance, "it expands to less than the {expanded} bytes that it claims");
        Ok(())
    };
    let mut unit = Vec::new();
    for Entry { offset, size, target } in entries(&mut stream)?.0 {
        let Some(target) = target else { continue };
        skip_to(&mut stream, if size > 0 { offset } else { 0 })?;
        let mut data = Vec::new();
        stream.by_ref().take(if size > MAX_HELD { 64 } else { size }).read_to_end(&mut data)?;
        let looks_right = code_object::starts(&data)
            || data.starts_with(crate::base::bitstream::MAGIC)
            || data.starts_with(&image::SPIRV);
        unit.push(match size {
            0..=MAX_HELD => image::new(target, &data)?,
            _ => image::opaque(&target, if looks_right { State::Code } else { State::Unknown }, size),
        });
    }
    skip_to(&mut stream, expanded)?;
    let Summed(mut rest, sum) = stream.into_inner();
    ensure!(rest.read(&mut [0])? == 0, "it expands to more than the {expanded} bytes that it claims");
    ensure!(hash == 0 || sum.finalize().starts_with(&hash.to_le_bytes()), "its checksum is wrong");
    Ok(unit)
}
