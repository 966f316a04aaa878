//! The C library's functions by which a program learns about files, variables and the time. Each is replaced
//! by one that calls the real function, and records the question with its answer.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::protocol::event::{self, LIST, LOOK, LOOK_AT_LINK, READ, WRITE};
use crate::protocol::{self, Answer, REGULAR_FILE};
use crate::system::{self, WORKING_FOLDER, format_path};
use crate::{log, pause, source};

/// On the processors that this is built for, each of these functions takes its arguments in registers, even
/// the variadic ones. So one signature serves for all. `$call` calls the real function.
macro_rules! replace {
    ($($($name:ident)+: |$arguments:pat_param, $call:ident| $body:expr;)+) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize) -> usize {
            const NEXT_LIBRARY: isize = -1;
            static REAL: AtomicUsize = AtomicUsize::new(0);
            if REAL.load(Relaxed) == 0 {
                let name = concat!(stringify!($name), "\0");
                REAL.store(unsafe { system::dlsym(NEXT_LIBRARY, name.as_ptr().cast()) }, Relaxed);
            }
            type Function = extern "C" fn(usize, usize, usize, usize, usize) -> usize;
            let real = unsafe { core::mem::transmute::<usize, Function>(REAL.load(Relaxed)) };
            // Only the real function may change `errno`.
            let error = core::cell::Cell::new(*system::__errno_location());
            let $call = &|| {
                *system::__errno_location() = 0;
                let result = real(a, b, c, d, e);
                assert!(!system::is_starved() || !log::is_on());
                if *system::__errno_location() != 0 {
                    error.set(*system::__errno_location());
                }
                result
            };
            let $arguments = [a, b, c, d, e];
            let result = if log::is_on() { $body } else { $call() };
            *system::__errno_location() = error.get();
            result
        }
    )+)+};
}

const HERE: usize = WORKING_FOLDER as usize;

replace! {
    open open64 __open_2 __open64_2: |[path, flags, ..], call| open_at(HERE, path, flags, call);
    openat openat64: |[folder, path, flags, ..], call| open_at(folder, path, flags, call);
    fopen fopen64: |[path, mode, ..], call| open_stream(path, text(mode), call);
    stat stat64: |[path, facts, ..], call| source::disguise(text(path), facts, ask(LOOK, HERE, path, call));
    __xstat __xstat64: |[_, path, facts, ..], call| source::disguise(text(path), facts, ask(LOOK, HERE, path, call));
    fstat fstat64: |[file, facts, ..], call| source::disguise_open(file as c_int, facts, call());
    __fxstat __fxstat64: |[_, file, facts, ..], call| source::disguise_open(file as c_int, facts, call());
    lstat lstat64: |[path, ..], call| ask(LOOK_AT_LINK, HERE, path, call);
    __lxstat __lxstat64: |[_, path, ..], call| ask(LOOK_AT_LINK, HERE, path, call);
    fstatat fstatat64 statx faccessat: |[folder, path, ..], call| ask(LOOK, folder, path, call);
    __fxstatat __fxstatat64: |[_, folder, path, ..], call| ask(LOOK, folder, path, call);
    access eaccess: |[path, ..], call| ask(LOOK, HERE, path, call);
    opendir: |[path, ..], call| ask(LIST, HERE, path, call);
    readlink __readlink_chk realpath __realpath_chk: |[path, ..], call| resolve(path, call);
    getenv secure_getenv: |[name, ..], call| (note_variable(text(name)), call()).1;
    time localtime localtime_r: |_, call| (log::note(event::CLOCK, 0, c""), call()).1;
}

/// An allocator may call this before the loader can look anything up.
#[unsafe(no_mangle)]
extern "C" fn mmap(
    start: usize,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> usize {
    source::map(file, length).unwrap_or_else(|| system::map(start, length, protection, flags, file, offset))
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
    source::map(file, length).unwrap_or_else(|| system::map(start, length, protection, flags, file, offset))
}

type Call<'a> = &'a dyn Fn() -> usize;

fn text(address: usize) -> &'static CStr {
    if address == 0 { c"" } else { unsafe { CStr::from_ptr(address as *const c_char) } }
}

