//! One file for each kind of result that can be used again. Each says what its result depends on.

mod code;
mod cut;
pub mod device;
pub mod image;
mod lines;
pub mod link;
mod messages;
mod named_files;
mod positions;

/// Whether LLVM's tools, or AMD's builds of them, may read a variable. The loader's own variables show
/// in the tool's libraries.
fn llvm_may_read(variable: &str) -> bool {
    ["LLVM_", "LLD_", "CLANG_", "AMD_", "AMDGPU_"].iter().any(|start| variable.starts_with(start))
}
