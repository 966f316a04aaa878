//! Leaves a paused copy of the job behind, and makes a copy of that for each request.

use core::ffi::{CStr, c_int};

use crate::protocol::{Answer, FOLDER, Field, PAUSE_MARK, RESUME_SIGNAL, event};
use crate::system::{self, SignalAction, SignalSet, format_path};
use crate::{log, request, source};

/// A file that the job has opened for writing. Each copy opens its own.
#[derive(Clone, Copy)]
struct Output {
    /// Negative once the job is known to have closed it.
    file: c_int,
    flags: c_int,
    /// As it was when it was opened.
    answer: Answer,
    path: [u8; 128],
}

impl Output {
    fn path(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.path).unwrap_or_default()
    }

    /// Whether this file is still as it was opened.
    fn is_at(&self, folder: c_int, path: &CStr) -> bool {
        system::answer(event::LOOK, folder, path)[..3] == self.answer[..3]
    }
}

/// The number that [`FOLDER`] ends in.
const FOLDER_DESCRIPTOR: c_int = 237;

static mut OUTPUTS: [Option<Output>; 4] = [None; 4];
/// The descriptors that came from the build, such as its pipes.
static mut INHERITED: [Option<c_int>; 256] = [None; 256];
static mut OBSTACLE: Option<&CStr> = None;
static mut LIFELINE: c_int = -1;
/// This run has paused before the header that its request names.
static mut IS_PAST_HEADER: bool = false;

/// Says whether the job can start.
pub fn prepare() -> bool {
    if request::number(Field::Room) == 0 {
        return true;
    }
    let mut places = unsafe { INHERITED.iter_mut() };
    system::open_files(|file| match places.next() {
        Some(place) => *place = Some(file).filter(|&file| file > 2 && file != FOLDER_DESCRIPTOR),
        None => unsafe { OBSTACLE = Some(c"the build has too many files open") },
    });
    open_own_files()
}

fn open_own_files() -> bool {
    const NEVER_WAIT: c_int = 0o4000;
    unsafe { LIFELINE = request::open(Field::Lifeline, NEVER_WAIT) };
    system::renumber(request::open(Field::Folder, 0), FOLDER_DESCRIPTOR)
}

/// A temporary file is gone by the next run. While it stays open, no other file can be given its inode.
pub fn note_reading(path: &CStr, file: c_int) {
    if path.to_bytes().starts_with(FOLDER.as_bytes()) {
        system::duplicate(file);
    }
}

pub fn note_writing(path: &CStr, flags: c_int, file: c_int) {
    let mut output = Output { file, flags, answer: system::answer(event::LOOK, file, c""), path: [0; 128] };
    match (
        unsafe { OUTPUTS.iter_mut().find(|place| place.is_none()) },
        output.path[..127].get_mut(..path.count_bytes()),
    ) {
        _ if file < 0 => {}
        (Some(place), Some(name)) => {
            name.copy_from_slice(path.to_bytes());
            *place = Some(output);
        }
        _ => unsafe { OBSTACLE = Some(c"the compiler writes files while it reads the headers") },
    }
}

fn outputs() -> impl Iterator<Item = &'static mut Output> {
    unsafe { OUTPUTS.iter_mut().flatten() }
}

pub fn before_question(path: &CStr) {
    if source::guard() && path == request::text(Field::PauseBefore) && !unsafe { IS_PAST_HEADER } {
        unsafe { IS_PAST_HEADER = true };
        pause();
    }
}

fn obstacle() -> Option<&'static CStr> {
    // A folder has two links, and one more for each folder inside it.
    let links =
        system::facts(event::LOOK, system::WORKING_FOLDER, c"/proc/self/task").map(|facts| facts[2] as u32);
    if links != Some(3) {
        Some(c"the compiler has started threads")
    } else if outputs().any(|output| !output.is_at(system::WORKING_FOLDER, output.path())) {
        Some(c"the compiler writes files while it reads the headers")
    } else {
        unsafe { OBSTACLE }
    }
}

