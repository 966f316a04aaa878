//! The library that `run` loads into each program of a build. It replaces the C functions that start a program, and
//! puts splitcc in front of a compiler or its launcher. Any other program only gets the library too.
//!
//! The replacements may run after `vfork`, so they never use the heap. `build.rs` compiles this as a crate of its own.

#![no_std]
#![deny(clippy::undocumented_unsafe_blocks)]

#[path = "../../../base"]
mod base {
    pub mod program_name;
}
#[path = "../../../base/freestanding.rs"]
mod c;
mod protocol;
mod start;

use core::ffi::{CStr, c_int};
use core::mem::transmute;

use c::Global;
use start::{List, Search, Text};

type Exec = extern "C" fn(Text, List, List) -> c_int;
type Spawn = extern "C" fn(usize, Text, usize, usize, List, List) -> c_int;

/// The C library's own functions.
#[derive(Clone, Copy)]
struct Real {
    execve: Exec,
    execvpe: Exec,
    posix_spawn: Spawn,
    posix_spawnp: Spawn,
}

fn real() -> Real {
    static REAL: Global<Option<Real>> = Global::new(None);
    // SAFETY: each name is a C string, and the C library has a function of that name and type.
    let find_all = || unsafe {
        let exec = |name: &CStr| transmute::<usize, Exec>(c::dlsym(c::RTLD_NEXT, name.as_ptr()));
        let spawn = |name: &CStr| transmute::<usize, Spawn>(c::dlsym(c::RTLD_NEXT, name.as_ptr()));
        let [execve, execvpe] = [c"execve", c"execvpe"].map(exec);
        let [posix_spawn, posix_spawnp] = [c"posix_spawn", c"posix_spawnp"].map(spawn);
        Real { execve, execvpe, posix_spawn, posix_spawnp }
    };
    if REAL.get().is_none() {
        REAL.set(Some(find_all()));
    }
    REAL.get().unwrap()
}

fn exec(search: Search, path: Text, argv: List, envp: List) -> c_int {
    let real = if search == Search::No { real().execve } else { real().execvpe };
    start::program(search, path, argv, envp, &|path, argv, envp| real(path, argv, envp))
}

fn own_variables() -> List {
    // SAFETY: this only reads the pointer, as the real functions do.
    unsafe { c::environ }
}

#[unsafe(no_mangle)]
extern "C" fn execve(path: Text, argv: List, envp: List) -> c_int {
    exec(Search::No, path, argv, envp)
}

#[unsafe(no_mangle)]
extern "C" fn execv(path: Text, argv: List) -> c_int {
    exec(Search::No, path, argv, own_variables())
}

#[unsafe(no_mangle)]
extern "C" fn execvpe(name: Text, argv: List, envp: List) -> c_int {
    exec(Search::OnPath, name, argv, envp)
}

#[unsafe(no_mangle)]
extern "C" fn execvp(name: Text, argv: List) -> c_int {
    exec(Search::OnPath, name, argv, own_variables())
}

#[unsafe(no_mangle)]
extern "C" fn posix_spawn(id: usize, path: Text, files: usize, how: usize, argv: List, envp: List) -> c_int {
    start::program(Search::No, path, argv, envp, &|path, argv, envp| {
        (real().posix_spawn)(id, path, files, how, argv, envp)
    })
}

#[unsafe(no_mangle)]
extern "C" fn posix_spawnp(id: usize, name: Text, files: usize, how: usize, argv: List, envp: List) -> c_int {
    start::program(Search::OnPath, name, argv, envp, &|name, argv, envp| {
        (real().posix_spawnp)(id, name, files, how, argv, envp)
    })
}

/// The loader calls this before `main`. A compiler that was started unseen, as by a static program, `execl` or
/// `system`, is started again here through splitcc.
extern "C" fn on_load(_: c_int, argv: List) {
    let errno = c::__errno_location().get();
    start::remember_run(on_load as *const () as usize);
    let execve = real().execve;
    // Only glibc passes the arguments to this function.
    // SAFETY: the name is a C string.
    if unsafe { c::dlsym(c::RTLD_NEXT, c"gnu_get_libc_version".as_ptr()) } != 0 {
        start::again_if_a_compiler(argv, own_variables(), &|path, argv, envp| execve(path, argv, envp));
    }
    c::__errno_location().set(errno);
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn(c_int, List) = on_load;

#[panic_handler]
fn give_up(_: &core::panic::PanicInfo) -> ! {
    c::_exit(125)
}
