//! All that splitcc and the library inside the compiler say to each other. Both are built with this file.

use core::ffi::CStr;

/// Holds the path of the request that a job starts with.
pub const REQUEST_VARIABLE: &CStr = c"SPLITCC_REQUEST";
/// Asks a paused job for a copy. Its value is the descriptor of a request in the sender. Only the job's own
/// user can send it a signal, so nobody else can reach the job.
pub const RESUME_SIGNAL: i32 = 40;
/// A job has its folder of temporary files open under one number, so their names are the same in each run.
pub const FOLDER: &str = "/proc/self/fd/237";
/// A job writes this among its messages where it pauses.
pub const PAUSE_MARK: &[u8] = b"\0paused\n";

/// The padding after a preamble is spaces, and then this. A table of the source's lines would end in its offsets.
pub const PADDING_END: &[u8; 4] = b"\n\n\n\n";

/// A request is these numbers, of 64 bits each, and then the texts that they point at.
#[derive(Clone, Copy)]
pub enum Field {
    /// The id of the splitcc that asks. The next five are descriptors of that process.
    Owner,
    Log,
    Stdout,
    Stderr,
    /// A pipe that is closed when the owner ends, or has no more use for the job.
    Lifeline,
    Folder,
    IdleSeconds,
    /// The size that the compiler is told the source has. It is 0 for a job that only records.
    Room,
    PreambleLength,
    TextLength,
    Modified,
    /// The source's text.
    Text,
    SourcePath,
    /// The path of a header before which the job pauses too.
    PauseBefore,
    /// A paused job stays only while there is a file at this path, with the job's id added.
    Listing,
    /// The text's MD5 in hex, and then each hash that a release of LLVM may take of those digits, in 32 bits.
    Checksum,
    /// The same for the preamble, padded to fill the room. It stays the last field.
    PaddedChecksum,
}

/// An event in the log is these numbers, of 64 bits each, and then a name: its kind, a number, the processor
/// time in nanoseconds, an [`Answer`], and the name's length.
pub const EVENT_WORDS: usize = 10;

/// The kinds of event. The first five are questions, whose name is a path or a variable's.
pub mod event {
    pub const LOOK: u64 = 0;
    /// A look that does not follow a last link.
    pub const LOOK_AT_LINK: u64 = 1;
    pub const READ: u64 = 2;
    pub const LIST: u64 = 3;
    pub const VARIABLE: u64 = 4;
    pub const WRITE: u64 = 5;
    pub const CLOCK: u64 = 6;
    /// The file changed while the job asked about it.
    pub const CHANGING: u64 = 7;
    pub const SOURCE_OPENED: u64 = 8;
    pub const SOURCE_MAPPED: u64 = 9;
    /// The job has been given the source's real text.
    pub const MENDED: u64 = 10;
    /// Its name is the reason.
    pub const CANNOT_PAUSE: u64 = 11;
    /// The number of each of the next two is a process id.
    pub const STARTED: u64 = 12;
    pub const PAUSED: u64 = 13;
    /// Its number is the exit status.
    pub const EXITED: u64 = 14;
}

/// What is at a path: its type, its inode, its size, its two times of change in one, its device, and a
/// [`digest`] of what was read. All are 0 where there is nothing.
pub type Answer = [u64; 6];
pub const REGULAR_FILE: u64 = 0o10;
pub const FOLDER_FILE: u64 = 0o04;

/// A folder's size and times count only where it is listed. The times are in nanoseconds.
pub fn answer(kind: u64, mode: u32, (device, inode): (u64, u64), size: u64, times: [i64; 2]) -> Answer {
    let file_type = u64::from(mode >> 12);
    let times = digest(digest(0, &times[0].to_le_bytes()), &times[1].to_le_bytes());
    let counts = u64::from(file_type != FOLDER_FILE || kind == event::LIST);
    [file_type, inode, size * counts, times * counts, device, 0]
}

/// A file's digest is taken in pieces of this size.
pub const PIECE: usize = 16 << 10;

/// Adds bytes to a digest. It only has to notice an edit that left a file's size and times as they were.
pub fn digest(start: u64, bytes: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (words, rest) = bytes.as_chunks();
    let state = words
        .iter()
        .fold(mix(start, !(bytes.len() as u64)), |state, &word| mix(state, u64::from_le_bytes(word)));
    rest.iter().fold(state, |state, &byte| mix(state, byte.into()))
}
