//! With no speed setting on, splitcc is no worse than the bare compiler among hipcc's own choices, other
//! build tools, and other spellings.

use crate::Suite;
use crate::adopt::examples::targets_in;
use crate::rewrite::caches::{WITNESS, assert_host};
use crate::support::jobs::{self, Job};
use crate::support::{Run, Sandbox, assert_matches, tools};

const DEVICE_CODE: &str = "__attribute__((device)) int kept = 1;\n";

pub fn register(suite: &mut Suite) {
    suite.add("hipcc's own choice of targets stands", &["hipcc5", "hipcc7"], target_list);
    suite.add("a hipcc that picks nvcc by itself is left alone", &["hipcc7"], nvcc);
    suite.add("--verify and jobs work through hipcc's linker helper", &["hipcc5", tools::TIME], |sandbox| {
        let line = "hipcc_cmake_linker_helper /usr/bin -g --offload-arch=gfx1030 -fPIC -shared k.hip -o k.so";
        sandbox.write("k.hip", WITNESS).run(&format!("splitcc explain --verify {line}")).ok();
        assert_matches(&sandbox.run(&format!("splitcc explain --jobs 2 {line}")).ok().stdout, "splitcc runs");
        sandbox.run(&format!("splitcc --jobs 2 {line}")).quiet();
        assert_host(sandbox, "k.so", "at O0");
    });
    suite.add("run loads the module beside --install-prefix", &["cmake3", "make", "gcc"], |sandbox| {
        sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(p NONE)\n");
        for (folder, flag) in [("a", "--install-prefix /opt/p"), ("b", "--install-prefix=/opt/p")] {
            sandbox.run(&format!("splitcc run -- cmake -B {folder} {flag}")).ok();
            assert_matches(&sandbox.read(&format!("{folder}/CMakeCache.txt")), "INCLUDE_BEFORE[^\n]*splitcc");
        }
    });
    for driver in ["hipcc5", "hipcc7"] {
        suite.add(
            format!("hipcc's own -O3 is no guess, under a nested run too [{driver}]"),
            &[driver],
            move |sandbox| {
                let build =
                    format!("{} -g --offload-arch=gfx1030 -fPIC -shared k.hip -o k.so", tools::path(driver));
                let outcome = sandbox
                    .write("k.hip", WITNESS)
                    .run(&format!("splitcc run -- splitcc run -- {build}"))
                    .ok();
                assert_eq!(outcome.stderr, "splitcc: saw 1 compile\n".repeat(2));
                assert_host(sandbox, "k.so", "at O0");
            },
        );
    }
    suite.add("an override looks inside a unity build", &["cmake3", "ninja", "hipcc5"], unity_build);
    suite.add("a new wavefront size is pointed out", &[], wavefront_size);
    suite.add("a strict target is a target of its own", &[], |sandbox| {
        let line = "splitcc --arch gfx1250-strict,gfx1250 clang++ -c k.hip";
        assert_matches(&sandbox.dry(line), "--offload-arch=gfx1250-strict --offload-arch=gfx1250 ");
    });
    for (flags, is_verified) in [
        ("-fiopenmp -fopenmp-targets=spir64=-O0", true),
        ("-fiopenmp '-fopenmp-targets=spir64=-O1 -g -DKEPT'", true),
        ("-fsycl -fsycl-targets=spir64 -Xsycl-target-frontend -O0", true),
        ("-fsycl -fsycl-targets=native_cpu", false),
    ] {
        suite.add(format!("icpx takes the split with no new warning: {flags}"), &["icpx"], move |sandbox| {
            let line = format!("{} -Werror -O0 -g {flags} -c a.cpp", tools::path("icpx"));
            let listing =
                sandbox.write("a.cpp", "int main() {}\n").run(&format!("splitcc {line} '-###'")).ok().stderr;
            assert!(!listing.contains("warning:") && !listing.contains("error:"), "{listing}");
            assert_eq!(listing.contains("KEPT"), flags.contains("KEPT"));
            if is_verified {
                sandbox.run(&format!("splitcc explain --verify {line}")).ok();
            }
        });
    }
    for driver in ["clang19", "clang22"] {
        suite.add(format!("a joined -mllvm reaches one side [{driver}]"), &[driver], move |sandbox| {
            sandbox
                .write("k.hip", "")
                .write("splitcc.toml", "profiles.debug.host.flags = '-mllvm=-inline-threshold=7'");
            let line = format!("splitcc {} -g --offload-arch=gfx90a -c k.hip '-###'", tools::bare(driver));
            let has_it =
                |job: &Job| (job.is_device, job.words.iter().any(|word| word == "-inline-threshold=7"));
            let found: Vec<_> = jobs::read(&sandbox.run(&line).ok().stderr).iter().map(has_it).collect();
            assert_eq!(found, [(true, false), (false, true)]);
        });
    }
    suite.add("device-debug shows a SYCL kernel's variables", &["icpx", "gdb"], |sandbox| {
        let source = "#include <sycl/sycl.hpp>\nint main() {\n  sycl::queue queue;\n\
                      \x20 int* cells = sycl::malloc_shared<int>(8, queue);\n  int step = 7 + queue.is_in_order();\n\
                      \x20 queue.parallel_for(8, [=](sycl::id<1> at) {\n    cells[at] += step;\n  }).wait();\n}\n";
        let build = format!("splitcc --profile device-debug {} -fsycl -O2 -g a.cpp -o app", tools::path("icpx"));
        sandbox.write("a.cpp", source).run(&build).quiet();
        let gdb = "gdb -batch -ex 'set breakpoint pending on' -ex 'break a.cpp:7' -ex run -ex 'print step' ./app";
        assert_matches(&sandbox.run(&format!("{} {gdb}", tools::sycl_runtime())).ok().stdout, r"\$1 = 7\n");
    });
}

