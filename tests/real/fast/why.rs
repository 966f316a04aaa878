//! `why`, `cache` and `run` tell the truth about what was reused.

use std::time::Instant;

use super::incremental::{FAST, PAUSING};
use super::sound::{KERNEL, compile};
use crate::Suite;
use crate::support::{Run, Sandbox, assert_matches, tools};

pub fn register(suite: &mut Suite) {
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, &[needs, &["clang22"]].concat(), test)
    };
    add("why, cache and run tell what was reused", &[], reports);
    add("it says how far the headers were reused, and why", &[], limit_of_headers);
    add("it names the kernels that changed, and a line number that moved", &[], changed_kernels);
    add("it leaves out CMake's try-compiles", &["cmake3", "make"], try_compiles);
}

fn why(sandbox: &Sandbox, words: &str) -> String {
    sandbox.run(&format!("splitcc why {words}")).quiet().stdout
}

/// Builds this source, and returns what `why` says of that.
fn latest(sandbox: &Sandbox, source: &str) -> String {
    sandbox.write("k.hip", source).run(&format!("{PAUSING} {}", compile(""))).ok();
    why(sandbox, "").split("\n\n").next().unwrap().to_owned()
}

fn reports(sandbox: &Sandbox) {
    // Its back end takes long enough for a hit to save more than splitcc's own work costs.
    sandbox.write("k.hip", "__global__ void k(float* p) {\n#pragma unroll\n  for (int i = 0; i < 900; i++) p[i] = p[i * 7] / p[i + 3];\n}\n");
    assert_eq!(why(sandbox, "k.hip"), "No recent compile or link of k.hip had a speed setting on.\n");
    sandbox.run(&format!("{FAST} {}", compile(""))).quiet();
    let run = sandbox.run(&format!("{FAST} splitcc run -- {}", compile(""))).ok();
    assert_matches(&run.stderr, r"^splitcc: saw 1 compile, and saved \d\.\d s\n$");
    let verbose = sandbox.run(&format!("SPLITCC_VERBOSE=1 {FAST} {}", compile("-ffast-math"))).ok();
    assert_matches(&verbose.stderr, "gfx90a  rebuilt: the flag -ffast-math was added");
    assert_matches(
        &why(sandbox, "k.o"),
        r"^k.hip -> k.o, \d+\.\d s \(saved 0\.\d s\)\n  gfx90a  rebuilt: the flag -ffast-math was added.*gfx90a  reused\n",
    );
    assert_eq!(why(sandbox, "./k.hip"), why(sandbox, "k.o"));
    assert_eq!(why(sandbox, "other.hip --json"), "[]\n");

    let report = sandbox.run("splitcc cache --json").ok().json();
    assert_eq!(report["reasons"]["it has not been built before"], 1);
    let start = Instant::now();
    sandbox.run(&compile("")).quiet();
    // Other tests share the machine, so the two times are only roughly alike.
    assert!((0.05..2.5 * start.elapsed().as_secs_f64()).contains(&report["saved"].as_f64().unwrap()));
    assert_matches(&sandbox.run("splitcc cache").ok().stdout, "1 +the flag -ffast-math was added");

    sandbox.run(&format!("{FAST} splitcc {} -r k.o -o all.o", tools::path("clang22"))).ok();
    assert_matches(
        &why(sandbox, "all.o"),
        "^link -> all.o\n  the plain driver ran it, because it generates no HIP device code",
    );

    let many_flags: String = (0..200).map(|number| format!(" -mllvm -unroll-count={number}")).collect();
    sandbox.run(&format!("{FAST} {}", compile(&many_flags))).outcome();
    assert!(why(sandbox, "").lines().all(|line| line.len() < 300), "{}", why(sandbox, ""));
}

fn limit_of_headers(sandbox: &Sandbox) {
    let includes = "#include \"library.h\"\n#include \"common.cuh\"\n";
    sandbox.write("library.h", "int library;\n");
    let after_edit =
        |value: u32| latest(sandbox.write("common.cuh", format!("int common = {value};\n")), includes);
    assert_matches(
        &[1, 2, 3].map(after_edit)[2],
        r"headers  reused up to common.cuh \(for the host and gfx90a\)",
    );

    let after_warning = |body: &str| latest(sandbox, &format!("#warning first\n{includes}{body}"));
    assert_matches(
        &["", "int a;\n"].map(after_warning)[1],
        "reused up to library.h, since the warning at k.hip:1:2 paused the job early",
    );
}

fn changed_kernels(sandbox: &Sandbox) {
    let top = "\n".repeat(100);
    let source = |above: &str, value: u32| {
        format!(
            "{KERNEL}{top}{above}__global__ void fill(int* p) {{ *p = {value}; }}\n__global__ void check(int* p) {{\n  *p = __LINE__;\n}}\n"
        )
    };
    latest(sandbox, &source("", 70));
    assert_matches(&latest(sandbox, &source("", 71)), "rebuilt: the device code changed in fill$");
    assert_matches(
        &latest(sandbox, &source("\n", 71)),
        "changed in check: only a line number in the code has moved, such as an assert's$",
    );
}

fn try_compiles(sandbox: &Sandbox) {
    let project = "cmake_minimum_required(VERSION 3.25)\nproject(p CXX)\ninclude(CheckIncludeFileCXX)\n\
                   check_include_file_cxx(cstdio HAS)\nadd_library(a a.cpp)\n";
    let configure = format!("cmake -B b -DCMAKE_CXX_COMPILER={}", tools::path("clang22"));
    sandbox.write("CMakeLists.txt", project).write("a.cpp", "");
    sandbox.shell(&format!("splitcc run --fast -- {configure}; make -C b")).ok();
    let report = sandbox.run("splitcc why --json").ok().json();
    assert_eq!(
        Vec::from_iter(report.as_array().unwrap().iter().map(|record| &record["output"])),
        ["CMakeFiles/a.dir/a.cpp.o"]
    );
}
