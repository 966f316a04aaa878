//! `explain --verify` agrees with a right build, and catches what splitcc cannot see.

use crate::Suite;
use crate::rewrite::cases::write_sources;
use crate::support::{Run, assert_matches, tools};

pub fn register(suite: &mut Suite) {
    let hip = "--offload-arch=gfx1030,gfx90a:xnack+";
    let mut agreeing: Vec<(&str, String)> = Vec::new();
    for driver in tools::HIP_DRIVERS {
        for job in [
            "-g -c k.hip",
            "-Os -c k.hip",
            "-Ofast -c k.hip",
            "-g -M k.hip",
            "-g -E k.hip",
            "-O0 -fgpu-rdc --hip-link a.o",
        ] {
            agreeing.push((driver, format!("{hip} {job}")));
        }
    }
    for driver in ["clang19", "clang22"] {
        for job in [
            "-g -fgpu-rdc --hip-link --offload-new-driver a.o",
            "-g -fgpu-rdc --offload-new-driver k.hip",
            "-g -fopenmp a.cpp",
        ] {
            agreeing.push((driver, format!("{hip} {job}")));
        }
    }
    for job in [
        "-g -c a.cpp",
        "-g a.cpp",
        "-O0 -fsycl-targets=spir64_x86_64 a.o",
        "-g -fsycl-targets=intel_gpu_pvc,spir64 -c a.cpp",
        "-g -fsycl-host-compiler=g++ -c a.cpp",
    ] {
        agreeing.push(("icpx", format!("-fsycl {job}")));
    }
    agreeing.push(("gcc", "-O2 -g -c a.cpp".to_owned()));
    for (driver, args) in agreeing {
        suite.add(format!("agrees on {args} [{driver}]"), &[driver], move |sandbox| {
            write_sources(sandbox);
            let outcome =
                sandbox.run(&format!("splitcc explain --verify {} {args}", tools::bare(driver))).ok();
            assert_matches(&outcome.stdout, "verified: the compiler agrees on [1-9]");
        });
    }

    for (driver, variable, args, wanted) in [
        (
            "clang19",
            "CCC_OVERRIDE_OPTIONS=+-O3",
            "-g -c k.hip",
            "host: splitcc intended -O0, full debug info, and the compiler has -O3",
        ),
        (
            "clang22",
            "CCC_OVERRIDE_OPTIONS=+-O0",
            "-g -fgpu-rdc --hip-link a.o",
            "gfx1030.: splitcc intended -O2, and the compiler has -O0 in the link",
        ),
        ("hipcc7", "HIPCC_COMPILE_FLAGS_APPEND=-g0", "-g -c k.hip", "the compiler has -O2, no debug info"),
        (
            "clang19",
            "A=1",
            "--config=./site.cfg -g -c k.hip",
            "targets: splitcc intended gfx1030, and the compiler builds gfx1030, gfx906",
        ),
        ("clang15", "A=1", "--offload-arch=gfx1200 -g -c k.hip", "it refuses the command: .*gfx1200"),
    ] {
        suite.add(format!("disagrees under {variable} {args} [{driver}]"), &[driver], move |sandbox| {
            write_sources(sandbox);
            sandbox.write("site.cfg", "--offload-arch=gfx906\n");
            let line = format!(
                "{variable} splitcc explain --verify {} --offload-arch=gfx1030 {args}",
                tools::bare(driver)
            );
            assert_matches(&sandbox.run(&line).exits(1).stdout, wanted);
            let json = sandbox.run(&line.replace("--verify", "--verify --json")).exits(1).json();
            assert_matches(&json["verify"]["disagreements"].to_string(), wanted);
        });
    }

    suite.add("a refusal is traced to the command or to the policy", &["clang19"], |sandbox| {
        write_sources(sandbox);
        let verify = |flag: &str| {
            sandbox
                .run(&format!(
                    "splitcc explain --verify {} -g --offload-arch=gfx1030 {flag} -c k.hip",
                    tools::bare("clang19")
                ))
                .exits(1)
                .stdout
        };
        assert_matches(&verify("-fnonsense"), "unknown argument: '-fnonsense'.*without splitcc too");
        sandbox.write("splitcc.toml", "profiles.debug.flags = '-fnonsense'");
        assert_matches(&verify(""), "unknown argument: '-fnonsense'.*one of the changes above");
    });
    suite.add("disagrees under ICPXCFG [icpx]", &["icpx"], |sandbox| {
        write_sources(sandbox);
        sandbox.write("site.cfg", "-O0\n");
        let line =
            format!("ICPXCFG=site.cfg splitcc explain --verify {} -fsycl -c a.cpp", tools::path("icpx"));
        assert_matches(
            &sandbox.run(&line).exits(1).stdout,
            "spir64.: splitcc intended -O2, no debug info, and the compiler has -O0",
        );
    });
}
