//! The parts of Linux and its C library that this library uses. It replaces some functions of that library,
//! so for those it makes the system calls itself.

use core::ffi::{CStr, c_char, c_int, c_long};

use crate::protocol::{self, Answer, event};

unsafe extern "C" {
    pub static environ: *const *const c_char;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn dlsym(handle: isize, name: *const c_char) -> usize;
    pub fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    pub fn snprintf(text: *mut u8, size: usize, format: *const c_char, ...) -> c_int;
    pub fn strtoul(text: *const u8, end: &mut *const u8, base: c_int) -> usize;
    pub fn pread(file: c_int, bytes: *mut u8, count: usize, offset: usize) -> isize;
    pub fn write(file: c_int, bytes: *const u8, count: usize) -> isize;
    pub fn mprotect(start: usize, length: usize, protection: c_int) -> c_int;
    pub fn sigaction(signal: c_int, new: &SignalAction, old: Option<&mut SignalAction>) -> c_int;
    pub fn sigprocmask(how: c_int, new: &SignalSet, old: Option<&mut SignalSet>) -> c_int;
    pub fn sigtimedwait(set: &SignalSet, info: &mut [u32; 32], patience: &[i64; 2]) -> c_int;
    pub fn chdir(path: *const c_char) -> c_int;
    pub fn fcntl(file: c_int, command: c_int, ...) -> c_int;
    pub safe fn __errno_location() -> &'static mut c_int;
    pub safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    pub safe fn poll(file_and_events: &mut [c_int; 2], count: usize, patience: c_int) -> c_int;
    pub safe fn dup2(file: c_int, number: c_int) -> c_int;
    pub safe fn close(file: c_int) -> c_int;
    pub safe fn fork() -> c_int;
    pub safe fn fchdir(folder: c_int) -> c_int;
    pub safe fn setsid() -> c_int;
    pub safe fn getpid() -> c_int;
    pub safe fn getuid() -> u32;
    pub safe fn getpagesize() -> c_int;
    pub safe fn _exit(status: c_int) -> !;
}

pub type SignalSet = [u64; 16];

#[repr(C)]
#[derive(Default)]
pub struct SignalAction {
    pub handler: usize,
    pub mask: SignalSet,
    pub flags: c_int,
    pub restorer: usize,
}

const fn by_processor(x86: c_long, arm: c_long) -> c_long {
    if cfg!(target_arch = "x86_64") { x86 } else { arm }
}

pub const WORKING_FOLDER: c_int = -100;
pub const WRITE_ONLY: c_int = 0o1;
pub const READ_AND_WRITE: c_int = 0o2;
pub const APPEND: c_int = 0o2000;

/// The descriptor is well above those that a program or a script picks. It is negative after a failure.
pub fn open(path: &CStr, flags: c_int) -> c_int {
    const NEVER_A_CONTROLLING_TERMINAL: c_int = 0o400;
    let flags = flags | NEVER_A_CONTROLLING_TERMINAL;
    let low = unsafe { syscall(by_processor(257, 56), WORKING_FOLDER, path.as_ptr(), flags, 0o666) } as c_int;
    assert!(low >= 0 || !is_starved());
    let high = duplicate(low);
    close(low);
    high
}

/// Whether the last call failed for want of memory or of descriptors. The plain job might have had enough, so
/// the compiler must not act on such an answer.
pub fn is_starved() -> bool {
    const NO_MEMORY: c_int = 12;
    const NO_FILES_IN_SYSTEM: c_int = 23;
    const NO_FILES_IN_PROCESS: c_int = 24;
    matches!(*__errno_location(), NO_MEMORY | NO_FILES_IN_SYSTEM | NO_FILES_IN_PROCESS)
}

pub fn duplicate(file: c_int) -> c_int {
    const DUPLICATE_UNTIL_EXEC: c_int = 1030;
    unsafe { fcntl(file, DUPLICATE_UNTIL_EXEC, 100) }
}

/// Says whether `file` was open, and now has the other number.
pub fn renumber(file: c_int, number: c_int) -> bool {
    dup2(file, number) >= 0 && close(file) == 0
}

pub fn map(
    start: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> usize {
    unsafe { syscall(by_processor(9, 222), start, length, protection, flags, file, offset) as usize }
}

/// The kernel's `struct statx`. An empty path stands for `folder` itself, which may be any open file.
pub fn facts(kind: u64, folder: c_int, path: &CStr) -> Option<[u64; 32]> {
    let (mut facts, is_empty) = ([0; 32], path.is_empty() && folder != WORKING_FOLDER);
    let flags = if is_empty { 0x1000 } else { 0 } | if kind == event::LOOK_AT_LINK { 0x100 } else { 0 };
    let result =
        unsafe { syscall(by_processor(332, 291), folder, path.as_ptr(), flags, 0x7ff, &raw mut facts) };
    (result == 0).then_some(facts)
}

pub fn answer(kind: u64, folder: c_int, path: &CStr) -> Answer {
    let Some(facts) = facts(kind, folder, path) else { return Answer::default() };
    let time = |at: usize| {
        (facts[at] as i64).wrapping_mul(1_000_000_000).wrapping_add((facts[at + 1] as u32).into())
    };
    protocol::answer(
        kind,
        u32::from((facts[3] >> 32) as u16),
        (facts[17], facts[4]),
        facts[5],
        [time(14), time(12)],
    )
}

/// Calls `each` with the pieces of a file, in order.
pub fn read_pieces(file: c_int, mut each: impl FnMut(&[u8])) {
    let (mut piece, mut offset) = ([0; protocol::PIECE], 0);
    while let count @ 1.. = unsafe { pread(file, piece.as_mut_ptr(), piece.len(), offset) } {
        each(&piece[..count as usize]);
        offset += count as usize;
    }
}

/// Calls `each` with the number of each open descriptor.
pub fn open_files(mut each: impl FnMut(c_int)) {
    let (folder, mut entries) = (open(c"/proc/self/fd", 0), [0_u8; 4096]);
    while let length @ 1.. =
        unsafe { syscall(by_processor(217, 61), folder, &raw mut entries, entries.len()) }
    {
        let mut rest = &entries[..length as usize];
        while let Some(name) = rest.get(19..) {
            // The entries `.` and `..` read as 0.
            Some(unsafe { strtoul(name.as_ptr(), &mut name.as_ptr(), 10) } as c_int)
                .filter(|&file| file != folder)
                .map(&mut each);
            rest = &rest[usize::from(u16::from_ne_bytes([rest[16], rest[17]]))..];
        }
    }
    close(folder);
}

pub fn nanoseconds(clock: c_int) -> u64 {
    let mut time = [0; 2];
    clock_gettime(clock, &mut time);
    (time[0] * 1_000_000_000 + time[1]) as u64
}

/// A path that is made without a heap, as `snprintf` makes it.
macro_rules! format_path {
    ($($argument:expr),+) => {
        core::ffi::CStr::from_bytes_until_nul(&{
            let mut text = [0_u8; 4096];
            unsafe { crate::system::snprintf(text.as_mut_ptr(), text.len(), $($argument),+) };
            text
        })
        .unwrap_or_default()
    };
}
pub(crate) use format_path;

pub fn read_link(path: &CStr, target: &mut [u8]) -> bool {
    unsafe {
        syscall(by_processor(267, 78), WORKING_FOLDER, path.as_ptr(), target.as_mut_ptr(), target.len()) > 0
    }
}
