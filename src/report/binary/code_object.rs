//! An AMD code object's own ELF headers: its chip, whether they are sound, and its debug info.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{CompressionFormat, LittleEndian, Object, ObjectSection, ObjectSymbol};

use crate::base::settings::DebugInfo;
use crate::rewrite::arch::{AmdTarget, amd};

type File<'a> = ElfFile64<'a, LittleEndian>;

pub struct CodeObject {
    /// `None` for a chip that is newer than this splitcc, and that no note names.
    pub target: Option<AmdTarget>,
    pub is_empty: bool,
    pub debug: Option<DebugInfo>,
}

/// Whether these bytes start an ELF file for an AMD GPU.
pub fn starts(bytes: &[u8]) -> bool {
    const EM_AMDGPU: [u8; 2] = [224, 0];
    bytes.starts_with(b"\x7fELF") && bytes.get(18..20) == Some(&EM_AMDGPU)
}

/// Fails if the runtime's loader could not follow the headers.
pub fn read(bytes: &[u8]) -> Result<CodeObject> {
    let file = File::parse(bytes)?;
    // The file is at least as long as the header that was just parsed.
    let field = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    let (kind, version, header_size) = (field(16), field(20), field(52));
    ensure!(matches!(kind, 1 | 3) && version == 1 && header_size == 64, "its ELF header is wrong");
    ensure!(matches!(bytes[7], 64..=66) && bytes[8] <= 16, "it is for an unknown system");
    ensure!(kind == 1 || file.segments().next().is_some(), "it has nothing to load");
    for segment in file.elf_header().program_headers(LittleEndian, bytes)? {
        segment.data(LittleEndian, bytes).ok().context("a segment lies outside it")?;
        ensure!(
            segment.p_filesz(LittleEndian) <= segment.p_memsz(LittleEndian),
            "a segment is larger than its place"
        );
    }
    for section in file.sections() {
        section.name_bytes().and(section.data())?;
        let mut notes = section.elf_section_header().notes(LittleEndian, bytes)?;
        while notes.as_mut().map(|notes| notes.next()).transpose()?.flatten().is_some() {}
    }
    file.dynamic_symbols().try_for_each(|symbol| symbol.name_bytes().map(drop))?;

    let (in_flags, in_note) = (target_in_flags(bytes), target_in_note(&file));
    if let Some(named) = &in_note {
        ensure!(agrees(in_flags.as_ref(), named), "its header and its metadata name different chips");
    }
    let has_code = file.section_by_name(".text").is_some_and(|text| text.size() > 0);
    Ok(CodeObject {
        target: in_note.or(in_flags),
        is_empty: !has_code && file.dynamic_symbols().next().is_none(),
        debug: debug_info(&file),
    })
}

/// Whether what a code object says of itself fits the name that it goes under.
pub fn agrees(own: Option<&AmdTarget>, named: &AmdTarget) -> bool {
    match own {
        Some(own) => {
            own.processor == named.processor
                && own
                    .modes
                    .iter()
                    .zip(named.modes)
                    .all(|(own, named)| own.zip(named).is_none_or(|(own, named)| own == named))
        }
        None => amd::names().all(|known| known != named.processor),
    }
}

fn target_in_flags(header: &[u8]) -> Option<AmdTarget> {
    const FIRST_ABI_WITH_MODES: u8 = 2;
    let (machine, features) = (header[48], header[49]);
    // Two bits each: unsupported, any, off or on.
    let mode = |shift: u8| [None, None, Some(false), Some(true)][usize::from(features >> shift & 3)];
    let modes = if header[8] >= FIRST_ABI_WITH_MODES { [mode(2), mode(0)] } else { [None; 2] };
    let mut target = AmdTarget { processor: amd::processor_of_machine(machine)?.to_owned(), modes };
    // gfx1250 always has xnack on, and no name says so.
    target.modes = [0, 1].map(|mode| target.modes[mode].filter(|_| target.has_mode(mode)));
    Some(target)
}

fn target_in_note(file: &File) -> Option<AmdTarget> {
    const KEY: &[u8] = b"amdhsa.target";
    let note = file.section_by_name(".note")?.data().ok()?;
    // The value is a MessagePack string, which starts with its length.
    let id = match &note[memmem::find(note, KEY)? + KEY.len()..] {
        [0xd9, length, rest @ ..] => rest.get(..usize::from(*length))?,
        [length @ 0xa0..=0xbf, rest @ ..] => rest.get(..usize::from(length & 0x1f))?,
        _ => return None,
    };
    AmdTarget::parse(str::from_utf8(&id[memmem::find(id, b"gfx")?..]).ok()?).ok()
}

/// Line tables come with a bare outline of functions in `.debug_info`. Its abbreviations show whether
/// there is more than that.
fn debug_info(file: &File) -> Option<DebugInfo> {
    const OUTLINE_TAGS: [u64; 4] = [0x11, 0x2e, 0x1d, 0x48]; // Unit, function, inlined call and call site.
    const SKELETON_UNIT: u64 = 0x4a;
    const DECLARED_ON_LINE: u64 = 0x3b;
    const IMPLICIT_CONSTANT: u64 = 0x21;
    const MAX_BYTES: u64 = 16 << 20;
    let Some(section) = file.section_by_name(".debug_abbrev") else {
        return Some(if file.section_by_name(".debug_line").is_some() {
            DebugInfo::Lines
        } else {
            DebugInfo::None
        });
    };
    let stored = section.compressed_data().ok()?;
    let stream: Box<dyn Read> = match stored.format {
        CompressionFormat::None => Box::new(stored.data),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored.data)),
        _ => Box::new(zstd::Decoder::with_buffer(stored.data).ok()?),
    };
    let mut table = Vec::new();
    stream.take(MAX_BYTES).read_to_end(&mut table).ok()?;
    // Every field is an unsigned LEB128 number, or reads as one.
    let decode =
        |bytes: &[u8]| bytes.iter().rev().fold(0_u64, |value, byte| value << 7 | u64::from(byte & 0x7f));
    let mut numbers = table.split_inclusive(|byte| byte & 0x80 == 0).map(decode);
    while numbers.by_ref().find(|&code| code != 0).is_some() {
        match (numbers.next()?, numbers.next()?) {
            // The rest is in a .dwo file.
            (SKELETON_UNIT, _) => return None,
            (tag, _) if !OUTLINE_TAGS.contains(&tag) => return Some(DebugInfo::Full),
            _ => {}
        }
        loop {
            match (numbers.next()?, numbers.next()?) {
                (0, 0) => break,
                (DECLARED_ON_LINE, _) => return Some(DebugInfo::Full),
                (_, IMPLICIT_CONSTANT) => _ = numbers.next(),
                _ => {}
            }
        }
    }
    Some(DebugInfo::Lines)
}