/// Returns at once in the job itself, and later in each copy.
pub fn pause() {
    const BLOCK: c_int = 0;
    const SET: c_int = 2;
    if let Some(reason) = obstacle() {
        return log::note(event::CANNOT_PAUSE, 0, reason);
    }
    // After the fork the job goes on and writes to these, so whatever depends on them is decided before it.
    outputs().filter(|output| !output.is_at(output.file, c"")).for_each(|output| output.file = -1);
    let (mut requests, mut usual) = (SignalSet::default(), SignalSet::default());
    requests[0] = 1 << (RESUME_SIGNAL - 1);
    unsafe { system::sigprocmask(BLOCK, &requests, Some(&mut usual)) };
    match system::fork() {
        0 => serve(&requests),
        -1 => log::note(event::CANNOT_PAUSE, 0, c"the system has no room for another process"),
        paused => {
            log::note(event::PAUSED, paused, c"");
            unsafe { system::write(2, PAUSE_MARK.as_ptr(), PAUSE_MARK.len()) };
        }
    }
    unsafe { system::sigprocmask(SET, &usual, None) };
}

/// Lets go of all that belongs to the build: its terminal, its pipes, its folder and its outputs.
fn leave_the_build() {
    system::setsid();
    unsafe { system::chdir(c"/".as_ptr()) };
    unsafe { INHERITED.iter_mut() }.filter_map(Option::take).for_each(|file| _ = system::close(file));
    log::close();
    system::duplicate(FOLDER_DESCRIPTOR);
    for file in outputs().map(|output| output.file).filter(|&file| file >= 0).chain(0..3) {
        assert!(system::renumber(system::open(c"/dev/null", system::READ_AND_WRITE), file));
    }
}

fn is_cut(lifeline: c_int) -> bool {
    system::poll(&mut [lifeline, 0], 1, 0) != 0
}

/// Returns only in a copy. Until then it waits for requests, for as long as splitcc lists it and uses it.
fn serve(requests: &SignalSet) {
    const CHILD_ENDED: c_int = 17;
    const IGNORE: usize = 1;
    const CLOCK_SINCE_BOOT: c_int = 7;
    leave_the_build();
    let (ignore, mut usual) =
        (SignalAction { handler: IGNORE, ..SignalAction::default() }, SignalAction::default());
    unsafe { system::sigaction(CHILD_ENDED, &ignore, Some(&mut usual)) };
    let seconds = || system::nanoseconds(CLOCK_SINCE_BOOT) as usize / 1_000_000_000;
    let is_listed = || {
        let (start, id) = (request::text(Field::Listing).as_ptr(), system::getpid());
        system::facts(event::LOOK, system::WORKING_FOLDER, format_path!(c"%s%d".as_ptr(), start, id))
            .is_some()
    };
    let (mut last_use, mut signal) = (seconds(), [0; 32]);
    loop {
        let is_asked = unsafe { system::sigtimedwait(requests, &mut signal, &[1, 0]) } == RESUME_SIGNAL;
        let [_, _, _, _, sender, user, descriptor, ..] = signal;
        if is_asked && user == system::getuid() && system::fork() == 0 {
            unsafe { system::sigaction(CHILD_ENDED, &usual, None) };
            return join_a_build(sender, descriptor);
        } else if is_asked || !is_cut(unsafe { LIFELINE }) {
            last_use = seconds();
        } else if seconds() - last_use > request::number(Field::IdleSeconds) || !is_listed() {
            system::_exit(0);
        }
    }
}

fn join_a_build(owner: u32, descriptor: u32) {
    const SET_FLAGS: c_int = 4;
    const SET_OWNER: c_int = 8;
    const SET_SIGNAL: c_int = 10;
    const KILL: c_int = 9;
    const SIGNAL_ON_CLOSE: c_int = 0o20000;
    system::close(unsafe { LIFELINE });
    unsafe { IS_PAST_HEADER = false };
    assert!(request::load(format_path!(c"/proc/%u/fd/%u".as_ptr(), owner, descriptor)) && open_own_files());
    // The kernel kills this copy when the pipe's other end is closed, however its owner ends.
    for (command, value) in [(SET_OWNER, system::getpid()), (SET_SIGNAL, KILL), (SET_FLAGS, SIGNAL_ON_CLOSE)]
    {
        assert!(unsafe { system::fcntl(LIFELINE, command, value) } == 0);
    }
    assert!(!is_cut(unsafe { LIFELINE }));
    let folder = system::open(format_path!(c"/proc/%u/cwd".as_ptr(), owner), 0);
    assert!(system::fchdir(folder) == 0 && system::close(folder) == 0);
    for (field, file) in [(Field::Stdout, 1), (Field::Stderr, 2)] {
        assert!(system::renumber(request::open(field, system::WRITE_ONLY), file));
    }
    for output in outputs() {
        let file = system::open(output.path(), output.flags);
        output.answer = system::answer(event::LOOK, file, c"");
        assert!(if output.file < 0 { system::close(file) == 0 } else { system::renumber(file, output.file) });
    }
    log::open();
}
