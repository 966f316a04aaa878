//! Paused compilers are good guests: they hold nothing of the build's, keep to their limits, and may die at any time.

use std::process::Stdio;
use std::time::Duration;

use crate::Suite;
use crate::fast::incremental::PAUSING;
use crate::fast::paused::{build, command, edit};
use crate::support::{Dice, Run, Sandbox, assert_matches, tools};

const SOURCE: &str = "#include \"h.h\"\n__global__ void k(int* p) { *p = VALUE; }\n";

pub fn register(suite: &mut Suite) {
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, &[needs, &["clang22"]].concat(), move |sandbox| {
            test(sandbox.write("h.h", "#define VALUE 1\n").write("k.hip", SOURCE))
        })
    };
    add("they hold nothing of the build's, and end when asked", &[], holds_nothing);
    add("they keep to their memory, and leave when idle or unlisted", &[], limits);
    add("a clean build leaves a few, and spares a source that is being edited", &[], clean_build);
    add("a common header's edit leaves each source paused before it, and a few after it", &[], common_header);
    add("a resumed job dies with its splitcc, whose files the next one removes", &[], dies_with_splitcc);
    add("a resumed job that runs out of files or memory leaves the work to the plain job", &[], |sandbox| {
        starved(sandbox, "--nofile=3");
        starved(sandbox, "--as=1000000");
    });
    add("their number is capped", &[], capped);
    add("Ctrl-Z stops a resumed job", &[], ctrl_z);
    add("compiles that start together run each trial once", &["gcc"], one_trial);
    add("killed, stopped and starved at random, they cost only time", &["make", tools::TIME], harassed);
}

