//! `run` reaches every compile of a real build, and changes nothing else.

use crate::Suite;
use crate::adopt::examples::targets_in;
use crate::fast::incremental::steps;
use crate::rewrite::caches::{WITNESS, assert_host};
use crate::support::{Run, Sandbox, assert_matches, tools};

const ARGS: &str = "-nogpuinc -nogpulib -O0 -g --offload-arch=gfx1030 -x hip -c k.cpp";

pub fn register(suite: &mut Suite) {
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, needs, move |sandbox| test(sandbox.write("k.cpp", WITNESS)))
    };
    add(
        "a compiler by any path, with its toolkit beside it",
        &["clang22", "hipcc5", "icpx", "gcc"],
        resolved,
    );
    add("a build's own ccache keeps the two kinds of object apart", &["ccache", "hipcc5"], own_ccache);
    add(
        "a cache in front of an unknown wrapper keeps each target's objects apart",
        &["ccache", "clang22"],
        cache_before_wrapper,
    );
    add("a site's wrappers are reached, and their plain commands are left alone", &["clang22"], wrappers);
    add("a compiler is reached however it is started", &["clang22", "gcc", "make", "python"], ways_to_start);
    add("the build's other programs do not notice", &["gcc"], bystanders);
    add(
        "a CMake folder that was configured without it is reached, and left as it is",
        &["cmake3", "ninja", "clang22"],
        old_folder,
    );
    add("a project's own dependency provider still loads", &["cmake3", "ninja", "clang22"], provider);
    add(
        "a project that overwrites the module's hook, with each of the manual's cures",
        &["cmake3", "ninja", "clang22"],
        |sandbox| {
            let configure = cmake_project(sandbox, "set(CMAKE_PROJECT_TOP_LEVEL_INCLUDES \"\")", "");
            let with_module = format!(
                "splitcc setup own; {configure} -DSPLITCC_ARCH=gfx1030 -DCMAKE_PROJECT_INCLUDE=$PWD/own/splitcc.cmake"
            );
            for start in [with_module, format!("splitcc run --arch gfx1030 -- {configure}")] {
                sandbox.shell(&format!("rm -rf b; {start}; ninja -C b")).ok();
                assert_eq!(targets_in(sandbox, "b/libk.a"), "gfx1030");
            }
        },
    );
    add("a folder says how to take a removed splitcc out", &["cmake3", "ninja", "gcc"], removed);
    add("Bazel's live server does not hide a second run", &["bazel", "hipcc5"], bazel_server);
    add("with nowhere to keep results, it says so once", &["clang22"], nowhere);
}

fn resolved(sandbox: &Sandbox) {
    let under_run = |script: &str| {
        let path = format!("/usr/bin:{}/icpx/bin", tools::root());
        sandbox
            .write("script", script)
            .run(&format!("PATH={path} bin/splitcc run -- sh -e script"))
            .ok()
            .stderr
    };
    // Bazel clears the variables, and tells clang to find its tools beside the path that it is called by.
    for compiler in
        ["$(realpath $(command -v clang++-22)) -no-canonical-prefixes", "/usr/lib/llvm-22/bin/clang++"]
    {
        let said = under_run(&format!("env -i PATH=/usr/bin {compiler} {ARGS}"));
        assert_eq!(said, "splitcc: saw 1 compile\n");
        assert_host(sandbox, "k.o", "at O0");
    }
    let pytorch = "home=$(dirname $(dirname $(realpath $(command -v icpx))))\necho '#include <sycl/version.hpp>' >a.cpp\n\
                   /usr/bin/g++ -isystem $home/include -fPIC -shared a.cpp -L$home/lib -lsycl\n$home/bin/icpx -fsycl -g -c a.cpp";
    assert_eq!(under_run(pytorch), "splitcc: saw 2 compiles\n");
}

fn own_ccache(sandbox: &Sandbox) {
    for ccache in ["ccache", "/usr/bin/ccache"] {
        let compile =
            format!("{ccache} /usr/bin/hipcc -nogpuinc -nogpulib -O2 -g --offload-arch=gfx1030 -c k.cpp");
        sandbox.shell("ccache -C -z; splitcc cache --clear; touch -d 2020-01-01 k.cpp").ok();
        for (start, wanted) in [("", "optimised"), ("splitcc run --fast --", "at O0")]
            .repeat(2)
            .into_iter()
            .chain([("splitcc run --profile release --", "optimised")])
        {
            sandbox.run(&format!("{start} {compile}")).ok();
            assert_host(sandbox, "k.o", wanted);
        }
        assert_matches(&sandbox.run("ccache --print-stats").ok().stdout, "\ndirect_cache_hit\t[23]\n");
        sandbox
            .write("k.cpp", format!("{WITNESS}int more;\n"))
            .run(&format!("splitcc run --fast -- {compile}"))
            .ok();
        assert_eq!(steps(sandbox.write("k.cpp", WITNESS), "device"), ["reused"], "{ccache}");
    }
    assert_matches(&sandbox.run("splitcc run -- ccache --version").ok().stdout, "^ccache version");
}

