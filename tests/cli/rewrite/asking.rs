//! splitcc asks a compiler about itself only when the answer matters, and remembers it.

use std::process::Stdio;

use crate::support::{Run, Sandbox, assert_matches};

/// A `c++` that is really hipcc, and counts the times that it is asked.
fn disguised(sandbox: &Sandbox, comment: &str) {
    let asked = sandbox.path("asked");
    let answer = format!("echo >>{}; sleep 0.2; echo 'HIP version: 6.4'; exit", asked.display());
    sandbox.script("bin/c++", &format!("# {comment}\ncase $1 in --version) {answer};; esac\necho \"$@\""));
}

const COMPILE: &str = "splitcc c++ -O0 -g --cuda-gpu-arch=gfx1100 -c a.cpp";

#[test]
fn two_hundred_compiles_ask_once_and_a_new_compiler_is_asked_again() {
    let sandbox = Sandbox::new();
    disguised(&sandbox, "first");
    sandbox.run("splitcc c++ -O3 -c a.cpp").quiet();
    assert!(!sandbox.path("asked").exists());

    let children: Vec<_> =
        (0..200).map(|_| sandbox.run(COMPILE).stdout(Stdio::piped()).spawn().unwrap()).collect();
    for child in children {
        assert_matches(
            &String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(),
            "-O2 -Xarch_host -O0",
        );
    }
    assert_eq!(sandbox.read("asked"), "\n");
    disguised(&sandbox, "other");
    sandbox.run(COMPILE).quiet();
    assert_eq!(sandbox.read("asked"), "\n\n");
}

#[test]
fn a_cache_that_is_unusable_or_damaged_changes_nothing() {
    let sandbox = Sandbox::new();
    disguised(&sandbox, "");
    let compile =
        |start: &str| sandbox.shell(&format!("{start} splitcc c++ -O0 -g -c a.cpp 2>/dev/null")).ok().stdout;
    let wanted = compile("");
    assert_matches(&wanted, "-O2 -Xarch_host -O0");
    for start in [
        "HOME=/proc",
        "env -u HOME",
        "truncate -s 9 .cache/splitcc/compilers/*;",
        "chmod 777 .cache/splitcc;",
    ] {
        assert_eq!(compile(start), wanted, "{start}");
    }
}
