//! `lint`, over files and folders. `src/lint` tests the reading of conditions.

use crate::support::{Run, Sandbox, assert_matches};

const MISSED: &str = "// fence\n#if defined(__gfx1200__) || defined(__gfx1201__)\n#else\n#endif\n";

#[test]
fn a_finding_names_the_line_and_the_macro_to_add() {
    let sandbox = Sandbox::new();
    let utf16: Vec<u8> = format!("\u{feff}{}", MISSED.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [MISSED.as_bytes(), &utf16, &[b"/* caf\xe9 */", MISSED.as_bytes()].concat()] {
        let outcome = sandbox.write("src/a.hpp", bytes).run("splitcc lint src").exits(1);
        assert_matches(
            &outcome.stdout,
            "^src/a.hpp:2: warning: .*__gfx1200__, __gfx1201__ misses gfx12-generic.*add __gfx12_generic__[^\n]*\n$",
        );
    }
}

#[test]
fn it_reads_sources_that_git_would_and_any_file_that_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("p/.gitignore", "build/\n");
    for name in ["p/src/a.HIP", "p/build/b.hip", "p/notes.md"] {
        sandbox.write(name, MISSED);
    }
    assert_matches(&sandbox.run("splitcc lint p").exits(1).stdout, "^p/src/a.HIP[^\n]*\n$");
    let outcome = sandbox.run("splitcc lint gone p/notes.md").exits(2);
    assert_matches(&outcome.stderr, "^splitcc: error: .*gone");
    assert_matches(&outcome.stdout, "^p/notes.md:2:");
}

#[test]
fn only_the_generic_targets_in_use_count() {
    let sandbox = Sandbox::new();
    sandbox.write("a.hip", MISSED).write("splitcc.toml", "arch.targets = 'gfx11-generic gfx1200'");
    assert_eq!(sandbox.run("splitcc lint a.hip").quiet().stdout, "");
    sandbox.run("splitcc lint --arch gfx12-generic a.hip").exits(1);
    assert_matches(&sandbox.run("splitcc lint --arch gfx1200 a.hip").ok().stderr, "nothing to lint");
    sandbox.run("splitcc lint --arch gfx14-generic a.hip").refused("does not know the members");
}

#[test]
fn deep_nesting_is_refused_or_read_without_a_crash() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.h", "#if __gfx1200__\n".repeat(5000))
        .run("splitcc lint a.h")
        .refused("a.h: line 4097: .*4096 deep");
    let condition = format!("#if {}__gfx1200__{}\n#endif", "!(".repeat(20_000), ")".repeat(20_000));
    sandbox.write("a.h", condition).run("splitcc lint a.h").exits(1);
}

#[test]
fn part_of_a_family_is_not_widened_and_repeats_are_folded() {
    let sandbox = Sandbox::new();
    sandbox.write("a.h", "#if __gfx906__ || __gfx1030__\n#else\n#endif\n".repeat(3));
    let said = sandbox.run("splitcc lint a.h").exits(1).stdout;
    assert_matches(
        &said,
        r"^a.h:1: [^\n]*gfx9-generic, gfx10-3-generic takes the branch on line 2[^\n]*lines 4, 7\)\n$",
    );
    assert!(!said.contains("add "), "{said}");
}
