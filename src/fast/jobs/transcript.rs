//! Prints the steps' messages in the driver's order, each as soon as the driver would have.
//!
//! A step's messages are printed once every earlier step has succeeded, and from then on as they come. A
//! step may run a job twice, and the driver may have to run after the steps. What is said again then is
//! not printed again.

use std::io::{Write, stderr, stdout};
use std::sync::Mutex;

use super::children::Output;
use super::threads::lock;

pub struct Transcript(Mutex<State>);

#[derive(Default)]
struct State {
    steps: Vec<StepText>,
    /// The rank of the first step that has not succeeded.
    current: usize,
    /// Under `--check`, what would have been printed.
    held: Option<Output>,
}

#[derive(Default)]
struct StepText {
    stdout: Text,
    stderr: Text,
    has_succeeded: bool,
}

#[derive(Default)]
struct Text {
    bytes: Vec<u8>,
    printed: usize,
    /// How far the latest run has got.
    said: usize,
}

impl Text {
    fn say(&mut self, more: &[u8]) {
        for line in more.split_inclusive(|&byte| byte == b'\n') {
            if self.bytes[self.said..].starts_with(line) {
                self.said += line.len();
            } else {
                self.bytes.truncate(self.said.max(self.printed));
                // A line may have been printed up to the escape that ends a colour.
                let known = line.strip_prefix(&self.bytes[self.said..]).unwrap_or(line);
                self.bytes.extend(known);
                self.said = self.bytes.len();
            }
        }
    }

    /// As for the compiler, a closed stream is no reason to fail.
    fn print(&mut self, mut stream: impl Write) {
        if self.said > self.printed {
            let _ = stream.write_all(&self.bytes[self.printed..self.said]).and_then(|()| stream.flush());
            self.printed = self.said;
        }
    }
}

impl Transcript {
    /// One that `is_held` prints nothing, until [`Self::take_held`].
    pub fn new(is_held: bool) -> Self {
        Self(Mutex::new(State { held: is_held.then(Output::default), ..State::default() }))
    }

    /// All that it has held back. It then starts afresh, and prints.
    pub fn take_held(&self) -> Output {
        let mut state = lock(&self.0);
        let Some(held) = state.held.take() else { return Output::default() };
        *state = State { current: 1, ..State::default() };
        held
    }

    /// Prints the driver's own warnings, which come before any job's.
    pub fn start(&self, warnings: &[u8]) {
        let mut state = lock(&self.0);
        let mut text = StepText { has_succeeded: true, ..StepText::default() };
        text.stderr.say(warnings);
        state.steps = vec![text];
        state.print();
    }

    /// Notes that a step's messages start from the beginning again.
    pub fn rewind(&self, rank: usize) {
        lock(&self.0).step(rank).stderr.said = 0;
    }

    /// Adds to the messages of a step that is still running.
    pub fn say(&self, rank: usize, text: &[u8]) {
        let mut state = lock(&self.0);
        state.step(rank).stderr.say(text);
        state.print();
    }

    /// `output` has all that the step printed.
    pub fn finish(&self, rank: usize, output: &Output) {
        let mut state = lock(&self.0);
        let step = state.step(rank);
        (step.stderr.said, step.has_succeeded) = (0, output.succeeded());
        step.stderr.say(&output.stderr);
        step.stdout.say(&output.stdout);
        state.print();
    }

    /// Makes all that has been printed the start of step 0's text, for a run of the whole command. Says
    /// whether there was any.
    pub fn start_over(&self) -> bool {
        self.take_held();
        let mut state = lock(&self.0);
        let mut all = StepText::default();
        for step in &state.steps {
            for (all, text) in [(&mut all.stdout, &step.stdout), (&mut all.stderr, &step.stderr)] {
                all.bytes.extend(&text.bytes[..text.printed]);
                all.printed = all.bytes.len();
            }
        }
        let has_printed = all.stdout.printed + all.stderr.printed > 0;
        *state = State { steps: vec![StepText::default(), all], current: 1, held: None };
        has_printed
    }
}

impl State {
    /// The driver's own warnings take the first entry.
    fn step(&mut self, rank: usize) -> &mut StepText {
        self.steps.resize_with(self.steps.len().max(rank + 2), StepText::default);
        &mut self.steps[rank + 1]
    }

    fn print(&mut self) {
        while let Some(step) = self.steps.get_mut(self.current) {
            if let Some(held) = &mut self.held {
                step.stderr.print(&mut held.stderr);
                step.stdout.print(&mut held.stdout);
            } else {
                step.stderr.print(stderr());
                step.stdout.print(stdout());
            }
            if !step.has_succeeded {
                break;
            }
            self.current += 1;
        }
    }
}
