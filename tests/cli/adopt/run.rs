//! `run`, with scripts for compilers.

use std::os::unix::process::ExitStatusExt;

use crate::support::{Run, Sandbox, assert_matches};
use crate::{COMPILE, SPLIT};

#[test]
fn it_reaches_a_compiler_on_path_and_counts_each_compile_once() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"echo clang++ "$@""#);
    let probe = "clang++ -x c++ -c - </dev/null >/dev/null";
    sandbox.script("build", &format!("{COMPILE}; splitcc {COMPILE}; clang++ --version; {probe}"));
    let outcome = sandbox.run("splitcc run -- ./build").ok();
    assert_eq!(outcome.stdout, format!("{SPLIT}\n{SPLIT}\nclang++ --version\n"));
    assert_eq!(outcome.stderr, "splitcc: saw 2 compiles\n");
    assert_eq!(sandbox.run("ls -A tmp").ok().stdout, "");
}

#[test]
fn its_options_and_its_folders_policy_hold_in_any_folder() {
    let sandbox = Sandbox::new();
    sandbox
        .script("bin/clang++", r#"echo "$@""#)
        .write("my \"p\"/it's.toml", "profiles.debug.device.opt = 3");
    let build = |start: &str| {
        sandbox
            .shell(&format!("{start} -- sh -c 'cd /; splitcc --arch gfx906 {COMPILE}' 2>/dev/null"))
            .ok()
            .stdout
    };
    assert_matches(
        &build(r#"splitcc run --arch 'gfx90a;gfx942' --policy "my \"p\"/it's.toml""#),
        "gfx90a --offload-arch=gfx942 -O3",
    );
    sandbox.write("splitcc.toml", "profiles.debug.device.opt = 's'");
    assert_matches(&build("splitcc run"), "-Os");
    assert_matches(&build("HOME=/proc splitcc run -- splitcc run"), "-Os");
}

#[test]
fn it_gives_each_warning_once_with_a_count() {
    let sandbox = Sandbox::new();
    sandbox
        .script("bin/clang++", "")
        .script("build", "for name in a b c; do clang++ -O2 -g -c $name.cpp; done; clang++ -c k.hip");
    let outcome = sandbox.run("splitcc run -- ./build").ok();
    assert_eq!(outcome.warnings(), ["guessed-debug", "no-arch"]);
    assert_matches(&outcome.stderr, r"\(in 3 commands\) \[guessed-debug\]\n[^(]*.*saw 4 compiles\n$");
    sandbox.write("splitcc.toml", "warnings.guessed-debug = 'error'");
    assert_eq!(sandbox.run("splitcc run -- ./build").ok().stderr.matches("error: -O2").count(), 3);
}

#[test]
fn status_and_signals_are_the_commands() {
    let sandbox = Sandbox::new();
    assert_matches(
        &sandbox.run("splitcc run -- sh -c 'exit 7'").exits(7).stderr,
        "^splitcc: saw no compile\n$",
    );
    assert_eq!(sandbox.run("splitcc run sh -c 'kill -TERM $$'").outcome().status.signal(), Some(15));
    sandbox
        .script("patient", "trap 'exit 9' TERM; kill -TERM $PPID; for i in $(seq 200); do sleep 0.1; done");
    sandbox.run("splitcc run -- ./patient").exits(9);
}

#[test]
fn bad_input_stops_it_before_the_build() {
    let sandbox = Sandbox::new();
    sandbox.run("splitcc run -- gone").exits(127);
    sandbox.run("splitcc run --").refused("no command is named");
    sandbox.run("splitcc run --jobs none -- touch built").refused("--jobs: .*auto");
    sandbox
        .write("splitcc.toml", "cache.size = 'big'")
        .run("splitcc run -- touch built")
        .refused("splitcc.toml:1: .*not a size");
    assert!(!sandbox.path("built").exists());
}

#[test]
fn a_probe_that_leaves_out_the_compiler_gets_the_one_in_cxx() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"echo clang++ "$@""#);
    assert_eq!(
        sandbox.run("'CXX=splitcc clang++' splitcc -E probe.c").quiet().stdout,
        "clang++ -E probe.c\n"
    );
    sandbox.run("'CXX=splitcc splitcc' splitcc -E probe.c").refused("no compiler is named");
}
