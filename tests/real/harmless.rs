//! The law that what works alone works through splitcc, and means the same apart from what the policy
//! asks for. Seeded commands run on the real driver both ways. `SPLITCC_TEST_COMMANDS` sets how many
//! each driver gets.

use std::collections::BTreeSet;

use regex::Regex;

use crate::Suite;
use crate::support::{Dice, Outcome, Run, Sandbox, jobs, tools};

/// What build systems and distributions pass, one choice on each line.
const COMMON: &str = include_str!("../cases/flags/common.txt");
const CLANG: &str = include_str!("../cases/flags/clang.txt");
const HIP: &str = include_str!("../cases/flags/hip.txt");
const ICPX: &str = include_str!("../cases/flags/icpx.txt");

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
    "--build-type Debug",
    "--arch gfx1031",
];
const POLICY: &str = "[profiles.lean]\nhost = { opt = 0, debug = 'full' }\ndevice = { opt = 3, debug = 'none' }\n\
                      [profiles.bare]\nhost = { opt = 1, debug = 'none' }\ndevice = { opt = 2, debug = 'lines' }";

/// As upstream glibc does, this warns about hardening without the optimiser.
const SOURCE: &str = "#if defined _FORTIFY_SOURCE && _FORTIFY_SOURCE > 0 && !defined __OPTIMIZE__\n\
                      #warning hardening needs the optimiser\n#endif\nint twice(int a);\nint twice(int a) { return 2 * a; }\n";

/// Words of a job that say its level or debug info, or that the driver derives from those alone.
const LEVEL_WORDS: &str = include_str!("../cases/flags/level-words.txt");

const ICPX_LEVEL_WORDS: &str = include_str!("../cases/flags/icpx-level-words.txt");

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
    let (pools, jobs): (&[&str], &[&str]) = match driver {
        "gcc" => (&[COMMON], &["-c a.cpp", "-c a.cpp", "-x c -c a.c", "-E a.cpp", "-shared a.cpp"]),
        "icpx" | "icpx2024" => (
            &[COMMON, COMMON, CLANG, ICPX],
            &[
                "-fsycl -c a.cpp",
                "-fsycl -c a.cpp",
                "-fsycl a.cpp",
                "-fsycl a.o",
                "-fsycl -fsycl-targets=spir64_gen -Xs '-device pvc' -c a.cpp",
                "-fsycl-device-only a.cpp",
                "-fiopenmp -fopenmp-targets=spir64 -c a.cpp",
                "-fiopenmp -fopenmp-targets=spir64_gen -c a.cpp",
                "-c a.cpp",
            ],
        ),
        _ => (
            &[COMMON, COMMON, CLANG, HIP],
            &[
                "--offload-arch=gfx1030 -c k.hip",
                "--offload-arch=gfx1030 -c k.hip",
                "--offload-arch=gfx90a --offload-arch=gfx1030 -x hip -c a.cpp -o a.out.o",
                "--offload-arch=fiji -c k.hip",
                "--offload-arch=gfx1030 --cuda-device-only -S k.hip -o k.s",
                "--offload-arch=gfx1030 --cuda-host-only -c k.hip",
                "--offload-arch=gfx1030 -E k.hip",
                "--offload-arch=gfx1030 -fgpu-rdc --hip-link a.o",
                "--offload-arch=gfx1030 k.hip",
                "--offload-arch=gfx1030 -fopenmp -c a.cpp",
                "-x c -c a.c",
            ],
        ),
    };
    let mut words = vec![dice.pick(LEVELS)];
    for _ in 0..dice.below(7) {
        let choices: Vec<&str> = dice.pick(pools).lines().collect();
        words.insert(dice.below(words.len() + 1), dice.pick(&choices));
    }
    format!("{} {} {}", tools::bare(driver), words.join(" "), dice.pick(jobs))
}

