//! Passes Ctrl-Z on to processes that work for this one from outside its process group.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use super::processes::Process;
use super::signals::is_ignored;

/// Their ids. A free place holds 0.
static FOLLOWERS: [AtomicI32; 256] = [const { AtomicI32::new(0) }; 256];

/// While this lives, a process stops when the terminal stops this one, and goes on when this one does.
pub struct StopsWithThisProcess(Option<&'static AtomicI32>);

impl StopsWithThisProcess {
    pub fn new(process: Process) -> Self {
        static CATCH: Once = Once::new();
        CATCH.call_once(|| {
            for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                if !is_ignored(signal) {
                    set_handler(signal, stop_together as *const () as usize);
                }
            }
        });
        Self(
            FOLLOWERS
                .iter()
                .find(|place| place.compare_exchange(0, process.id() as i32, SeqCst, SeqCst).is_ok()),
        )
    }
}

impl Drop for StopsWithThisProcess {
    fn drop(&mut self) {
        if let Some(place) = self.0 {
            place.store(0, SeqCst);
        }
    }
}

fn set_handler(signal: c_int, handler: usize) {
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only calls that are safe in one.
    unsafe {
        let action = libc::sigaction {
            sa_sigaction: handler,
            sa_flags: libc::SA_RESTART | libc::SA_NODEFER,
            ..std::mem::zeroed()
        };
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

extern "C" fn stop_together(signal: c_int) {
    let tell_followers = |signal| {
        for id in FOLLOWERS.iter().map(|place| place.load(SeqCst)).filter(|&id| id != 0) {
            // SAFETY: it takes only numbers.
            unsafe { libc::kill(id, signal) };
        }
    };
    tell_followers(libc::SIGSTOP);
    set_handler(signal, libc::SIG_DFL);
    // SAFETY: it takes only a number. It returns once this process has been told to go on.
    unsafe { libc::raise(signal) };
    set_handler(signal, stop_together as *const () as usize);
    tell_followers(libc::SIGCONT);
}
