//! The commands and policies in the docs, run as they stand.
//!
//! A block with `title=NAME` is written to that file. A `toml` block must load as a policy, and at either end of
//! `init`'s file it must load or be refused with the way to mend it. In a `console`
//! block, each `$` command must print the lines below it, where `...` is any lines and `1.5 s` is any time.

use regex::Regex;

use crate::Suite;
use crate::adopt::examples::{assert_debuggable, targets_in};
use crate::adopt::farms::on_own_network;
use crate::rewrite::caches::assert_host;
use crate::support::{Run, Sandbox, assert_matches, project, tools};

pub fn register(suite: &mut Suite) {
    // The `sh` blocks of these two pages install and test splitcc.
    suite.add("the README", &["hipcc5", "make", "cmake3"], |sandbox| {
        run_page(sandbox.copy("examples", "examples"), "README.md", false)
    });
    suite.add("the guide", &["icpx", "make", "gdb"], |sandbox| {
        load_oneapi(sandbox.copy("examples", "examples"));
        run_page(sandbox, "docs/guide.md", false);
    });
    suite.add("the policy reference", &[], |sandbox| run_page(sandbox, "docs/policy.md", true));
    suite.add("compiler support", &[], |sandbox| run_page(sandbox, "docs/compilers.md", true));
    suite.add("the commands", &[], |sandbox| {
        let command = "splitcc clang++ -O0 -g --offload-arch=gfx1100 -c k.hip";
        let database =
            serde_json::json!([{ "directory": sandbox.root, "file": "k.hip", "command": command }]);
        run_page(
            sandbox.write("build/compile_commands.json", database.to_string()),
            "docs/commands.md",
            true,
        );
    });
    suite.add("troubleshooting", &["hipcc5", "icpx"], |sandbox| {
        sandbox
            .copy("examples/hip/any_above.cpp", "any_above.cpp")
            .copy("examples/sycl/count_above.cpp", "count_above.cpp");
        sandbox.script("bin/icpx", &format!("exec {} \"$@\"", tools::path("icpx")));
        run_page(sandbox, "docs/troubleshooting.md", true);
    });
    suite.add("faster rebuilds", &["hipcc5"], |sandbox| {
        run_page(sandbox.copy("examples/hip/any_above.cpp", "any_above.cpp"), "docs/rebuilds.md", true)
    });
    let recipes = std::fs::read_to_string(project("docs/recipes.md")).unwrap();
    for recipe in recipes.split("\n## ").skip(1).map(str::to_owned) {
        let title = recipe.lines().next().unwrap().to_owned();
        let &(_, needs, check) =
            RECIPES.iter().find(|known| known.0 == title).expect("each recipe needs a check");
        suite.add(format!("recipe: {title}"), &[needs, &["hipcc5"]].concat(), move |sandbox| {
            prepare(sandbox);
            if needs.contains(&"icpx") {
                load_oneapi(sandbox);
            }
            if needs.contains(&"slurmd") {
                sandbox.link("bin/sccache", tools::path("sccache"));
                let commands = recipe.split("```sh").nth(1).unwrap().split("```").next().unwrap();
                on_own_network(
                    sandbox,
                    &format!("start_slurm; start_distcc; start_redis\n{commands}\nredis-cli keys '*' >keys"),
                );
            } else {
                run_text(sandbox, &recipe, true);
            }
            check(sandbox);
        });
    }
}

/// A file that every command of a page reads first, if it is there.
const VARIABLES: &str = ".variables";

type Check = fn(&Sandbox);

