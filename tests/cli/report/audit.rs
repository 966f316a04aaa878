//! `audit`, over compilation databases.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, assert_matches};

fn entry(directory: &str, file: &str, command: &str) -> Value {
    json!({ "directory": directory, "file": file, "command": format!("{command} -c {file}") })
}

#[test]
fn it_groups_files_and_names_the_odd_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("build/sub/flags.rsp", "-g --offload-arch=gfx1100");
    let database = json!([
        entry(".", "a.hip", "hipcc -O0 -g '-DA=a b' --offload-arch=gfx1100"),
        { "directory": "sub", "file": "b.hip", "arguments": ["clang++", "@flags.rsp", "-c", "b.hip"], "output": "b.o" },
        entry(".", "c.hip", "clang++ -g --offload-arch=gfx906"),
        entry(".", "d.cpp", "ccache g++ -O2 @gone.rsp"),
        entry(".", "e.cu", "nvcc -g"),
    ]);
    sandbox.write("build/compile_commands.json", database.to_string());
    let report = sandbox.run("PATH=/nowhere bin/splitcc audit --json build").quiet().json();
    let side = |opt, debug| json!({ "opt": opt, "debug": debug });
    assert_eq!(
        report["groups"][0],
        json!({
            "profile": "debug", "offload": "hip", "files": ["a.hip", "b.hip"],
            "before": { "host": side("0", "full"), "device": side("0", "full"), "targets": ["gfx1100"] },
            "after": { "host": side("0", "full"), "device": side("2", "lines"), "targets": ["gfx1100"] },
        })
    );
    assert_eq!(
        report["odd_targets"],
        json!([{ "file": "c.hip", "targets": ["gfx906"], "usual": ["gfx1100"] }])
    );
    assert_eq!((&report["untouched"], &report["incomplete"]), (&json!(["e.cu"]), &json!(["d.cpp"])));
    assert_matches(
        &sandbox.run("splitcc audit build/compile_commands.json").quiet().stdout,
        r"2 files, HIP.*c.hip: gfx906 \(most have gfx1100\)",
    );
}

#[test]
fn each_entry_has_its_own_policy_and_a_warning_is_exit_1() {
    let sandbox = Sandbox::new();
    sandbox.write("slow/splitcc.toml", "profile = 'unoptimized'").write("other.toml", "");
    let command = "clang++ -g --offload-arch=gfx1100";
    let database = json!([
        entry("fast", "a.hip", command),
        entry("slow", "b.hip", command),
        entry("slow", "c.hip", &format!("splitcc --profile debug {command}")),
    ]);
    sandbox.write("compile_commands.json", database.to_string());
    let report = sandbox.run("splitcc audit --json .").exits(1).json();
    assert_eq!(
        (&report["warnings"][0]["id"], &report["warnings"][0]["files"]),
        (&json!("device-o0"), &json!(["b.hip"]))
    );
    sandbox.run("splitcc audit --policy other.toml .").quiet();

    sandbox.write(
        "compile_commands.json",
        json!([entry(".", "a.hip", &format!("ccache splitcc {command}"))]).to_string(),
    );
    assert_matches(&sandbox.run("splitcc audit .").exits(1).stdout, "cache-order");
}

#[test]
fn one_bad_entry_does_not_hide_the_rest() {
    let sandbox = Sandbox::new();
    let database = json!([
        entry(".", "a.hip", "splitcc --arch gxf90a hipcc"),
        entry(".", "b.c", "gcc '"),
        { "directory": ".", "file": "c.c" },
        entry(".", "d.c", "gcc -g"),
        entry(".", "e.c", "gcc\u{a0}-g"),
    ]);
    let outcome = sandbox.write("db.json", database.to_string()).run("splitcc audit db.json").exits(2);
    assert_matches(&outcome.stdout, "1 file, host-only, profile debug: d.c");
    for error in [
        "a.hip: .*`gfx90a`",
        "b.c: .*never closed",
        "e.c: .*no-break space",
        "c.c: .*`command` or `arguments`",
    ] {
        assert_matches(&outcome.stderr, &format!("db.json: for {error}"));
    }
}

