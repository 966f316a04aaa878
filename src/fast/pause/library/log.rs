//! The log, in which a job tells splitcc what it asked, what the answers were, and what became of it.

use core::ffi::{CStr, c_int};

use crate::protocol::{Answer, EVENT_WORDS, Field, REQUEST_VARIABLE, event};
use crate::{hooks, pause, request, system};

static mut LOG: Option<c_int> = None;

/// Says whether this process has a request. Other libraries may ask before this one's turn to start has
/// come, so the first call starts it.
pub fn is_on() -> bool {
    extern "C" fn note_exit(status: c_int, _: usize) {
        note(event::EXITED, status, c"");
    }
    if unsafe { LOG.is_none() } {
        unsafe { LOG = Some(-1) };
        if hooks::variable(REQUEST_VARIABLE).is_some_and(request::load) && pause::prepare() {
            open();
            unsafe { system::on_exit(note_exit, 0) };
            hooks::note_real_path(c"/proc/self/exe");
        }
    }
    unsafe { LOG >= Some(0) }
}

pub fn open() {
    unsafe { LOG = Some(request::open(Field::Log, system::WRITE_ONLY | system::APPEND)) };
    note(event::STARTED, system::getpid(), c"");
}

pub fn close() {
    unsafe { LOG.replace(-1).map(|file| system::close(file)) };
}

pub fn note(kind: u64, number: c_int, name: &CStr) {
    write(kind, number, Answer::default(), name);
}

/// An event is one write, so that threads and processes need no lock. One that is lost ends the job.
pub fn write(kind: u64, number: c_int, answer: Answer, name: &CStr) {
    const PROCESSOR_CLOCK: c_int = 2;
    #[repr(C)]
    struct Event([u64; EVENT_WORDS], [u8; 4096]);

    let Some(log @ 0..) = (unsafe { LOG }) else { return };
    let time = if kind == event::LOOK { 0 } else { system::nanoseconds(PROCESSOR_CLOCK) };
    let (length, [a, b, c, d, e, f]) = (name.count_bytes().min(4096), answer);
    let mut event = Event([kind, number as u64, time, a, b, c, d, e, f, length as u64], [0; 4096]);
    event.1[..length].copy_from_slice(&name.to_bytes()[..length]);
    let size = EVENT_WORDS * 8 + length;
    assert!(unsafe { system::write(log, (&raw const event).cast(), size) } == size as isize);
}
