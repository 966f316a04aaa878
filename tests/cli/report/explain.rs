//! `explain`, for people and as JSON.

use serde_json::json;

use crate::support::{Run, Sandbox, assert_matches};
use crate::{COMPILE, SPLIT};

#[test]
fn json_has_the_settings_the_changes_and_their_origins() {
    let sandbox = Sandbox::new();
    sandbox.write("splitcc.toml", "\nprofiles.debug.device.opt = 2");
    let json = sandbox.run(&format!("splitcc explain --json {COMPILE}")).quiet().json();
    assert_eq!(json["command"], json!(SPLIT.split(' ').collect::<Vec<_>>()));
    assert_eq!(json["profile"], "debug");
    assert_eq!(json["host"], json!({ "opt": "0", "debug": "full" }));
    assert_eq!(json["device"], json!({ "opt": "2", "debug": "lines" }));
    assert_eq!(json["before"]["device"], json!({ "opt": "0", "debug": "full" }));
    assert_eq!(json["targets"], json!(["gfx1100"]));
    assert_eq!(
        json["changes"][1],
        json!({ "action": "add", "words": ["-O2"], "reason": "the device's level" })
    );
    assert_eq!(
        json["origins"]["device"],
        json!({ "opt": format!("{}:2", sandbox.path("splitcc.toml").display()), "debug": "built-in" })
    );
    assert_eq!((&json["warnings"], &json["averted"][0]["id"]), (&json!([]), &json!("device-o0")));

    let host_only = sandbox.run("splitcc explain --json g++ -c a.cpp").arg("-DA=\"\\\n").quiet().json();
    assert_eq!((&host_only["device"], &host_only["changes"]), (&json!(null), &json!([])));
    assert_eq!(host_only["command"][3], "-DA=\"\\\n");
}

#[test]
fn a_warning_names_the_chips_the_cause_and_the_fix() {
    let line =
        "--profile release clang++ -O2 --offload-arch=gfx1030,gfx1100,gfx90a -Xarch_gfx1100 -O0 -c k.hip";
    let sandbox = Sandbox::new();
    let wanted =
        r"warning: device code for gfx1100 is built at -O0, where .*; use the debug .*\[device-o0\]\n";
    assert_matches(
        &sandbox.run(&format!("splitcc --dry-run {line}")).ok().stderr,
        &format!("^splitcc: {wanted}$"),
    );
    assert_matches(
        &sandbox.run(&format!("splitcc explain {line}")).quiet().stdout,
        &format!("  gfx1100 +-O0.*{wanted}"),
    );
}

#[test]
fn it_says_what_was_averted_and_points_to_lint() {
    let text = Sandbox::new().run(&format!("splitcc explain --arch gfx12-generic {COMPILE}")).quiet().stdout;
    assert_matches(&text, "averted: gfx12-generic would have been built at -O0.*`splitcc lint`");
}

#[test]
fn colour_goes_only_to_a_terminal() {
    let sandbox = Sandbox::new();
    assert!(!sandbox.run(&format!("TERM=xterm splitcc explain {COMPILE}")).quiet().stdout.contains('\x1b'));
    let on_terminal = |variables: &str| {
        sandbox
            .run(&format!("TERM=xterm {variables} script -qec 'splitcc explain {COMPILE}' /dev/null"))
            .ok()
            .stdout
    };
    assert!(on_terminal("").contains("\x1b[32m+ -O2"));
    assert!(!on_terminal("NO_COLOR=1").contains('\x1b'));
}

#[test]
fn the_compilers_own_flags_are_not_explains() {
    let json =
        Sandbox::new().run("splitcc --profile debug explain --json -- g++ --verify --help").quiet().json();
    assert_eq!(
        (&json["command"], &json["job"], &json["verify"]),
        (&json!(["g++", "--verify", "--help"]), &json!("query"), &json!(null))
    );
}

#[test]
fn verify_does_not_pass_without_evidence() {
    let sandbox = Sandbox::new();
    sandbox.run("splitcc explain --verify ./hipcc -g -c k.hip").exits(127);
    sandbox.script("hipcc", "true");
    assert_matches(
        &sandbox.run("splitcc explain --verify ./hipcc -g -c k.hip").exits(1).stdout,
        "no host job.*no device job",
    );
}

#[test]
fn it_names_host_flags_that_break_device_code_and_unknown_wrappers() {
    let sandbox = Sandbox::new();
    let notes = |line: &str| {
        sandbox.run(&format!("splitcc explain --json {line}")).quiet().json()["notes"].to_string()
    };
    assert_matches(&notes(&format!("{COMPILE} -fsanitize=address")), "does not work on gfx1100.*host_only");
    assert_matches(&notes(&format!("{COMPILE} -fcf-protection")), "-fcf-protection is for CPUs.*host_only");
    assert_matches(&notes(&format!("{COMPILE} -G -DA")), "nvcc's flag.*device-debug");
    assert_matches(&notes("my-mpicxx -g -O2 -c a.cpp"), r"\[compilers\]");
    for harmless in [
        "--offload-arch=gfx90a:xnack+ -fsanitize=address",
        "--offload-arch=gfx1100 -Xarch_host -fcf-protection",
    ] {
        assert_eq!(notes(&format!("clang++ {harmless} -c k.hip")), "[]");
    }
}