#[test]
fn saved_forms_read_the_same_and_other_json_is_refused() {
    let sandbox = Sandbox::new();
    let clean = serde_json::to_string_pretty(&json!([entry(".", "é.c", "gcc -g")])).unwrap();
    let audit = |bytes: &[u8]| sandbox.write("db.json", bytes).run("splitcc audit db.json");
    let wanted = audit(clean.as_bytes()).quiet().stdout;
    let saved = format!("\u{feff}\r\n{}\r\n", clean.replace('\n', "\r\n"));
    assert_eq!(audit(saved.as_bytes()).quiet().stdout, wanted);
    assert_eq!(
        audit(&saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()).quiet().stdout,
        wanted
    );

    for text in ["", "{}", "[1]", "[{\"file\": \"a\"}]", &clean[..20], &"[".repeat(100_000)] {
        audit(text.as_bytes()).refused(r"db.json:\d+: not a compilation database");
    }
    sandbox.run("splitcc audit .").refused("compile_commands.json: .*CMAKE_EXPORT_COMPILE_COMMANDS");
}

#[test]
fn nothing_is_rewritten_while_splitcc_is_disabled() {
    let sandbox = Sandbox::new();
    sandbox.write("db.json", json!([entry(".", "a.hip", "hipcc -O0 -g")]).to_string());
    let report = sandbox.run("SPLITCC_DISABLE=1 splitcc audit --json db.json").quiet().json();
    assert_eq!((&report["groups"], &report["untouched"]), (&json!([]), &json!(["a.hip"])));
}

#[test]
fn strict_fails_a_build_that_bypasses_splitcc_or_an_override_that_matches_nothing() {
    let sandbox = Sandbox::new();
    let audit = |second: &str| {
        let database = json!([
            entry(".", "a.hip", "splitcc hipcc -g --offload-arch=gfx90a"),
            entry(".", "b.hip", second)
        ]);
        let report = sandbox
            .write("compile_commands.json", database.to_string())
            .run("splitcc audit --json .")
            .quiet()
            .json();
        (sandbox.run("splitcc audit --strict .").outcome().status.code().unwrap(), report)
    };
    let (status, report) = audit("hipcc -g --offload-arch=gfx90a");
    assert_eq!((status, &report["runs_splitcc"], &report["bypassed"]), (1, &json!(false), &json!(["b.hip"])));
    sandbox.link("links/hipcc", crate::support::SPLITCC);
    assert_eq!(audit("links/hipcc -g --offload-arch=gfx90a").0, 0);

    sandbox.write(
        "splitcc.toml",
        "[[arch.overrides]]\nsources = 'b.hip'\n[[profiles.release.overrides]]\nsources = 'b.hpp'",
    );
    let (status, report) = audit("links/hipcc -g --offload-arch=gfx90a");
    assert_eq!(
        (status, &report["unmatched_overrides"]),
        (1, &json!([format!("{}:4", sandbox.path("splitcc.toml").display())]))
    );
}

#[test]
fn explain_takes_one_files_command_from_a_database() {
    let sandbox = Sandbox::new();
    let database = json!([
        entry(".", "../x/a.hip", "hipcc -g -I/o'b -DC='c' -fgpu-rdc -o x.o"),
        entry(".", "../y/a.hip", "hipcc -O3")
    ]);
    sandbox.write("b/compile_commands.json", database.to_string()).write("x/a.hip", "");
    for words in [
        "--json -p b x/a.hip",
        "-p b b/x.o --json",
        "--json --database=b/compile_commands.json ./x/../x/a.hip",
    ] {
        let json = sandbox.run(&format!("splitcc explain {words}")).quiet().json();
        assert_eq!(
            (&json["profile"], &json["command"][1], &json["command"][2]),
            (&json!("debug"), &json!("-I/o'b"), &json!("-DC='c'"))
        );
        assert_matches(
            &json["notes"].to_string(),
            "does not run this command through splitcc.*the link's level is the device's final one",
        );
    }
    sandbox.run("splitcc explain -p b a.hip").refused("may be .*x/a.hip or .*y/a.hip");
    sandbox.run("splitcc explain -p b a.hpp").refused("no entry is for a.hpp");
}

#[test]
fn a_database_may_be_larger_than_the_memory() {
    let sandbox = Sandbox::new();
    let mut large = entry(".", "a.hip", "splitcc clang++ -g --offload-arch=gfx1100");
    large["note"] = json!("x".repeat(1 << 20));
    let database = format!("[{}]", vec![large.to_string(); 160].join(","));
    sandbox.write("compile_commands.json", database);
    let report = sandbox.shell("ulimit -v 120000; splitcc audit --json .").ok().json();
    assert_eq!(report["entries"], 160);

    large["note"] = json!("x".repeat(9 << 20));
    sandbox.write("compile_commands.json", format!("[{large}]"));
    sandbox.run("splitcc audit .").refused("compile_commands.json.*8 MiB");
}
