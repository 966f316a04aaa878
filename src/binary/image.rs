//! One device image: the target in its id, and whether it holds any code.

use memchr::memmem;
use object::{Object, ObjectSection};

use super::Image;
use crate::arch::{Target, amd, intel};

/// An image larger than this is taken to hold code. An empty one has about 1.4 KB.
pub const LARGEST_EMPTY: u64 = 16 << 10;

pub const SPIRV: [u8; 4] = 0x0723_0203_u32.to_le_bytes();

pub fn new(target: String, data: &[u8]) -> (Image, u64) {
    let size = data.len() as u64;
    (Image { target, is_empty: size <= LARGEST_EMPTY && is_empty(data) }, size)
}

/// A name from a file, made safe to print.
pub fn printable(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(256)]).replace(char::is_control, "?")
}

/// Reads ids such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+` and `sycl-spir64_gen-unknown-unknown-pvc`.
/// The host's has no target.
pub fn target_of(id: &[u8]) -> Option<String> {
    let id = printable(id);
    let mut parts = id.split('-');
    let (kind, machine) = (parts.next()?, parts.next().unwrap_or("unknown"));
    let from = |start: &str| id.find(&format!("-{start}")).map(|at| &id[at + 1..]);
    let chip = from("gfx").or(from("sm_")).or(from(amd::PORTABLE));
    let intel_chip = parts.nth(2).filter(|chip| machine == "spir64_gen" && !chip.is_empty());
    Some(match (kind, chip, intel_chip) {
        ("host", ..) => return None,
        ("sycl", Some(chip), _) => Target::sycl_from_chip(chip).to_string(),
        (_, Some(chip), _) => Target::parse(chip).map_or(chip.to_owned(), |target| target.to_string()),
        (_, None, Some(chip)) => format!("intel_gpu_{}", intel::chip(chip).unwrap_or(chip)),
        (_, None, None) => machine.to_owned(),
    })
}

/// The target of an AMD code object that stands alone, as a `.hsaco` file does.
pub fn code_object_target(file: &object::File) -> Option<String> {
    const TRIPLE: &[u8] = b"amdgcn-amd-amdhsa--";
    let object::File::Elf64(elf) = file else {
        return None;
    };
    if elf.elf_header().e_machine.get(elf.endian()) != object::elf::EM_AMDGPU {
        return None;
    }
    let note = file.section_by_name(".note").and_then(|note| note.data().ok()).unwrap_or_default();
    // The id is a MessagePack string, whose length is in the byte before it.
    let id = memmem::find(note, TRIPLE).and_then(|at| {
        let length = note[at.checked_sub(1)?];
        note.get(at..at + usize::from(if length & 0xe0 == 0xa0 { length & 0x1f } else { length }))
    });
    Some(id.and_then(target_of).unwrap_or_else(|| "amdgcn".to_owned()))
}

fn is_empty(data: &[u8]) -> bool {
    if data.starts_with(&SPIRV) {
        // An instruction starts with its length and opcode. These are OpFunction and OpVariable.
        let defines = |word: &[u8]| matches!(word, [54, 0, 5, 0] | [59, 0, 4 | 5, 0]);
        return !data.chunks_exact(4).any(defines);
    }
    let Ok(file) = object::File::parse(data) else {
        return data.is_empty();
    };
    let has_code = file.section_by_name(".text").is_some_and(|text| text.size() > 0);
    code_object_target(&file).is_some() && !has_code && file.dynamic_symbols().next().is_none()
}
