//! One device image: its target, whether it holds any code, and its debug info.

use anyhow::{Context, Result, ensure};

use super::code_object;
use super::found::{Image, State};
use crate::fast::relocate::bitcode;
use crate::rewrite::arch::{self, AmdTarget, Target, amd, intel};

pub const SPIRV: [u8; 4] = 0x0723_0203_u32.to_le_bytes();

/// An image whose contents are not read.
pub fn opaque(target: &str, state: State, size: u64) -> (Image, u64) {
    (Image { target: target.to_owned(), state, debug: None }, size)
}

/// `target` is what the container calls it, which may be a bare triple.
pub fn new(mut target: String, data: &[u8]) -> Result<(Image, u64)> {
    let chip = AmdTarget::parse(&target).ok().filter(|chip| chip.processor != amd::PORTABLE);
    let (state, debug) = match data {
        [] => (State::Empty, None),
        _ if code_object::starts(data) => {
            let object =
                code_object::read(data).with_context(|| format!("in the code object for {target}"))?;
            if let Some(chip) = &chip {
                // A link that had no code for this chip leaves an empty object that names none.
                ensure!(
                    object.is_empty || code_object::agrees(object.target.as_ref(), chip),
                    "the code object for {chip} is built for another chip"
                );
            } else if let Some(own) = object.target.filter(|_| arch::is_amd_triple(target.as_bytes())) {
                target = own.to_string();
            }
            (if object.is_empty { State::Empty } else { State::Code }, object.debug)
        }
        _ if data.starts_with(crate::base::bitstream::MAGIC) => match bitcode::debug_info(data) {
            Some(debug) => (State::Code, Some(debug)),
            None => (State::Unknown, None),
        },
        _ if chip.is_some() => (State::Unknown, None),
        _ if data.starts_with(&SPIRV) && !spirv_defines_anything(data) => (State::Empty, None),
        _ => (State::Code, None),
    };
    Ok((Image { target, state, debug }, data.len() as u64))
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
    let is_for_amd_runtime = ["hip", "hipv4", "hcc", "openmp", "sycl", "offload"].contains(&kind)
        && (machine == "amdgcn" || machine.starts_with("amdgpu"))
        && ["-amd-amdhsa-gfx", "-amd-amdhsa--gfx", "-amd-amdhsa-unknown-gfx"]
            .iter()
            .any(|middle| id.contains(middle));
    Some(match (kind, chip, intel_chip) {
        ("host", ..) => return None,
        // The runtime matches the whole id, so a chip's name in a garbled one counts for nothing.
        (_, Some(chip), _) if chip.starts_with("gfx") && !is_for_amd_runtime => id.clone(),
        ("sycl", Some(chip), _) => Target::sycl_from_chip(chip).to_string(),
        (_, Some(chip), _) => Target::parse(chip).map_or(chip.to_owned(), |target| target.to_string()),
        (_, None, Some(chip)) => format!("intel_gpu_{}", intel::chip(chip).unwrap_or(chip)),
        (_, None, None) => machine.to_owned(),
    })
}

fn spirv_defines_anything(data: &[u8]) -> bool {
    // An instruction starts with its length and opcode. These are OpFunction and OpVariable.
    data.chunks_exact(4).any(|word| matches!(word, [54, 0, 5, 0] | [59, 0, 4 | 5, 0]))
}
