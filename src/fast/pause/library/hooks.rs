//! The C library's functions by which a program learns about files, variables and the time. Each is replaced
//! by one that calls the real function, and records the question with its answer.

use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::c::{self, AT_FDCWD, CText};
use crate::padded_source::{self, made_up_inode, made_up_inode_of_open};
use crate::protocol::EventKind::{self, ListFolder, Lstat, Read, Stat};
use crate::protocol::{self, Answer, REQUEST_VARIABLE};
use crate::{fork_server, log, request, system_calls};

/// One argument of a replaced function. Each method is called only for an argument of that C type.
#[derive(Clone, Copy)]
struct Argument(usize);

impl Argument {
    fn int(self) -> c_int {
        self.0 as c_int
    }

    fn string(self) -> &'static CStr {
        // SAFETY: the caller of the C function has passed a string, which lasts until that returns.
        unsafe { c::string(self.0 as _) }
    }

    /// Gives a made-up `inode` to the `struct stat` that the real function has filled in, if its `result` says that it has.
    fn disguise(self, result: usize, inode: Option<u64>) -> usize {
        if let Some(inode) = inode.filter(|_| result as c_int == 0) {
            // SAFETY: the real function has just written a whole `struct stat` there.
            padded_source::disguise(unsafe { &mut *(self.0 as *mut c::stat) }, inode);
        }
        result
    }
}

/// Calls the real function.
type Call<'a> = &'a dyn Fn() -> usize;

/// On the processors that this is built for, each of these functions takes its arguments in registers, even
/// the variadic ones. So one signature serves for all.
type Function = extern "C" fn(usize, usize, usize, usize, usize) -> usize;

macro_rules! replace {
    ($($($name:ident)+: |$arguments:pat_param, $call:ident| $body:expr;)+) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize) -> usize {
            static REAL: AtomicUsize = AtomicUsize::new(0);
            let real = find_real(concat!(stringify!($name), "\0"), &REAL);
            let $arguments = [a, b, c, d, e].map(Argument);
            record(&|| real(a, b, c, d, e), &|$call| $body)
        }
    )+)+};
}

replace! {
    open open64 __open_2 __open64_2: |[path, flags, ..], call| open_at(AT_FDCWD, path.string(), flags.int(), call);
    openat openat64: |[folder, path, flags, ..], call| open_at(folder.int(), path.string(), flags.int(), call);
    fopen fopen64: |[path, mode, ..], call| open_stream(path.string(), mode.string(), call);
    stat stat64: |[path, status, ..], call| path_status(path.string(), status, call);
    __xstat __xstat64: |[_, path, status, ..], call| path_status(path.string(), status, call);
    fstat fstat64: |[file, status, ..], call| status.disguise(call(), made_up_inode_of_open(file.int()));
    __fxstat __fxstat64: |[_, file, status, ..], call| status.disguise(call(), made_up_inode_of_open(file.int()));
    lstat lstat64: |[path, ..], call| ask(Lstat, AT_FDCWD, path.string(), call);
    __lxstat __lxstat64: |[_, path, ..], call| ask(Lstat, AT_FDCWD, path.string(), call);
    fstatat fstatat64 statx faccessat: |[folder, path, ..], call| ask(Stat, folder.int(), path.string(), call);
    __fxstatat __fxstatat64: |[_, folder, path, ..], call| ask(Stat, folder.int(), path.string(), call);
    access eaccess: |[path, ..], call| ask(Stat, AT_FDCWD, path.string(), call);
    opendir: |[path, ..], call| ask(ListFolder, AT_FDCWD, path.string(), call);
    readlink __readlink_chk __realpath_chk: |[path, ..], call| resolve(path.string(), call);
    getenv secure_getenv: |[name, ..], call| read_variable(name.string(), call);
    localtime localtime_r: |[time, ..], call| format_time(time, call);
    time: |_, call| read_clock(call);
}

/// Before glibc 2.36, `dlsym` finds an old version of this function, which refuses a null buffer.
#[unsafe(no_mangle)]
extern "C" fn realpath(path: usize, buffer: usize) -> usize {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    let real = find_real("realpath\0", &REAL);
    let call = || match buffer {
        // SAFETY: the caller has passed a path.
        0 => unsafe { c::canonicalize_file_name(path as _) as usize },
        _ => real(path, buffer, 0, 0, 0),
    };
    record(&call, &|call| resolve(Argument(path).string(), call))
}

