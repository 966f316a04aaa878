//! `inspect`, on files that the real compilers build.

use serde_json::{Value, json};

use crate::Suite;
use crate::adopt::examples::targets_in;
use crate::support::{Dice, Run, Sandbox, assert_matches, tools};

/// Writes `NAME.hip` with a kernel of that name, and compiles it.
fn compile(sandbox: &Sandbox, driver: &'static str, name: &str, flags: &str) {
    sandbox.write(
        &format!("{name}.hip"),
        format!("#include <hip/hip_runtime.h>\n__global__ void {name}(int* p) {{ *p = 1; }}\n"),
    );
    sandbox.run(&format!("{} -O2 -fPIC -c {name}.hip -o {name}.o {flags}", tools::hip(driver).0)).ok();
}

fn report(sandbox: &Sandbox, file: &str) -> Value {
    sandbox.run(&format!("splitcc inspect --json {file}")).ok().json()[0].take()
}

const TWO: &str = "--offload-arch=gfx1030 --offload-arch=gfx90a:xnack+";

pub fn register(suite: &mut Suite) {
    for (driver, flags) in [
        ("hipcc5", ""),
        ("hipcc5", "-fgpu-rdc"),
        ("hipcc5", "--genco"),
        ("hipcc7", ""),
        ("clang19", "--offload-compress"),
        ("clang22", "--offload-compress"),
        ("clang19", "-fgpu-rdc"),
        ("clang22", "-fgpu-rdc"),
        ("clang19", "-fgpu-rdc --offload-new-driver"),
        ("clang22", "-fgpu-rdc --offload-new-driver"),
    ] {
        suite.add(format!("an object, whole and damaged {flags} [{driver}]"), &tools::hip(driver).1, move |sandbox| {
            compile(sandbox, driver, "k", &format!("{TWO} {flags}"));
            assert_eq!(targets_in(sandbox, "k.o"), "gfx1030 gfx90a:xnack+");
            sandbox.run("splitcc inspect --require gfx1030,gfx90a:sramecc+:xnack+ k.o").ok();
            let failed = sandbox.run("splitcc inspect --require gfx90a:xnack- k.o").exits(1);
            assert_matches(&failed.stdout, r"gfx90a:xnack- cannot run.*holds gfx1030, gfx90a:xnack\+.*--arch gfx1030,gfx90a:xnack\+,gfx90a:xnack-");
            damage(sandbox, "k.o");
        });
    }
    for mode in ["", "-fgpu-rdc", "--offload-compress", "-gz"] {
        suite.add(format!("each unit's debug info {mode}"), &["hip6"], move |sandbox| {
            for (name, flag) in [("none", "-g0"), ("lines", "-gline-tables-only"), ("full", "-g")] {
                compile(sandbox, "clang22", name, &format!("--offload-arch=gfx1100 {flag} {mode}"));
            }
            sandbox.run("ar rcs lib.a none.o lines.o full.o").ok();
            let kinds = report(sandbox, "lib.a")["debug_info"].as_array().unwrap().clone();
            let kinds: Vec<Value> =
                kinds.iter().map(|kind| json!([kind["debug"], kind["members"]])).collect();
            assert_eq!(kinds, ["none", "lines", "full"].map(|name| json!([name, [format!("{name}.o")]])));
        });
    }
    for driver in ["clang19", "clang23"] {
        suite.add(format!("every chip is known by its ELF flags [{driver}]"), &[driver], move |sandbox| {
            let clang = format!(
                "{} --target=amdgcn-amd-amdhsa -nogpulib -mcode-object-version=6",
                tools::path(driver)
            );
            let listed = sandbox
                .write("a.s", ".text\ns_endpgm\n")
                .run(&format!("{clang} -print-supported-cpus"))
                .outcome();
            let text = listed.stdout + &listed.stderr;
            let chips: Vec<&str> = text.split_whitespace().filter(|word| word.starts_with("gfx")).collect();
            assert!(chips.len() > 40);
            for chip in chips {
                sandbox.run(&format!("{clang} -mcpu={chip} -c a.s -o a.co")).ok();
                assert_eq!(targets_in(sandbox, "a.co"), chip);
            }
        });
    }
    suite.add("damage to a code object's own headers never passes", &["hip6"], |sandbox| {
        compile(sandbox, "clang22", "k", "--offload-arch=gfx1100");
        let whole = sandbox.bytes("k.o");
        let place =
            |text: &[u8], nth| (0..whole.len()).filter(|&at| whole[at..].starts_with(text)).nth(nth).unwrap();
        let header = place(b"\x7fELF", 1);
        // Its magic, class, byte order, system, type, machine, table offsets, chip and table sizes.
        let fields = [0, 4, 5, 7, 16, 18, 35, 43, 48, 52, 54, 57, 58, 61, 63].map(|field| header + field);
        for at in fields.into_iter().chain([
            place(b"hipv4-", 0),
            place(b"amd-amdhsa--gfx", 0),
            place(b".hip_fatbin\0", 0) + 2,
        ]) {
            let mut bytes = whole.clone();
            bytes[at] ^= 0x0c;
            let outcome =
                sandbox.write("bad.o", bytes).run("splitcc inspect --require gfx1100 bad.o").outcome();
            assert!(
                matches!(outcome.status.code(), Some(1 | 2)),
                "byte {at}, with the header at {header}: {outcome:?}"
            );
        }
    });
    suite.add("libraries that mix plain, v2 and v3 bundles", &["hip6", "clang19"], mixed);
    for driver in ["clang19", "clang22"] {
        suite.add(
            format!("a link with the wrong target [{driver}]"),
            &tools::hip(driver).1,
            move |sandbox| {
                compile(sandbox, driver, "k", "-fgpu-rdc --offload-arch=gfx1030");
                let libraries = tools::hip6_link_flags();
                sandbox
                    .run(&format!(
                        "{} -fgpu-rdc --hip-link {libraries} --offload-arch=gfx906 -shared k.o -o k.so",
                        tools::hip(driver).0
                    ))
                    .ok();
                assert_matches(&sandbox.run("splitcc inspect k.so").ok().stdout, "the gfx906 image is empty");
                sandbox.run("splitcc inspect --require gfx906 k.so").exits(1);
            },
        );
    }
    suite.add("a generic target covers its members", &["hip6"], |sandbox| {
        compile(sandbox, "clang22", "k", "--offload-arch=gfx11-generic");
        sandbox.run("splitcc inspect --require 'gfx1100;gfx1151' k.o").ok();
        sandbox.run("splitcc inspect --require gfx1200 k.o").exits(1);
        sandbox.gpus(&[(110001, 0)]).run("splitcc inspect --require native k.o").ok();
        let failed =
            sandbox.gpus(&[(110001, 0), (100300, 0)]).run("splitcc inspect --require native k.o").exits(1);
        assert_matches(&failed.stdout, "gfx1030 cannot run");
    });
    suite.add("a code object on its own", &["hip6"], |sandbox| {
        compile(
            sandbox,
            "clang22",
            "k",
            "--offload-arch=gfx90a:xnack- --cuda-device-only --no-gpu-bundle-output",
        );
        assert_eq!(targets_in(sandbox, "k.o"), "gfx90a:xnack-");
    });
    suite.add("an object with no kernel, and one from OpenMP", &["clang19"], |sandbox| {
        sandbox.write("a.cpp", "int f() { return 1; }\n");
        sandbox.run(&format!("{} --offload-arch=gfx1030 -x hip -c a.cpp", tools::bare("clang19"))).ok();
        assert_eq!(sandbox.run("splitcc inspect --require gfx1030 a.o").ok().stdout, "a.o: no GPU code\n");
        sandbox.run(&format!("{} --offload-arch=gfx1100 -fopenmp -c a.cpp", tools::bare("clang19"))).ok();
        assert_eq!(targets_in(sandbox, "a.o"), "gfx1100");
    });
    for flags in ["", "--offload-new-driver"] {
        suite.add(format!("SYCL objects and programs {flags}"), &["icpx"], move |sandbox| {
            sandbox.copy("examples/sycl/count_above.cpp", "a.cpp");
            let icpx = format!("{} -fsycl {flags} a.cpp", tools::path("icpx"));
            sandbox.run(&format!("{icpx} -fsycl-targets=spir64_x86_64,intel_gpu_dg2_g10 -c")).ok();
            assert_eq!(targets_in(sandbox, "a.o"), "intel_gpu_acm_g10 spir64_x86_64");
            sandbox.run("splitcc inspect --require intel_gpu_dg2_g10 a.o").ok();
            sandbox.run("splitcc inspect --require intel_gpu_pvc a.o").exits(1);
            sandbox.run(&format!("{icpx} -o app")).ok();
            assert_eq!(targets_in(sandbox, "app"), "spir64");
            sandbox.run("splitcc inspect --require intel_gpu_pvc app").ok();
            assert_matches(
                &sandbox.run("splitcc inspect --require gfx90a app").exits(1).stdout,
                "--arch spir64,amd_gpu_gfx90a\n",
            );
        });
    }
}

