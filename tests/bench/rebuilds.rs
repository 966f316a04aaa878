//! Parallel and incremental builds, against the same split built by the driver.

use std::time::Instant;

use crate::support::{Run, Sandbox, tools};
use crate::{Limits, median};

const ROUNDS: usize = 3;
const FAST: &str = "plain/splitcc --jobs auto --incremental";
const TARGETS: [(&str, &str, [f64; 2]); 2] = [
    ("two targets", "--offload-arch=gfx1100,gfx942", [0.65, 0.20]),
    ("one target", "--offload-arch=gfx1100", [1.12, 0.35]),
];

fn seconds(sandbox: &Sandbox, line: &str) -> f64 {
    let start = Instant::now();
    sandbox.run(line).quiet();
    start.elapsed().as_secs_f64()
}

fn edit_host(sandbox: &Sandbox) {
    sandbox.write("k.cpp", sandbox.read("k.cpp").replace("int status = ", "int status = 1 + "));
}

pub fn run(sandbox: &Sandbox, limits: &mut Limits) {
    if !tools::is_installed("hip6") {
        return println!("  skipped: needs clang 22 and the HIP 6 prefix");
    }
    sandbox.copy("tests/kernels/heavy.hip", "k.cpp");
    let compile = |start: &str, flags: &str| {
        format!("{start} {} {flags} -cuid=fixed -x hip -c k.cpp -o k.o", tools::hip("clang22").0)
    };
    for (name, targets, [cold_limit, edit_limit]) in TARGETS {
        let debug = format!("-g {targets}");
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            sandbox.run("plain/splitcc cache --clear").ok();
            let cold = seconds(sandbox, &compile(FAST, &debug));
            edit_host(sandbox);
            let edited = seconds(sandbox, &compile(FAST, &debug));
            let object = sandbox.bytes("k.o");
            let split = seconds(sandbox, &compile("plain/splitcc", &debug));
            assert!(object == sandbox.bytes("k.o"), "the object is not the driver's");
            rounds.push([split, cold, edited]);
        }
        let [split, cold, edited] =
            [0, 1, 2].map(|index| median(rounds.iter().map(|times| times[index]).collect()));
        println!(
            "  {name}: the driver's split {split:.1} s, cold {cold:.1} s, after a host edit {edited:.1} s"
        );
        // ccache misses after any edit, so its cold time is its time after one.
        for (other, line) in [
            ("ccache", compile("plain/splitcc ccache", &debug)),
            ("-O2 -g", compile("", &format!("-O2 {debug}"))),
        ] {
            let time = seconds(sandbox, &line);
            println!("  {name}: {other} {time:.1} s, {:.2} times the split", time / split);
        }
        limits.at_most(&format!("{name}, cold"), cold / split, cold_limit);
        limits.at_most(&format!("{name}, after a host edit"), edited / split, edit_limit);
    }
    full_store(sandbox, &compile(FAST, &format!("-g {}", TARGETS[1].1)), limits);
}

fn full_store(sandbox: &Sandbox, line: &str, limits: &mut Limits) {
    let hit = || median((0..5).map(|_| seconds(sandbox, line)).collect());
    let with_few = hit();
    (0..100_000).for_each(|index| {
        _ = sandbox.write(&format!(".cache/splitcc/device/{:02x}/{index:038x}", index % 256), [0; 100])
    });
    limits.at_most("a hit among 100,000 entries / among a few", hit() / with_few, 1.1);

    // `time` would report the largest child, so this reads splitcc's own peak while it runs.
    let mut child = sandbox.run(line).spawn().unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes * 1024.0 / 1e6);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    limits.at_most("splitcc's own peak MB", peak, 100.0);
}
