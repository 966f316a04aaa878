//! All that is specific to Unix. Only Linux is tested.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub use std::os::unix::fs::symlink;

/// Where programs are looked for when PATH is not set.
pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn os_string(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

pub fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

/// # Safety
/// `argv` must point to `argc` C strings.
pub unsafe fn arguments(argc: c_int, argv: *const *const c_char) -> Vec<OsString> {
    let word = |index| {
        // SAFETY: the caller vouches for every index below `argc`.
        OsStr::from_bytes(unsafe { CStr::from_ptr(*argv.add(index)) }.to_bytes()).to_owned()
    };
    (0..usize::try_from(argc).unwrap_or(0)).map(word).collect()
}

/// Replaces this process, and returns only if it cannot. Unlike the standard library's, it leaves the
/// signal mask and ignored signals as they were inherited, and never falls back on a shell. An empty
/// value among the `variables` unsets its name.
pub fn exec(program: &Path, words: &[OsString], variables: &[(&str, OsString)]) -> io::Error {
    for (name, value) in variables {
        // SAFETY: no other thread is running by the time that splitcc hands over to another program.
        unsafe { if value.is_empty() { std::env::remove_var(name) } else { std::env::set_var(name, value) } };
    }
    let strings = || [program.as_os_str()].into_iter().chain(words.iter().map(OsString::as_os_str));
    let mut buffer = Vec::with_capacity(strings().map(|string| string.len() + 1).sum());
    for string in strings().map(OsStr::as_bytes) {
        if string.contains(&0) {
            return io::Error::new(io::ErrorKind::InvalidInput, "an argument holds a NUL byte");
        }
        buffer.extend(string);
        buffer.push(0);
    }
    let starts = buffer.split_inclusive(|&byte| byte == 0).map(|string| string.as_ptr().cast());
    let pointers: Vec<*const c_char> = starts.chain([std::ptr::null()]).collect();
    // SAFETY: each string and the list are terminated, and `buffer` outlives the call.
    unsafe { libc::execv(pointers[0], pointers[1..].as_ptr()) };
    io::Error::last_os_error()
}

/// A file with no name in any folder, which lasts through exec and goes when its last user ends.
/// Returns a path to it that any of this user's processes can open, a cache's server included.
pub fn nameless_file(contents: &[u8]) -> io::Result<PathBuf> {
    let mut file = memory_file()?;
    file.write_all(contents)?;
    // The copy stays open across exec. It is well above the standard streams, which may be closed.
    // SAFETY: `file` is open, and the new descriptor is never closed.
    let descriptor = check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, 10) })?;
    Ok(match fs::read_link("/proc/self") {
        Ok(process) => Path::new("/proc").join(process).join(format!("fd/{descriptor}")),
        Err(_) => format!("/dev/fd/{descriptor}").into(),
    })
}

/// The number under which this process has a file open.
pub fn descriptor(file: &File) -> u32 {
    file.as_raw_fd() as u32
}

#[cfg(target_os = "linux")]
pub fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and nothing else owns the descriptor that comes back.
    check(unsafe { libc::memfd_create(c"splitcc".as_ptr(), libc::MFD_CLOEXEC) })
        .map(|descriptor| unsafe { File::from_raw_fd(descriptor) })
}

#[cfg(not(target_os = "linux"))]
pub use tempfile::tempfile as memory_file;

pub(super) fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Opens for reading without waiting for a named pipe's writer.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FileFacts {
    pub is_regular: bool,
    pub is_folder: bool,
    pub is_executable: bool,
    pub is_world_writable: bool,
    pub is_another_users: bool,
    /// It has more than one hard link.
    pub has_other_names: bool,
    pub size: u64,
    /// The same for every name of one file.
    pub id: (u64, u64),
}

impl From<Metadata> for FileFacts {
    fn from(file: Metadata) -> Self {
        Self {
            is_regular: file.is_file(),
            is_folder: file.is_dir(),
            is_executable: file.mode() & 0o111 != 0,
            is_world_writable: file.mode() & 0o002 != 0,
            is_another_users: file.uid() != user(),
            has_other_names: file.nlink() > 1,
            size: file.len(),
            id: (file.dev(), file.ino()),
        }
    }
}

/// A text that changes whenever the file at `path` does, even if its modification time is put back.
pub fn stamp(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    Some(format!(
        "{} {} {}.{} {}.{}",
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    ))
}

/// A file's mode, its device as `statx` gives it with its inode, its size, and the nanoseconds at which its
/// contents and its facts last changed.
pub fn status(file: &Metadata) -> (u32, (u64, u64), u64, [i64; 2]) {
    let device = u64::from(libc::major(file.dev())) | u64::from(libc::minor(file.dev())) << 32;
    let times = [(file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec())];
    (
        file.mode(),
        (device, file.ino()),
        file.len(),
        times.map(|(whole, part)| whole.wrapping_mul(1_000_000_000).wrapping_add(part)),
    )
}

/// Makes a folder that only this user can look into.
pub fn make_own_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a folder and those above it. Whatever the umask, others cannot write to them.
pub fn make_private_folders(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o775).create(path)
}

/// Writes a new file that can be run.
pub fn write_program(path: &Path, contents: &[u8]) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(0o775).open(path)?.write_all(contents)
}

/// Whether this user may run a file, which a file system may forbid whatever the file's mode.
pub fn may_run(path: &Path) -> bool {
    // SAFETY: the path is a C string.
    std::ffi::CString::new(path.as_os_str().as_bytes())
        .is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0)
}

pub fn user() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// The permissions to ask for a new file, which the umask then narrows.
pub fn ordinary_permissions() -> fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o666)
}

/// A path to the running program.
pub fn this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Lets go of a mapped file's pages as it is read, so that a huge file does not stay resident. They are
/// read again if they are needed again.
pub struct PageReleaser<'a> {
    map: &'a memmap2::Mmap,
    passed: usize,
}

impl<'a> PageReleaser<'a> {
    pub fn new(map: &'a memmap2::Mmap) -> Self {
        Self { map, passed: 0 }
    }

    /// Notes that more bytes have been read, and returns the total.
    pub fn pass(&mut self, bytes: usize) -> usize {
        const EVERY: usize = 32 << 20;
        if (self.passed + bytes) / EVERY != self.passed / EVERY {
            // SAFETY: the map is shared and read-only, so its contents stay what the file has.
            let _ = unsafe { self.map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
        self.passed += bytes;
        self.passed
    }
}
