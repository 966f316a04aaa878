//! Finds GPU code in archives and ELF files.

use std::path::Path;

use anyhow::{Context, Result, bail};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSegment, SectionKind};

use super::bundle::{self, Budget};
use super::{Contents, Image, image, number, offloading};
use crate::os::os_string;

/// Calls back with the bytes of a thin archive's member, given its path.
pub type Opener<'a> = &'a dyn Fn(&Path, &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

/// `advance` hears how many more of the file's bytes have been passed.
pub fn read(bytes: &[u8], open: Opener, advance: &mut dyn FnMut(usize)) -> Result<Contents> {
    let mut reader = Reader { contents: Contents::default(), budget: Budget::for_file(bytes.len()), advance };
    if bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n") {
        reader.archive(bytes, open)?;
    } else if !reader.object(bytes, None)? {
        bail!("not an object, a library, a program or an offload bundle");
    }
    Ok(reader.contents)
}

struct Reader<'a> {
    contents: Contents,
    budget: Budget,
    advance: &'a mut dyn FnMut(usize),
}

impl Reader<'_> {
    fn archive(&mut self, bytes: &[u8], open: Opener) -> Result<()> {
        const DAMAGED: &str = "the archive is damaged or cut short; rebuild it";
        let archive = ArchiveFile::parse(bytes).context(DAMAGED)?;
        // An archive that was cut between two members shows it only in its index.
        for symbol in archive.symbols().context(DAMAGED)?.into_iter().flatten() {
            if symbol.context(DAMAGED)?.offset().0 >= bytes.len() as u64 {
                bail!(DAMAGED);
            }
        }
        for member in archive.members() {
            let member = member.context(DAMAGED)?;
            let name = image::printable(member.name());
            // An archive may hold any other kind of file too.
            let mut read = |bytes: &[u8]| self.object(bytes, Some(&name)).map(drop);
            match member.is_thin() {
                true => open(Path::new(&os_string(member.name().to_vec())), &mut read),
                false => member.data(bytes).context(DAMAGED).and_then(read),
            }
            .with_context(|| format!("in the member {name}"))?;
        }
        Ok(())
    }

    /// Says whether the bytes are of a kind that can hold GPU code.
    fn object(&mut self, bytes: &[u8], member: Option<&str>) -> Result<bool> {
        if bytes.starts_with(b"BC\xc0\xde") {
            bail!("LLVM bitcode, as -flto makes, cannot be read; inspect the linked file");
        } else if bundle::starts(bytes) {
            self.bundles(bytes, member)?;
        } else if bytes.starts_with(b"\x7fELF") {
            self.elf(bytes, member).context("damaged or cut short (rebuild it)")?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn bundles(&mut self, mut bytes: &[u8], member: Option<&str>) -> Result<()> {
        // The linker lays the units' bundles end to end, with zeros between.
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            let (unit, length) = bundle::read(&bytes[start..], &mut self.budget, self.advance)
                .context("in an offload bundle")?;
            self.contents.add(unit, member)?;
            bytes = &bytes[start + length..];
        }
        Ok(())
    }

    fn elf(&mut self, bytes: &[u8], member: Option<&str>) -> Result<()> {
        let file = object::File::parse(bytes)?;
        if let Some(target) = image::code_object_target(&file) {
            return self.contents.add(vec![image::new(target, bytes)], member);
        }
        let mut unit = Vec::new();
        let mut sycl_table: &[u8] = &[];
        let mut unread = bytes.len();
        for section in file.sections() {
            let name = section.name_bytes()?;
            let mut data = || match section.kind() {
                SectionKind::UninitializedData => {
                    bail!("its GPU code was left out, as in a separate debug file")
                }
                _ => {
                    // Sections that overlap could make a small file endless to read.
                    let data = section.data()?;
                    unread = unread.checked_sub(data.len()).context("its sections overlap")?;
                    Ok(data)
                }
            };
            match (name, name.strip_prefix(bundle::MAGIC)) {
                (b".hip_fatbin", _) => self.bundles(data()?, member)?,
                (b".llvm.offloading", _) => {
                    unit.extend(offloading::read(data()?).context("in .llvm.offloading")?)
                }
                // NVIDIA's format is not read, but the code is there.
                (b".nv_fatbin", _) => unit.push(image::new("cuda".to_owned(), data()?)),
                (b".tgtimg", _) => sycl_table = data()?,
                (_, Some(id)) => {
                    let data = data()?;
                    unit.extend(image::target_of(id).map(|target| image::new(target, data)));
                }
                _ => {}
            }
        }
        if file.sections().next().is_none() {
            bail!("it has no section table");
        }
        if unit.is_empty() {
            unit = unnamed_sycl_images(&file, sycl_table)?;
        }
        if member.is_some() {
            (self.advance)(bytes.len().min(1 << 16));
        }
        self.contents.add(unit, member)
    }
}

/// icpx's new driver gives a program's images no named sections, only an (address, size) pair each.
fn unnamed_sycl_images(file: &object::File, table: &[u8]) -> Result<Vec<(Image, u64)>> {
    let mut images = Vec::new();
    for mut pair in table.chunks_exact(16).take(1 << 16) {
        let (address, size) = (number::<8>(&mut pair)?, number::<8>(&mut pair)?);
        let data = file.segments().take(64).find_map(|segment| segment.data_range(address, size).ok()?);
        images.push(match data.filter(|data| data.starts_with(&image::SPIRV)) {
            Some(data) => image::new("spir64".to_owned(), data),
            None => (Image { target: "sycl".to_owned(), is_empty: false }, size),
        });
    }
    Ok(images)
}
