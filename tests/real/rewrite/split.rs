//! The split gives each side what a plain build at its settings gives.

use regex::Regex;

use crate::Suite;
use crate::rewrite::cases::write_sources;
use crate::support::{Run, Sandbox, assert_matches, jobs, tools};

pub fn register(suite: &mut Suite) {
    for driver in tools::HIP_DRIVERS {
        let compile = format!("{} --offload-arch=gfx1030 -cuid=fixed -c k.hip", tools::bare(driver));
        suite.add(format!("jobs equal plain builds' [{driver}]"), &[driver], move |sandbox| {
            jobs_equal_plain_builds(sandbox, &compile, "-gline-tables-only");
        });
        let (compiler, needs) = tools::hip(driver);
        let compile = format!("{compiler} --offload-arch=gfx1030 -cuid=fixed -c k.hip -o k.o");
        let again = compile.clone();
        suite.add(
            format!("gfx1030 fails at -O0 and compiles through splitcc [{driver}]"),
            &needs,
            move |sandbox| {
                sandbox.copy("tests/kernels/syncthreads_or.hip", "k.hip");
                let failed = sandbox.run(&format!("{compile} -O0 -g")).outcome();
                assert!(!failed.status.success());
                assert_matches(&failed.stderr, "Invalid dpp_ctrl value");
                assert_eq!(sandbox.run(&format!("splitcc {compile} -O0 -g")).ok().warnings(), [""; 0]);
            },
        );
        suite.add(
            format!("device code is byte-identical to a plain build's [{driver}]"),
            &needs,
            move |sandbox| {
                sandbox.copy("examples/hip/any_above.cpp", "k.hip");
                let device_code = |line: String| {
                    sandbox.run(&line).ok();
                    sandbox.run("objcopy -O binary -j .hip_fatbin k.o fatbin").ok();
                    sandbox.bytes("fatbin")
                };
                let split = device_code(format!("splitcc {again} -g"));
                assert!(split == device_code(format!("{again} -O2 -gline-tables-only")));
                assert!(split != device_code(format!("{again} -O2 -g")));
            },
        );
    }
    suite.add("jobs equal plain builds' [icpx]", &["icpx"], |sandbox| {
        let compile =
            format!("{} -fsycl -fsycl-range-rounding=on -fp-model=fast -c a.cpp", tools::path("icpx"));
        jobs_equal_plain_builds(sandbox, &compile, "-gline-directives-only");
    });
    for driver in ["clang19", "clang22"] {
        suite.add(format!("a precompiled header fits its users [{driver}]"), &[driver], move |sandbox| {
            write_sources(sandbox);
            sandbox.write("pre.h", "inline int one() { return 1; }\n");
            let flags = format!("{} -O2 -g --offload-arch=gfx1030 -x hip", tools::bare(driver));
            let make = format!("{flags} --cuda-host-only -S -Xclang -emit-pch pre.h -o pre.pch");
            let user = format!("splitcc {flags} --cuda-host-only -include-pch pre.pch -c k.hip");
            sandbox.run(&make).ok();
            assert_matches(&sandbox.run(&user).exits(1).stderr, "(?i)optimiz");
            sandbox.run(&format!("splitcc {make}")).ok();
            sandbox.run(&user).ok();
        });
    }
}

fn jobs_equal_plain_builds(sandbox: &Sandbox, compile: &str, lines: &str) {
    write_sources(sandbox);
    let temporary = Regex::new(r"/tmp/[^ ]*|uid[0-9a-f]+").unwrap();
    // These keep the program's meaning, and `meaning.rs` judges them.
    let meaning = Regex::new(
        r" -[DU] (__OPTIMIZE__|__OPTIMIZE_SIZE__|__NO_INLINE__|_GLIBCXX_NO_ASSERTIONS)| -Wno-pass-failed",
    )
    .unwrap();
    let side = |line: String, is_device: bool| {
        let jobs = jobs::read(&sandbox.run(&format!("{line} '-###'")).ok().stderr);
        let words = jobs.iter().filter(|job| job.is_device == is_device).map(|job| {
            // icpx records the command line itself.
            let kept = job.words.windows(2).filter(|pair| pair[0] != "-dwarf-debug-flags");
            kept.map(|pair| pair[1].as_str()).collect::<Vec<_>>().join(" ")
        });
        let text = temporary.replace_all(&words.collect::<Vec<_>>().join("\n"), "").into_owned();
        assert_matches(&text, "-cc1");
        let text = meaning.replace_all(&text, "").into_owned();
        // hipcc 5 gives these to both sides or neither. They do nothing to host code.
        let inlining = " -mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false";
        if is_device { text } else { text.replace(inlining, "") }
    };
    for typed in ["-g", "-O0 -g", "-g -O2", "-O3 -g"] {
        let split = format!("splitcc {compile} {typed}");
        assert_eq!(side(split.clone(), false), side(format!("{compile} -O0 -g"), false));
        assert_eq!(side(split, true), side(format!("{compile} -O2 {lines}"), true));
    }
    for level in ["1", "3", "s", "z", "g"] {
        sandbox.write("splitcc.toml", format!("profiles.debug.host.opt = '{level}'"));
        assert_eq!(
            side(format!("splitcc {compile} -g"), false),
            side(format!("{compile} -O{level} -g"), false)
        );
    }
}
