//! All that splitcc and the library inside the compiler say to each other. Both are built with this file.

// Each side uses its own part.
#![allow(dead_code)]

use core::ffi::CStr;

/// Holds the path of the request that a job starts with.
pub const REQUEST_VARIABLE: &CStr = c"SPLITCC_REQUEST";
/// Asks a paused job for a copy. Its value is the descriptor of a request in the sender. Only the job's own
/// user can send it a signal, so nobody else can reach the job.
pub const RESUME_SIGNAL: i32 = 40;
/// A job has its folder of temporary files open under one number, so their names are the same in each run.
pub const FOLDER: &str = "/proc/self/fd/237";
pub const FOLDER_DESCRIPTOR: i32 = 237;
/// A job writes this among its messages where it pauses.
pub const PAUSE_MARK: &[u8] = b"\0paused\n";

/// No text reaches into the last bytes of its room, so those are the same in every run. They span four pages
/// of the largest size.
pub const FIXED_TAIL: usize = 4 << 16;
/// The padding ends in this many line breaks, so that a message about the end of the file has a telltale line number.
pub const PADDING_LINES: usize = 50_000;

/// Puts a text at the start of its room, and fills the rest with spaces and then line breaks.
pub fn pad(text: &[u8], room: &mut [u8]) {
    let (start, padding) = room.split_at_mut(text.len());
    let (spaces, lines) = padding.split_at_mut(padding.len() - PADDING_LINES);
    start.copy_from_slice(text);
    spaces.fill(b' ');
    lines.fill(b'\n');
}

/// A structure that travels as its bytes.
///
/// # Safety
/// It must be `repr(C)`, and made only of 64-bit integers.
pub unsafe trait Message: Copy {
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: such a structure has no padding.
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    fn from_start_of(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..size_of::<Self>())?;
        // SAFETY: there are enough bytes, and any of them make a valid value.
        Some(unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }
}

/// Where a text is in a request.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: usize,
    pub length: usize,
}

/// What a job is asked to do. The texts that it points at follow it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Request {
    /// The id of the splitcc that asks. The next five are descriptors of that process.
    pub owner: u64,
    pub log: u64,
    pub stdout: u64,
    pub stderr: u64,
    /// A pipe that is closed when the owner ends, or has no more use for the job.
    pub lifeline: u64,
    pub folder: u64,
    pub idle_seconds: u64,
    /// The size that the compiler is told the source has. It is 0 for a job that only records.
    pub room: usize,
    /// How much of the text the compiler may read before it pauses.
    pub readable: usize,
    /// It is 1 if the compiler starts by taking the source's checksum.
    pub takes_checksum: u64,
    pub text: Span,
    pub source_path: Span,
    /// The path of a header before which the job pauses too.
    pub pause_before: Span,
    /// A paused job stays only while there is a file at this path, with the job's id added.
    pub listing: Span,
}

// SAFETY: it is as the trait asks, since the library is built only for 64-bit processors.
unsafe impl Message for Request {}

/// The first five are questions, whose name is a path or a variable's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum EventKind {
    #[default]
    Stat,
    /// A `stat` that does not follow a last link.
    Lstat,
    Read,
    ListFolder,
    Variable,
    Write,
    Clock,
    /// The file changed while the job asked about it.
    Changing,
    SourceOpened,
    SourceMapped,
    /// The job has been given all of the source's text.
    TextGiven,
    /// The job has formatted the source's made-up time, as `__TIMESTAMP__` does.
    SourceTimeUsed,
    /// Its name is the reason.
    CannotPause,
    /// The number of each of the next two is a process id.
    Started,
    Paused,
    /// Its number is the exit status.
    Exited,
}

impl EventKind {
    pub fn from_code(code: u64) -> Option<Self> {
        use EventKind::*;
        let questions = [Stat, Lstat, Read, ListFolder, Variable, Write, Clock, Changing];
        let progress =
            [SourceOpened, SourceMapped, TextGiven, SourceTimeUsed, CannotPause, Started, Paused, Exited];
        questions.into_iter().chain(progress).find(|&kind| kind as u64 == code)
    }
}

/// An event in the log is this, and then its name.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct EventHeader {
    pub kind: u64,
    pub number: u64,
    /// The processor time so far.
    pub nanoseconds: u64,
    pub answer: Answer,
    pub name_length: usize,
}

// SAFETY: as for a request.
unsafe impl Message for EventHeader {}

/// What is at a path. All is 0 where there is nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Answer {
    /// The `S_IFMT` bits of its mode.
    pub file_type: u64,
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    /// A digest of the times at which its contents and its status last changed.
    pub times: u64,
    /// A [`digest`] of what was read, or of a variable's value.
    pub contents: u64,
}

const S_IFMT: u64 = 0o170_000;
const S_IFREG: u64 = 0o100_000;
const S_IFDIR: u64 = 0o040_000;

impl Answer {
    /// A folder's size and times count only where it is listed. The times are in nanoseconds.
    pub fn new(kind: EventKind, mode: u32, (device, inode): (u64, u64), size: u64, times: [i64; 2]) -> Self {
        let identity = Self { file_type: u64::from(mode) & S_IFMT, device, inode, ..Self::default() };
        if identity.is_folder() && kind != EventKind::ListFolder {
            return identity;
        }
        Self { size, times: digest(0, times.map(i64::to_le_bytes).as_flattened()), ..identity }
    }

    pub fn exists(&self) -> bool {
        self.file_type != 0
    }

    pub fn is_regular_file(&self) -> bool {
        self.file_type == S_IFREG
    }

    pub fn is_folder(&self) -> bool {
        self.file_type == S_IFDIR
    }
}

/// A file's digest is taken in pieces of this size.
pub const PIECE: usize = 16 << 10;

/// Adds bytes to a digest. It only has to notice an edit that left a file's size and times as they were.
pub fn digest(start: u64, bytes: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (words, rest) = bytes.as_chunks();
    let state = mix(start, !(bytes.len() as u64));
    let state = words.iter().fold(state, |state, &word| mix(state, u64::from_le_bytes(word)));
    rest.iter().fold(state, |state, &byte| mix(state, byte.into()))
}