/// Each recipe's title, the tools that it needs, and what must hold afterwards. The example's kernel does not
/// compile at -O0, so a recipe that runs to its end has optimised the device.
const RECIPES: &[(&str, &[&str], Check)] = &[
    ("Any build", &["make"], |sandbox| assert_host(sandbox, "hip/any_above", "at O0")),
    ("CMake", &["cmake3", "make", "gdb"], |sandbox| {
        assert_debuggable(sandbox, "build/any_above", "hip/any_above.cpp");
        assert_debuggable(sandbox, "build-kernels/any_above", "hip/any_above.cpp");
    }),
    ("SYCL with CMake", &["cmake3", "make", "icpx", "gdb"], |sandbox| {
        assert_debuggable(sandbox, "build/count_above", "sycl/count_above.cpp");
        assert_eq!(crate::fast::incremental::steps(sandbox, "image"), ["it has not been built before"]);
    }),
    ("Bazel", &["bazel"], |sandbox| assert_host(sandbox, "bazel/bazel-bin/libany_above.a", "at O0")),
    ("FindHIP", &["cmake3", "make"], |sandbox| {
        assert_host(sandbox, "build/any_above", "at O0");
        let build = "ROCM_PATH=/usr HIP_CLANG_PATH=/usr/bin cmake --build build";
        sandbox.write("findhip/splitcc.toml", "profiles.debug.host.opt = 1").run(build).ok();
        assert_host(sandbox, "build/any_above", "optimised");
        assert!(!sandbox.run(build).ok().stdout.contains("Building"));
    }),
    ("A superbuild", &["cmake3", "make"], |sandbox| {
        sandbox.shell("rm -rf .cache; cmake --build build/any_above --clean-first").ok();
        assert_host(sandbox, "build/any_above/any_above", "at O0");
        assert_eq!(targets_in(sandbox, "build/any_above/any_above"), "gfx1030");
    }),
    ("Make", &["make"], |sandbox| {
        let make = "make 'CXX=splitcc hipcc' CXXFLAGS=-g";
        sandbox.write("splitcc.toml", "arch.targets = 'gfx908'").run(make).ok();
        assert_eq!(targets_in(sandbox, "any_above.o"), "gfx908");
        assert_host(sandbox, "any_above.o", "at O0");
        sandbox.run(&format!("{make} --question")).ok();
    }),
    ("Meson", &["meson", "ninja", "gdb"], |sandbox| {
        assert_debuggable(sandbox, "build/any_above", "hip/any_above.cpp");
        sandbox.run("SPLITCC_ARCH=gfx1030 splitcc audit --strict build").ok();
    }),
    ("Autotools", &["autoreconf", "make"], |sandbox| assert_host(sandbox, "autotools/any_above", "at O0")),
    ("setup.py and PyTorch extensions", &["python"], wheel_is_split),
    ("scikit-build-core", &["python", "cmake3", "ninja"], wheel_is_split),
    ("Cray and MPI wrappers", &["mpicxx.mpich"], |sandbox| {
        ["cray.o", "any_above.o"].into_iter().for_each(|object| assert_host(sandbox, object, "at O0"))
    }),
    ("Cargo", &[], |sandbox| {
        assert_host(sandbox, "cargo/target/debug/libany_above.a", "at O0");
        // A release with debug info stays optimised, and the cc crate knows clang behind splitcc.
        let script = sandbox
            .read("cargo/build.rs")
            .replace(".compiler(\"hipcc\")", "")
            .replace("{\n", "{ assert!(cc::Build::new().cpp(true).get_compiler().is_like_clang());");
        sandbox.write("cargo/build.rs", script);
        let settings = "CXX='splitcc hipcc' SPLITCC_ARCH=gfx1030 CARGO_PROFILE_RELEASE_DEBUG=true";
        sandbox.shell(&format!("cd cargo; {settings} cargo build --release")).ok();
        assert_host(sandbox, "cargo/target/release/libany_above.a", "optimised");
    }),
    ("Caches", &["ccache"], |sandbox| assert_host(sandbox, "any_above.o", "at O0")),
    ("CI and build farms", &["slurmd", "distcc", "ccache", "sccache", "redis-server", "ip"], |sandbox| {
        for object in ["slurm.o", "distcc.o", "ccache.o", "sccache.o"] {
            assert_host(sandbox, object, "at O0");
        }
        let keys = sandbox.read("keys");
        assert!(keys.contains("ccache:") && keys.lines().any(|key| !key.starts_with("ccache:")), "{keys}");
    }),
    ("clangd", &["clangd"], |sandbox| {
        let command =
            "splitcc --profile debug --fast --jobs=2 hipcc --offload-arch=gfx1030 -DANSWER=42 -c a.cpp";
        let database =
            serde_json::json!([{ "directory": sandbox.root, "file": "a.cpp", "command": command }]);
        sandbox.write("a.cpp", "int answer = ANSWER;\n").write("compile_commands.json", database.to_string());
        let check = format!("{} --check=a.cpp", tools::path("clangd"));
        assert_matches(&sandbox.run(&check).ok().stderr, "0 errors");
        assert!(!sandbox.shell(&format!("rm .clangd; {check}")).outcome().status.success());
    }),
    ("Containers", &[], |sandbox| assert_host(sandbox, "app", "optimised")),
];

fn prepare(sandbox: &Sandbox) {
    sandbox.copy("examples/.", ".");
    let witness = "#ifdef __OPTIMIZE__\nextern const char host[] = \"host is optimised\";\n\
                   #else\nextern const char host[] = \"host is at O0\";\n#endif\n";
    sandbox.write("hip/any_above.cpp", sandbox.read("hip/any_above.cpp") + witness);
    sandbox.script("bin/pip", &format!("PIP_NO_INDEX=1 exec {} -m pip \"$@\"", tools::path("python")));
    sandbox.script("bin/CC", &format!("exec {} -std=c++17 \"$@\"", tools::hip("clang15").0));
    sandbox.link("bin/mpicxx", tools::path("mpicxx.mpich"));
    // The cc crate is among splitcc's own dependencies, so Cargo has it already.
    let cargo = std::path::Path::new(env!("CARGO"));
    let home =
        std::env::var("CARGO_HOME").unwrap_or_else(|_| format!("{}/.cargo", std::env::var("HOME").unwrap()));
    let rustc = cargo.with_file_name("rustc");
    sandbox.script(
        "bin/cargo",
        &format!("CARGO_HOME={home} RUSTC={} exec {} --offline \"$@\"", rustc.display(), cargo.display()),
    );
    offline_bazel(sandbox);
    sandbox.run("splitcc setup .splitcc").ok();
}

