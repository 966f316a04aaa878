//! `setup`, and what it will not overwrite.

use crate::support::{Run, Sandbox, assert_matches, project};
use crate::{COMPILE, SCRIPTS_SPLIT};

#[test]
fn it_links_the_compilers_and_can_be_run_again() {
    let sandbox = Sandbox::new();
    for name in ["clang++", "icpx", "clang-tidy", "nvcc"] {
        sandbox.recorder(&format!("tools/{name}"));
    }
    sandbox.write("tools/hipcc", "not executable");
    for _ in 0..2 {
        let usage = sandbox.run("PATH='my dir/bin:tools' bin/splitcc setup 'my dir'").quiet().stdout;
        assert_matches(
            &usage,
            "TOP_LEVEL_INCLUDES='/[^\n]*/my dir/splitcc.cmake'.*CXX='/[^\n]*/my dir/bin/icpx'",
        );
        assert_eq!(
            sandbox.run("ls -A 'my dir' 'my dir/bin'").ok().stdout,
            "my dir:\nbin\nsplitcc.cmake\n\nmy dir/bin:\nclang++\nicpx\n"
        );
    }
    assert_eq!(
        sandbox.run(&format!("PATH=tools 'my dir'/bin/{COMPILE}")).quiet().words().join(" "),
        format!("tools/{SCRIPTS_SPLIT}")
    );
}

#[test]
fn it_overwrites_nothing_that_is_not_its_own() {
    let sandbox = Sandbox::new();
    sandbox.recorder("tools/hipcc").recorder("tools/icpx").recorder("tools/gcc");
    sandbox.write("d/bin/hipcc", "mine").link("d/bin/icpx", "/gone/icpx").link("d/bin/gcc", "/moved/splitcc");
    let setup = || sandbox.run("PATH=tools bin/splitcc setup d");
    setup().refused("left alone .*d/bin/hipcc, [^,]*d/bin/icpx;");
    assert_eq!(sandbox.read("d/bin/hipcc"), "mine");
    assert!(!sandbox.path("d/bin/icpx").exists() && sandbox.path("d/bin/gcc").exists());

    for text in [sandbox.read("d/splitcc.cmake") + "# my note\n", "mine".to_owned()] {
        sandbox.write("d/splitcc.cmake", &text);
        setup().refused("d/splitcc.cmake");
        assert_eq!(sandbox.read("d/splitcc.cmake"), text);
    }
}

/// `tests/stored` is never edited: it is what users have.
#[test]
fn a_stored_module_of_format_1_is_its_own() {
    for folder in ["1", "1-9dc6f9b"] {
        let sandbox = Sandbox::new();
        let stored = std::fs::read(project(&format!("tests/stored/{folder}/splitcc.cmake"))).unwrap();
        sandbox.write("d/splitcc.cmake", &stored).run("splitcc setup d").quiet();
        assert_ne!(sandbox.bytes("d/splitcc.cmake"), stored);
    }
}

#[test]
fn each_commands_help_starts_with_an_example_of_it() {
    let sandbox = Sandbox::new();
    let help = sandbox.run("splitcc --help").quiet().stdout;
    assert!(help.starts_with("Example: splitcc "));
    let listed = help.split_once("Commands:\n").unwrap().1.split_once("\n\n").unwrap().0;
    let names: Vec<&str> = listed.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"why"));
    for name in names.into_iter().filter(|&name| name != "help") {
        let own = sandbox.run(&format!("splitcc {name} --help")).quiet().stdout;
        assert!(own.starts_with(&format!("Example: splitcc {name}")), "{own}");
    }
}