/// The wrapper hides that this is HIP, so ccache sees the same command whatever splitcc does below it.
fn cache_before_wrapper(sandbox: &Sandbox) {
    sandbox.script("bin/site", "exec clang++-22 -nogpuinc -nogpulib -x hip \"$@\"");
    for target in ["gfx1030", "gfx1100"] {
        sandbox.write(&format!("{target}.lst"), format!("{target}\n"));
        sandbox.write(&format!("{target}.toml"), format!("arch.targets = ['{target}']"));
    }
    sandbox.write("k.cpp", "__attribute__((device)) int kept = 1;\n").run("touch -d 2020-01-01 k.cpp").ok();
    // ccache stores no direct result for a file whose status has just changed.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    for setting in ["GPU_TARGETS=@", "HCC_AMDGPU_TARGET=@", "ROCM_TARGET_LST=@.lst", "SPLITCC_POLICY=@.toml"]
    {
        // The user may set it for the run, or the build for one command.
        for start in [format!("{setting} splitcc run --"), format!("splitcc run -- env {setting}")] {
            sandbox.run("ccache -C -z").ok();
            for target in ["gfx1030", "gfx1100", "gfx1030"] {
                sandbox.run(&format!("{} ccache site -g -c k.cpp", start.replace('@', target))).ok();
                assert_eq!(targets_in(sandbox, "k.o"), target, "{start}");
            }
            assert_matches(&sandbox.run("ccache --print-stats").ok().stdout, "\ndirect_cache_hit\t1\n");
        }
    }
}

fn wrappers(sandbox: &Sandbox) {
    for name in ["CC", "cc", "mpicxx"] {
        sandbox.script(&format!("bin/{name}"), "echo \"$@\" >got\nexec /usr/bin/clang++-22 \"$@\"");
        assert_eq!(
            sandbox.run(&format!("splitcc run -- {name} {ARGS}")).ok().stderr,
            "splitcc: saw 1 compile\n"
        );
        assert_host(sandbox, "k.o", "at O0");
    }
    sandbox.write("a.cpp", "").run("splitcc run -- CC -O2 -g -c a.cpp").ok();
    assert_eq!(sandbox.read("got"), "-O2 -g -c a.cpp\n");

    // A script may do more than run the compiler, so it keeps the speed settings from it.
    let said = sandbox.run(&format!("splitcc run --fast -- sh -c 'cc {ARGS}; cc {ARGS}'")).ok().stderr;
    assert_matches(
        &said,
        r"^splitcc: note: the speed settings did not apply[^\n]*name it under \[compilers\]\nsplitcc: saw 2 compiles\n$",
    );
    sandbox.script("bin/mpicxx", "exec clang++-22 \"$@\"");
    for _ in 0..2 {
        sandbox.run(&format!("splitcc run --fast -- mpicxx {ARGS}")).ok();
    }
    assert_eq!(steps(sandbox, "device"), ["reused"]);
}

fn ways_to_start(sandbox: &Sandbox) {
    let compiler = tools::path("clang22");
    let words: String = ARGS.split(' ').map(|word| format!("\"{word}\", ")).collect();
    let starter =
        |call: &str| format!("#include <stdlib.h>\n#include <unistd.h>\nint main() {{ return {call}; }}\n");
    sandbox.write("execl.c", starter(&format!("execl(\"{compiler}\", \"clang++\", {words} NULL)")));
    sandbox.write("system.c", starter(&format!("system(\"{compiler} {ARGS}\")")));
    sandbox.write("Makefile", format!("all:\n\t@{compiler} {ARGS}\n"));
    sandbox.shell("gcc execl.c -o execl; gcc -static execl.c -o static; gcc system.c -o system").ok();
    let python =
        format!("import subprocess; subprocess.run([\"{compiler}\", {words}], env={{}}, check=True)");
    sandbox.write("build.py", python);
    for build in [
        "./execl".to_owned(),
        "./static".to_owned(),
        "./system".to_owned(),
        "make".to_owned(),
        format!("{} build.py", tools::path("python")),
        format!("env -i /bin/sh -c 'nice timeout 60 xargs {compiler} {ARGS}'"),
    ] {
        sandbox.run("rm -f k.o").ok();
        assert_eq!(
            sandbox.run(&format!("splitcc run -- {build}")).ok().stderr,
            "splitcc: saw 1 compile\n",
            "{build}"
        );
        assert_host(sandbox, "k.o", "at O0");
    }
}

fn bystanders(sandbox: &Sandbox) {
    sandbox.write("a.c", "#include <unistd.h>\nint main() { return getpid() == 4242 ? 7 : 0; }\n");
    sandbox.write("mine.c", "int getpid() { return 4242; }\n");
    let programs = "gcc a.c -o plain; gcc -fsanitize=address a.c -o sanitised; gcc -static a.c -o static";
    sandbox.shell(&format!("{programs}; gcc -shared -fPIC mine.c -o mine.so")).ok();
    let said = sandbox.run("splitcc run -- sh -ec './sanitised; ./static; env -i ./sanitised'").ok().stderr;
    assert_eq!(said, "splitcc: saw no compile\n");
    let mine = format!("LD_PRELOAD={}", sandbox.path("mine.so").display());
    sandbox.run(&format!("splitcc run -- env {mine} ./plain")).exits(7);
    assert_matches(
        &sandbox.run(&format!("{mine} splitcc run -- printenv LD_PRELOAD")).ok().stdout,
        "^[^:]*/mine.so:[^:]*\n$",
    );
}

