//! All that is specific to Unix. Only Linux is tested.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, IntoRawFd};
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

/// Sets one of this process's variables. An empty value unsets it.
pub fn set_variable(name: &str, value: &OsStr) {
    // SAFETY: splitcc does this only before it starts threads for a command's jobs, or after those have ended.
    unsafe { if value.is_empty() { std::env::remove_var(name) } else { std::env::set_var(name, value) } };
}

/// Gives a child another `argv[0]` than its program's path.
pub fn set_first_word(command: &mut std::process::Command, word: &OsStr) {
    std::os::unix::process::CommandExt::arg0(command, word);
}

/// Replaces this process, and returns only if it cannot. Unlike the standard library's, it leaves the
/// signal mask and ignored signals as they were inherited, and never falls back on a shell. An empty
/// value among the `variables` unsets its name.
pub fn exec(program: &Path, words: &[OsString], variables: &[(&str, OsString)]) -> io::Error {
    variables.iter().for_each(|(name, value)| set_variable(name, value));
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
    let copy = rustix::io::fcntl_dupfd_cloexec(file, 10)?;
    rustix::io::fcntl_setfd(&copy, rustix::io::FdFlags::empty())?;
    let descriptor = copy.into_raw_fd();
    Ok(match fs::read_link("/proc/self") {
        Ok(process) => Path::new("/proc").join(process).join(format!("fd/{descriptor}")),
        Err(_) => format!("/dev/fd/{descriptor}").into(),
    })
}

/// The number under which this process has a file open.
pub fn descriptor(file: &File) -> u32 {
    file.as_raw_fd() as u32
}

pub fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create(c"splitcc", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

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
    let Status { inode, size, modified, changed, .. } = path.metadata().ok().as_ref().map(Status::of)?;
    Some(format!("{inode} {size} {modified} {changed}"))
}

/// A file's status, as `statx` gives it. The times are in nanoseconds.
pub struct Status {
    pub mode: u32,
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Status {
    pub fn of(file: &Metadata) -> Self {
        let nanoseconds = |whole: i64, part| whole.wrapping_mul(1_000_000_000).wrapping_add(part);
        Self {
            mode: file.mode(),
            device: u64::from(libc::major(file.dev())) | u64::from(libc::minor(file.dev())) << 32,
            inode: file.ino(),
            size: file.len(),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
        }
    }
}

/// Makes a folder that only this user can look into.
pub fn make_own_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a folder and those above it. Whatever the umask, others cannot write to them.
pub fn make_private_folders(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o775).create(path)
}

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The permissions to ask for a new file, which the umask then narrows.
pub fn ordinary_permissions() -> fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o666)
}

/// A path to the running program.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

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
