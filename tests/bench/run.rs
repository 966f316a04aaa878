//! The benchmark. `scripts/bench` builds what it needs and runs it; `docs/performance.md` has the results.
//!
//! Arguments name the sections to run. It exits 1 if a figure misses its limit.

#[path = "../support/mod.rs"]
mod support;

mod chart;
mod commands;
mod gains;
mod overhead;
mod projects;
mod rebuilds;

use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use support::{Run, Sandbox};

#[derive(Default)]
pub struct Limits {
    missed: usize,
    /// The rebuild times that the README's picture shows.
    pub chart: chart::Chart,
}

impl Limits {
    pub fn at_most(&mut self, what: &str, value: f64, limit: f64) {
        self.missed += usize::from(value > limit);
        println!("  {what}: {value:.2} (limit {limit}) {}", if value > limit { "MISSED" } else { "ok" });
    }
}

/// One of the builds that `scripts/bench` makes: PLAIN or STATIC.
pub fn build(name: &str) -> String {
    std::env::var(format!("SPLITCC_{name}")).expect("run this through scripts/bench")
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each command's median time in milliseconds. They take turns, in a changing order, so that all meet
/// the same machine.
pub fn race(commands: &mut [Command], rounds: usize) -> Vec<f64> {
    let mut times = vec![Vec::new(); commands.len()];
    let mut dice = support::Dice(1030);
    let mut order: Vec<usize> = (0..commands.len()).collect();
    for _ in 0..rounds {
        (1..order.len()).for_each(|index| order.swap(index, dice.below(index + 1)));
        for &index in &order {
            let start = Instant::now();
            let status = commands[index].stdout(Stdio::null()).status().unwrap();
            times[index].push(start.elapsed().as_secs_f64() * 1e3);
            assert!(status.success(), "{:?}: {status}", commands[index]);
        }
    }
    times.into_iter().map(median).collect()
}

/// A command's peak resident memory in MB, which bounds its heap.
pub fn peak_memory(sandbox: &Sandbox, line: &str) -> f64 {
    let report = sandbox.run(&format!("/usr/bin/time -f %M {line}")).ok().stderr;
    report.lines().last().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

fn main() -> ExitCode {
    type Section = fn(&Sandbox, &mut Limits);
    let sections: [(&str, Section); 13] = [
        ("rebuilds", rebuilds::hip),
        ("sycl", rebuilds::sycl),
        ("newest", rebuilds::newest),
        ("project", projects::many_files),
        ("loop", projects::edit_loop),
        ("cold", rebuilds::cold),
        ("run", overhead::under_run),
        ("overhead", overhead::added_time),
        ("scaling", overhead::scaling),
        ("gains", gains::run),
        ("audit", commands::audit),
        ("lint", commands::lint),
        ("inspect", commands::inspect),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    assert!(wanted.iter().all(|name| sections.iter().any(|section| section.0 == name)), "no such section");
    let mut limits = Limits::default();
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("{name}");
            let sandbox = Sandbox::new();
            sandbox.link("plain/splitcc", build("PLAIN"));
            section(&sandbox, &mut limits);
        }
    }
    limits.chart.draw();
    ExitCode::from(u8::from(limits.missed > 0))
}
