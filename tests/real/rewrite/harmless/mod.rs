//! The law that what works alone works through splitcc, and means the same apart from what the policy
//! asks for. Seeded commands run on the real driver both ways. `SPLITCC_TEST_COMMANDS` sets how many
//! each driver gets.

mod compare;

use compare::{Judge, Pair, contradicts_fast, new_diagnostics, works};

use crate::Suite;
use crate::support::{Dice, Run, Sandbox, tools};

/// What build systems and distributions pass, one choice on each line.
const COMMON: &str = include_str!("../../../cases/flags/common.txt");
const CLANG: &str = include_str!("../../../cases/flags/clang.txt");
const HIP: &str = include_str!("../../../cases/flags/hip.txt");
const ICPX: &str = include_str!("../../../cases/flags/icpx.txt");

/// What a command is to do, and to which files.
const GCC_JOBS: &str = include_str!("../../../cases/flags/gcc-jobs.txt");
const HIP_JOBS: &str = include_str!("../../../cases/flags/hip-jobs.txt");
const ICPX_JOBS: &str = include_str!("../../../cases/flags/icpx-jobs.txt");

const LEVELS: &[&str] = &[
    "",
    "-g",
    "-g",
    "-O0 -g",
    "-O0",
    "-g -O2",
    "-O2 -g -DNDEBUG",
    "-O3 -DNDEBUG",
    "-Og -ggdb3",
    "-Ofast -g",
    "-Ofast",
    "-Os -g1",
    "-g -O",
];
const OPTIONS: &[&str] = &[
    "",
    "",
    "",
    "--profile debug",
    "--profile debug",
    "--profile device-debug",
    "--profile relwithdebinfo",
    "--profile lean",
    "--profile bare",
    "--profile unoptimized",
    "--profile host-level",
    "--profile device-level",
    "--profile device-info",
    "--build-type Debug",
    "--arch gfx1031",
];
const POLICY: &str = "[profiles.lean]\nhost = { opt = 0, debug = 'full' }\ndevice = { opt = 3, debug = 'none' }\n\
                      [profiles.bare]\nhost = { opt = 1, debug = 'none' }\ndevice = { opt = 2, debug = 'lines' }\n\
                      [profiles.host-level]\nhost.opt = 0\n[profiles.device-level]\ndevice.opt = 1\n\
                      [profiles.device-info]\ndevice.debug = 'none'";

/// The level and debug info that a profile asks for the host and the device. `-` is as the command has it.
fn asked(profile: &str, typed: &str) -> [&'static str; 2] {
    match profile {
        "debug" => ["O0 full", "O2 lines"],
        "relwithdebinfo" => ["- -", "- lines"],
        "release" => ["- -", "- -"],
        "device-debug" if typed.contains("-fsycl") && !typed.contains("native_cpu") => ["O0 full", "O0 full"],
        "device-debug" => ["O0 full", "Og full"],
        "unoptimized" => ["O0 full", "O0 full"],
        "lean" => ["O0 full", "O3 none"],
        "bare" => ["O1 none", "O2 lines"],
        "host-level" => ["O0 -", "- -"],
        "device-level" => ["- -", "O1 -"],
        "device-info" => ["- -", "- none"],
        _ => panic!("no profile is named {profile}"),
    }
}

/// As upstream glibc does, this warns about hardening without the optimiser.
const SOURCE: &str = "#if defined _FORTIFY_SOURCE && _FORTIFY_SOURCE > 0 && !defined __OPTIMIZE__\n\
                      #warning hardening needs the optimiser\n#endif\nint twice(int a);\nint twice(int a) { return 2 * a; }\n";

pub fn register(suite: &mut Suite) {
    let count = std::env::var("SPLITCC_TEST_COMMANDS").map_or(30, |count| count.parse().unwrap());
    let drivers = tools::HIP_DRIVERS.into_iter().chain(tools::MORE_CLANGS).chain(["icpx", "icpx2024", "gcc"]);
    for (seed, driver) in drivers.enumerate() {
        suite.add(format!("what works alone works the same [{driver}]"), &[driver], move |sandbox| {
            check(sandbox, driver, count, Dice(1030 + seed as u64))
        });
    }
}

fn command(driver: &str, dice: &mut Dice) -> String {
    let (pools, jobs): (&[&str], &str) = match driver {
        "gcc" => (&[COMMON], GCC_JOBS),
        "icpx" | "icpx2024" => (&[COMMON, COMMON, CLANG, ICPX], ICPX_JOBS),
        _ => (&[COMMON, COMMON, CLANG, HIP], HIP_JOBS),
    };
    let mut words = vec![dice.pick(LEVELS)];
    for _ in 0..dice.below(7) {
        let choices: Vec<&str> = dice.pick(pools).lines().collect();
        words.insert(dice.below(words.len() + 1), dice.pick(&choices));
    }
    // AMD's hipcc drops a CUDA command's target, and splitcc puts it back.
    let jobs = jobs.lines().filter(|job| !(driver.starts_with("hipcc") && job.contains("cuda -S")));
    format!("{} {} {}", tools::bare(driver), words.join(" "), dice.pick(&Vec::from_iter(jobs)))
}

fn check(sandbox: &Sandbox, driver: &'static str, count: usize, mut dice: Dice) {
    for file in ["k.hip", "a.cpp", "a.c", "a.hpp"] {
        sandbox.write(file, SOURCE);
    }
    sandbox
        .write("a.S", "/* hipcc may read this as HIP, and clang 15 crashes on an empty source. */\n")
        .write("empty.h", "")
        .write("splitcc.toml", POLICY);
    sandbox.write("levels.rsp", "-O2 -g \"-DTEXT=a b\"").write("windows.rsp", r"-O1 -g -DWINDOWS=a\b");
    sandbox.write("empty-word.rsp", "-O3 -DBEFORE \"\" -DAFTER");
    let judge = Judge::new(driver);
    let (mut compared, mut drawn, mut faults) = (0, 0, Vec::new());
    while compared < count {
        drawn += 1;
        assert!(drawn < 20 * (compared + 5), "{driver} alone takes only {compared} of {drawn} commands");
        let (typed, options) = (command(driver, &mut dice), dice.pick(OPTIONS));
        let is_real = dice.below(16) == 0;
        // A real compile may have written over the object.
        let run = |start: &str, end: &str| {
            sandbox.write("a.o", "").run(&format!("{start} {typed} {end}")).outcome()
        };
        let alone = run("", "'-###'");
        if !works(&alone) || contradicts_fast(&alone) {
            continue;
        }
        compared += 1;
        let through = run(&format!("splitcc {options}"), "'-###'");
        let report = sandbox.run(&format!("splitcc explain --json {options} {typed}")).ok().json();
        let pair = Pair {
            alone: &alone,
            through: &through,
            typed: &typed,
            sets_targets: options.contains("--arch"),
        };
        let mut fault = new_diagnostics(&alone, &through)
            .or_else(|| judge.other_settings(&pair, asked(report["profile"].as_str().unwrap(), &typed)))
            .or_else(|| judge.other_words(&pair));
        if fault.is_none() && is_real {
            let alone = run("", "");
            fault = works(&alone)
                .then(|| new_diagnostics(&alone, &run(&format!("splitcc {options}"), "")))
                .flatten();
        }
        faults.extend(fault.map(|fault| format!("{fault}\n    in splitcc {options} {typed}")));
    }
    assert!(faults.is_empty(), "{} of {count} commands differ:\n{}", faults.len(), faults.join("\n"));
}
