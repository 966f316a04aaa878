//! The `.llvm.offloading` section, in which clang's new driver puts one package for each target.

use anyhow::{Context, Result, ensure};

use super::{Image, image, number, slice};

const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const MAX_PACKAGES: usize = 1 << 16;
const MAX_STRINGS: u64 = 64;
const MAX_NAME: usize = 1024;

pub fn read(mut bytes: &[u8]) -> Result<Vec<(Image, u64)>> {
    let mut images = Vec::new();
    while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
        let mut header = bytes[start..].strip_prefix(MAGIC).context("these bytes start no package")?;
        let version = number::<4>(&mut header)?;
        ensure!(version == 1, "packages of version {version} are unknown to this splitcc");
        let package = slice(&bytes[start..], 0, number::<8>(&mut header)?)?;
        images.push(read_package(package, number::<8>(&mut header)?)?);
        ensure!(images.len() <= MAX_PACKAGES, "more than {MAX_PACKAGES} packages");
        bytes = &bytes[start + package.len()..];
    }
    Ok(images)
}

fn read_package(package: &[u8], entry_offset: u64) -> Result<(Image, u64)> {
    let mut entry = slice(package, entry_offset, 40)?;
    let mut field = || number::<8>(&mut entry);
    let (_kinds_and_flags, strings_at, strings, image_at, image_size) =
        (field()?, field()?, field()?, field()?, field()?);
    ensure!(strings <= MAX_STRINGS, "the header claims {strings} strings");

    let mut table = slice(package, strings_at, strings * 16)?;
    let mut string = || -> Result<&[u8]> {
        let text = usize::try_from(number::<8>(&mut table)?).ok().and_then(|at| package.get(at..));
        let text = text.context("a string lies outside the package")?;
        Ok(text[..text.len().min(MAX_NAME)].split(|&byte| byte == 0).next().unwrap_or_default())
    };
    let (mut triple, mut chip): (&[u8], &[u8]) = (b"", b"");
    for _ in 0..strings {
        match (string()?, string()?) {
            (b"triple", value) => triple = value,
            (b"arch", value) => chip = value,
            _ => {}
        }
    }
    let kind: &[u8] = if triple.starts_with(b"spir64") { b"sycl" } else { b"offload" };
    let id = [kind, triple, chip].join(&b'-');
    Ok(image::new(image::target_of(&id).unwrap_or_default(), slice(package, image_at, image_size)?))
}
