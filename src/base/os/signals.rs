//! Signals, terminals and the ending of child processes.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::{pty, termios};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::processes::Process;
use super::unix::check;

/// A signal that asks a program to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(c_int);

impl Signal {
    pub const TERMINATE: Self = Self(libc::SIGTERM);
    pub const KILL: Self = Self(libc::SIGKILL);

    pub fn that_ended(status: ExitStatus) -> Option<Self> {
        status.signal().map(Self)
    }

    pub fn send(self, process: Process) {
        // SAFETY: it takes only numbers.
        unsafe { libc::kill(process.id() as libc::pid_t, self.0) };
    }

    /// Sends it to a process, and to the group that it leads if there is one.
    pub fn send_to_group(self, process: Process) {
        // SAFETY: it takes only numbers.
        unsafe { libc::kill(-(process.id() as libc::pid_t), self.0) };
        self.send(process);
    }

    /// Ends this process as the signal would have. Returns a shell's status for it if that fails.
    pub fn end_this_process(self) -> u8 {
        let _ = signal_hook::low_level::emulate_default_handler(self.0);
        128 + self.0 as u8
    }
}

/// Catches the signals that ask a program to end, so that it can tidy up first.
#[derive(Default)]
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let signals = Self::default();
        // Under nohup, or in a shell's background job, an ignored signal must stay ignored.
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGPIPE]
            .into_iter()
            .filter(|&signal| !is_ignored(signal))
        {
            signal_hook::flag::register_usize(signal, signals.0.clone(), signal as usize)?;
        }
        Ok(signals)
    }

    pub fn caught(&self) -> Option<Signal> {
        Some(self.0.load(Ordering::SeqCst) as c_int).filter(|&signal| signal != 0).map(Signal)
    }
}

/// Sends a real-time signal that carries a number.
pub fn queue_signal(process: Process, signal: c_int, number: u32) -> io::Result<()> {
    let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(number as usize) };
    // SAFETY: it takes only numbers.
    check(unsafe { libc::sigqueue(process.id() as libc::pid_t, signal, value) }).map(drop)
}

/// Runs a command to its end, and hands on each signal that another process sends to this one. A
/// terminal sends its own to both.
pub fn run_passing_signals(command: &mut Command) -> io::Result<ExitStatus> {
    let passed = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
    let wanted = passed.into_iter().filter(|&signal| !is_ignored(signal)).chain([libc::SIGCHLD]);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted)?;
    let mut child = command.spawn()?;
    // A caller may have blocked SIGCHLD, which the child has now inherited.
    // SAFETY: all zeros is a valid `sigset_t`, and the calls only read and write that set.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for signal in signals
            .wait()
            .filter(|signal| signal.si_signo != libc::SIGCHLD && signal.si_code != libc::SI_KERNEL)
        {
            Signal(signal.si_signo).send(Process::with_id(child.id()));
        }
    }
}

pub(super) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes a write past the file-size limit an error, and not the end of this process. Other programs that
/// it starts are not affected.
pub fn survive_the_file_size_limit() {
    if !is_ignored(libc::SIGXFSZ) {
        let _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::default());
    }
}

/// Waits for a child. Also returns the processor time that it and its own children took, in seconds.
pub fn wait_and_measure(child: Process) -> io::Result<(ExitStatus, f64)> {
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    let mut status = 0;
    // SAFETY: the call only fills in the two values, and nothing else waits for this child.
    let mut wait = || check(unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) });
    while let Err(error) = wait() {
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok((ExitStatus::from_raw(status), seconds(usage.ru_utime) + seconds(usage.ru_stime)))
}

/// Has the child end when the thread that starts it does, even if this process is killed outright.
pub fn tie_to_this_thread(command: &mut Command) {
    let tie = || Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?);
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(tie) };
}

/// Makes the child the leader of a group, so that all which it starts can be ended at once.
pub fn start_own_group(command: &mut Command) {
    command.process_group(0);
}

/// A pipe: the end to read from, and the end that a child writes to.
pub fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = io::pipe()?;
    Ok((OwnedFd::from(reader).into(), OwnedFd::from(writer).into()))
}

/// A pseudo-terminal that changes no bytes: the end to read from, and the end that a child writes to.
pub fn terminal() -> io::Result<(File, File)> {
    let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut settings = termios::tcgetattr(&writer)?;
    settings.make_raw();
    termios::tcsetattr(&writer, termios::OptionalActions::Now, &settings)?;
    Ok((reader.into(), writer.into()))
}

/// Opens a pipe by its path, for reads and writes that never wait.
pub fn open_pipe(path: &Path) -> Option<File> {
    path.metadata().ok().filter(|file| file.file_type().is_fifo())?;
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}
