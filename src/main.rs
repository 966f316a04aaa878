//! Starts without Rust's runtime, which would ignore SIGPIPE and open any closed standard stream. The
//! compiler must inherit both as they were.

#![no_main]

use std::ffi::{c_char, c_int};

// With the unwinder inside the program, the loader has one library less to open before every compile.
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

#[unsafe(no_mangle)]
extern "C" fn main(argc: c_int, argv: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `argc` strings.
    unsafe { splitcc::run(argc, argv) }
}