/// The answer is taken before and after the real call, so that a change between them shows.
fn ask(kind: u64, folder: usize, path: usize, call: Call) -> usize {
    let (folder, path) = (folder as c_int, text(path));
    if path.is_empty() {
        return call();
    }
    pause::before_question(path);
    let (before, result) = (system::answer(kind, folder, path), call());
    let has_failed = result as c_int == -1;
    let mut after = match kind {
        _ if has_failed && before == Answer::default() => before,
        READ if !has_failed => system::answer(kind, result as c_int, c""),
        _ => system::answer(kind, folder, path),
    };
    let kind = match kind {
        READ if !has_failed && source::claim(path, result as c_int) => event::SOURCE_OPENED,
        _ if before != after => event::CHANGING,
        READ if has_failed || after[0] != REGULAR_FILE => LOOK,
        kind => kind,
    };
    if kind == READ {
        system::read_pieces(result as c_int, |piece| after[5] = protocol::digest(after[5], piece));
        pause::note_reading(path, result as c_int);
    }
    match folder == WORKING_FOLDER || path.to_bytes().starts_with(b"/") {
        true => log::write(kind, 0, after, path),
        false => {
            log::write(kind, 0, after, format_path!(c"/proc/self/fd/%d/%s".as_ptr(), folder, path.as_ptr()))
        }
    }
    result
}

fn open_at(folder: usize, path: usize, flags: usize, call: Call) -> usize {
    if flags as c_int & (system::WRITE_ONLY | system::READ_AND_WRITE) == 0 {
        return ask(READ, folder, path, call);
    }
    let file = call();
    log::note(WRITE, 0, text(path));
    pause::note_writing(text(path), flags as c_int, file as c_int);
    file
}

/// The stream's file is read through a descriptor of this library's own.
fn open_stream(path: usize, mode: &CStr, call: Call) -> usize {
    if mode.to_bytes().iter().any(|letter| b"wa+".contains(letter)) {
        log::note(WRITE, 0, text(path));
    } else if system::answer(LOOK, WORKING_FOLDER, text(path))[0] == REGULAR_FILE {
        system::close(ask(READ, HERE, path, &|| system::open(text(path), 0) as usize) as c_int);
    } else {
        ask(LOOK, HERE, path, &|| 0);
    }
    call()
}

/// The answer is a path, which holds for as long as it and the path that was asked about lead to the same file.
fn resolve(path: usize, call: Call) -> usize {
    note_real_path(text(path));
    if text(path).to_bytes().starts_with(b"/proc/self/") { call() } else { ask(LOOK, HERE, path, call) }
}

pub fn note_real_path(path: &CStr) {
    const ONLY_A_PATH: c_int = 0o1000_0000;
    let (file, mut real) = (system::open(path, ONLY_A_PATH), [0_u8; 4096]);
    if system::read_link(format_path!(c"/proc/self/fd/%d".as_ptr(), file), &mut real[..4095]) {
        log::write(LOOK, 0, system::answer(LOOK, file, c""), text(real.as_ptr() as usize));
    }
    system::close(file);
}

pub fn variable(name: &CStr) -> Option<&'static CStr> {
    let list = unsafe { system::environ.as_ref() }.map(core::ptr::from_ref)?;
    let mut entries = (0..).map(|index| unsafe { *list.add(index) }).take_while(|entry| !entry.is_null());
    entries.find_map(|entry| {
        let value = text(entry as usize).to_bytes().strip_prefix(name.to_bytes())?.strip_prefix(b"=")?;
        Some(text(value.as_ptr() as usize))
    })
}

fn note_variable(name: &CStr) {
    let digest = variable(name).map_or(0, |value| protocol::digest(0, value.to_bytes()));
    log::write(event::VARIABLE, 0, [0, 0, 0, 0, 0, digest], name);
}