fn mixed(sandbox: &Sandbox) {
    compile(sandbox, "clang19", "v2", "--offload-arch=gfx1030,gfx1100 --offload-compress");
    compile(sandbox, "clang19", "plain", "--offload-arch=gfx1030");
    compile(sandbox, "clang22", "v3", "--offload-arch=gfx1030,gfx1100 --offload-compress");
    assert!(sandbox.read("v2.o").contains("CCOB\u{2}\0") && sandbox.read("v3.o").contains("CCOB\u{3}\0"));
    sandbox.write("main.c", "int main(void) { return 0; }\n").run("gcc -c main.c").ok();
    let objects = "v2.o plain.o main.o v3.o";
    for (file, make) in [
        ("lib.a", "ar rcs"),
        ("thin.a", "ar rcsT"),
        ("lib.so", "gcc -shared -s -o"),
        ("app", "gcc -Wl,--unresolved-symbols=ignore-all -o"),
    ] {
        sandbox.run(&format!("{make} {file} {objects}")).ok();
        let report = report(sandbox, file);
        let units: Vec<_> = report["code"]
            .as_array()
            .unwrap()
            .iter()
            .map(|code| json!([code["target"], code["units"]]))
            .collect();
        assert_eq!(units, [json!(["gfx1030", 3]), json!(["gfx1100", 2])], "{file}");
        assert_matches(
            report["notes"][0].as_str().unwrap(),
            "only some units have gfx1100; it is missing from 1 of 3 units",
        );
        sandbox.run(&format!("splitcc inspect --require gfx1030 {file}")).ok();
        let failed = sandbox.run(&format!("splitcc inspect --require gfx1100 {file}")).exits(1);
        assert_eq!(failed.stdout.contains("(plain.o)"), file.ends_with(".a"));
    }
    damage(sandbox, "lib.a");
    damage(sandbox, "lib.so");
}

