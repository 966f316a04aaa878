//! The commands and policies in the docs, run as they stand.
//!
//! A block with `title=NAME` is written to that file. A `toml` block must load as a policy. In a `console`
//! block, each `$` command must print the lines below it, where `...` is any lines.

use crate::Suite;
use crate::caches::assert_host;
use crate::examples::{assert_debuggable, targets_in};
use crate::support::{Run, Sandbox, assert_matches, project, tools};

pub fn register(suite: &mut Suite) {
    suite.add("the README", &[], |sandbox| {
        // Its `sh` blocks install and test splitcc, or stand in the recipes too.
        run_page(sandbox, "README.md", false);
    });
    suite.add("the policy reference", &[], |sandbox| run_page(sandbox, "docs/policy.md", true));
    suite.add("troubleshooting", &["hipcc5", "icpx"], |sandbox| {
        sandbox
            .copy("examples/hip/any_above.cpp", "any_above.cpp")
            .copy("examples/sycl/count_above.cpp", "count_above.cpp");
        sandbox.script("bin/icpx", &format!("exec {} \"$@\"", tools::path("icpx")));
        run_page(sandbox, "docs/troubleshooting.md", true);
    });
    suite.add("the recipes", &["hipcc5", "cmake3", "make", "meson", "ninja", "ccache", "gdb"], |sandbox| {
        sandbox.copy("examples/hip/.", ".");
        let witness = "#ifndef __OPTIMIZE__\nextern const char host[] = \"host is at O0\";\n#endif\n";
        sandbox.write("any_above.cpp", sandbox.read("any_above.cpp") + witness);
        run_page(sandbox, "docs/recipes.md", true);
        for folder in ["build", "build-debug", "build-meson"] {
            assert_debuggable(sandbox, &format!("{folder}/any_above"), "any_above.cpp");
        }
        assert_eq!(targets_in(sandbox, "build-meson/any_above"), "gfx1030");

        let make = "make 'CXX=splitcc hipcc' 'CXXFLAGS=-g -O2'";
        sandbox.write("splitcc.toml", "arch.targets = 'gfx908'").run(make).ok();
        assert_eq!(targets_in(sandbox, "any_above.o"), "gfx908");
        assert_host(sandbox, "any_above.o", "at O0");
        sandbox.run(&format!("{make} --question")).ok();
    });
}

fn run_page(sandbox: &Sandbox, page: &str, runs_scripts: bool) {
    let text = std::fs::read_to_string(project(page)).unwrap();
    let mut checked = 0;
    for block in text.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some((_, file)) = info.split_once("title=") {
            sandbox.write(file, body);
        }
        match info.split(' ').next().unwrap() {
            "toml" => _ = sandbox.write("shown.toml", body).dry("splitcc --policy shown.toml gcc -c a.c"),
            "sh" if runs_scripts => _ = sandbox.shell(body).ok(),
            "console" => run_session(sandbox, body),
            _ => continue,
        }
        checked += 1;
    }
    assert!(checked > 0, "{page} has nothing to run");
}

fn run_session(sandbox: &Sandbox, session: &str) {
    for step in format!("\n{}", session.trim_end()).split("\n$ ").skip(1) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let line = |line: &str| if line == "..." { ".*".to_owned() } else { regex::escape(line) + "\n" };
        let outcome = sandbox.shell(&command.replace("cargo run --release --", "splitcc")).outcome();
        assert!(outcome.status.success() || !shown.is_empty(), "{outcome:?}");
        assert_matches(&outcome.stdout, &format!("^{}$", shown.lines().map(line).collect::<String>()));
    }
}
