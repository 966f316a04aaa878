//! Reads the fields of a header, none of which is believed unchecked.

use anyhow::{Result, ensure};

/// A little-endian number of `N` bytes from a stream.
pub fn number<const N: usize>(reader: &mut impl std::io::Read) -> Result<u64> {
    let mut bytes = [0; 8];
    ensure!(reader.read_exact(&mut bytes[..N]).is_ok(), "a header is cut short");
    Ok(u64::from_le_bytes(bytes))
}

/// The bytes at a place that a header gives.
pub fn slice(bytes: &[u8], offset: u64, size: u64) -> Result<&[u8]> {
    let range = || bytes.get(usize::try_from(offset).ok()?..usize::try_from(offset.checked_add(size)?).ok()?);
    range().ok_or_else(|| {
        anyhow::anyhow!(
            "a header claims {size} bytes at offset {offset}, where there are only {}",
            bytes.len()
        )
    })
}