/// Bazel would download its C++ rules and look for a JDK. These stand in for both.
pub fn offline_bazel(sandbox: &Sandbox) {
    let rules = ["cc_library", "cc_binary", "cc_toolchain", "cc_toolchain_suite"]
        .map(|rule| format!("def {rule}(**attributes):\n    native.{rule}(**attributes)\n"));
    sandbox
        .write("rules/WORKSPACE", "")
        .write("rules/cc/BUILD", "")
        .write("rules/cc/defs.bzl", rules.concat());
    sandbox.write("jdk/WORKSPACE", "").write(
        "jdk/BUILD",
        "toolchain_type(name = 'kind')\nfilegroup(name = 'none')\n\
         toolchain(name = 'runtime_toolchain_definition', toolchain_type = ':kind', toolchain = ':none')\n",
    );
    let (java, bazel) = (format!("{}/bazel/lib/jvm", tools::root()), tools::path("bazel"));
    let start =
        format!("JAVA_HOME={java} USER=user exec {bazel} --ignore_all_rc_files --output_base=$HOME/out");
    let stand_ins = "--override_repository=rules_cc=$HOME/rules --override_repository=local_jdk=$HOME/jdk";
    let for_builds = format!("set -- \"$@\" --experimental_repository_disable_download {stand_ins}");
    sandbox.script("bin/bazel", &format!("case \"$*\" in *build*) {for_builds};; esac\n{start} \"$@\""));
}

/// What oneAPI's `setvars.sh` does.
fn load_oneapi(sandbox: &Sandbox) {
    let prefix = format!("{}/icpx", tools::root());
    sandbox.write(
        VARIABLES,
        format!("export PATH=$PATH:{prefix}/bin CMAKE_PREFIX_PATH={prefix} {}\n", tools::sycl_runtime()),
    );
}

fn wheel_is_split(sandbox: &Sandbox) {
    let unpack = format!(
        "{} -m zipfile -e any_above-*.whl out; find out -name '*.so' -exec cp {{}} library ';'",
        tools::path("python")
    );
    sandbox.shell(&unpack).ok();
    assert_host(sandbox, "library", "at O0");
}

fn run_page(sandbox: &Sandbox, page: &str, runs_scripts: bool) {
    run_text(sandbox, &std::fs::read_to_string(project(page)).unwrap(), runs_scripts);
}

fn run_text(sandbox: &Sandbox, text: &str, runs_scripts: bool) {
    let mut reader = Reader { sandbox, folder: "." };
    let mut checked = 0;
    for block in text.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some((_, file)) = info.split_once("title=") {
            sandbox.write(&format!("{}/{file}", reader.folder), body);
        }
        match info.split(' ').next().unwrap() {
            "toml" => check_policy(body),
            "sh" if runs_scripts => _ = reader.types(body).ok(),
            "console" => reader.follow(body),
            "yaml" => {}
            _ => continue,
        }
        checked += 1;
    }
    assert!(checked > 0, "nothing to run in {text}");
}

fn check_policy(shown: &str) {
    let sandbox = Sandbox::new();
    sandbox.run("splitcc init").ok();
    let load = |text: &str| {
        sandbox.write("shown.toml", text).run("splitcc --policy shown.toml --dry-run gcc -c a.c")
    };
    load(shown).quiet();
    let built_in = sandbox.read("splitcc.toml");
    for pasted in [format!("{shown}{built_in}"), format!("{built_in}{shown}")] {
        let outcome = load(&pasted).outcome();
        if !outcome.status.success() {
            assert_matches(&outcome.stderr, "shown.toml:[0-9]+: .*; move (this line|these settings) ");
        }
    }
}

/// Someone who follows a page at one terminal.
struct Reader<'a> {
    sandbox: &'a Sandbox,
    folder: &'a str,
}

impl<'a> Reader<'a> {
    fn types(&self, script: &str) -> std::process::Command {
        let start = format!("exec 2>&1; [ ! -e {VARIABLES} ] || . ./{VARIABLES}; cd {}", self.folder);
        self.sandbox.shell(&format!("{start}\n{script}"))
    }

    fn follow(&mut self, session: &'a str) {
        let time = Regex::new(r"[0-9]+\\\.[0-9] s").unwrap();
        // On a busy machine a rebuild may save no wall time. The pages' `why` commands show what it has reused.
        let summary = Regex::new(r"^splitcc: saw 1 compile(, and saved [0-9.]+ s)?;").unwrap();
        let pattern = |line: &str| match summary.find(line) {
            _ if line == "..." => ".*".to_owned(),
            Some(start) => format!("{}{}\n", &summary.as_str()[1..], regex::escape(&line[start.end()..])),
            None => time.replace_all(&regex::escape(line), "[0-9.]+ s").into_owned() + "\n",
        };
        for step in session.trim_end().strip_prefix("$ ").unwrap().split("\n$ ") {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let outcome = self.types(command).outcome();
            assert!(outcome.status.success() || !shown.is_empty(), "{outcome:?}");
            assert_matches(&outcome.stdout, &format!("^{}$", shown.lines().map(pattern).collect::<String>()));
            self.folder = command.strip_prefix("cd ").unwrap_or(self.folder);
        }
    }
}
