//! Starts jobs, reads what they print, and ends them early when asked.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek};
use std::ops::ControlFlow;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::session::lock;
use crate::os::{self, Process, Signal};

#[derive(Clone, Default)]
pub struct Output {
    /// The exit status, or -1 after a signal.
    pub code: i32,
    pub signal: Option<Signal>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The lesser of its wall time and its processor time, so that neither load nor threads inflate it.
    pub seconds: f64,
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
    /// Each with the rank of its step.
    running: Vec<(usize, Process)>,
    /// No step from this rank on may start a child.
    stopped_from: Option<usize>,
    /// A signal is ending this process.
    is_ending: bool,
}

impl Children {
    pub fn with_variables(variables: Vec<(&'static str, OsString)>) -> Self {
        Self { variables, ..Self::default() }
    }

    /// Runs a command to its end, for the step of this `rank`. `watch` gets each line of its messages.
    pub fn run(
        &self,
        rank: usize,
        mut command: Command,
        mut watch: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Output> {
        // A compiler colours its messages only for a terminal, so it gets one if splitcc has one.
        let (stderr, stderr_writer) = if io::stderr().is_terminal() { os::terminal()? } else { os::pipe()? };
        let mut stdout = os::memory_file()?;
        let is_unset = |name: &str| command.get_envs().all(|(own, _)| own != name);
        let variables: Vec<_> = self.variables.iter().filter(|(name, _)| is_unset(name)).cloned().collect();
        command.envs(variables).stdout(stdout.try_clone()?).stderr(stderr_writer);
        os::tie_to_this_thread(&mut command);

        let start = Instant::now();
        let mut state = lock(&self.state);
        ensure!(state.stopped_from.is_none_or(|from| rank < from), "the job was called off");
        let child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let process = Process::with_id(child.id());
        state.running.push((rank, process));
        drop((state, command));

        let (mut output, mut lines) = (Output::default(), BufReader::new(stderr));
        loop {
            let done = output.stderr.len();
            // Reading a terminal ends in an error, once every writer has closed it.
            let _ = lines.read_until(b'\n', &mut output.stderr);
            if output.stderr.len() == done {
                break;
            }
            if watch(&output.stderr[done..]).is_break() {
                Signal::KILL.send(process);
            }
        }
        let ending = os::wait_and_measure(child);
        lock(&self.state).running.retain(|(_, other)| *other != process);
        let (status, processor_seconds) = ending?;
        (output.code, output.signal) = (status.code().unwrap_or(-1), Signal::that_ended(status));
        output.seconds = processor_seconds.min(start.elapsed().as_secs_f64());
        stdout.rewind().and_then(|()| stdout.read_to_end(&mut output.stdout))?;
        Ok(output)
    }

    /// Ends the children of the steps from `rank` on, with all that they have started, and returns those.
    /// SIGTERM lets clang remove its own half-written output.
    pub fn stop_from(&self, rank: usize, signal: Signal) -> Vec<Process> {
        let mut state = lock(&self.state);
        state.stopped_from = Some(state.stopped_from.map_or(rank, |from| from.min(rank)));
        let stopped = state.running.iter().filter(|(own, _)| *own >= rank);
        let families: Vec<Process> = stopped.flat_map(|(_, child)| child.with_descendants()).collect();
        families.iter().for_each(|&process| signal.send(process));
        families
    }

    /// Lets children start again after a step has failed.
    pub fn resume(&self) {
        let mut state = lock(&self.state);
        state.stopped_from = state.is_ending.then_some(0);
    }

    /// Asks every child to end, and kills those that have not after two seconds.
    pub fn end_all(&self) {
        lock(&self.state).is_ending = true;
        let (start, asked) = (Instant::now(), self.stop_from(0, Signal::TERMINATE));
        // An ended process has no program, even while it waits for someone to collect it.
        while asked.iter().any(|process| process.program().is_some()) && start.elapsed().as_secs() < 2 {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.stop_from(0, Signal::KILL);
    }
}
