//! The example projects, built through the launcher and through CC and CXX, and run under gdb.

use crate::Suite;
use crate::support::{Run, Sandbox, assert_matches, tools};

/// What gdb says for `sum` at the examples' marked line.
fn sum_in_gdb(sandbox: &Sandbox, program: &str, source: &str) -> String {
    let line = sandbox.read(source).lines().position(|line| line.contains("// break here")).unwrap() + 1;
    let file = source.rsplit('/').next().unwrap();
    let gdb = format!(
        "{} gdb -nx -batch -ex 'break {file}:{line}' -ex run -ex 'print sum' {program}",
        tools::sycl_runtime()
    );
    let output = sandbox.run(&gdb).outcome();
    let value = output.stdout.split_once("$1 = ").unwrap_or_else(|| panic!("{output:?}")).1;
    value.trim().to_owned()
}

#[track_caller]
pub fn assert_debuggable(sandbox: &Sandbox, program: &str, source: &str) {
    assert_eq!(sum_in_gdb(sandbox, program, source), "2016");
}

/// The targets that a file has real code for, in order.
pub fn targets_in(sandbox: &Sandbox, file: &str) -> String {
    let report = sandbox.run(&format!("splitcc inspect --json {file}")).ok().json();
    assert_eq!(report[0]["notes"], serde_json::json!([]));
    serde_json::from_value::<Vec<String>>(report[0]["targets"].clone()).unwrap().join(" ")
}

/// What CMake needs to build its HIP language with clang 22 and the HIP 6 prefix.
pub fn hip_language() -> String {
    format!(
        "-DCMAKE_HIP_COMPILER={} -DCMAKE_HIP_COMPILER_ROCM_ROOT={}/hip6 '-DCMAKE_HIP_FLAGS={}' '-DCMAKE_EXE_LINKER_FLAGS={}'",
        tools::path("clang22"),
        tools::root(),
        tools::hip6_compile_flags(),
        tools::hip6_link_flags()
    )
}

/// Configures and builds an example with `-g -O2`. `start` is variables and the CMake program.
fn build(sandbox: &Sandbox, example: &str, start: &str, flags: &str) {
    sandbox.copy(&format!("examples/{example}"), "src");
    let levels = "-DCMAKE_BUILD_TYPE=Debug '-DCMAKE_CXX_FLAGS_DEBUG=-g -O2' '-DCMAKE_HIP_FLAGS_DEBUG=-g -O2'";
    sandbox.run(&format!("{start} -S src -B build {levels} {flags}")).ok();
    assert_eq!(sandbox.run(&format!("{start} --build build")).ok().warnings(), [""; 0]);
}

pub fn register(suite: &mut Suite) {
    register_sycl(suite);
    register_hip(suite);
}

