//! Shows the compiler a padded source of which it can read only the start.
//!
//! The compiler is told that the source is long enough for any edit, and maps it. It gets the start and then
//! padding, placed so that the start ends where a page ends. The pages that an edit could change are unreadable,
//! and the job pauses when it first touches them. Each copy gets the new text, padded to the same size.
//!
//! With DWARF 5 the compiler first takes the source's checksum, and that one pass is let through. splitcc uses
//! a result only if this checksum is in it, which proves what the pass was for.

use core::ffi::{CStr, c_int};
use core::ops::Range;

use crate::c::{self, Global, PROT_NONE, PROT_READ, PROT_WRITE};
use crate::protocol::{self, EventKind, FIXED_TAIL, FOLDER};
use crate::{fork_server, log, request};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unopened,
    Open(c_int),
    AwaitingChecksum,
    /// Only one page of the fixed tail is unreadable, to tell when the pass has left the other pages behind.
    TakingChecksum,
    Guarded,
    TextGiven,
}

static STAGE: Global<Stage> = Global::new(Stage::Unopened);
/// The address of the text.
static START: Global<usize> = Global::new(0);
static COMPILERS_HANDLER: Global<Option<c::sigaction>> = Global::new(None);
/// LLVM asks for a file's status right after it opens it. This is that file, if it has a made-up inode.
static LAST_OPENED: Global<Option<(c_int, u64)>> = Global::new(None);

/// No real file has these. The time is older than any file's, so `#pragma GCC dependency` warns, which splitcc sees.
const MADE_UP_DEVICE: u64 = u64::MAX - 7;
const SOURCE_INODE: u64 = 1;
pub const MADE_UP_TIME: i64 = -1_000_003;

pub fn is_guarded() -> bool {
    STAGE.get() == Stage::Guarded
}

pub fn may_still_pause() -> bool {
    request::get().room > 0 && STAGE.get() != Stage::TextGiven
}

/// clang knows a file by its inode. The source and the temporary files may be gone when a copy resumes, and
/// another file may have their inode by then. So they get made-up ones.
pub fn made_up_inode(path: &CStr) -> Option<u64> {
    let request = request::get();
    let is_unmapped = matches!(STAGE.get(), Stage::Unopened | Stage::Open(_));
    match path.to_bytes() {
        _ if request.room == 0 => None,
        path if is_unmapped && path == request::bytes(request.source_path) => Some(SOURCE_INODE),
        path => path.starts_with(FOLDER.as_bytes()).then(|| protocol::digest(0, path)),
    }
}

/// Notes that the compiler has opened a file for reading, and says whether that is its source.
pub fn note_opened(path: &CStr, file: c_int) -> bool {
    let inode = made_up_inode(path);
    if inode.is_some() || LAST_OPENED.get().is_some() {
        LAST_OPENED.set(inode.map(|inode| (file, inode)));
    }
    if inode == Some(SOURCE_INODE) {
        STAGE.set(Stage::Open(file));
    }
    inode == Some(SOURCE_INODE)
}

pub fn made_up_inode_of_open(file: c_int) -> Option<u64> {
    LAST_OPENED.get().filter(|last| last.0 == file).map(|last| last.1)
}

pub fn disguise(status: &mut c::stat, inode: u64) {
    status.st_dev = MADE_UP_DEVICE;
    status.st_ino = inode;
    if inode == SOURCE_INODE {
        status.st_size = request::get().room as u64;
        status.st_mtime = MADE_UP_TIME;
        status.st_mtime_nsec = 0;
    }
}

/// The address of the padded text, if it is the source that the compiler wants to map.
pub fn map(file: c_int, length: usize) -> Option<usize> {
    let request = request::get();
    if STAGE.get() != Stage::Open(file) || length != request.room {
        return None;
    }
    let page = page_size();
    let memory = c::map(length + 2 * page, PROT_READ | PROT_WRITE, c::MAP_PRIVATE | c::MAP_ANONYMOUS, -1, 0);
    assert!(memory != c::MAP_FAILED);
    START.set(memory + page - request.readable % page);
    show(&request::bytes(request.text)[..request.readable]);

    let sa_sigaction = on_fault as *const () as usize;
    let own = c::sigaction { sa_sigaction, sa_flags: c::SA_SIGINFO | c::SA_NODEFER, ..Default::default() };
    COMPILERS_HANDLER.set(Some(set_fault_handler(&own)));
    protect(editable_pages(), PROT_NONE);
    STAGE.set(if request.takes_checksum == 1 { Stage::AwaitingChecksum } else { Stage::Guarded });
    LAST_OPENED.set(None);
    log::note(EventKind::SourceMapped, 0, c"");
    Some(START.get())
}

fn show(text: &[u8]) {
    // SAFETY: this is the library's own mapping, and the compiler's one thread is waiting for the library.
    protocol::pad(text, unsafe {
        core::slice::from_raw_parts_mut(START.get() as *mut u8, request::get().room)
    });
}

fn page_size() -> usize {
    c::getpagesize() as usize
}

fn editable_pages() -> Range<usize> {
    let request = request::get();
    START.get() + request.readable..(START.get() + request.room - FIXED_TAIL).next_multiple_of(page_size())
}

fn protect(pages: Range<usize>, protection: c_int) {
    // SAFETY: the pages are in the library's own mapping.
    assert!(unsafe { c::mprotect(pages.start, pages.len(), protection) } == 0);
}

/// Returns the handler that it replaces.
fn set_fault_handler(handler: &c::sigaction) -> c::sigaction {
    let mut replaced = c::sigaction::default();
    // SAFETY: the handler is `on_fault`, or the one that the compiler had set.
    unsafe { c::sigaction(c::SIGSEGV, handler, Some(&mut replaced)) };
    replaced
}

/// When this returns, the processor repeats the access that faulted.
extern "C" fn on_fault(_: c_int, fault: &c::fault_siginfo_t) {
    let error = c::__errno_location().get();
    let editable = editable_pages();
    // MD5 reads the words of a block in any order, so this page is not next to the others.
    let later_page = editable.end + page_size()..editable.end + 2 * page_size();
    match STAGE.get() {
        Stage::AwaitingChecksum if editable.contains(&fault.si_addr) => {
            protect(editable, PROT_READ);
            protect(later_page, PROT_NONE);
            STAGE.set(Stage::TakingChecksum);
        }
        Stage::TakingChecksum if later_page.contains(&fault.si_addr) => {
            protect(later_page, PROT_READ | PROT_WRITE);
            protect(editable, PROT_NONE);
            STAGE.set(Stage::Guarded);
        }
        stage => {
            // Any other fault then happens again, for the compiler's own handler.
            set_fault_handler(&COMPILERS_HANDLER.get().unwrap_or_default());
            if stage == Stage::Guarded && editable.contains(&fault.si_addr) {
                fork_server::pause();
                protect(editable, PROT_READ | PROT_WRITE);
                show(request::bytes(request::get().text));
                STAGE.set(Stage::TextGiven);
                log::note(EventKind::TextGiven, 0, c"");
            }
        }
    }
    c::__errno_location().set(error);
}
