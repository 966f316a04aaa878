//! Starts jobs, reads what they print, and ends them early when asked.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Seek};
use std::ops::ControlFlow;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::threads::lock;
use crate::base::os::{self, Process, Signal};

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
}

/// Gets each line of a job's messages as it is printed, and can end the job.
pub type Watch<'a> = &'a mut (dyn FnMut(&[u8]) -> ControlFlow<()> + Send);

/// Where a job prints.
pub struct Streams {
    pub stdout: File,
    pub stderr: File,
    messages: File,
}

impl Streams {
    pub fn new() -> Result<Self> {
        // A compiler colours its messages only for a terminal, so it gets one if splitcc has one.
        let (messages, stderr) = if io::stderr().is_terminal() { os::terminal()? } else { os::pipe()? };
        Ok(Self { stdout: os::memory_file()?, stderr, messages })
    }

    /// All that a process prints until it ends.
    fn collect(self, process: Process, watch: Watch) -> Result<Output> {
        let Self { mut stdout, stderr, messages } = self;
        drop(stderr);
        let mut output = Output::default();
        let mut lines = BufReader::new(messages);
        loop {
            let done = output.stderr.len();
            // Reading a terminal ends in an error, once every writer has closed it.
            let _ = lines.read_until(b'\n', &mut output.stderr);
            if output.stderr.len() == done {
                break;
            }
            if watch(&output.stderr[done..]).is_break() {
                Signal::TERMINATE.send_to_group(process);
            }
        }
        stdout.rewind().and_then(|()| stdout.read_to_end(&mut output.stdout))?;
        Ok(output)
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

    /// Runs a command to its end, for the step of this `rank`.
    pub fn run(&self, rank: usize, mut command: Command, watch: Watch) -> Result<Output> {
        let streams = Streams::new()?;
        let start = Instant::now();
        let is_unset = |name: &str| command.get_envs().all(|(own, _)| own != name);
        let variables: Vec<_> = self.variables.iter().filter(|(name, _)| is_unset(name)).cloned().collect();
        command.envs(variables).stdout(streams.stdout.try_clone()?).stderr(streams.stderr.try_clone()?);
        os::tie_to_this_thread(&mut command);
        let (process, output) = self.follow(rank, streams, watch, move || {
            let child =
                command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
            Ok(Process::with_id(child.id()))
        })?;
        let (status, processor_seconds) = os::wait_and_measure(process)?;
        Ok(Output {
            code: status.code().unwrap_or(-1),
            signal: Signal::that_ended(status),
            seconds: processor_seconds.min(start.elapsed().as_secs_f64()),
            ..output
        })
    }

    /// Collects what the process that `start` gives prints on `streams`. It need not be a child of this one.
    pub fn follow(
        &self,
        rank: usize,
        streams: Streams,
        watch: Watch,
        start: impl FnOnce() -> Result<Process>,
    ) -> Result<(Process, Output)> {
        let mut state = lock(&self.state);
        ensure!(state.stopped_from.is_none_or(|from| rank < from), "the job was called off");
        let process = start()?;
        state.running.push((rank, process));
        drop(state);
        let output = streams.collect(process, watch);
        lock(&self.state).running.retain(|(_, other)| *other != process);
        Ok((process, output?))
    }

    /// The value that a child gets for a variable.
    pub fn variable(&self, name: &OsStr) -> Option<OsString> {
        let own = self.variables.iter().rfind(|(own, _)| name == *own);
        own.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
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

    pub fn is_called_off(&self, rank: usize) -> bool {
        lock(&self.state).stopped_from.is_some_and(|from| rank >= from)
    }

    /// Lets children start again after a step has failed.
    pub fn resume(&self) {
        let mut state = lock(&self.state);
        state.stopped_from = state.is_ending.then_some(0);
    }

    /// Asks every child to end, and kills those that have not after two seconds.
    pub fn end_all(&self) {
        lock(&self.state).is_ending = true;
        let start = Instant::now();
        let asked = self.stop_from(0, Signal::TERMINATE);
        // An ended process has no program, even while it waits for someone to collect it.
        while asked.iter().any(|process| process.program().is_some()) && start.elapsed().as_secs() < 2 {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.stop_from(0, Signal::KILL);
    }
}