/// Each paused compiler's id and source.
fn paused(sandbox: &Sandbox) -> Vec<(u64, String)> {
    let report = sandbox.run("splitcc cache --json").ok().json();
    let name =
        |job: &serde_json::Value| job["source"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    report["paused"].as_array().unwrap().iter().map(|job| (job["pid"].as_u64().unwrap(), name(job))).collect()
}

fn is_running(id: u64) -> bool {
    std::fs::read_link(format!("/proc/{id}/exe")).is_ok()
}

fn copies(id: u64) -> Vec<u64> {
    let is_child = |other: &u64| {
        std::fs::read_to_string(format!("/proc/{other}/status"))
            .is_ok_and(|text| text.contains(&format!("\nPPid:\t{id}\n")))
    };
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(is_child)
        .collect()
}

fn soon(is_true: impl Fn() -> bool) -> bool {
    (0..1000).any(|_| is_true() || (std::thread::sleep(Duration::from_millis(10)), false).1)
}

fn fast(flags: &str) -> String {
    format!("{PAUSING} {}", command("clang22", flags))
}

fn holds_nothing(sandbox: &Sandbox) {
    // clang maps a header of this size.
    sandbox.write("h.h", format!("#define VALUE 1\n{}", "// A comment.\n".repeat(3000)));
    let said = sandbox
        .shell(&format!("splitcc run --fast -- {} 2>&1 3>&1 200>&1 | timeout 60 cat", command("clang22", "")))
        .ok()
        .stdout;
    assert_matches(
        &said,
        r"^splitcc: saw 1 compile[^\n]*; 2 compilers stay paused \(`splitcc cache --stop` ends them\)\n$",
    );
    let all = paused(sandbox);
    for (id, _) in &all {
        let files = sandbox.shell(&format!("readlink /proc/{id}/cwd /proc/{id}/fd/*")).ok().stdout;
        // The one pipe is that which told it of its splitcc's end.
        assert_eq!((files.lines().next(), files.matches("pipe:").count()), (Some("/"), 1), "{files}");
        let held = files + &std::fs::read_to_string(format!("/proc/{id}/maps")).unwrap();
        assert!(!held.contains(sandbox.root.to_str().unwrap()), "{held}");
    }
    sandbox.run("splitcc cache --stop").ok();
    assert!(paused(sandbox).is_empty() && !all.iter().any(|job| is_running(job.0)));
    assert_matches(&build(edit(sandbox), &command("clang22", "")), "has left");
    assert_eq!(crate::fast::incremental::steps(sandbox, "device"), ["reused"]);
}

fn limits(sandbox: &Sandbox) {
    sandbox.run(&fast("")).quiet();
    let memory = || sandbox.run("splitcc cache --json").ok().json()["memory"].as_u64().unwrap();
    let both = memory();
    sandbox.write("splitcc.toml", format!("cache.memory = '{} B'", both * 3 / 2));
    for output in ["a.o", "b.o"] {
        sandbox.run(&fast(&format!("-o {output}"))).quiet();
        assert!((1..=both * 3 / 2).contains(&memory()));
    }
    sandbox.write("splitcc.toml", "cache.memory = '1 KiB'");
    assert_matches(&build(sandbox, &command("clang22", "")), "does not fit in cache.memory");
    assert_eq!(paused(sandbox), []);

    for (policy, harm) in [("cache.idle_seconds = 2", ""), ("", "rm -r .cache")] {
        sandbox.write("splitcc.toml", policy).run(&fast("")).quiet();
        let all = paused(sandbox);
        sandbox.shell(harm).ok();
        assert!(!all.is_empty() && soon(|| !all.iter().any(|job| is_running(job.0))));
    }
}

fn clean_build(sandbox: &Sandbox) {
    let line = command("clang22", "");
    build(sandbox, &line);
    build(edit(sandbox), &line);
    for number in 0..7 {
        sandbox
            .write(&format!("{number}.hip"), SOURCE)
            .run(&fast("").replace("k.hip", &format!("{number}.hip")))
            .quiet();
    }
    let sources: std::collections::BTreeSet<String> = paused(sandbox).into_iter().map(|job| job.1).collect();
    assert_eq!(Vec::from_iter(sources), ["3.hip", "4.hip", "5.hip", "6.hip", "k.hip"]);
    assert_eq!(build(edit(sandbox), &line), "reused");
}

fn common_header(sandbox: &Sandbox) {
    let (names, source) = (["k", "0", "1", "2", "3", "4", "5"], format!("#include \"library.h\"\n{SOURCE}"));
    let build_all = || {
        names.map(|name| {
            sandbox.run(&fast("").replace("k.hip", &format!("{name}.hip"))).quiet();
            crate::fast::incremental::steps(sandbox, "headers").pop().unwrap()
        })
    };
    names.iter().for_each(|name| _ = sandbox.write(&format!("{name}.hip"), &source));
    sandbox.write("library.h", "int library;\n");
    build_all();
    build(edit(sandbox), &command("clang22", ""));

    sandbox.write("h.h", "#define VALUE 2\n");
    build_all();
    let all = paused(sandbox);
    let count = |name| all.iter().filter(|job| job.1 == format!("{name}.hip")).count();
    // Each source has two passes.
    assert_eq!(names.map(count), [4, 2, 2, 4, 4, 4, 4]);

    sandbox.write("h.h", "#define VALUE 3\n");
    assert_eq!(build_all(), ["reused"; 7]);
}

fn dies_with_splitcc(sandbox: &Sandbox) {
    let line = fast("-fconstexpr-steps=999999999");
    sandbox.run(&line).quiet();
    let all = paused(sandbox);
    let mut splitcc = sandbox
        .write("k.hip", format!("{SOURCE}{}", crate::fast::sound::SLOW))
        .run(&line)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let running = || all.iter().flat_map(|job| copies(job.0)).filter(|&copy| is_running(copy)).count();
    assert!(soon(|| running() == 2));
    splitcc.kill().and_then(|()| splitcc.wait()).unwrap();
    assert!(soon(|| running() == 0));

    assert_ne!(sandbox.run("ls -A tmp").ok().stdout, "");
    assert_eq!(
        build(sandbox.write("k.hip", SOURCE), &command("clang22", "-fconstexpr-steps=999999999")),
        "reused"
    );
    assert_eq!(sandbox.run("ls -A tmp").ok().stdout, "");
}

fn starved(sandbox: &Sandbox, limit: &str) {
    let line = fast("-fconstexpr-steps=999999999");
    sandbox.run("splitcc cache --clear").ok();
    sandbox.write("k.hip", SOURCE).run(&line).quiet();
    let all = paused(sandbox);
    let slow = crate::fast::sound::SLOW.replace("90000000", "1000000");
    sandbox
        .write(
            "late.h",
            "#define TEN(x) x x x x x x x x x x\nTEN(TEN(TEN(TEN(TEN(static_assert(1, \"\");)))))\n",
        )
        .write("k.hip", format!("{SOURCE}{slow}#include \"late.h\"\n"));
    let running =
        || Vec::from_iter(all.iter().flat_map(|job| copies(job.0)).filter(|&copy| is_running(copy)));
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.run(&line).quiet());
        assert!(soon(|| running().len() == 2));
        // By then each copy has opened its outputs, and is at work.
        std::thread::sleep(Duration::from_millis(100));
        running().iter().for_each(|copy| _ = sandbox.run(&format!("prlimit {limit} --pid {copy}")).ok());
    });
    assert_matches(&sandbox.run("splitcc why").ok().stdout, r"\Ak.hip.*\n  headers  read again");
}

