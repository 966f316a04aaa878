//! The request that this process is serving.

use core::ffi::{CStr, c_int};

use crate::c::{self, CText, Global};
use crate::protocol::{Message, Request, Span};
use crate::system_calls;

static BYTES: Global<&[u8]> = Global::new(&[]);

/// Says whether there is a request at `path`.
pub fn load(path: &CStr) -> bool {
    let file = system_calls::open(path, c::O_RDONLY);
    let size = system_calls::answer_for_open(file).size as usize;
    let start = c::map(size, c::PROT_READ, c::MAP_PRIVATE, file, 0);
    c::close(file);
    if start != c::MAP_FAILED {
        // SAFETY: the mapping has this size, and is never removed. splitcc does not change a request.
        BYTES.set(unsafe { core::slice::from_raw_parts(start as *const u8, size) });
    }
    start != c::MAP_FAILED
}

pub fn get() -> Request {
    Request::from_start_of(BYTES.get()).unwrap_or_default()
}

pub fn bytes(span: Span) -> &'static [u8] {
    &BYTES.get()[span.start..][..span.length]
}

/// Opens a file that the request's owner has open under this number.
pub fn open(descriptor: u64, flags: c_int) -> c_int {
    system_calls::open(&CText::format(format_args!("/proc/{}/fd/{descriptor}", get().owner)), flags)
}
