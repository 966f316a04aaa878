//! The library that splitcc loads into a compiler. It records the job's questions, pauses the job, and
//! resumes copies of it. It decides nothing: splitcc judges whether a paused job still holds.
//!
//! `build.rs` compiles it as a crate of its own, with no dependencies. Its `unsafe` rests on the contracts of
//! the C functions that it calls or replaces, on a request's being well formed, and on one more rule: only
//! a job's first thread changes a `static`.

#![no_std]
#![allow(static_mut_refs)]

mod hooks;
mod log;
mod pause;
mod protocol;
mod request;
mod source;
mod system;

/// splitcc then runs the plain job.
#[panic_handler]
fn give_up(_: &core::panic::PanicInfo) -> ! {
    system::_exit(125)
}
