//! GPU targets: their names, and how lists of them combine.

pub mod amd;
pub mod intel;
mod merge;
mod target;

pub use target::Target;

use anyhow::Result;

pub use amd::AmdTarget;
pub use merge::{extend_unique, same_set, without_clashes};

/// Reads a list as people type it: split on `;`, `,` or space, with repeats dropped.
pub fn parse_list(text: &str) -> Result<Vec<Target>> {
    read_list(text, Target::parse)
}

/// [`parse_list`], for the user's own command, where any name passes.
pub fn parse_own_list(text: &str) -> Result<Vec<Target>> {
    read_list(text, |name| Ok(Target::parse(name).unwrap_or_else(|_| Target::Unknown(name.to_owned()))))
}

fn read_list(text: &str, parse: fn(&str) -> Result<Target>) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    let names = text.split(|c: char| c == ';' || c == ',' || c.is_whitespace());
    // Lists made with rocm_agent_enumerator hold gfx000, which is the CPU.
    for name in names.filter(|name| !name.is_empty() && *name != "gfx000") {
        extend_unique(&mut targets, [parse(name)?])?;
    }
    Ok(targets)
}

/// clang 23 also takes `amdgpu` and the like for `amdgcn`.
pub fn is_amd_triple(triple: &[u8]) -> bool {
    triple.starts_with(b"amdgcn") || triple.starts_with(b"amdgpu")
}

pub fn is_gpu_triple(triple: &[u8]) -> bool {
    is_amd_triple(triple) || [&b"nvptx"[..], b"spir", b"r600"].iter().any(|start| triple.starts_with(start))
}
