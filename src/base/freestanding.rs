//! The part of Linux and its C library that the two preloaded libraries use. They have no dependencies, so they
//! cannot use the `libc` crate. The names are C's, and a test checks each constant and layout against that crate.

// Each library uses its own part.
#![allow(dead_code, non_camel_case_types, non_upper_case_globals)]

use core::cell::Cell;
use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::fmt;

const fn by_processor(x86_64: c_long, aarch64: c_long) -> c_long {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr),+ $(,)? })+) => {
        $($(pub const $name: $type = $value;)+)+

        #[test]
        fn each_constant_is_that_of_libc() {
            $($(assert_eq!($name as i64, libc::$name as i64, stringify!($name));)+)+
        }
    };
}

constants! {
    c_int {
        O_RDONLY = 0, O_WRONLY = 0o1, O_RDWR = 0o2, O_ACCMODE = 0o3, O_NOCTTY = 0o400, O_APPEND = 0o2000,
        O_NONBLOCK = 0o4000, O_ASYNC = 0o20000, O_CLOEXEC = 0o2000000, O_PATH = 0o10000000,
        AT_FDCWD = -100, AT_SYMLINK_NOFOLLOW = 0x100, AT_EMPTY_PATH = 0x1000, X_OK = 1, SEEK_SET = 0, SEEK_CUR = 1,
        F_GETFL = 3, F_SETFL = 4, F_SETOWN = 8, F_DUPFD_CLOEXEC = 1030,
        PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 2, MAP_ANONYMOUS = 0x20,
        SIGKILL = 9, SIGSEGV = 11, SIGCHLD = 17, SIG_BLOCK = 0, SIG_SETMASK = 2, SA_SIGINFO = 4, SA_NODEFER = 0x4000_0000,
        ENOMEM = 12, ENFILE = 23, EMFILE = 24, CLOCK_PROCESS_CPUTIME_ID = 2, CLOCK_BOOTTIME = 7, STATX_BASIC_STATS = 0x7ff,
    }
    c_long {
        SYS_mmap = by_processor(9, 222), SYS_openat = by_processor(257, 56), SYS_statx = by_processor(332, 291),
        SYS_getdents64 = by_processor(217, 61), SYS_readlinkat = by_processor(267, 78),
        SYS_memfd_create = by_processor(319, 279), SYS_faccessat = by_processor(269, 48), SYS_read = by_processor(0, 63),
        SYS_close = by_processor(3, 57),
    }
    u64 { AT_BASE = 7, AT_EXECFN = 31 }
    isize { RTLD_NEXT = -1 }
    usize { SIG_IGN = 1, MAP_FAILED = usize::MAX, PATH_MAX = 4096 }
}

/// The `libc` crate lacks this one.
pub const F_SETSIG: c_int = 10;

pub type sigset_t = [u64; 16];

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct sigaction {
    pub sa_sigaction: usize,
    pub sa_mask: sigset_t,
    pub sa_flags: c_int,
    pub sa_restorer: usize,
}

/// As a signal from `sigqueue` fills it in.
#[repr(C)]
#[derive(Default)]
pub struct siginfo_t {
    _header: [c_int; 4],
    pub si_pid: c_int,
    pub si_uid: u32,
    pub si_int: c_int,
    _rest: [c_int; 25],
}

