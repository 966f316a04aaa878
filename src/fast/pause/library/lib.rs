//! The library that splitcc loads into a compiler. It maps the source, records the job's questions about files
//! and variables, and forks. It never reads or writes the compiler's heap or stack, except through the arguments
//! of the C functions that it replaces. It decides nothing: splitcc judges whether a paused job still holds.
//!
//! `build.rs` compiles it as a crate of its own, with no dependencies.

#![no_std]
#![deny(clippy::undocumented_unsafe_blocks)]

#[path = "../../../base/freestanding.rs"]
mod c;
mod fork_server;
mod hooks;
mod log;
mod padded_source;
mod protocol;
mod request;
mod system_calls;

/// splitcc then runs the plain job.
#[panic_handler]
fn give_up(_: &core::panic::PanicInfo) -> ! {
    c::_exit(125)
}