fn register_hip(suite: &mut Suite) {
    let (program, source) = ("build/any_above", "src/any_above.cpp");
    for (way, variables, flags) in [
        ("the launcher", "CXX=hipcc", "-DCMAKE_CXX_COMPILER_LAUNCHER=splitcc"),
        ("a two-word CXX", "'CXX=splitcc hipcc'", ""),
        ("a linked CXX", "CXX=links/bin/hipcc", ""),
    ] {
        for (cmake, generator) in [("cmake3", "-GNinja"), ("cmake4", "")] {
            suite.add(
                format!("HIP through {way} [hipcc5, {cmake}]"),
                &["hipcc5", cmake, "ninja", "gdb"],
                move |sandbox| {
                    sandbox.run("splitcc setup links").ok();
                    let variables = variables.replace("links", sandbox.path("links").to_str().unwrap());
                    build(
                        sandbox,
                        "hip",
                        &format!("SPLITCC_ARCH=gfx1030 {variables} {}", tools::path(cmake)),
                        &format!("{generator} {flags}"),
                    );
                    assert_eq!(targets_in(sandbox, program), "gfx1030");
                    assert_debuggable(sandbox, program, source);
                },
            );
        }
    }
    suite.add("HIP loses the local without splitcc [hipcc5]", &["hipcc5", "cmake3", "gdb"], move |sandbox| {
        build(sandbox, "hip", "CXX=hipcc cmake", "-DCMAKE_CXX_FLAGS=--offload-arch=gfx1030");
        assert_ne!(sum_in_gdb(sandbox, program, source), "2016");
    });
    suite.add(
        "HIP through the HIP language's launcher [clang22]",
        &["hip6", "cmake3", "gdb"],
        move |sandbox| {
            let launcher = "'-DCMAKE_HIP_COMPILER_LAUNCHER=splitcc;--arch;gfx1100'";
            build(sandbox, "hip", "cmake", &format!("{} {launcher}", hip_language()));
            assert_eq!(targets_in(sandbox, program), "gfx1100");
            assert_debuggable(sandbox, program, source);
        },
    );
    suite.add("C through CC and through its launcher [gcc]", &["gcc", "cmake3", "gdb"], |sandbox| {
        sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(c C)\nadd_executable(app main.c)\n");
        sandbox.write("main.c", "int main(int argc, char** argv) {\n  int sum = 2015 + argc;\n  argc = puts(argv[0]);\n  return 0; // break here\n}\n");
        for (folder, start) in [("a", "'CC=splitcc gcc' cmake"), ("b", "cmake -DCMAKE_C_COMPILER_LAUNCHER=splitcc")] {
            sandbox.run(&format!("{start} -B {folder} '-DCMAKE_C_FLAGS=-g -O2 -include stdio.h'")).ok();
            sandbox.run(&format!("cmake --build {folder}")).ok();
            assert_debuggable(sandbox, &format!("{folder}/app"), "main.c");
        }
    });
}

fn register_sycl(suite: &mut Suite) {
    let (program, source) = ("build/count_above", "src/count_above.cpp");
    let (icpx, prefix) = (tools::path("icpx"), format!("{}/icpx", tools::root()));
    let hints = format!("SYCL_INCLUDE_DIR_HINT={prefix} SYCL_LIBRARY_DIR_HINT={prefix}");
    let launchers = "-DCMAKE_CXX_COMPILER_LAUNCHER=splitcc -DCMAKE_CXX_LINKER_LAUNCHER=splitcc";
    let module = "-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES=HERE/links/splitcc.cmake";
    for (way, cmake, variables, flags, target) in [
        ("the launcher", "cmake3", format!("CXX={icpx}"), launchers, "spir64"),
        ("a linked CXX", "cmake4", format!("CXX=HERE/links/bin/icpx {hints}"), "-GNinja", "spir64"),
        (
            "the module",
            "cmake3",
            format!("CXX={icpx} SPLITCC_ARCH=spir64_x86_64"),
            &*format!("-GNinja {module}").leak(),
            "spir64_x86_64",
        ),
        ("the module", "cmake4", format!("CXX={icpx}"), module, "spir64"),
    ] {
        let (icpx, prefix) = (icpx.clone(), prefix.clone());
        suite.add(
            format!("SYCL through {way} [{cmake}]"),
            &["icpx", cmake, "ninja", "gdb"],
            move |sandbox| {
                sandbox
                    .write("splitcc.toml", format!("compilers.icpx.path = '{icpx}'"))
                    .run("splitcc setup links")
                    .ok();
                let here = |text: String| text.replace("HERE", sandbox.root.to_str().unwrap());
                build(
                    sandbox,
                    "sycl",
                    &here(format!("{variables} {}", tools::path(cmake))),
                    &here(format!("-DCMAKE_PREFIX_PATH={prefix} {flags}")),
                );
                assert_eq!(targets_in(sandbox, program), target);
                assert_matches(
                    &sandbox.run(&format!("{} {program}", tools::sycl_runtime())).ok().stdout,
                    "22 values above 41",
                );
                assert_debuggable(sandbox, program, source);
            },
        );
    }
    suite.add("SYCL loses the local without splitcc", &["icpx", "cmake3", "gdb"], move |sandbox| {
        build(sandbox, "sycl", &format!("CXX={icpx} cmake"), &format!("-DCMAKE_PREFIX_PATH={prefix}"));
        assert_ne!(sum_in_gdb(sandbox, program, source), "2016");
    });
}