/// The start of a `siginfo_t`, as a segmentation fault fills it in.
#[repr(C)]
pub struct fault_siginfo_t {
    _header: [c_int; 4],
    pub si_addr: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct timespec {
    pub tv_sec: i64,
    pub tv_nsec: i64,
}

/// The start of a `struct stat`. These fields have the same places on both processors.
#[repr(C)]
pub struct stat {
    pub st_dev: u64,
    pub st_ino: u64,
    _mode_and_owner: [u64; 4],
    pub st_size: u64,
    _blocks_and_access_time: [u64; 4],
    pub st_mtime: i64,
    pub st_mtime_nsec: i64,
}

#[repr(C)]
#[derive(Default)]
pub struct statx_timestamp {
    pub tv_sec: i64,
    pub tv_nsec: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct statx {
    _mask_and_attributes: [u64; 2],
    pub stx_nlink: u32,
    _owner: [u32; 2],
    pub stx_mode: u16,
    pub stx_ino: u64,
    pub stx_size: u64,
    _blocks_and_other_times: [u64; 6],
    pub stx_ctime: statx_timestamp,
    pub stx_mtime: statx_timestamp,
    _special_device: [u32; 2],
    pub stx_dev_major: u32,
    pub stx_dev_minor: u32,
    _rest: [u64; 14],
}

#[repr(C)]
pub struct Dl_info {
    pub dli_fname: *const c_char,
    pub rest: [usize; 3],
}

unsafe extern "C" {
    pub static environ: *const *const c_char;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn dlsym(handle: isize, name: *const c_char) -> usize;
    pub fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    pub fn canonicalize_file_name(path: *const c_char) -> *mut c_char;
    pub fn pread(file: c_int, bytes: *mut c_void, count: usize, offset: usize) -> isize;
    pub fn write(file: c_int, bytes: *const c_void, count: usize) -> isize;
    pub fn mprotect(start: usize, length: usize, protection: c_int) -> c_int;
    pub fn sigaction(signal: c_int, new: &sigaction, old: Option<&mut sigaction>) -> c_int;
    pub fn chdir(path: *const c_char) -> c_int;
    pub fn munmap(start: usize, length: usize) -> c_int;
    pub safe fn dladdr(address: usize, info: &mut Dl_info) -> c_int;
    pub safe fn getauxval(kind: u64) -> usize;
    pub fn fcntl(file: c_int, command: c_int, ...) -> c_int;
    pub safe fn sigprocmask(how: c_int, new: &sigset_t, old: Option<&mut sigset_t>) -> c_int;
    pub safe fn sigtimedwait(set: &sigset_t, info: &mut siginfo_t, timeout: &timespec) -> c_int;
    pub safe fn __errno_location() -> &'static Cell<c_int>;
    pub safe fn clock_gettime(clock: c_int, time: &mut timespec) -> c_int;
    pub safe fn sendfile(to: c_int, from: c_int, offset: &mut i64, count: usize) -> isize;
    pub safe fn lseek(file: c_int, offset: i64, whence: c_int) -> i64;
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

/// A null pointer reads as an empty string.
///
/// # Safety
/// `text` must be null, or point to a C string that lasts as long as the result is used.
pub unsafe fn string<'a>(text: *const c_char) -> &'a CStr {
    // SAFETY: the caller's promise is the same.
    if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }
}

/// The pointers in a list such as `argv`. A null pointer reads as an empty list.
///
/// # Safety
/// `list` must be null, or point to pointers that end in a null one and last as long as the result is used.
pub unsafe fn pointers<'a>(list: *const *const c_char) -> &'a [*const c_char] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: the caller promises that every pointer up to the null one can be read.
    unsafe {
        let length = (0..).take_while(|&index| !(*list.add(index)).is_null()).count();
        core::slice::from_raw_parts(list, length)
    }
}

/// A variable of this process. Unlike `getenv`, which a library may replace, this reads the list itself.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: `environ` is such a list, and the C library never frees the strings in it.
    unsafe { variable_among(pointers(environ), name) }
}

/// # Safety
/// Each of the `entries` must be a C string that lasts as long as the result is used.
pub unsafe fn variable_among<'a>(entries: &[*const c_char], name: &CStr) -> Option<&'a CStr> {
    entries.iter().find_map(|&entry| {
        // SAFETY: the caller's promise is the same.
        let entry = unsafe { string(entry) }.to_bytes_with_nul();
        CStr::from_bytes_with_nul(entry.strip_prefix(name.to_bytes())?.strip_prefix(b"=")?).ok()
    })
}

/// Maps a file, or fresh memory, at an address that the kernel picks.
pub fn map(length: usize, protection: c_int, flags: c_int, file: c_int, offset: usize) -> usize {
    // SAFETY: with no address given, no existing mapping is replaced.
    unsafe { syscall(SYS_mmap, 0_usize, length, protection, flags, file, offset) as usize }
}

pub fn is_executable(path: &CStr) -> bool {
    // SAFETY: the path is a C string.
    unsafe { syscall(SYS_faccessat, AT_FDCWD, path.as_ptr(), X_OK) == 0 }
}

/// `None` unless the file can be read, and is that long.
pub fn first_bytes<const COUNT: usize>(path: &CStr) -> Option<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    // SAFETY: the path is a C string, and the read writes no more than `bytes` holds.
    let count = unsafe {
        let file = syscall(SYS_openat, AT_FDCWD, path.as_ptr(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        let count = syscall(SYS_read, file, &raw mut bytes, COUNT);
        syscall(SYS_close, file);
        count
    };
    (count == COUNT as c_long).then_some(bytes)
}

/// A short C string that needs no heap.
#[derive(Clone, Copy)]
pub struct CText([u8; 1024]);

impl CText {
    pub const fn new() -> Self {
        Self([0; 1024])
    }

    /// `None` if the parts do not fit.
    pub fn of(parts: &[&[u8]]) -> Option<Self> {
        let mut text = Self::new();
        let mut free = &mut text.0[..1023];
        for part in parts {
            free.split_off_mut(..part.len())?.copy_from_slice(part);
        }
        Some(text)
    }

    /// A text that does not fit ends the process.
    pub fn format(arguments: fmt::Arguments) -> Self {
        let mut text = Self::new();
        assert!(fmt::write(&mut text, arguments).is_ok());
        text
    }
}

impl core::ops::Deref for CText {
    type Target = CStr;

    fn deref(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

impl fmt::Write for CText {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        *self = Self::of(&[self.to_bytes(), more.as_bytes()]).ok_or(fmt::Error)?;
        Ok(())
    }
}

/// A static variable of a library.
pub struct Global<T>(pub Cell<T>);

// SAFETY: the libraries change these only as they start, or while the process has a single thread.
unsafe impl<T> Sync for Global<T> {}

impl<T: Copy> Global<T> {
    pub const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }

    pub fn get(&self) -> T {
        self.0.get()
    }

    pub fn set(&self, value: T) {
        self.0.set(value);
    }
}
