//! Leaves a paused copy of the job behind, and makes a copy of that for each request.

use core::ffi::{CStr, c_int};

use crate::c::{self, AT_FDCWD, CText, Global};
use crate::protocol::{Answer, EventKind, FOLDER_DESCRIPTOR, PAUSE_MARK, RESUME_SIGNAL};
use crate::{log, request, system_calls};

/// A file that the job has opened for writing. Each copy opens its own.
#[derive(Clone, Copy)]
struct Output {
    /// `None` once the job is known to have closed it.
    file: Option<c_int>,
    flags: c_int,
    /// As it was when it was opened.
    answer: Answer,
    path: CText,
}

impl Output {
    /// Whether the answer is for this file, and the job has not written to it yet.
    fn is_untouched(&self, now: Answer) -> bool {
        (now.inode, now.size) == (self.answer.inode, self.answer.size)
    }
}

static OUTPUTS: Global<[Option<Output>; 4]> = Global::new([None; 4]);
static HAS_OTHER_OUTPUTS: Global<bool> = Global::new(false);
static LIFELINE: Global<c_int> = Global::new(-1);
/// This run has paused before the header that its request names.
static IS_PAST_HEADER: Global<bool> = Global::new(false);

/// Says whether the files that a job needs in order to pause could be opened.
pub fn open_own_files() -> bool {
    let request = request::get();
    LIFELINE.set(request::open(request.lifeline, c::O_RDONLY | c::O_NONBLOCK));
    system_calls::renumber(request::open(request.folder, c::O_RDONLY), FOLDER_DESCRIPTOR)
}

pub fn note_writing(path: &CStr, flags: c_int, file: c_int) {
    let mut outputs = OUTPUTS.get();
    let answer = system_calls::answer_for_open(file);
    match (outputs.iter_mut().find(|place| place.is_none()), CText::of(&[path.to_bytes()])) {
        (Some(place), Some(path)) => *place = Some(Output { file: Some(file), flags, answer, path }),
        _ => HAS_OTHER_OUTPUTS.set(true),
    }
    OUTPUTS.set(outputs);
}

fn change_outputs(change: impl FnMut(&mut Output)) {
    let mut outputs = OUTPUTS.get();
    outputs.iter_mut().flatten().for_each(change);
    OUTPUTS.set(outputs);
}

/// Pauses if this is the header that the request names.
pub fn pause_before(path: &CStr) {
    if path.to_bytes() == request::bytes(request::get().pause_before) && !IS_PAST_HEADER.0.replace(true) {
        pause();
    }
}

fn obstacle() -> Option<&'static CStr> {
    // A folder has two links, and one more for each folder inside it.
    let threads =
        system_calls::status(EventKind::Stat, AT_FDCWD, c"/proc/self/task").map(|task| task.stx_nlink - 2);
    let is_written =
        |output: &Output| !output.is_untouched(system_calls::answer(EventKind::Stat, AT_FDCWD, &output.path));
    if threads != Some(1) {
        Some(c"the compiler has started threads")
    } else if HAS_OTHER_OUTPUTS.get() || OUTPUTS.get().iter().flatten().any(is_written) {
        Some(c"the compiler writes files while it reads the headers")
    } else {
        None
    }
}

/// Returns at once in the job itself, and later in each copy.
pub fn pause() {
    if let Some(reason) = obstacle() {
        return log::note(EventKind::CannotPause, 0, reason);
    }
    // After the fork the job goes on and writes to its outputs, so whatever depends on them is decided before it.
    change_outputs(|output| {
        output.file = output.file.filter(|&file| output.is_untouched(system_calls::answer_for_open(file)));
    });
    let mut requests = c::sigset_t::default();
    requests[0] = 1 << (RESUME_SIGNAL - 1);
    let mut usual_mask = c::sigset_t::default();
    c::sigprocmask(c::SIG_BLOCK, &requests, Some(&mut usual_mask));
    match c::fork() {
        0 => serve(&requests),
        -1 => log::note(EventKind::CannotPause, 0, c"the system has no room for another process"),
        paused => {
            log::note(EventKind::Paused, paused, c"");
            system_calls::write(2, PAUSE_MARK);
        }
    }
    c::sigprocmask(c::SIG_SETMASK, &usual_mask, None);
}

