//! LLVM bitcode: how much debug info a module has, a digest of all but its source positions, and a copy with
//! other positions.

mod codes;
mod digest;
mod line_fields;
pub mod names;
mod queries;
mod writer;

pub use digest::{Digest, Positions, digest};
pub use queries::{debug_info, intrinsics};
pub use writer::{with_positions, without_value_names};
