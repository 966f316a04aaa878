//! Any chain of wrappers.

use crate::support::{Run, Sandbox, assert_matches};
use crate::{COMPILE, SCRIPTS_SPLIT, SPLIT};

#[test]
fn a_cache_is_seen_behind_other_launchers() {
    let sandbox = Sandbox::new();
    for start in [
        "env A=1 ccache",
        "/usr/bin/env -i -u B A=1 ccache",
        "cmake -E env A=1 ccache",
        "nice -n 5 ccache",
        "timeout 60 env A=1 ccache",
        "my-logger ccache",
        "ccache compiler_check=content",
    ] {
        let dry = sandbox.dry(&format!("splitcc {start} {COMPILE}"));
        assert_matches(&dry, &format!("^{start} clang.* --ccache-skip -Xarch_host"));
    }
    assert_eq!(
        sandbox.dry(&format!("splitcc env DIR=/tmp/ccache {COMPILE}")),
        format!("env DIR=/tmp/ccache {SPLIT}")
    );
}

#[test]
fn assignments_reach_the_compiler_and_the_plan() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"echo "$GPU_TARGETS" "$@""#);
    let outcome = sandbox.run("splitcc GPU_TARGETS=gfx90a clang++ -O3 -c k.hip").quiet();
    assert_eq!(outcome.stdout, "gfx90a -O3 -c k.hip --offload-arch=gfx90a\n");
}

#[test]
fn a_script_that_calls_splitcc_under_its_own_name_reaches_the_real_compiler() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"echo clang++ "$@""#);
    for folder in ["one", "two"] {
        sandbox.script(&format!("{folder}/clang++"), r#"exec splitcc clang++ "$@""#);
    }
    let run = |path: &str| sandbox.run(&format!("PATH={path} /usr/bin/timeout 10 {COMPILE}"));
    assert_eq!(run("one:two:bin").quiet().stdout.trim_end(), SCRIPTS_SPLIT);
    sandbox.run("rm bin/clang++").ok();
    assert_matches(&run("one:two:bin").exits(127).stderr, "not splitcc itself");
}

#[test]
fn a_second_splitcc_further_down_decides_nothing() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"echo "$@""#).script("bin/hipcc", r#"exec splitcc clang++ "$@""#);
    let args = "-O3 -g --offload-arch=gfx1100 -c k.hip";
    assert_eq!(
        sandbox.run(&format!("splitcc --build-type Release hipcc {args}")).quiet().stdout.trim_end(),
        args
    );
}