/// Every cut copy is an error that names it, and no copy with changed bytes brings splitcc down.
fn damage(sandbox: &Sandbox, file: &str) {
    let whole = sandbox.bytes(file);
    let starts: [&[u8]; 4] = [b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"\x10\xff\x10\xad", b"\x7fELF"];
    let headers: Vec<usize> =
        (0..whole.len()).filter(|&at| starts.iter().any(|start| whole[at..].starts_with(start))).collect();
    let mut dice = Dice(42);
    let (mut cut, mut changed) = (Vec::new(), Vec::new());
    for index in 0..200 {
        cut.push(format!("cut{index}"));
        sandbox.write(&cut[index], &whole[..9 + dice.below(whole.len() - 10)]);
        let mut bytes = whole.clone();
        for _ in 0..=dice.below(4) {
            let at = (dice.pick(&headers) + dice.below(160)).min(whole.len() - 1);
            bytes[at] = dice.pick(&[0, 1, 0x7f, 0x80, 0xff]);
        }
        changed.push(format!("changed{index}"));
        sandbox.write(&changed[index], bytes);
    }
    let outcome = sandbox.run("splitcc inspect").args(&cut).exits(2);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("", cut.len()));
    assert_matches(&outcome.stderr, "^splitcc: error: cut0: ");
    let outcome = sandbox.run("splitcc inspect --json").args(&changed).exits(2);
    assert_eq!(outcome.json().as_array().unwrap().len(), changed.len());
}
