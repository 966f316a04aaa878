//! The inside of the `splitcc` program. It is a library only so that it can be fuzzed, and has no
//! stable Rust interface: use the command line. `docs/architecture.md` is the map.

mod arch;
mod argument;
mod binary;
mod bitcode;
mod cache;
mod cli;
mod commands;
mod driver;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod invocation;
mod jobs;
mod launch;
mod lint;
mod machine;
mod options;
mod os;
mod plan;
mod policy;
mod settings;
mod text;
mod variables;

use std::ffi::{c_char, c_int};

/// The program's `main`.
///
/// # Safety
/// `argv` must point to `argc` C strings.
#[doc(hidden)]
pub unsafe fn run(argc: c_int, argv: *const *const c_char) -> c_int {
    // SAFETY: the caller's promise is the same.
    cli::main(unsafe { os::arguments(argc, argv) }).into()
}
