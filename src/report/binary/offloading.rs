//! The `.llvm.offloading` section, in which clang's new driver puts one package for each target.

use anyhow::{Context, Result, ensure};

use super::fields::{number, slice};
use super::found::{Image, TooNew};
use super::image;

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const MAX_PACKAGES: usize = 1 << 16;
const MAX_STRINGS: u64 = 64;
const MAX_NAME: usize = 1024;
const ENTRY_BYTES: u64 = 40;
/// In version 2, this flag marks an entry that describes the package, and holds no code.
const METADATA: u64 = 1;

pub fn read(mut bytes: &[u8]) -> Result<Vec<(Image, u64)>> {
    let mut images = Vec::new();
    while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
        let mut header = bytes[start..].strip_prefix(MAGIC).context("these bytes start no package")?;
        let version = number::<4>(&mut header)?;
        ensure!(version <= 2, TooNew(format!("version {version} of offload packages")));
        let package = slice(&bytes[start..], 0, number::<8>(&mut header)?)?;
        // The header ends in the one entry's size in version 1, and in the number of entries in version 2.
        let (first, last_field) = (number::<8>(&mut header)?, number::<8>(&mut header)?);
        let count = if version == 1 { 1 } else { last_field };
        ensure!(version > 0 && count > 0, "the header claims no entry");
        ensure!(count <= (MAX_PACKAGES - images.len()) as u64, "more than {MAX_PACKAGES} packages");
        let mut unread = package.len() as u64;
        for entry in slice(package, first, count * ENTRY_BYTES)?.chunks(ENTRY_BYTES as usize) {
            if let Some(image) = read_entry(package, entry, version)? {
                unread = unread.checked_sub(image.1).context("its images overlap")?;
                images.push(image);
            }
        }
        bytes = &bytes[start + package.len()..];
    }
    Ok(images)
}

fn read_entry(package: &[u8], mut entry: &[u8], version: u64) -> Result<Option<(Image, u64)>> {
    let mut field = || number::<8>(&mut entry);
    let (kinds_and_flags, strings_at, strings, image_at, image_size) =
        (field()?, field()?, field()?, field()?, field()?);
    ensure!(strings <= MAX_STRINGS, "the header claims {strings} strings");

    if version == 2 && (kinds_and_flags >> 32) & METADATA != 0 {
        return Ok(None);
    }
    // Each string is a key's offset and a value's offset. Version 2 adds the value's size.
    let string_bytes = if version == 1 { 16 } else { 24 };
    let table = slice(package, strings_at, strings * string_bytes)?;
    let string = |mut offset: &[u8]| -> Result<&[u8]> {
        let text = usize::try_from(number::<8>(&mut offset)?).ok().and_then(|at| package.get(at..));
        let text = text.context("a string lies outside the package")?;
        Ok(text[..text.len().min(MAX_NAME)].split(|&byte| byte == 0).next().unwrap_or_default())
    };
    let (mut triple, mut chip): (&[u8], &[u8]) = (b"", b"");
    for pair in table.chunks(string_bytes as usize) {
        let value = string(&pair[8..])?;
        let size = number::<8>(&mut &pair[16..]).map_or(value.len(), |size| value.len().min(size as usize));
        match (string(pair)?, &value[..size]) {
            (b"triple", value) => triple = value,
            (b"arch", value) => chip = value,
            _ => {}
        }
    }
    let kind: &[u8] = if triple.starts_with(b"spir64") { b"sycl" } else { b"offload" };
    let id = [kind, triple, chip].join(&b'-');
    image::new(image::target_of(&id).unwrap_or_default(), slice(package, image_at, image_size)?).map(Some)
}
