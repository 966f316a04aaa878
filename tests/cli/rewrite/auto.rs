//! What `auto` does with `-O2 -g`.

use crate::support::{Run, Sandbox};

/// The host's level, and any warnings.
fn outcome(sandbox: &Sandbox, start: &str, flags: &str) -> String {
    sandbox.write("build/sub/.keep", "");
    let line = format!("{start} explain --json gcc -g {flags} -c a.c");
    let json = sandbox.run(&line).current_dir(sandbox.path("build/sub")).ok().json();
    let warnings = json["warnings"].as_array().unwrap().iter().map(|warning| &warning["id"]);
    [&json["host"]["opt"]]
        .into_iter()
        .chain(warnings)
        .map(|text| text.as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_known_build_type_decides() {
    let sandbox = Sandbox::new();
    let cargo = |profile: &str| format!("PROFILE={profile} OPT_LEVEL=2 splitcc");
    assert_eq!(outcome(&sandbox, "PROFILE=release splitcc", "-O2"), "0 guessed-debug");
    assert_eq!(outcome(&sandbox, &cargo("release"), "-O2"), "2");
    assert_eq!(outcome(&sandbox, &cargo("debug"), "-O2"), "0");
    for (name, wanted) in [("debugoptimized", "2"), ("plain", "2"), ("debug", "0")] {
        sandbox.write(
            "build/meson-info/intro-buildoptions.json",
            format!(r#"[{{"name": "buildtype", "value": "{name}"}}]"#),
        );
        assert_eq!(outcome(&sandbox, &cargo("debug"), "-O2"), wanted, "{name}");
    }
    for (name, wanted) in [("None", "2"), ("", "0 guessed-debug"), ("DEBUG", "0")] {
        sandbox.write("build/sub/CMakeCache.txt", format!("A:BOOL=ON\r\nCMAKE_BUILD_TYPE:STRING={name}\r\n"));
        assert_eq!(outcome(&sandbox, "splitcc", "-O2"), wanted, "{name}");
    }
    assert_eq!(outcome(&sandbox, "splitcc", "-O2 -DNDEBUG"), "0");
    assert_eq!(outcome(&sandbox, "splitcc --build-type Profile", "-O2"), "2");
}

#[test]
fn hardening_shows_that_the_level_is_meant() {
    let sandbox = Sandbox::new();
    for (flags, wanted) in [
        ("-D_FORTIFY_SOURCE=2", "2"),
        ("-Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3", "2"),
        ("-Wp,-D_FORTIFY_SOURCE=2 -U_FORTIFY_SOURCE", "2"),
        ("-D_FORTIFY_SOURCE=2 -U_FORTIFY_SOURCE", "0 guessed-debug"),
        ("-D_FORTIFY_SOURCE=0", "0 guessed-debug"),
    ] {
        assert_eq!(outcome(&sandbox, "splitcc", &format!("-O2 {flags}")), wanted, "{flags}");
    }
}
