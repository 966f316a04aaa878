//! Shows the compiler a source of which it can read only the preamble.
//!
//! The compiler is told that the source is long enough for any edit, so it sets that much room aside and maps
//! the file. It gets the preamble and then spaces, placed so that the preamble ends where a page ends. The
//! later pages are then made unreadable, and the job pauses when it first touches them.

use core::ffi::{CStr, c_int};

use crate::protocol::{Field, PADDING_END, event};
use crate::system::{self, SignalAction};
use crate::{log, request};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unopened,
    Open(c_int),
    Mapped,
    Guarded,
}

static mut STAGE: Stage = Stage::Unopened;
/// The address of the text, and the room that the compiler has set aside for it.
static mut TEXT: (usize, usize) = (0, 0);
static mut GUARDED: Option<SignalAction> = None;

const SEGMENTATION_FAULT: c_int = 11;
const READ_AND_WRITE: c_int = 3;

fn stage() -> Stage {
    unsafe { STAGE }
}

fn is_source(path: &CStr) -> bool {
    request::number(Field::Room) > 0 && path == request::text(Field::SourcePath)
}

/// Says whether the compiler has just opened its source.
pub fn claim(path: &CStr, file: c_int) -> bool {
    let is_first = stage() == Stage::Unopened && is_source(path);
    if is_first {
        // clang knows a file by its inode. While this one stays open, no other file can be given its number.
        system::duplicate(file);
        unsafe { STAGE = Stage::Open(file) };
    }
    is_first
}

pub fn disguise(path: &CStr, facts: usize, result: usize) -> usize {
    disguise_if(matches!(stage(), Stage::Unopened | Stage::Open(_)) && is_source(path), facts, result)
}

pub fn disguise_open(file: c_int, facts: usize, result: usize) -> usize {
    disguise_if(stage() == Stage::Open(file), facts, result)
}

/// `facts` is the address of the `struct stat` that a call with this `result` has filled in.
fn disguise_if(is_source: bool, facts: usize, result: usize) -> usize {
    if is_source && result as c_int == 0 {
        let facts = unsafe { &mut *(facts as *mut [usize; 12]) };
        (facts[6], facts[11]) = (request::number(Field::Room), request::number(Field::Modified));
    }
    result
}

/// The address of the padded preamble, if it is the source that the compiler wants to map.
pub fn map(file: c_int, length: usize) -> Option<usize> {
    const PRIVATE_MEMORY: c_int = 0x22;
    (stage() == Stage::Open(file) && length == request::number(Field::Room)).then_some(())?;
    let (page, preamble) = (system::getpagesize() as usize, preamble().len());
    let memory = system::map(0, length + 2 * page, READ_AND_WRITE, PRIVATE_MEMORY, -1, 0);
    let start = Some(memory).filter(|&memory| memory != usize::MAX)? + page - preamble % page;
    let text = unsafe { core::slice::from_raw_parts_mut(start as *mut u8, length) };
    text[..preamble].copy_from_slice(self::preamble());
    text[preamble..].fill(b' ');
    text[length - PADDING_END.len()..].copy_from_slice(PADDING_END);
    unsafe { (STAGE, TEXT) = (Stage::Mapped, (start, length)) };
    log::note(event::SOURCE_MAPPED, 0, c"");
    Some(start)
}

fn preamble() -> &'static [u8] {
    request::bytes(Field::Text, request::number(Field::PreambleLength))
}

/// Protects the padding, but for this many pages at its end.
fn protect_padding(protection: c_int, pages_left: usize) {
    let ((start, room), page) = (unsafe { TEXT }, system::getpagesize() as usize);
    let length = (room - preamble().len()).next_multiple_of(page) - pages_left * page;
    assert!(unsafe { system::mprotect(start + preamble().len(), length, protection) } == 0);
}

/// Says whether the source is guarded. The compiler takes the source's checksum as soon as it has mapped it,
/// so the guard goes up at its next question.
pub fn guard() -> bool {
    const WITH_FACTS_AND_UNBLOCKED: c_int = 0x4000_0004;
    if stage() == Stage::Mapped {
        let handler = on_fault as *const () as usize;
        let own = SignalAction { handler, flags: WITH_FACTS_AND_UNBLOCKED, ..SignalAction::default() };
        let usual = unsafe { GUARDED.insert(SignalAction::default()) };
        unsafe { system::sigaction(SEGMENTATION_FAULT, &own, Some(usual)) };
    }
    if stage() == Stage::Mapped {
        unsafe { STAGE = Stage::Guarded };
        protect_padding(0, 0);
    }
    stage() == Stage::Guarded
}

/// After any other fault this only returns, and the fault happens again for the compiler's own handler.
extern "C" fn on_fault(_: c_int, fault: &[usize; 3]) {
    let (Some(usual), (start, room)) = (unsafe { (GUARDED.as_mut(), TEXT) }) else { return };
    unsafe { system::sigaction(SEGMENTATION_FAULT, usual, None) };
    if (start..=start + room).contains(&fault[2]) {
        log::note(event::CANNOT_PAUSE, 0, c"pausing is turned off");
        system::_exit(1);
    }
}
