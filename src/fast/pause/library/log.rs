//! The log, in which a job tells splitcc what it asked, what the answers were, and what became of it.

use core::ffi::{CStr, c_int};

use crate::c::{self, Global, PATH_MAX};
use crate::protocol::{Answer, EventHeader, EventKind, Message};
use crate::{request, system_calls};

static LOG: Global<Option<c_int>> = Global::new(None);

pub fn open() {
    LOG.set(Some(request::open(request::get().log, c::O_WRONLY | c::O_APPEND)).filter(|&file| file >= 0));
    note(EventKind::Started, c::getpid(), c"");
}

pub fn is_open() -> bool {
    LOG.get().is_some()
}

pub fn close() {
    if let Some(file) = LOG.0.take() {
        c::close(file);
    }
}

pub fn note(kind: EventKind, number: c_int, name: &CStr) {
    write(kind, number, Answer::default(), name);
}

pub fn note_answer(kind: EventKind, answer: Answer, name: &CStr) {
    write(kind, 0, answer, name);
}

/// An event is one write, so that threads and processes need no lock. One that is lost ends the job.
fn write(kind: EventKind, number: c_int, answer: Answer, name: &CStr) {
    const HEADER: usize = size_of::<EventHeader>();
    let Some(log) = LOG.get() else { return };
    let mut time = c::timespec::default();
    if matches!(kind, EventKind::Paused | EventKind::Exited) {
        c::clock_gettime(c::CLOCK_PROCESS_CPUTIME_ID, &mut time);
    }
    let nanoseconds = (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64;
    let name_length = name.count_bytes().min(PATH_MAX);
    let header = EventHeader { kind: kind as u64, number: number as u64, nanoseconds, answer, name_length };

    let mut event = [0; HEADER + PATH_MAX];
    event[..HEADER].copy_from_slice(header.as_bytes());
    event[HEADER..][..name_length].copy_from_slice(&name.to_bytes()[..name_length]);
    assert!(system_calls::write(log, &event[..HEADER + name_length]));
}