/// An allocator may call this before the loader can look anything up, so it makes the system call itself.
#[unsafe(no_mangle)]
extern "C" fn mmap(
    start: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> usize {
    if let Some(source) = padded_source::map(file, length) {
        return source;
    }
    // A paused compiler must keep no mapping of a header.
    let is_private_file = flags & (c::MAP_PRIVATE | c::MAP_ANONYMOUS) == c::MAP_PRIVATE;
    let is_copied = is_private_file
        && padded_source::may_still_pause()
        && system_calls::answer_for_open(file).is_regular_file();
    let file = if is_copied { system_calls::copy_to_memory(file) } else { file };
    // SAFETY: this is the call that the caller has asked for, at most on a file with the same contents.
    let address = unsafe { c::syscall(c::SYS_mmap, start, length, protection, flags, file, offset) };
    if is_copied {
        c::close(file);
    }
    address as usize
}

#[unsafe(no_mangle)]
extern "C" fn mmap64(
    start: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> usize {
    mmap(start, length, protection, flags, file, offset)
}

/// `name` ends in a NUL, and `known` remembers the address.
fn find_real(name: &str, known: &AtomicUsize) -> Function {
    if known.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        known.store(unsafe { c::dlsym(c::RTLD_NEXT, name.as_ptr().cast()) }, Relaxed);
    }
    // SAFETY: the program was linked against a function of this name, so the C library has one.
    unsafe { core::mem::transmute::<usize, Function>(known.load(Relaxed)) }
}

/// Runs a replacement, or only the real function in a process with no request. Only that may change `errno`.
fn record(real: Call, replacement: &dyn Fn(Call) -> usize) -> usize {
    let errno = c::__errno_location();
    let error = core::cell::Cell::new(errno.get());
    start_once();
    let call = || {
        errno.set(0);
        let result = real();
        assert!(!system_calls::is_starved() || !log::is_open());
        if errno.get() != 0 {
            error.set(errno.get());
        }
        result
    };
    let result = if log::is_open() { replacement(&call) } else { call() };
    errno.set(error.get());
    result
}

/// Other libraries may ask before this one's turn to start has come, so the first question starts it.
fn start_once() {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note_exit(status: c_int, _: usize) {
        log::note(EventKind::Exited, status, c"");
    }
    if HAS_STARTED.load(Relaxed) {
        return;
    }
    HAS_STARTED.store(true, Relaxed);
    let has_request = c::variable(REQUEST_VARIABLE).is_some_and(request::load);
    if has_request && (request::get().room == 0 || fork_server::open_own_files()) {
        log::open();
        // SAFETY: the handler lasts as long as the process, since a preloaded library is never unloaded.
        unsafe { c::on_exit(note_exit, 0) };
        note_real_path(c"/proc/self/exe");
    }
}

/// The answer is taken before and after the real call, so that a change between them shows.
fn ask(kind: EventKind, folder: c_int, path: &CStr, call: Call) -> usize {
    if path.is_empty() {
        return call();
    }
    if padded_source::is_guarded() {
        fork_server::pause_before(path);
    }
    let before = system_calls::answer(kind, folder, path);
    let result = call();
    let has_failed = result as c_int == -1;
    let opened = Some(result as c_int).filter(|_| kind == Read && !has_failed);
    let mut after = match opened {
        Some(file) => system_calls::answer_for_open(file),
        None if has_failed && !before.exists() => before,
        None => system_calls::answer(kind, folder, path),
    };
    let kind = match opened {
        Some(file) if padded_source::note_opened(path, file) => EventKind::SourceOpened,
        _ if before != after => EventKind::Changing,
        Some(file) if after.is_regular_file() => {
            after.contents = system_calls::digest_of_contents(file);
            Read
        }
        _ if kind == Read => Stat,
        _ => kind,
    };
    if folder == AT_FDCWD || path.to_bytes().starts_with(b"/") {
        log::note_answer(kind, after, path);
    } else {
        let folder = CText::format(format_args!("/proc/self/fd/{folder}/"));
        log::note_answer(kind, after, &CText::of(&[folder.to_bytes(), path.to_bytes()]).unwrap());
    }
    result
}

fn path_status(path: &CStr, status: Argument, call: Call) -> usize {
    status.disguise(ask(Stat, AT_FDCWD, path, call), made_up_inode(path))
}

fn open_at(folder: c_int, path: &CStr, flags: c_int, call: Call) -> usize {
    if flags & c::O_ACCMODE == c::O_RDONLY {
        return ask(Read, folder, path, call);
    }
    let file = call();
    log::note(EventKind::Write, 0, path);
    if file as c_int >= 0 && padded_source::may_still_pause() {
        padded_source::note_opened(c"", file as c_int);
        fork_server::note_writing(path, flags, file as c_int);
    }
    file
}

/// The stream's file is read through a descriptor of this library's own.
fn open_stream(path: &CStr, mode: &CStr, call: Call) -> usize {
    if mode.to_bytes().iter().any(|letter| b"wa+".contains(letter)) {
        log::note(EventKind::Write, 0, path);
    } else if system_calls::answer(Stat, AT_FDCWD, path).is_regular_file() {
        c::close(ask(Read, AT_FDCWD, path, &|| system_calls::open(path, c::O_RDONLY) as usize) as c_int);
    } else {
        ask(Stat, AT_FDCWD, path, &|| 0);
    }
    call()
}

/// The answer is a path, which holds for as long as it and the path that was asked about lead to the same file.
fn resolve(path: &CStr, call: Call) -> usize {
    note_real_path(path);
    // LLVM learns the real path of each file that it opens from such a link.
    if path.to_bytes().starts_with(b"/proc/self/fd/") { call() } else { ask(Stat, AT_FDCWD, path, call) }
}

fn note_real_path(path: &CStr) {
    let file = system_calls::open(path, c::O_PATH);
    if let Some(real) = system_calls::real_path(file, &mut [0; c::PATH_MAX + 1]) {
        log::note_answer(Stat, system_calls::answer_for_open(file), real);
    }
    c::close(file);
}

fn read_variable(name: &CStr, call: Call) -> usize {
    let contents = c::variable(name).map_or(0, |value| protocol::digest(0, value.to_bytes()));
    log::note_answer(EventKind::Variable, Answer { contents, ..Answer::default() }, name);
    call()
}

fn format_time(time: Argument, call: Call) -> usize {
    // SAFETY: the caller has passed a pointer to a `time_t`.
    if unsafe { *(time.0 as *const i64) } == padded_source::MADE_UP_TIME {
        log::note(EventKind::SourceTimeUsed, 0, c"");
    }
    read_clock(call)
}

fn read_clock(call: Call) -> usize {
    log::note(EventKind::Clock, 0, c"");
    call()
}
