//! The inside of the `splitcc` program. It is a library only so that it can be fuzzed, and has no
//! stable Rust interface: use the command line. `docs/architecture.md` is the map.

mod adopt;
mod base;
mod cli;
mod fast;
#[cfg(any(test, fuzzing))]
#[path = "../tests/fuzz/entry_points.rs"]
pub mod fuzz;
mod report;
mod rewrite;
#[cfg(test)]
#[path = "../tests/unit/mod.rs"]
mod unit;

use std::ffi::{c_char, c_int};

/// The program's `main`.
///
/// # Safety
/// `argv` must point to `argc` C strings.
#[doc(hidden)]
pub unsafe fn run(argc: c_int, argv: *const *const c_char) -> c_int {
    // SAFETY: the caller's promise is the same.
    cli::main(unsafe { base::os::arguments(argc, argv) }).into()
}