/// Debian's enumerator, in a ROCm folder that has a list of targets, on a machine with another GPU.
fn target_list(sandbox: &Sandbox) {
    sandbox.gpus(&[(100_300, 0)]).write("rocm/bin/target.lst", "gfx908\r\n# gfx900\r\n\r\ngfx90a\r\n");
    sandbox.run("cp /usr/bin/rocm_agent_enumerator rocm/bin/").ok();
    let hipcc = std::fs::read_to_string(tools::path("hipcc7")).unwrap();
    let rocm = format!("ROCM_PATH={}", sandbox.path("rocm").display());
    sandbox.script("rocm/bin/hipcc", &hipcc.replace(&format!("ROCM_PATH={}/hip6", tools::root()), &rocm));
    sandbox.write("k.hip", DEVICE_CODE);
    let built = |start: &str, level: &str| {
        sandbox.run(&format!("{start} rocm/bin/hipcc -nogpuinc -nogpulib {level} -c k.hip")).ok();
        targets_in(sandbox, "k.o")
    };
    let alone = built("", "-O3");
    assert_matches(&alone, "gfx908 gfx90a$");
    for (start, level) in [("splitcc", "-O3 -DNDEBUG"), ("splitcc", "-O0 -g"), ("splitcc run --", "-O0 -g")] {
        assert_eq!(built(start, level), alone);
    }
    assert_eq!(built("splitcc --arch gfx1100", "-O3"), "gfx1100");
}

/// A hipcc with no clang in its prefix, on a machine with an nvcc.
fn nvcc(sandbox: &Sandbox) {
    sandbox.script("cuda/bin/nvcc", "echo nvcc \"$@\"");
    let hipcc = std::fs::read_to_string(tools::path("hipcc7")).unwrap();
    let (root, tools) = (sandbox.root.display(), tools::root());
    let start = format!("export ROCM_PATH={root} HIP_PATH={tools}/hip6 CUDA_PATH={root}/cuda");
    sandbox.script("bin/hipcc", &format!("{start}\n{}", hipcc.lines().last().unwrap())).write("k.hip", "");
    let printed = |start: &str| {
        sandbox.run(&format!("CUDA_PATH={root}/cuda {start} hipcc -O0 -g -c k.hip")).ok().stdout
    };
    let alone = printed("");
    assert_matches(&alone, "^nvcc .*k.hip");
    assert_eq!([printed("splitcc"), printed("splitcc run --")], [alone.clone(), alone]);
}

fn unity_build(sandbox: &Sandbox) {
    let project = "cmake_minimum_required(VERSION 3.25)\nproject(p CXX)\nadd_library(l STATIC a.cpp b.cpp)\n";
    sandbox.write("CMakeLists.txt", project).write("a.cpp", DEVICE_CODE).write("b.cpp", "int other;\n");
    let build = |sources: &str| {
        let policy = format!(
            "arch.targets = 'gfx1030'\n[[arch.overrides]]\nsources = {sources}\ntargets = 'gfx90a'\n"
        );
        let settings = "-DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_UNITY_BUILD=ON";
        let script = format!("splitcc run -- cmake -GNinja -B b {settings}; ninja -C b");
        let printed = sandbox.write("splitcc.toml", policy).shell(&script).ok().stdout;
        (printed.contains("[unmet-policy]"), targets_in(sandbox, "b/libl.a"))
    };
    assert_eq!(build("['a.cpp']"), (true, "gfx1030".to_owned()));
    assert_eq!(build("['a.cpp', 'b.cpp']"), (false, "gfx90a".to_owned()));
}

fn wavefront_size(sandbox: &Sandbox) {
    let command = "hipcc --offload-arch=gfx90a -O3 -c k.hip";
    let database = serde_json::json!([{ "directory": sandbox.root, "file": "k.hip", "command": format!("splitcc {command}") }]);
    sandbox.write("compile_commands.json", database.to_string());
    for (target, is_noted) in [("gfx1100", true), ("gfx908", false)] {
        sandbox.write("splitcc.toml", format!("arch.targets = '{target}'"));
        for line in [format!("splitcc explain {command}"), "splitcc audit .".to_owned()] {
            let printed = sandbox.run(&line).ok().stdout;
            assert_eq!(printed.contains("wavefront has 64 lanes"), is_noted, "{printed}");
        }
    }
}