/// Lets go of all that belongs to the build: its terminal, its folder, its pipes and its files. A header that the
/// compiler has opened and not read yet, as after `__has_include`, is replaced by a copy in memory.
fn leave_the_build() {
    c::setsid();
    // SAFETY: the path is a C string.
    unsafe { c::chdir(c"/".as_ptr()) };
    log::close();
    system_calls::for_each_open(|file| {
        let is_read_only = system_calls::control(file, c::F_GETFL, 0) & c::O_ACCMODE == c::O_RDONLY;
        if file > 2 && is_read_only && system_calls::answer_for_open(file).is_regular_file() {
            let copy = system_calls::copy_to_memory(file);
            c::lseek(copy, c::lseek(file, 0, c::SEEK_CUR), c::SEEK_SET);
            assert!(system_calls::renumber(copy, file));
        } else if file != LIFELINE.get() {
            assert!(system_calls::renumber(system_calls::open(c"/dev/null", c::O_RDWR), file));
        }
    });
}

fn is_lifeline_cut() -> bool {
    // SAFETY: the call writes at most the one byte. Nothing is ever sent, so it finds either the end or nothing yet.
    unsafe { c::syscall(c::SYS_read, LIFELINE.get(), &mut 0_u8, 1_usize) == 0 }
}

fn is_listed() -> bool {
    let id = CText::format(format_args!("{}", c::getpid()));
    let path = CText::of(&[request::bytes(request::get().listing), id.to_bytes()]);
    path.is_some_and(|path| system_calls::answer(EventKind::Stat, AT_FDCWD, &path).exists())
}

fn seconds_since_boot() -> u64 {
    let mut time = c::timespec::default();
    c::clock_gettime(c::CLOCK_BOOTTIME, &mut time);
    time.tv_sec as u64
}

/// Returns only in a copy. Until then it waits for requests, for as long as splitcc lists it and uses it.
fn serve(requests: &c::sigset_t) {
    leave_the_build();
    let mut usual = c::sigaction::default();
    let ignore = c::sigaction { sa_sigaction: c::SIG_IGN, ..usual };
    // SAFETY: no handler is set. The kernel then collects each copy that ends.
    unsafe { c::sigaction(c::SIGCHLD, &ignore, Some(&mut usual)) };
    let mut last_use = seconds_since_boot();
    loop {
        let mut signal = c::siginfo_t::default();
        let is_asked =
            c::sigtimedwait(requests, &mut signal, &c::timespec { tv_sec: 1, tv_nsec: 0 }) == RESUME_SIGNAL;
        if is_asked && signal.si_uid == c::getuid() && c::fork() == 0 {
            // SAFETY: this is the handler that the compiler had.
            unsafe { c::sigaction(c::SIGCHLD, &usual, None) };
            return join_a_build(signal.si_pid, signal.si_int);
        } else if is_asked || !is_lifeline_cut() {
            last_use = seconds_since_boot();
        } else if seconds_since_boot() - last_use > request::get().idle_seconds || !is_listed() {
            c::_exit(0);
        }
    }
}

/// `descriptor` is the number under which the `owner` has its request open.
fn join_a_build(owner: c_int, descriptor: c_int) {
    c::close(LIFELINE.get());
    IS_PAST_HEADER.set(false);
    assert!(request::load(&CText::format(format_args!("/proc/{owner}/fd/{descriptor}"))) && open_own_files());

    // The kernel kills this copy when the pipe's other end is closed, however its owner ends.
    assert!(system_calls::control(LIFELINE.get(), c::F_SETOWN, c::getpid()) == 0);
    assert!(system_calls::control(LIFELINE.get(), c::F_SETSIG, c::SIGKILL) == 0);
    assert!(system_calls::control(LIFELINE.get(), c::F_SETFL, c::O_ASYNC | c::O_NONBLOCK) == 0);
    assert!(!is_lifeline_cut());

    let folder = system_calls::open(&CText::format(format_args!("/proc/{owner}/cwd")), c::O_PATH);
    assert!(c::fchdir(folder) == 0 && c::close(folder) == 0);
    let request = request::get();
    assert!(system_calls::renumber(request::open(request.stdout, c::O_WRONLY), 1));
    assert!(system_calls::renumber(request::open(request.stderr, c::O_WRONLY), 2));
    change_outputs(|output| {
        let file = system_calls::open(&output.path, output.flags);
        output.answer = system_calls::answer_for_open(file);
        assert!(
            output.file.map_or_else(|| c::close(file) == 0, |number| system_calls::renumber(file, number))
        );
    });
    log::open();
}
