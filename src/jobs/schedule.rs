//! Runs a graph's jobs side by side, and gives the result that running them in turn would have given.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::children::Output;
use super::early_host::EarlyHost;
use super::graph::{Graph, Job, Part};
use super::listing::Words;
use super::tokens::{Token, Tokens};
use super::{Session, linker_wrapper, reuse};
use crate::os::Signal;

const DEPFILE: &str = "-dependency-file";

enum State {
    Waiting,
    Running,
    Ended(Result<Output>),
}

impl State {
    fn has_succeeded(&self) -> bool {
        matches!(self, Self::Ended(Ok(output)) if output.succeeded())
    }
}

/// An error means that the driver must run the command.
pub fn run(graph: &Graph, session: &Session, tokens: &Tokens) -> Result<Output> {
    let states = run_jobs(graph, session, tokens);
    // The driver stops at the first job that fails.
    let count =
        states.iter().position(|state| !state.has_succeeded()).map_or(graph.jobs.len(), |failed| failed + 1);
    let mut all = Output { stderr: graph.messages.clone(), ..Output::default() };
    for (job, state) in graph.jobs.iter().zip(states).take(count) {
        let State::Ended(output) = state else { anyhow::bail!("a job was called off") };
        let output = output?;
        // After any other failure the driver has more to say, or may not fail at all.
        ensure!(output.succeeded() || is_compile_error(job, &output), "{} failed", job.words.tool());
        all.code = output.code;
        all.stdout.extend(output.stdout);
        all.stderr.extend(output.stderr);
    }
    publish_depfile(&graph.jobs[..count], session)?;
    if let Some(last) = graph.jobs.last().filter(|_| !all.succeeded()) {
        last.outputs.iter().for_each(|output| drop(fs::remove_file(output)));
    }
    Ok(all)
}

/// clang ends its messages with a line such as `1 error generated when compiling for gfx1100.`
fn is_compile_error(job: &Job, output: &Output) -> bool {
    let says = |text: &str| memmem::find(&output.stderr, text.as_bytes()).is_some();
    matches!(job.part, Part::DeviceCompile | Part::HostCompile)
        && output.code == 1
        && says(" generated when compiling for ")
        && !says("unable to open output file")
}

/// Every compile job may name the same depfile, so each writes one of its own.
fn own_depfile(place: usize, session: &Session) -> PathBuf {
    session.scratch.join(format!("{place}.d"))
}

/// The last writer's depfile is the one that stays. After a missing header, it leaves none.
fn publish_depfile(jobs: &[Job], session: &Session) -> Result<()> {
    let Some((place, path)) =
        jobs.iter().enumerate().rev().find_map(|(place, job)| Some((place, job.words.value(DEPFILE)?)))
    else {
        return Ok(());
    };
    match fs::read(own_depfile(place, session)) {
        Ok(text) => fs::write(path, text).context("cannot write the depfile"),
        Err(_) => fs::remove_file(path).or(Ok(())),
    }
}

/// The state of each job, once no more can run.
fn run_jobs(graph: &Graph, session: &Session, tokens: &Tokens) -> Vec<State> {
    let words =
        |place: usize| graph.jobs[place].words.clone().with_value(DEPFILE, own_depfile(place, session));
    let last = graph.jobs.len() - 1;
    let early_host = EarlyHost::new(&words(last), graph, session);
    // The early host compile takes the place after all others, so it gets only a token that is spare.
    let early = last + 1;
    let mut states: Vec<State> =
        (0..early + usize::from(early_host.can_start())).map(|_| State::Waiting).collect();
    let is_ready = |place: usize, states: &[State]| match graph.jobs.get(place) {
        None => matches!(states[last], State::Waiting),
        Some(_) if place == last && matches!(states.get(early), Some(State::Running)) => false,
        Some(job) => job.needs.iter().all(|&needed| states[needed].has_succeeded()),
    };

    let mut held: Vec<Token> = Vec::new();
    // How many tokens each running job uses, the command's own first one included.
    let mut widths = vec![0; states.len()];
    let mut end = states.len();
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        loop {
            for place in 0..end {
                if !matches!(states[place], State::Waiting) || !is_ready(place, &states) {
                    continue;
                }
                let in_use: usize = widths.iter().sum();
                let wanted = (in_use + width(graph.jobs.get(place), session)).min(tokens.limit);
                held.extend((held.len() + 1..wanted).map_while(|_| tokens.try_take()));
                widths[place] = (held.len() + 1).min(wanted).saturating_sub(in_use);
                if widths[place] == 0 {
                    break;
                }
                states[place] = State::Running;
                let (sender, width, early_host) = (sender.clone(), widths[place], &early_host);
                scope.spawn(move || {
                    let output = match graph.jobs.get(place) {
                        None => early_host.start(place),
                        Some(_) if place == last && graph.jobs[last].part == Part::HostCompile => {
                            early_host.finish(place)
                        }
                        Some(_) => run_job(graph, place, &words(place), width, session),
                    };
                    sender.send((place, output))
                });
            }
            let in_use: usize = widths.iter().sum();
            held.truncate(in_use.saturating_sub(1));
            if in_use == 0 {
                break;
            }
            // Waking now and then lets a waiting job have a token that another command has given back.
            if let Ok((place, output)) = receiver.recv_timeout(Duration::from_millis(50)) {
                (states[place], widths[place]) = (State::Ended(output), 0);
                if place < end.min(early) && !states[place].has_succeeded() {
                    end = place;
                    session.children.stop_from(place + 1, Signal::TERMINATE);
                }
            }
        }
    });
    states.truncate(early);
    states
}

/// How many tokens a job could use.
fn width(job: Option<&Job>, session: &Session) -> usize {
    if job.is_some_and(|job| job.part == Part::LinkerWrapper) { session.settings.targets.max(1) } else { 1 }
}

fn run_job(graph: &Graph, place: usize, words: &Words, width: usize, session: &Session) -> Result<Output> {
    let job = &graph.jobs[place];
    let step = |store, is_counted| reuse::Step {
        place,
        store,
        children: &session.children,
        scratch: session.scratch,
        is_counted,
    };
    match (job.part, &session.store) {
        (Part::DeviceCompile, Some(store)) if reuse::obstacle(job).is_none() => {
            // Each target counts once, at the last step that generates its code.
            let is_counted = !words.has("-emit-llvm-bc")
                || !graph
                    .jobs
                    .iter()
                    .any(|job| job.part == Part::DeviceLink || linker_wrapper::can_reuse(job));
            reuse::compile(words, &step(store, is_counted))
        }
        (Part::DeviceLink, Some(store)) => reuse::link(words, &step(store, true)),
        (Part::LinkerWrapper, _) => linker_wrapper::run(job, place, width, session),
        _ => session.children.run_words(place, words),
    }
}
