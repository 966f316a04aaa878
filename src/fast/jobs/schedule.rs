//! Runs steps side by side, each when its inputs are ready. It knows nothing of what they do.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::children::Output;
use super::slots::Slots;

pub struct Step<Work> {
    pub inputs: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
    /// It writes a file of the user's, or reads files that it does not declare. So it starts only once
    /// every earlier step has succeeded.
    pub waits_for_all: bool,
    /// It takes its slots by itself, as it needs them.
    pub takes_own_slots: bool,
    pub work: Work,
}

impl<Work> Step<Work> {
    /// A step that needs no other.
    pub fn new(work: Work) -> Self {
        Self { inputs: Vec::new(), outputs: Vec::new(), waits_for_all: false, takes_own_slots: false, work }
    }

    fn needs(&self, earlier: &Self) -> bool {
        self.waits_for_all
            || earlier.outputs.iter().any(|path| self.inputs.contains(path) || self.outputs.contains(path))
    }
}

/// Gives what running the steps in turn would have: each one's output, up to the first that fails.
/// `call_off` is told the rank from which running steps are no longer of use.
pub fn run<Work: Sync, Stopped>(
    steps: &[Step<Work>],
    slots: &Slots,
    perform: impl Fn(usize, &Work) -> Result<Output> + Sync,
    call_off: impl Fn(usize) -> Stopped,
) -> Result<Vec<Output>> {
    let needs = |rank: usize| (0..rank).filter(|&earlier| steps[rank].needs(&steps[earlier])).collect();
    let needs: Vec<Vec<usize>> = (0..steps.len()).map(needs).collect();
    let mut results: Vec<Option<Result<Output>>> = steps.iter().map(|_| None).collect();
    let has_succeeded =
        |result: &Option<Result<Output>>| matches!(result, Some(Ok(output)) if output.succeeded());
    let mut waiting = Vec::from_iter(0..steps.len());
    let mut running = 0;
    let (sender, receiver) = mpsc::channel();
    let start = Instant::now();

    std::thread::scope(|scope| {
        while running > 0 || !waiting.is_empty() {
            let is_ready = |&rank: &usize| needs[rank].iter().all(|&needed| has_succeeded(&results[needed]));
            for rank in waiting.iter().copied().filter(is_ready).collect::<Vec<_>>() {
                let slot = (!steps[rank].takes_own_slots).then(|| slots.try_take());
                if matches!(slot, Some(None)) {
                    break;
                }
                waiting.retain(|&other| other != rank);
                running += 1;
                let (sender, perform) = (sender.clone(), &perform);
                // The slot comes back with the result, so that an earlier step is first in line for it.
                scope.spawn(move || drop(sender.send((rank, perform(rank, &steps[rank].work), slot))));
            }
            // Waking now and then lets a waiting step have a slot that another command has given back.
            // Each waking takes time from a busy build, so a long command wakes less often.
            let wait = (start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(100));
            if let Ok((rank, result, _slot)) = receiver.recv_timeout(wait) {
                (results[rank], running) = (Some(result), running - 1);
                if !has_succeeded(&results[rank]) {
                    waiting.retain(|&other| other < rank);
                    call_off(rank + 1);
                }
            }
        }
    });
    let count =
        results.iter().position(|result| !has_succeeded(result)).map_or(steps.len(), |failed| failed + 1);
    results.into_iter().take(count).map(|result| result.context("a step never ran")?).collect()
}
