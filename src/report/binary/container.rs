//! Finds GPU code in archives and ELF files.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSegment, SectionKind};

use super::bundle::{self, Budget};
use super::fields::number;
use super::found::{Contents, Image, State, TooNew};
use super::{code_object, image, offloading};
use crate::base::os::os_string;

/// Calls back with the bytes of a thin archive's member, given its path.
pub type Opener<'a> = &'a dyn Fn(&Path, &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

/// `advance` hears how many more of the file's bytes have been passed.
pub fn read(
    bytes: &[u8],
    budget: &mut Budget,
    open: Opener,
    advance: &mut dyn FnMut(usize),
) -> Result<Contents> {
    let mut reader = Reader { contents: Contents::default(), budget, advance };
    if is_archive(bytes) {
        reader.archive(bytes, open)?;
    } else if !reader.object(bytes, None)? {
        bail!("not an object, a library, a program or an offload bundle");
    }
    Ok(reader.contents)
}

fn is_archive(start: &[u8]) -> bool {
    start.starts_with(b"!<arch>\n") || start.starts_with(b"!<thin>\n")
}

/// Whether a file in a folder or a wheel is one to read, from its name and its first 64 bytes. A binary
/// file that is named like one counts, so that damage to its start is seen. A linker script does not.
pub fn is_built_file(name: &str, start: &[u8]) -> bool {
    let is_named_so = [".o", ".a", ".so", ".co", ".hsaco"].iter().any(|ending| name.ends_with(ending))
        || name.contains(".so.");
    is_archive(start)
        || bundle::starts(start)
        || start.starts_with(offloading::MAGIC)
        || start.starts_with(b"\x7fELF")
        || (is_named_so && start.contains(&0))
}

/// Says what an error means for the user, unless it only means that the format is new.
fn blame_damage(error: anyhow::Error) -> anyhow::Error {
    if error.is::<TooNew>() { error } else { error.context("damaged or cut short (rebuild it)") }
}

struct Reader<'a> {
    contents: Contents,
    budget: &'a mut Budget,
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
        if bytes.starts_with(crate::base::bitstream::MAGIC) {
            bail!("LLVM bitcode, as -flto makes, cannot be read; inspect the linked file");
        } else if bundle::starts(bytes) {
            self.bundles(bytes, member)?;
        } else if bytes.starts_with(b"\x7fELF") {
            self.elf(bytes, member).map_err(blame_damage)?;
        } else if bytes.starts_with(offloading::MAGIC) {
            self.contents.add(offloading::read(bytes).map_err(blame_damage)?, member)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn bundles(&mut self, mut bytes: &[u8], member: Option<&str>) -> Result<()> {
        // The linker lays the units' bundles end to end, with zeros between.
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            let (unit, length) =
                bundle::read(&bytes[start..], self.budget, self.advance).context("in an offload bundle")?;
            self.contents.add(unit, member)?;
            bytes = &bytes[start + length..];
        }
        Ok(())
    }

    fn elf(&mut self, bytes: &[u8], member: Option<&str>) -> Result<()> {
        if code_object::starts(bytes) {
            return self.contents.add(vec![image::new("amdgcn".to_owned(), bytes)?], member);
        }
        let file = object::File::parse(bytes)?;
        let has = |name: &str| file.section_by_name(name).is_some();
        let (is_packed, registers_hip_code) = (has(".rocm_kpack_ref"), has(".hipFatBinSegment"));
        let units_before = self.contents.units();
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
                (b".hip_fatbin", _) if is_packed && section.kind() == SectionKind::UninitializedData => {
                    unit.push(image::opaque("external", State::External, 0));
                }
                (b".hip_fatbin", _) => {
                    let data = data()?;
                    ensure!(data.iter().any(|&byte| byte != 0), "its section for GPU code is blank");
                    self.bundles(data, member)?;
                }
                (b".llvm.offloading", _) => {
                    unit.extend(offloading::read(data()?).context("in .llvm.offloading")?)
                }
                // NVIDIA's format is not read, but the code is there.
                (b".nv_fatbin", _) => unit.push(image::opaque("cuda", State::Code, data()?.len() as u64)),
                (b".tgtimg", _) => sycl_table = data()?,
                (_, Some(id)) => {
                    let data = data()?;
                    unit.extend(image::target_of(id).map(|target| image::new(target, data)).transpose()?);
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
        if unit.is_empty() && registers_hip_code && self.contents.units() == units_before {
            // With no bundle at all, it is a host-only compile.
            let is_lost = memchr::memmem::find(bytes, bundle::MAGIC)
                .or_else(|| memchr::memmem::find(bytes, b"CCOB\x03\0"))
                .or_else(|| memchr::memmem::find(bytes, b"CCOB\x02\0"));
            ensure!(is_lost.is_none(), "it holds GPU code that no section header leads to");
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
            Some(data) => image::new("spir64".to_owned(), data)?,
            None => image::opaque("sycl", State::Code, size),
        });
    }
    Ok(images)
}