fn cmake_project(sandbox: &Sandbox, top: &str, body: &str) -> String {
    let flags = "-nogpuinc -nogpulib --offload-arch=gfx906 -x hip";
    let project = format!(
        "cmake_minimum_required(VERSION 3.25)\n{top}\nproject(p CXX)\n{body}\nadd_library(k STATIC k.cpp)\ntarget_compile_options(k PRIVATE {flags})\n"
    );
    sandbox
        .write("CMakeLists.txt", project)
        .write("k.cpp", format!("{WITNESS}__attribute__((device)) int kept = 1;\n"));
    format!("cmake -GNinja -B b -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_COMPILER={}", tools::path("clang22"))
}

fn old_folder(sandbox: &Sandbox) {
    sandbox.run(&cmake_project(sandbox, "", "")).ok();
    let before = sandbox.read("b/CMakeCache.txt");
    assert_eq!(
        sandbox.run("splitcc run --arch gfx1030 -- cmake --build b").ok().stderr,
        "splitcc: saw 1 compile\n"
    );
    assert_eq!(
        (targets_in(sandbox, "b/libk.a").as_str(), sandbox.read("b/CMakeCache.txt")),
        ("gfx1030", before)
    );
}

/// The folder also goes on using splitcc, and a later run with other targets is told so.
fn provider(sandbox: &Sandbox) {
    let provider = "macro(provide method name)\n  set(${name}_FOUND TRUE)\nendmacro()\n\
                    cmake_language(SET_DEPENDENCY_PROVIDER provide SUPPORTED_METHODS FIND_PACKAGE)\n";
    let top = "set(CMAKE_PROJECT_TOP_LEVEL_INCLUDES ${CMAKE_SOURCE_DIR}/provider.cmake CACHE STRING \"\")";
    let configure =
        cmake_project(sandbox.write("provider.cmake", provider), top, "find_package(Widgets REQUIRED)");
    let printed = sandbox.run(&format!("splitcc run --arch gfx1030 -- {configure}")).ok().stdout;
    assert_matches(&printed, "\n-- splitcc: [^\n]*debug[^\n]*gfx1030");
    sandbox.run("ninja -C b").ok();
    assert_eq!(targets_in(sandbox, "b/libk.a"), "gfx1030");
    assert_eq!(sandbox.run("splitcc run --arch gfx1030 --fast -- ninja -C b").ok().warnings(), [""; 0]);
    let outcome = sandbox.run("splitcc run --arch gfx1100 -- ninja -C b").ok();
    assert_matches(&outcome.stderr, r"has recorded [^\n]*gfx1030[^\n]*gfx1100[^\n]*\[changed-options\]");
}

fn removed(sandbox: &Sandbox) {
    sandbox.write("a.cpp", "").write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(p CXX)\nadd_library(a a.cpp)\n",
    );
    sandbox
        .shell("mkdir own; cp -L bin/splitcc own/; own/splitcc run -- cmake -GNinja -B b; rm own/splitcc")
        .ok();
    let said =
        sandbox.shell("ninja -C b 2>&1").exits(1).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let cure = said.split_once("out of this folder with: ").unwrap().1.split(" Call Stack").next().unwrap();
    sandbox.shell(&format!("{cure}; ninja -C b")).ok();
}

fn bazel_server(sandbox: &Sandbox) {
    crate::docs::offline_bazel(sandbox.copy("examples/.", "."));
    let build = "bazel build -c dbg --spawn_strategy=local //:any_above";
    let script = format!(
        "cd bazel; export CC=hipcc; trap 'bazel shutdown' EXIT; bazel info server_pid\n\
         for target in gfx1030 gfx90a; do\n\
           splitcc run --arch $target -- {build} --action_env=TARGET=$target\n\
           splitcc inspect --require $target bazel-bin/libany_above.a; bazel info server_pid\n\
         done"
    );
    crate::adopt::farms::on_own_network(sandbox, &script);
}

fn nowhere(sandbox: &Sandbox) {
    sandbox.script("build", &format!("clang++-22 {ARGS}; clang++-22 {ARGS} -o other.o"));
    for (start, policy, cure) in
        [("HOME=/proc/none", "", "set SPLITCC_CACHE_DIR"), ("", "cache.size = '100 B'", "raise cache.size")]
    {
        let said = sandbox
            .write("splitcc.toml", policy)
            .run(&format!("{start} splitcc run --fast -- ./build"))
            .ok()
            .stderr;
        assert_matches(
            &said,
            &format!("^splitcc: note: nothing is kept [^\n]*{cure}[^\n]*\nsplitcc: saw 2 compiles\n$"),
        );
    }
}