fn check(sandbox: &Sandbox, driver: &str, count: usize, mut dice: Dice) {
    for file in ["k.hip", "a.cpp", "a.c"] {
        sandbox.write(file, SOURCE);
    }
    sandbox.write("a.o", "").write("empty.h", "").write("splitcc.toml", POLICY);
    sandbox.write("levels.rsp", "-O2 -g \"-DTEXT=a b\"").write("windows.rsp", r"-O1 -g -DWINDOWS=a\b");
    sandbox.write("empty-word.rsp", "-O3 -DBEFORE \"\" -DAFTER");
    let patterns = LEVEL_WORDS.lines().chain(ICPX_LEVEL_WORDS.lines().filter(|_| driver.starts_with("icpx")));
    let level_words = Regex::new(&format!("^(?:{})$", patterns.collect::<Vec<_>>().join("|"))).unwrap();
    let (mut compared, mut faults) = (0, Vec::new());
    while compared < count {
        let (typed, options) = (command(driver, &mut dice), dice.pick(OPTIONS));
        let is_real = dice.below(16) == 0;
        let run = |start: &str, end: &str| sandbox.run(&format!("{start} {typed} {end}")).outcome();
        let alone = run("", "'-###'");
        if !works(&alone) {
            continue;
        }
        compared += 1;
        let through = run(&format!("splitcc {options}"), "'-###'");
        let mut fault = new_diagnostics(&alone, &through)
            .or_else(|| other_jobs(&alone, &through, options, &typed, &level_words));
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

fn works(outcome: &Outcome) -> bool {
    outcome.status.success() && !diagnostics(outcome).iter().any(|line| line.contains("error: "))
}

/// The compiler's own messages.
fn diagnostics(outcome: &Outcome) -> BTreeSet<&str> {
    let is_message =
        |line: &&str| ["warning", "error", "remark"].iter().any(|kind| line.contains(&format!("{kind}: ")));
    outcome
        .stderr
        .lines()
        .filter(|line| !line.starts_with(' ') && !line.starts_with("splitcc: warning"))
        .filter(is_message)
        .collect()
}

fn new_diagnostics(alone: &Outcome, through: &Outcome) -> Option<String> {
    // A message about a chip is the same message once the policy has chosen another chip, and so for a
    // debug flag and for the two spellings of fast arithmetic.
    let chip =
        Regex::new("gfx[0-9a-f]+(:xnack-|-generic)?|fiji|'-g[a-z0-9-]*'|'-Ofast'|'-ffast-math'").unwrap();
    let old: Vec<_> = diagnostics(alone).iter().map(|line| chip.replace_all(line, "")).collect();
    let new: Vec<&str> =
        diagnostics(through).into_iter().filter(|line| !old.contains(&chip.replace_all(line, ""))).collect();
    (!new.is_empty() || !through.status.success()).then(|| format!("{}, with {new:?}", through.status))
}

fn other_jobs(
    alone: &Outcome,
    through: &Outcome,
    options: &str,
    typed: &str,
    level_words: &Regex,
) -> Option<String> {
    let sets_targets = options.contains("--arch");
    if sets_targets && typed.contains("-Xarch_gfx") {
        // The flags for one target rightly go with it.
        return None;
    }
    if typed.contains("-generic") && typed.contains("-mcode-object-version=4") {
        // Only the back end refuses this, so the listing does not show that splitcc has repaired it.
        return None;
    }
    let is_about_targets = |word: &str| {
        ["gfx", "xnack", "sramecc", "wavefront", "oclc_", "-f32=", "-target-feature"]
            .iter()
            .any(|part| word.contains(part))
    };
    // GCC shows -Ofast's arithmetic only in its macros, which `cases` checks. The rest have no effect.
    let stands_for_fast = |side: &str, word: &str| match (side, word) {
        _ if !typed.contains("-Ofast") => false,
        ("gcc", "-ffast-math") | ("false", "-fgpu-approx-transcendentals") | (_, "-fcx-limited-range") => {
            true
        }
        (_, "-Wno-overriding-option") => true,
        // A known gap: older clangs flush the host's denormals for -Ofast even after -fno-fast-math.
        ("false", _) => typed.contains("-fno-fast-math") && word.starts_with("-fdenormal-fp-math"),
        _ => false,
    };
    let words = |outcome: &Outcome| -> BTreeSet<(String, String)> {
        let mut jobs: Vec<(String, Vec<String>)> = Vec::new();
        for job in jobs::read(&outcome.stderr) {
            jobs.push((
                if job.is_device && !sets_targets { job.target } else { job.is_device.to_string() },
                job.words,
            ));
        }
        let gcc_jobs = outcome
            .stderr
            .lines()
            .filter(|line| line.starts_with(' ') && (line.contains("/cc1 ") || line.contains("/cc1plus ")));
        jobs.extend(gcc_jobs.map(|line| ("gcc".to_owned(), shell_words::split(line).unwrap())));
        assert!(!jobs.is_empty() || outcome.stderr.contains("a.o"), "no job in {}", outcome.stderr);
        let all = jobs
            .into_iter()
            .flat_map(|(side, words)| words.into_iter().map(move |word| (side.clone(), word)));
        // The check of object sizes exists only under the optimiser.
        let all = all.map(|(side, word)| {
            (side, word.replace(",object-size", "").replace("object-size,", "").replace("object-size", ""))
        });
        let all = all.filter(|(side, word)| !stands_for_fast(side, word));
        all.filter(|(_, word)| {
            !(level_words.is_match(word)
                || word.contains("/tmp/")
                || (sets_targets && is_about_targets(word)))
        })
        .collect()
    };
    let (before, after) = (words(alone), words(through));
    let (lost, gained): (Vec<_>, Vec<_>) =
        (before.difference(&after).collect(), after.difference(&before).collect());
    (before != after).then(|| format!("lost {lost:?}, gained {gained:?}"))
}
