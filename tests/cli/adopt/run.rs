//! `run`, with scripts for compilers.

use std::os::unix::process::ExitStatusExt;

use crate::support::{Run, Sandbox, assert_matches};
use crate::{COMPILE, SCRIPTS_SPLIT};

#[test]
fn it_reaches_a_compiler_on_path_and_counts_each_compile_once() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"echo clang++ "$@""#);
    let probe = "clang++ -x c++ -c - </dev/null >/dev/null";
    sandbox.script("build", &format!("{COMPILE}; splitcc {COMPILE}; clang++ --version; {probe}"));
    let outcome = sandbox.run("splitcc run -- ./build").ok();
    assert_eq!(outcome.stdout, format!("{SCRIPTS_SPLIT}\n{SCRIPTS_SPLIT}\nclang++ --version\n"));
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
fn the_build_sees_its_own_path_and_compilers() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", "");
    let look = r#"sh -c 'command -v clang++; echo "$PATH" "$HIP_CLANG_PATH"'"#;
    assert_eq!(sandbox.run(&format!("splitcc run -- {look}")).ok().stdout, sandbox.run(look).ok().stdout);
}

#[test]
fn a_name_under_compilers_counts_even_after_the_variables_are_cleared() {
    let sandbox = Sandbox::new();
    sandbox.script("site/gpucc", r#"echo "$@""#).write("splitcc.toml", "compilers.gpucc.driver = 'clang'");
    let outcome =
        sandbox.run("splitcc run --arch gfx1030 -- env -i /bin/sh -c 'site/gpucc -O3 -c k.hip'").ok();
    assert_eq!(outcome.stdout, "-O3 -c k.hip --offload-arch=gfx1030\n");
    assert_eq!(outcome.stderr, "splitcc: saw 1 compile\n");
}

#[test]
fn it_goes_in_front_of_a_builds_own_launcher() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", "");
    for launcher in ["distcc", "icecc", "srun -n1 --mem 2G"] {
        sandbox
            .script(&format!("bin/{}", launcher.split(' ').next().unwrap()), r#"echo "$@" >>seen"#)
            .write("seen", "");
        let outcome = sandbox
            .run(&format!("splitcc run --fast -- sh -c '{launcher} {COMPILE}; {launcher} {COMPILE}'"))
            .ok();
        assert_eq!(
            sandbox.read("seen").lines().map(|line| line.ends_with(SCRIPTS_SPLIT)).collect::<Vec<_>>(),
            [true; 2]
        );
        assert_matches(
            &outcome.stderr,
            "^splitcc: note: the speed settings did not apply[^\n]*\nsplitcc: saw 2 compiles\n$",
        );
    }
}

#[test]
fn a_farm_is_never_asked_what_its_compiler_is() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/srun", "touch asked");
    assert_matches(
        &sandbox.dry("splitcc srun -n 1 icpx -fsycl -O0 -g -c a.cpp"),
        "^srun -n 1 icpx .*-O2 -Xarch_host -O0",
    );
    assert!(!sandbox.path("asked").exists());
}

#[test]
fn what_outlives_the_run_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"echo clang++ "$@""#).run("mkfifo go done").ok();
    sandbox.script("server", &format!("read word <go; {COMPILE} >later 2>&1; echo >done"));
    sandbox
        .shell("splitcc run -- sh -c 'timeout 60 ./server >/dev/null 2>&1 &'; echo >go; read -r <done")
        .ok();
    assert_eq!(sandbox.read("later").trim_end(), COMPILE);
    assert_matches(&sandbox.run("ls .local/share/splitcc").ok().stdout, r"^splitcc-intercept-\w+\.so\n$");
}

#[test]
fn other_targets_or_another_profile_draw_a_warning_before_the_build() {
    let sandbox = Sandbox::new();
    for (options, has_changed) in [
        ("--arch gfx1030", false),
        ("--arch gfx1030 --fast --jobs 3", false),
        ("--arch gfx1100", true),
        ("--arch GFX1100", false),
        ("--arch gfx1100 --profile release", true),
    ] {
        let said = sandbox.run(&format!("splitcc run {options} -- sh -c 'echo built >&2'")).ok().stderr;
        assert_matches(&said, if has_changed { r"^[^\n]*\[changed-options\]\nbuilt" } else { "^built" });
    }
}

#[test]
fn a_library_that_cannot_be_loaded_stops_it_before_the_build() {
    let sandbox = Sandbox::new();
    sandbox
        .run("HOME=/proc/none 'TMPDIR=a b' splitcc run -- touch built")
        .refused("cannot load `run`'s library.*set XDG_DATA_HOME");
    assert!(!sandbox.path("built").exists());
}

#[test]
fn a_mistyped_command_points_to_the_real_ones() {
    let sandbox = Sandbox::new();
    assert_matches(&sandbox.run("splitcc status").exits(127).stderr, "unknown command `status`.* run, .*why");
    assert_matches(&sandbox.run("splitcc explian hipcc").exits(127).stderr, "did you mean `explain`");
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
