//! Work on files. The library replaces the C library's functions for it, so this makes the system calls itself.

use core::ffi::{CStr, c_int};

use crate::c::{self, AT_FDCWD, CText, PATH_MAX};
use crate::protocol::{self, Answer, EventKind};

/// The descriptor is well above those that a program or a script picks. It is negative after a failure.
pub fn open(path: &CStr, flags: c_int) -> c_int {
    // SAFETY: the path is a C string.
    let low =
        unsafe { c::syscall(c::SYS_openat, AT_FDCWD, path.as_ptr(), flags | c::O_NOCTTY, 0o666) } as c_int;
    assert!(low >= 0 || !is_starved());
    let high = control(low, c::F_DUPFD_CLOEXEC, 100);
    c::close(low);
    high
}

/// `fcntl`, for a command that takes a number.
pub fn control(file: c_int, command: c_int, value: c_int) -> c_int {
    // SAFETY: no pointer is passed.
    unsafe { c::fcntl(file, command, value) }
}

/// Whether the last call failed for want of memory or of descriptors. The plain job might have had enough, so
/// the compiler must not act on such an answer.
pub fn is_starved() -> bool {
    matches!(c::__errno_location().get(), c::ENOMEM | c::ENFILE | c::EMFILE)
}

/// Says whether `file` was open, and now has the other number.
pub fn renumber(file: c_int, number: c_int) -> bool {
    c::dup2(file, number) >= 0 && c::close(file) == 0
}

/// A copy of a regular file that is in no file system, and so keeps no mount busy.
pub fn copy_to_memory(file: c_int) -> c_int {
    // SAFETY: the name is a C string.
    let copy = unsafe { c::syscall(c::SYS_memfd_create, c"splitcc".as_ptr(), 0) } as c_int;
    let mut offset = 0;
    loop {
        match c::sendfile(copy, file, &mut offset, 1 << 30) {
            0 => return copy,
            count => assert!(count > 0),
        }
    }
}

/// An empty path stands for `folder` itself, which may be any open file.
pub fn status(kind: EventKind, folder: c_int, path: &CStr) -> Option<c::statx> {
    let mut flags = if kind == EventKind::Lstat { c::AT_SYMLINK_NOFOLLOW } else { 0 };
    if path.is_empty() && folder != AT_FDCWD {
        flags |= c::AT_EMPTY_PATH;
    }
    let mut status = c::statx::default();
    // SAFETY: the path is a C string, and the call only fills in `status`.
    let result = unsafe {
        c::syscall(c::SYS_statx, folder, path.as_ptr(), flags, c::STATX_BASIC_STATS, &raw mut status)
    };
    (result == 0).then_some(status)
}

pub fn answer(kind: EventKind, folder: c_int, path: &CStr) -> Answer {
    let Some(status) = status(kind, folder, path) else { return Answer::default() };
    let device = u64::from(status.stx_dev_major) | u64::from(status.stx_dev_minor) << 32;
    let times = [status.stx_mtime, status.stx_ctime]
        .map(|time| time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into()));
    Answer::new(kind, status.stx_mode.into(), (device, status.stx_ino), status.stx_size, times)
}

pub fn answer_for_open(file: c_int) -> Answer {
    answer(EventKind::Stat, file, c"")
}

pub fn digest_of_contents(file: c_int) -> u64 {
    let mut piece = [0_u8; protocol::PIECE];
    let mut digest = 0;
    let mut offset = 0;
    // SAFETY: the call writes no more than `piece` holds.
    while let count @ 1.. = unsafe { c::pread(file, piece.as_mut_ptr().cast(), piece.len(), offset) } {
        digest = protocol::digest(digest, &piece[..count as usize]);
        offset += count as usize;
    }
    digest
}

/// Says whether all the bytes were written.
pub fn write(file: c_int, bytes: &[u8]) -> bool {
    // SAFETY: the call reads no more than `bytes` holds.
    unsafe { c::write(file, bytes.as_ptr().cast(), bytes.len()) == bytes.len() as isize }
}

/// Calls `each` with the number of each open descriptor.
pub fn for_each_open(mut each: impl FnMut(c_int)) {
    /// The offsets of two fields of a `linux_dirent64`.
    const D_RECLEN: usize = 16;
    const D_NAME: usize = 19;
    let folder = open(c"/proc/self/fd", c::O_RDONLY);
    let mut entries = [0_u8; 4096];
    // SAFETY: the call writes no more than `entries` holds.
    while let length @ 1.. = unsafe { c::syscall(c::SYS_getdents64, folder, &raw mut entries, entries.len()) }
    {
        let mut rest = &entries[..length as usize];
        while let Some(name) = rest.get(D_NAME..).and_then(|name| CStr::from_bytes_until_nul(name).ok()) {
            match name.to_str().map(str::parse) {
                Ok(Ok(file)) if file != folder => each(file),
                _ => {}
            }
            rest = &rest[usize::from(u16::from_ne_bytes([rest[D_RECLEN], rest[D_RECLEN + 1]]))..];
        }
    }
    c::close(folder);
}

/// The path of an open file, with its links resolved.
pub fn real_path(file: c_int, buffer: &mut [u8; PATH_MAX + 1]) -> Option<&CStr> {
    let link = CText::format(format_args!("/proc/self/fd/{file}"));
    // SAFETY: the link's path is a C string, and the call writes less than `buffer` holds.
    let length =
        unsafe { c::syscall(c::SYS_readlinkat, AT_FDCWD, link.as_ptr(), buffer.as_mut_ptr(), PATH_MAX) };
    CStr::from_bytes_until_nul(buffer).ok().filter(|_| length > 0)
}
