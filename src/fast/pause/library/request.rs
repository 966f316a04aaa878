//! The request that this process is serving.

use core::ffi::{CStr, c_int};

use crate::protocol::Field;
use crate::system::{self, format_path};

static mut REQUEST: *const u64 = core::ptr::null();

/// Says whether there is a request at `path`.
pub fn load(path: &CStr) -> bool {
    const PRIVATE: c_int = 2;
    let file = system::open(path, 0);
    let start = system::map(0, system::answer(0, file, c"")[2] as usize, 1, PRIVATE, file, 0);
    system::close(file);
    unsafe { REQUEST = start as *const u64 };
    start != usize::MAX
}

pub fn number(field: Field) -> usize {
    unsafe { *REQUEST.add(field as usize) as usize }
}

pub fn bytes(field: Field, length: usize) -> &'static [u8] {
    unsafe { core::slice::from_raw_parts(REQUEST.cast::<u8>().add(number(field)), length) }
}

pub fn text(field: Field) -> &'static CStr {
    unsafe { CStr::from_ptr(bytes(field, 0).as_ptr().cast()) }
}

/// Opens a file that the request's owner has open.
pub fn open(field: Field, flags: c_int) -> c_int {
    system::open(format_path!(c"/proc/%zu/fd/%zu".as_ptr(), number(Field::Owner), number(field)), flags)
}
