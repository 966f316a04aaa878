//! The three ways in, and finding the compiler.

use crate::support::{Run, SPLITCC, Sandbox, assert_matches};
use crate::{COMPILE, SCRIPTS_SPLIT, SPLIT};

/// The recorder's words, with its path relative to the sandbox.
fn ran(sandbox: &Sandbox, line: &str) -> String {
    let root = format!("{}/", sandbox.root.display());
    sandbox.run(&line.replace("HERE/", &root)).quiet().words().join(" ").replace(&root, "")
}

#[test]
fn the_launcher_runs_what_the_dry_run_prints() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.dry(&format!("splitcc {COMPILE}")), SPLIT);
    sandbox.recorder("bin/clang++");
    assert_eq!(ran(&sandbox, &format!("splitcc {COMPILE}")), format!("bin/{SCRIPTS_SPLIT}"));
    let verbose = sandbox.run(&format!("SPLITCC_VERBOSE=1 splitcc {COMPILE}")).ok();
    assert_eq!(verbose.stderr, format!("splitcc: {SCRIPTS_SPLIT}\n"));
}

#[test]
fn options_end_at_the_compiler() {
    let sandbox = Sandbox::new();
    sandbox.recorder("bin/tool").recorder("bin/explain");
    assert_eq!(
        ran(&sandbox, "splitcc --profile=debug tool --dry-run --arch x --help"),
        "bin/tool --dry-run --arch x --help"
    );
    assert_eq!(ran(&sandbox, "splitcc -- explain a"), "bin/explain a");
}

#[test]
fn a_link_runs_the_next_program_of_its_name() {
    let sandbox = Sandbox::new();
    sandbox
        .recorder("before/clang++")
        .recorder("after/clang++")
        .link("links/clang++", SPLITCC)
        .link("more/clang++", "../links/clang++");
    sandbox.run("mkdir copy").ok();
    sandbox.command("cp").args([SPLITCC, "copy/clang++"]).ok();
    for (path, start, found) in [
        ("HERE/links:HERE/more:HERE/copy:HERE/after", "", "after"),
        ("HERE/copy:HERE/links:HERE/after", "", "after"),
        ("HERE/before:HERE/links:HERE/after", "links/", "after"),
        ("HERE/before:HERE/links", "links/", "before"),
        ("HERE/before", "links/", "before"),
        ("HERE/links:HERE/after", "bin/splitcc ", "after"),
        ("HERE/after", "bin/splitcc links/", "after"),
    ] {
        assert_eq!(
            ran(&sandbox, &format!("PATH={path} /usr/bin/env {start}{COMPILE}")),
            format!("{found}/{SCRIPTS_SPLIT}"),
            "{path}"
        );
    }
    let alone = sandbox.run("PATH=links:copy:more links/clang++ -c a.cpp").exits(127);
    assert_matches(&alone.stderr, r"clang\+\+ that is not splitcc.*\[compilers\]");
}

#[test]
fn a_link_is_inert_when_disabled_and_reads_no_options() {
    let sandbox = Sandbox::new();
    sandbox.recorder("bin/g++").link("links/g++", SPLITCC).write("splitcc.toml", "broken");
    assert_eq!(
        ran(&sandbox, "SPLITCC_DISABLE=1 links/g++ --dry-run -g -O2 -c a.cpp"),
        "bin/g++ --dry-run -g -O2 -c a.cpp"
    );
    sandbox.run("SPLITCC_DISABLE=0 links/g++ -c a.cpp").refused("splitcc.toml:1");
}

#[test]
fn the_policy_can_place_a_compiler() {
    let sandbox = Sandbox::new();
    sandbox.recorder("rocm/amdclang++").link("links/clang++", SPLITCC);
    sandbox.write("splitcc.toml", "[compilers]\n'clang++'.path = 'rocm/amdclang++'\nCC.driver = 'hipcc'");
    assert_eq!(ran(&sandbox, &format!("links/{COMPILE}")), format!("rocm/amd{SCRIPTS_SPLIT}"));
    assert_matches(&sandbox.dry("splitcc --arch gfx90a CC -O3 -c a.cpp"), "--offload-arch=gfx90a$");
    assert_eq!(sandbox.dry("splitcc --arch gfx90a cc -O3 -c a.cpp"), "cc -O3 -c a.cpp");
}