/// A quarter of this limit is 6, and the sources would leave 8. The limit itself does not hold for root.
fn capped(sandbox: &Sandbox) {
    let in_use: usize = sandbox
        .shell("if ((EUID)); then ps -LU $EUID | wc -l; else echo 0; fi")
        .ok()
        .stdout
        .trim()
        .parse()
        .unwrap();
    let limit = if in_use == 0 { 24 } else { in_use + 100 };
    for number in 0..(limit / 8 + 1).min(33) {
        let line = fast("").replace("k.hip", &format!("{number}.hip"));
        for end in ["", "int edited;\n"] {
            sandbox
                .write(&format!("{number}.hip"), format!("{SOURCE}{end}"))
                .shell(&format!("ulimit -u {limit}; {line}"))
                .quiet();
        }
    }
    assert_eq!(paused(sandbox).len(), (limit / 4).min(64));
}

fn ctrl_z(sandbox: &Sandbox) {
    let line = fast("-fconstexpr-steps=999999999");
    sandbox.run(&line).quiet();
    let all = paused(sandbox);
    sandbox.write("k.hip", format!("{SOURCE}{}", crate::fast::sound::SLOW));
    let mut splitcc =
        std::os::unix::process::CommandExt::process_group(&mut sandbox.run(&line), 0).spawn().unwrap();
    let in_state = |state: &str| {
        let has_it = |copy: &u64| {
            std::fs::read_to_string(format!("/proc/{copy}/status")).is_ok_and(|text| text.contains(state))
        };
        all.iter().flat_map(|job| copies(job.0)).filter(has_it).count()
    };
    let after = |signal: &str, state: &str| {
        sandbox.shell(&format!("kill -{signal} -- -{}", splitcc.id())).ok();
        soon(|| in_state(state) == 2)
    };
    let seen = [after("0", "(running)"), after("TSTP", "(stopped)"), after("CONT", "(running)")];
    splitcc.kill().and_then(|()| splitcc.wait()).unwrap();
    assert_eq!(seen, [true; 3]);
}

fn one_trial(sandbox: &Sandbox) {
    let counter = crate::fast::sound::preload(
        sandbox,
        r#"if (strstr(argv[argc - 1], "sample")) { FILE* log = fopen("runs", "a"); fputs("x", log); fclose(log); }"#,
    );
    let runs_for = |outputs: &str| {
        let compiles = format!("for name in {outputs}; do {counter} {} & done; wait", fast("-o $name.o"));
        sandbox.shell(&format!("splitcc cache --stop; rm -rf .cache runs; {compiles}")).ok();
        sandbox.read("runs").len()
    };
    assert_eq!(runs_for("a b c"), runs_for("a"));
}

fn harassed(sandbox: &Sandbox) {
    let compile = command("clang22", "-fconstexpr-steps=99999999 -cuid=fixed -o $@")
        .replace("k.hip", "$<")
        .replace("k.d", "$@.d");
    sandbox
        .write("Makefile", format!("all: $(addsuffix .$(KIND),a b c d)\n%.$(KIND): %.hip\n\t@{compile}\n"));
    let (mut dice, mut harms) = (Dice(2300), 0);
    let build_often = || {
        for round in 0..8 {
            // Each resumed job then runs for long enough to be caught.
            let slow = crate::fast::sound::SLOW.replace("90000000", "30000");
            for name in ["a", "b", "c", "d"] {
                sandbox.write(&format!("{name}.hip"), format!("{SOURCE}{slow}int {name} = {round};\n"));
            }
            crate::fast::preamble::save(sandbox, "h.h", &format!("#define VALUE {}\n", round / 3));
            let script = "SPLITCC_FAST=1 make -Bj3 KIND=fast; make -Bj2 KIND=plain; for name in a b c d; do cmp $name.fast $name.plain; done";
            sandbox.shell(script).quiet();
        }
    };
    std::thread::scope(|scope| {
        let builder = scope.spawn(build_often);
        while !builder.is_finished() {
            std::thread::sleep(Duration::from_millis(dice.below(500) as u64));
            let all: Vec<u64> = paused(sandbox).into_iter().map(|job| job.0).collect();
            let busy: Vec<u64> = all.iter().flat_map(|&id| copies(id)).collect();
            let victims = if busy.is_empty() && dice.below(3) == 0 { all } else { busy };
            if !victims.is_empty() {
                let harm = dice.pick(&[
                    "kill -KILL",
                    "kill -TERM",
                    "kill -STOP",
                    "renice 19",
                    "prlimit --as=1000000 --pid",
                    "prlimit --nofile=3 --pid",
                ]);
                harms += usize::from(
                    sandbox.shell(&format!("{harm} {}", dice.pick(&victims))).outcome().status.success(),
                );
            }
        }
    });
    assert!(harms >= 3, "only {harms} compilers were harmed");
}
