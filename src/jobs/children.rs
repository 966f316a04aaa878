//! Starts jobs, keeps what they print, and ends them early when asked.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::listing::Words;
use crate::launch::CommandLine;
use crate::os::{self, Process, Signal, Signals};

#[derive(Clone, Default)]
pub struct Output {
    /// The exit status, or -1 after a signal.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == 0
    }

    pub fn is_silent(&self) -> bool {
        self.stdout.is_empty() && self.stderr.is_empty()
    }
}

#[derive(Default)]
pub struct Children {
    /// Variables that every child gets.
    variables: Vec<(&'static str, OsString)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the place of their jobs in the driver's order.
    running: BTreeMap<usize, Process>,
    /// No job from this place on may start.
    stopped_from: Option<usize>,
}

impl Children {
    pub fn new(command: &CommandLine, scratch: &Path) -> Self {
        let variables = command.marks.iter().cloned().chain([("TMPDIR", scratch.into())]).collect();
        Self { variables, ..Self::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn run_words(&self, place: usize, words: &Words) -> Result<Output> {
        let mut command = Command::new(words.program());
        command.args(words.args());
        self.run(place, command)
    }

    /// Runs a command to its end, for the job at `place`.
    pub fn run(&self, place: usize, mut command: Command) -> Result<Output> {
        // A compiler colours its messages only for a terminal, so it gets one if splitcc has one.
        let is_terminal = io::stderr().is_terminal();
        let (mut stderr, stderr_writer) = if is_terminal { os::terminal()? } else { memory_file_twice()? };
        let (mut stdout, stdout_writer) = memory_file_twice()?;
        command
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(stdout_writer)
            .stderr(stderr_writer);
        os::tie_to_this_thread(&mut command);

        let mut state = self.state();
        ensure!(state.stopped_from.is_none_or(|from| place < from), "the job was called off");
        let mut child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        state.running.insert(place, Process::with_id(child.id()));
        drop((state, command));

        let mut output = Output::default();
        if is_terminal {
            // Reading a terminal ends in an error, once every writer has closed it.
            let _ = stderr.read_to_end(&mut output.stderr);
        }
        let status = child.wait();
        self.state().running.remove(&place);
        output.code = status?.code().unwrap_or(-1);
        stdout.rewind().and_then(|()| stdout.read_to_end(&mut output.stdout))?;
        if !is_terminal {
            stderr.rewind().and_then(|()| stderr.read_to_end(&mut output.stderr))?;
        }
        Ok(output)
    }

    /// Ends the jobs from `place` on, with all that they have started. SIGTERM lets clang remove its own
    /// half-written output.
    pub fn stop_from(&self, place: usize, signal: Signal) {
        let mut state = self.state();
        state.stopped_from = Some(state.stopped_from.map_or(place, |from| from.min(place)));
        let families: Vec<Process> =
            state.running.range(place..).flat_map(|(_, child)| child.with_descendants()).collect();
        families.into_iter().for_each(|process| signal.send(process));
    }

    /// Does `work`, and ends every child if a signal comes meanwhile.
    pub fn stop_on<T>(&self, signals: &Signals, work: impl FnOnce() -> T) -> T {
        const TICK: Duration = Duration::from_millis(20);
        const TICKS_BEFORE_KILLING: u32 = 100;
        let (working, done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut ticks = 0;
                while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    ticks += u32::from(signals.caught().is_some());
                    match ticks {
                        1 => self.stop_from(0, Signal::TERMINATE),
                        TICKS_BEFORE_KILLING => self.stop_from(0, Signal::KILL),
                        _ => {}
                    }
                }
            });
            let result = work();
            drop(working);
            result
        })
    }
}

fn memory_file_twice() -> io::Result<(File, File)> {
    let file = os::memory_file()?;
    Ok((file.try_clone()?, file))
}