#[test]
fn an_unknown_name_counts_only_when_its_arguments_show_offloading() {
    let sandbox = Sandbox::new();
    let driver =
        |line: &str| sandbox.run(&format!("splitcc explain --json {line}")).ok().json()["driver"].to_string();
    for (line, wanted) in [
        ("mpicxx -g -x hip -c a.cpp", r#""clang""#),
        ("CC -g -c k.hip", r#""clang""#),
        ("c++ -g -c k.hip", r#""clang""#),
        ("mpicxx -g --offload-arch=gfx90a -c a.cpp", r#""hipcc""#),
        ("mpiicpx -g -fsycl -c a.cpp", r#""icpx""#),
        ("mpicxx -g -O2 -c a.cpp", "null"),
        ("cp k.hip out", "null"),
        ("nvcc -g -O2 -x hip -c a.cpp", "null"),
        ("icx-cl -g -fsycl -c a.cpp", "null"),
    ] {
        assert_eq!(driver(line), wanted, "{line}");
    }
    assert_eq!(
        sandbox.dry("splitcc clang --driver-mode=cl -g -O2 -c a.c"),
        "clang --driver-mode=cl -g -O2 -c a.c"
    );
}

#[test]
fn splitcc_twice_in_one_chain_is_once() {
    let sandbox = Sandbox::new();
    sandbox
        .recorder("bin/clang++")
        .script("bin/distcc", "exec \"$@\"")
        .script("wrap/clang++", "exec splitcc clang++ \"$@\"");
    for start in ["splitcc splitcc ", "splitcc distcc splitcc --profile debug ", "splitcc wrap/"] {
        assert_eq!(ran(&sandbox, &format!("{start}{COMPILE}")), format!("bin/{SCRIPTS_SPLIT}"), "{start}");
    }
}

#[test]
fn another_launcher_may_stand_before_the_compiler() {
    for start in ["splitcc", "splitcc splitcc"] {
        let dry = Sandbox::new()
            .dry(&format!("{start} --profile debug --compiler=g++ env A=1 g++ -g -O2 -c a.cpp"));
        assert_eq!(dry, "env A=1 g++ -g -c a.cpp -O0");
    }
}

#[test]
fn naming_no_compiler_shows_the_forms_that_work() {
    let sandbox = Sandbox::new();
    for line in
        ["splitcc", "splitcc -g -c a.cpp", "splitcc a.cpp -o a", "splitcc --arch gfx90a", "splitcc explain"]
    {
        sandbox.run(line).refused("CXX=\"splitcc hipcc\".*CXX=DIR/bin/hipcc");
    }
    sandbox.run("splitcc --profle debug g++").refused("did you mean `--profile`");
    sandbox.run("splitcc --policy").refused("--policy needs a value");
    sandbox.run("splitcc inspect --jsn a.o").refused("--json");
}

#[test]
fn a_compiler_that_cannot_start_has_a_shells_status() {
    let sandbox = Sandbox::new();
    sandbox.write("bin/plain", "").script("bin/noshebang", "").write("bin/noshebang", "echo run by a shell");
    for (compiler, status) in [
        ("gone", 127),
        ("splitcc.toml", 127),
        ("./gone", 127),
        ("plain", 126),
        ("./bin", 126),
        ("noshebang", 126),
    ] {
        assert_matches(
            &sandbox.run(&format!("splitcc {compiler} -c a.c")).exits(status).stderr,
            "^splitcc: error: cannot",
        );
    }
}

#[test]
fn help_completions_and_the_manual_page_have_the_options() {
    let sandbox = Sandbox::new();
    for command in
        ["--help", "explain --help", "completions bash", "completions zsh", "completions fish", "man"]
    {
        assert_matches(&sandbox.run(&format!("splitcc {command}")).quiet().stdout, r"build\\?-type");
    }
    assert_eq!(
        sandbox.run("splitcc --version").quiet().stdout,
        format!("splitcc {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn every_report_shows_what_runs_behind_a_caches_link() {
    let sandbox = Sandbox::new();
    sandbox.recorder("cache/ccache").link("masks/clang++", "../cache/ccache");
    sandbox.recorder("bin/clang++").link("links/clang++", SPLITCC);
    let path = format!("PATH={0}/masks:{0}/links:{0}/bin", sandbox.root.display());
    let run = |start: &str| sandbox.run(&format!("{path} {start} {COMPILE}")).ok();
    let real = run("SPLITCC_VERBOSE=1 bin/splitcc");
    let ran = real.words().join(" ");
    assert_matches(&ran, r"^/.*/cache/ccache /.*/bin/clang\+\+ .*--ccache-skip");
    assert_eq!(real.stderr, format!("splitcc: {ran}\n"));
    assert_eq!(run("bin/splitcc --dry-run").stdout, format!("{ran}\n"));
    assert_eq!(run("bin/splitcc explain --json").json()["command"], serde_json::json!(real.words()));
}
