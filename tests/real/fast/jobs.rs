//! splitcc's own running of jobs: under load, under a jobserver, with caches, and when things go wrong.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use crate::Suite;
use crate::fast::incremental::{FAST, Program, TWO, counts};
use crate::support::{Run, Sandbox, assert_matches, tools};

fn compile(output: &str) -> String {
    format!("{} -g {TWO} -cuid=fixed -c k.hip -o {output}", tools::bare("clang22"))
}

pub fn register(suite: &mut Suite) {
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, &[needs, &["clang22"]].concat(), move |sandbox| {
            Program::default().write(sandbox);
            sandbox.run(&format!("splitcc {}", compile("alone.o"))).ok();
            test(sandbox);
        });
    };
    add("sixteen compiles share one store", &[], sixteen_at_once);
    add("make's jobserver is the limit", &["make", "cmake3"], jobserver);
    add("a signal ends every child and leaves no file", &[], signal);
    add("a kill in mid-write leaves no entry", &[], kill_in_mid_write);
    add("a store that is damaged or unusable costs only time", &[], bad_store);
    add("the store keeps to its size, and can be cleared", &[], size);
    add("explain says which way a command goes", &[], explain);
    for cache in ["ccache", "ccache411", "ccache414"] {
        for driver in ["clang22", "hipcc7"] {
            suite.add(
                format!("a cache serves whole objects, and splitcc its misses [{cache}, {driver}]"),
                &[cache, driver],
                move |sandbox| behind_ccache(sandbox, cache, driver),
            );
        }
    }
}

#[track_caller]
fn assert_right(sandbox: &Sandbox, object: &str) {
    assert!(sandbox.bytes(object) == sandbox.bytes("alone.o"), "{object} is not the driver's");
}

fn sixteen_at_once(sandbox: &Sandbox) {
    let start =
        |index| sandbox.run(&format!("{FAST} splitcc {}", compile(&format!("{index}.o")))).spawn().unwrap();
    for (index, mut child) in (0..16).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert!(child.wait().unwrap().success());
        assert_right(sandbox, &format!("{index}.o"));
    }
    let (hits, misses) = counts(sandbox);
    assert_eq!(hits + misses, 32);
    assert_eq!(sandbox.run("ls -A tmp").ok().stdout, "");
}

/// A clang whose compile jobs do `before` first. It is the real driver, with another program in its listing.
fn watched_clang(sandbox: &Sandbox, before: &str) {
    let job = sandbox.path("watched/clang");
    sandbox.script("watched/clang", &format!("{before}\nexec /usr/lib/llvm-22/bin/clang \"$@\""));
    let listing = format!(
        "{} \"$@\" 2>&1 | sed 's#^ \"[^\"]*\" \"-cc1\"# \"{}\" \"-cc1\"#' >&2",
        tools::bare("clang22"),
        job.display()
    );
    sandbox.script("bin/clang++", &listing).write("splitcc.toml", "compilers.'clang++'.driver = 'clang'");
}

fn jobserver(sandbox: &Sandbox) {
    watched_clang(sandbox, "touch running/$$; ls running | wc -l >>seen; sleep 0.4; rm running/$$");
    let targets = "--offload-arch=gfx1030,gfx1031,gfx90a,gfx908";
    sandbox
        .write(
            "Makefile",
            format!("%.o:\n\t@$(MARK)splitcc --jobs $(JOBS) clang++ $(OWN) -g {targets} -c k.hip -o $@\n"),
        )
        .write("running/.keep", "");
    let most_at_once = |make: &str| {
        sandbox.write("seen", "").run(&format!("make -rB {make}")).quiet();
        sandbox.read("seen").lines().map(|count| count.parse::<u32>().unwrap()).max().unwrap()
    };
    assert_eq!(most_at_once("-j3 JOBS=8 a.o"), 3);
    assert_eq!(most_at_once("-j3 JOBS=8 MARK=+ a.o b.o c.o d.o"), 3);
    assert_eq!(most_at_once("-j8 JOBS=2 a.o"), 2);
    assert_eq!(most_at_once("JOBS=4 a.o"), 4);
    assert_eq!(most_at_once("JOBS=4 'OWN=--offload-jobs=2 -Qunused-arguments' a.o"), 2);
    // CMake holds a pipe of its own under the numbers of Make's.
    assert_eq!(most_at_once("-j3 JOBS=8 'MARK=cmake -E env ' a.o"), 3);
    // On two cores, only the compile that starts first can find one free.
    assert!(most_at_once("-j JOBS=auto 'MARK=taskset -c 0,1 ' a.o b.o c.o d.o") <= 5);
}

fn signal(sandbox: &Sandbox) {
    watched_clang(sandbox, "sleep 60 & echo $! >>sleepers; wait");
    for (name, number) in [("TERM", 15), ("HUP", 1)] {
        sandbox.write("sleepers", "");
        let line = format!("env --default-signal splitcc --jobs 2 clang++ -g {TWO} -c k.hip");
        let mut child = sandbox.run(&line).stderr(Stdio::null()).spawn().unwrap();
        assert!((0..3000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            sandbox.read("sleepers").lines().count() == 2
        }));
        sandbox.shell(&format!("kill -{name} {}", child.id())).ok();
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        std::thread::sleep(Duration::from_millis(200));
        for sleeper in sandbox.read("sleepers").lines() {
            // An ended process has no words, even while it waits for someone to collect it.
            assert_eq!(std::fs::read(format!("/proc/{sleeper}/cmdline")).unwrap_or_default(), b"");
        }
        assert_eq!(sandbox.shell("ls -A tmp; ls k*").ok().stdout, "k.hip\n");
    }
}

