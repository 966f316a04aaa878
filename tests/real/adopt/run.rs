//! `run` in front of builds that look at their compiler, wrap it or cache it.

use crate::Suite;
use crate::fast::incremental::steps;
use crate::rewrite::caches::{WITNESS, assert_host};
use crate::support::{Run, Sandbox, assert_matches, tools};

const ARGS: &str = "-nogpuinc -nogpulib -O0 -g --offload-arch=gfx1030 -x hip -c k.cpp";

pub fn register(suite: &mut Suite) {
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, needs, move |sandbox| test(sandbox.write("k.cpp", WITNESS)))
    };
    add(
        "a resolved compiler works, with its toolkit beside it",
        &["clang22", "hipcc5", "icpx", "gcc"],
        resolved,
    );
    add("a build's own ccache keeps the two kinds of object apart", &["ccache", "hipcc5"], own_ccache);
    add("a site's wrappers are reached, and their plain commands are left alone", &["clang22"], wrappers);
    add("only a CMake folder that is out of reach draws advice", &["cmake3", "ninja", "gcc"], advice);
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
    for compiler in [
        "$(realpath $(command -v clang++-22)) -no-canonical-prefixes",
        "$(realpath $HIP_CLANG_PATH/clang++-22)",
    ] {
        let said = under_run(&format!("env -i PATH=/usr/bin {compiler} {ARGS}"));
        assert_eq!(said, "splitcc: saw 1 compile\n");
        assert_host(sandbox, "k.o", "at O0");
    }
    let pytorch = "home=$(dirname $(dirname $(realpath $(command -v icpx))))\necho '#include <sycl/version.hpp>' >a.cpp\n\
                   /usr/bin/g++ -isystem $home/include -fPIC -shared a.cpp -L$home/lib -lsycl\n$home/bin/icpx -fsycl -g -c a.cpp";
    assert_eq!(under_run(pytorch), "splitcc: saw 1 compile\n");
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

    // This wrapper finds its compiler on PATH, so the splitcc there can run the jobs.
    sandbox.script("bin/mpicxx", "exec clang++-22 \"$@\"");
    for _ in 0..2 {
        sandbox.run(&format!("splitcc run --fast -- mpicxx {ARGS}")).ok();
    }
    assert_eq!(steps(sandbox, "device"), ["reused"]);
    assert_eq!(sandbox.run("splitcc why --json").ok().json().as_array().unwrap().len(), 2);
}

fn advice(sandbox: &Sandbox) {
    sandbox.write("a.cpp", "").write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(p CXX)\nadd_library(a a.cpp)\n",
    );
    sandbox.shell("splitcc run -- cmake -GNinja -B reached; ninja -C reached; cmake -GNinja -B other").ok();
    let said = |folder: &str| sandbox.run(&format!("splitcc run -- ninja -C {folder}")).ok().stderr;
    assert_eq!(said("reached"), "splitcc: saw no compile\n");
    assert_matches(&said("other"), "^splitcc: saw no compile; the CMake folder other .* configure it afresh");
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
