//! `--check` builds each command both ways, and keeps the plain result.

use super::sound::{KERNEL, compile, preload};
use crate::Suite;
use crate::support::{Run, Sandbox, assert_matches, tools};

pub fn register(suite: &mut Suite) {
    for driver in ["hipcc5", "clang22", "clang23", "clang24"] {
        suite.add(format!("a sound build is checked in silence [{driver}]"), &[driver], move |sandbox| {
            sound_build(sandbox, driver)
        });
    }
    suite.add("a difference is named, and the plain result is kept", &["clang22", "gcc"], difference);
}

fn sound_build(sandbox: &Sandbox, driver: &str) {
    let compiler = format!("{} -nogpuinc -nogpulib -g --offload-arch=gfx90a", tools::tiny(driver));
    sandbox.script(
        "build",
        &format!("{compiler} -MD -MF k.d -c k.hip && {compiler} -fgpu-rdc -c k.hip -o rdc.o"),
    );
    for end in ["", "__device__ void rest() { asm volatile(\"s_nop 0\"); }\n"] {
        sandbox.write("k.hip", format!("{KERNEL}{end}"));
        let said = sandbox.run("splitcc run --fast --check -- ./build").ok().stderr;
        assert_matches(&said, "^splitcc: saw 2 compiles, and checked 2 commands[^\n]*\n$");
    }
    assert_matches(&sandbox.run("splitcc why").ok().stdout, "check +the plain build gave the same");

    sandbox.write("k.hip", "#warning once\nint wrong = ;\n");
    let said = |start: &str| sandbox.run(&format!("{start} splitcc {compiler} -c k.hip")).exits(1).stderr;
    assert_eq!(said("SPLITCC_FAST=1 SPLITCC_CHECK=1"), said(""));
}

/// This compiler optimises a user's bitcode less than it does source, and passes the trial on the sample.
fn difference(sandbox: &Sandbox) {
    let vendor = preload(
        sandbox,
        r#"if (has("ir") && has("-O2") && !strstr(argv[argc - 1], "sample")) *has("-O2") = "-O0";"#,
    );
    let line = format!("{vendor} SPLITCC_INCREMENTAL=1 SPLITCC_CHECK=1 {}", compile(""));
    sandbox.write("k.hip", KERNEL).shell(&format!("{}; mv k.o plain.o", compile(""))).quiet();
    let outcome = sandbox.run(&line).ok();
    assert_eq!(outcome.warnings(), ["check-failed"]);
    assert_matches(&outcome.stderr, "k.hip: the fast build and the plain one differ in k.o;");
    let folder = outcome.stderr.split("both results are in ").nth(1).unwrap().split(' ').next().unwrap();
    let plain = sandbox.bytes("plain.o");
    assert!(sandbox.bytes("k.o") == plain && sandbox.bytes(&format!("{folder}/plain/k.o")) == plain);
    assert!(sandbox.bytes(&format!("{folder}/fast/k.o")) != plain);
    sandbox.write("splitcc.toml", "warnings.check-failed = 'error'").run(&line).exits(2);
}