/// A preloaded `write` kills splitcc halfway through its first large write to the store.
fn kill_in_mid_write(sandbox: &Sandbox) {
    let killer = r#"#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t write(int file, const void* bytes, size_t count) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", file);
  int dies = count > 1000 && readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/.cache/splitcc/");
  ssize_t written = syscall(SYS_write, file, bytes, dies ? count / 2 : count);
  if (dies) kill(getpid(), SIGKILL);
  return written;
}
"#;
    sandbox.write("killer.c", killer).run("gcc -shared -fPIC killer.c -o killer.so").ok();
    let line = format!("{FAST} splitcc {}", compile("k.o"));
    assert_eq!(
        sandbox.run(&line).env("LD_PRELOAD", sandbox.path("killer.so")).outcome().status.signal(),
        Some(9)
    );
    assert_eq!(sandbox.run("splitcc cache --json").ok().json()["entries"], 0);
    for hits in [0, 2] {
        sandbox.run(&line).quiet();
        assert_right(sandbox, "k.o");
        assert_eq!(counts(sandbox).0, hits);
    }
}

fn bad_store(sandbox: &Sandbox) {
    let line = format!("{FAST} splitcc {}", compile("k.o"));
    let each_file = "find .cache/splitcc/device -type f";
    let damage = "-exec dd if=/dev/urandom of={} bs=1 seek=40 count=3 conv=notrunc status=none ';'";
    // The hits so far, after each harm.
    for (harm, hits) in [
        (String::new(), 0),
        (format!("{each_file} {damage};"), 0),
        (format!("{each_file} -exec truncate -s 5 {{}} +;"), 0),
        ("SPLITCC_CACHE_DIR=/proc/none".to_owned(), 0),
        ("TMPDIR=tmp".to_owned(), 2),
        ("rm -r .cache/splitcc/device/*; touch .cache/splitcc/device/drafts;".to_owned(), 2),
        (String::new(), 2),
    ] {
        sandbox.shell(&format!("rm -f k.o; {harm} {line}")).quiet();
        assert_right(sandbox, "k.o");
        assert_eq!(counts(sandbox).0, hits, "{harm}");
    }
    let outcome = sandbox.shell(&format!("rm k.o; chmod 777 .cache/splitcc; {line}")).ok();
    assert_matches(&outcome.stderr, "^splitcc: note: .*anyone can write to the cache folder.*chmod o-w");
    assert_right(sandbox, "k.o");
}

fn size(sandbox: &Sandbox) {
    sandbox.write(
        "splitcc.toml",
        "cache.size = '20 KiB'\nprofiles.debug = { jobs = 'auto', incremental = true }",
    );
    let report = |flags: &str| sandbox.run(&format!("splitcc cache --json {flags}")).quiet().json();
    for index in 0..6 {
        sandbox.run(&format!("splitcc {} -mllvm -unroll-threshold={index}", compile("k.o"))).quiet();
        assert!((1..=20 << 10).contains(&report("")["bytes"].as_u64().unwrap()));
    }
    assert_eq!(counts(sandbox), (0, 12));
    sandbox.run(&format!("SPLITCC_INCREMENTAL=0 splitcc {}", compile("k.o"))).quiet();
    assert_eq!(counts(sandbox), (0, 12));
    assert_eq!((&report("--clear")["bytes"], counts(sandbox)), (&0.into(), (0, 0)));
}

fn explain(sandbox: &Sandbox) {
    let method = |line: &str| {
        sandbox.run(&format!("{FAST} splitcc explain --json {line}")).ok().json()["method"].to_string()
    };
    let compiler = format!("{} -g {TWO}", tools::bare("clang22"));
    for (line, wanted) in [
        (compile("k.o"), "runs the driver's 6 jobs itself, up to 2 at once, and reuses"),
        (compile("k.o -gsplit-dwarf"), "reuses no device code, because a device job has -split-dwarf-output"),
        (compile("k.o -save-temps"), "plain driver runs it, because the driver acts on -save-temps"),
        (compile("/dev/null"), "plain driver .* no ordinary file"),
        (format!("{compiler} k.hip"), "runs the driver's 7 jobs itself"),
        (format!("{compiler} -O3 -g0 -c k.hip ./k.hip"), "runs the driver's 12 jobs itself"),
        (format!("sccache {}", compile("k.o")), "plain driver .* sccache"),
        (format!("{compiler} -E k.hip"), "plain driver .* no HIP device code"),
    ] {
        assert_matches(&method(&line), wanted);
    }
}

fn behind_ccache(sandbox: &Sandbox, cache: &str, driver: &str) {
    let mut program = Program::default();
    let (cache, compiler) = (tools::path(cache), tools::bare(driver));
    let args = format!("-g {TWO} -cuid=fixed -x hip -c k.cpp");
    sandbox.link("k.cpp", "k.hip");
    for (is_edited, wanted) in [(true, (0, 2)), (false, (0, 2)), (true, (2, 2))] {
        if is_edited {
            program.edit_host(sandbox);
        }
        sandbox.run(&format!("splitcc {compiler} {args} -o alone.o")).quiet();
        sandbox.run(&format!("{FAST} splitcc {cache} {compiler} {args} -o k.o")).quiet();
        assert_right(sandbox, "k.o");
        assert_eq!(counts(sandbox), wanted);
        assert_eq!(
            sandbox.run("splitcc why --json").ok().json()[0]["plain"] == "ccache had its object",
            !is_edited
        );
    }
    assert_eq!(sandbox.run("splitcc why --json").ok().json().as_array().unwrap().len(), 3);
}
