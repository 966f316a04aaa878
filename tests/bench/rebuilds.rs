//! The speed settings, against the same split built by the driver.

use std::time::Instant;

use crate::support::{Run, Sandbox, tools};
use crate::{Limits, median, race};

pub const SPLIT: &str = "plain/splitcc";
pub const FAST: &str = "plain/splitcc --fast";
const UNPAUSED: &str = "plain/splitcc --jobs auto --incremental";
pub const ONE_TARGET: &str = "--offload-arch=gfx1100";
const TWO_TARGETS: &str = "--offload-arch=gfx1100,gfx942";

/// A source, and the text in one of its kernels before which a factor can go.
#[derive(Clone, Copy)]
pub struct Source(&'static str, &'static str);

pub const LIBRARY: Source = Source("library.hip", "factor / (1 +");
pub const LAMBDAS: Source = Source("lambdas.hip", "row[i] / (2 +");
const HEAVY: Source = Source("heavy.hip", "vectors[row");
const SYCL: Source = Source("sycl_heavy.cpp", "row[i] / (2 +");

impl Source {
    /// Copies it to `k.cpp`, with a header of the project's below its own includes.
    pub fn write(self, sandbox: &Sandbox) {
        let text = sandbox.copy(&format!("tests/kernels/{}", self.0), "k.cpp").read("k.cpp");
        let end = text.rfind("#include").and_then(|at| Some(at + text[at..].find('\n')?)).unwrap();
        sandbox.write("k.cpp", format!("{}\n#include \"own.h\"{}", &text[..end], &text[end..]));
        sandbox.write("own.h", "inline int own() { return 1; }\n");
    }

    fn edit_kernel(self, sandbox: &Sandbox) {
        replace(sandbox, "k.cpp", self.1, &format!("1.5f * {}", self.1));
    }
}

pub fn replace(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let text = sandbox.read(file);
    assert!(text.contains(old), "{file} has no {old}");
    sandbox.write(file, text.replacen(old, new, 1));
}

fn edit_host(sandbox: &Sandbox) {
    replace(sandbox, "k.cpp", "int status = ", "int status = 1 + ");
}

/// A host edit that also moves every kernel down a line.
pub fn edit_host_above_kernels(sandbox: &Sandbox) {
    edit_host(sandbox);
    replace(sandbox, "k.cpp", "\"own.h\"\n", "\"own.h\"\nint declared(int);\n");
}

pub fn compile(start: &str, flags: &str) -> String {
    format!("{start} {} -g {flags} -x hip -c k.cpp -o k.o", tools::hip("clang22").0)
}

pub fn seconds(sandbox: &Sandbox, line: &str) -> f64 {
    let start = Instant::now();
    sandbox.run(line).ok();
    start.elapsed().as_secs_f64()
}

/// The processor time of a command and all its children.
fn cpu_seconds(sandbox: &Sandbox, line: &str) -> f64 {
    let report = sandbox.run(&format!("/usr/bin/time -f '%U %S' {line}")).ok().stderr;
    report.lines().last().unwrap().split(' ').map(|part| part.parse::<f64>().unwrap()).sum()
}

/// The median of each figure over the rounds. Each round starts with an empty cache.
pub fn medians<const N: usize>(sandbox: &Sandbox, round: impl Fn() -> [f64; N]) -> [f64; N] {
    let count = std::env::var("SPLITCC_BENCH_ROUNDS").map_or(3, |count| count.parse().unwrap());
    let measure = |_| {
        sandbox.run("plain/splitcc cache --clear").ok();
        round()
    };
    let rounds: Vec<[f64; N]> = (0..count).map(measure).collect();
    std::array::from_fn(|index| median(rounds.iter().map(|figures| figures[index]).collect()))
}

pub fn has(needs: &[&str]) -> bool {
    let missing: Vec<&&str> = needs.iter().filter(|tool| !tools::is_installed(tool)).collect();
    if !missing.is_empty() {
        println!("  skipped: needs {missing:?}");
    }
    missing.is_empty()
}

/// `--fast` on a file that is mostly headers, and on one that is mostly kernels.
pub fn hip(sandbox: &Sandbox, limits: &mut Limits) {
    if !has(&["hip6", "thrust", "ccache"]) {
        return;
    }
    for (name, source, targets, [cold_limit, edit_limit]) in [
        ("A header-heavy HIP file", LIBRARY, ONE_TARGET, [0.70, 0.10]),
        ("A kernel-heavy HIP file", HEAVY, TWO_TARGETS, [0.70, 0.07]),
    ] {
        let time = |start: &str| seconds(sandbox, &compile(start, targets));
        let [split, cold, megabytes, host, include, kernel, header, header_again] = medians(sandbox, || {
            source.write(sandbox);
            let (split, cold) = (time(SPLIT), time(FAST));
            let megabytes =
                sandbox.run("plain/splitcc cache --json").ok().json()["memory"].as_f64().unwrap() / 1e6;
            edit_host_above_kernels(sandbox);
            let host = time(FAST);
            replace(sandbox, "k.cpp", "\"own.h\"\n", "\"own.h\"\n#include <regex.h>\n");
            let include = time(FAST);
            source.edit_kernel(sandbox);
            let kernel = time(FAST);
            let [header, header_again] = [(); 2].map(|()| {
                replace(sandbox, "own.h", "return ", "return 1 + ");
                time(FAST)
            });
            [split, cold, megabytes, host, include, kernel, header, header_again]
        });
        // Neither of these gains from an earlier build, since ccache misses after any edit.
        let optimised = seconds(sandbox, &compile("", &format!("-O2 {targets}")));
        let ccache = time("plain/splitcc ccache");
        println!(
            "  {}: the driver's split {split:.1} s, -O2 -g {optimised:.1} s, ccache {ccache:.1} s",
            source.0
        );
        println!("    --fast: cold {cold:.1} s, leaving {megabytes:.0} MB paused");
        println!(
            "    after a host edit {host:.2} s, an added #include {include:.2} s, a kernel edit {kernel:.2} s, a header edit {header:.2} s, another {header_again:.2} s"
        );
        limits.at_most(&format!("{}, cold", source.0), cold / split, cold_limit);
        limits.at_most(&format!("{}, after a host edit", source.0), host / split, edit_limit);
        if source.0 == LIBRARY.0 {
            limits.at_most("library.hip, after a second header edit", header_again / split, 0.15);
            limits.at_most("library.hip, after an #include is added below the others", include / split, 0.20);
        }
        limits.chart.add(name, [optimised, ccache, host]);
    }
    full_store(sandbox, &compile(FAST, TWO_TARGETS), limits);
}

/// The header-heavy file on the newest release, whose link generates the device code.
pub fn newest(sandbox: &Sandbox, limits: &mut Limits) {
    if !has(&["clang23", "hip6", "thrust"]) {
        return;
    }
    // rocThrust is packaged for HIP 6, whose hip_fp16.h needs declarations that clang 23's own headers dropped.
    let resources = sandbox.run(&format!("{} -print-resource-dir", tools::path("clang22"))).ok().stdout;
    let declarations = format!("{}/include/__clang_hip_libdevice_declares.h", resources.trim());
    sandbox.write(
        "older.h",
        format!("#undef __CLANG_HIP_LIBDEVICE_DECLARES_H__\n#include \"{declarations}\"\n"),
    );
    let compiler = format!("{} {} -include older.h", tools::path("clang23"), tools::hip6_compile_flags());
    let time = |start: &str| {
        seconds(sandbox, &compile(start, ONE_TARGET).replace(&tools::hip("clang22").0, &compiler))
    };
    let [split, cold, host] = medians(sandbox, || {
        LIBRARY.write(sandbox);
        let cold = time(FAST);
        edit_host_above_kernels(sandbox);
        let host = time(FAST);
        let object = sandbox.bytes("k.o");
        let split = time(SPLIT);
        assert!(object == sandbox.bytes("k.o"), "the object is not the driver's");
        [split, cold, host]
    });
    println!(
        "  library.hip: the driver's split {split:.1} s, --fast cold {cold:.1} s, after a host edit {host:.2} s"
    );
    limits.at_most("library.hip on clang 23, after a host edit", host / split, 0.12);
}

/// Two sources for a CPU and a GPU, both built ahead of time.
pub fn sycl(sandbox: &Sandbox, limits: &mut Limits) {
    if !has(&["icpx", "ocloc", "ccache"]) {
        return;
    }
    sandbox.link("bin/ocloc", tools::path("ocloc")).copy(&format!("tests/kernels/{}", SYCL.0), "second.cpp");
    let time = |start: &str, rest: &str| {
        let icpx =
            format!("{} -fsycl -fsycl-targets=spir64_x86_64,intel_gpu_bmg_g21 -g", tools::path("icpx"));
        seconds(sandbox, &format!("{} {start} {icpx} {rest}", tools::sycl_runtime()))
    };
    let (first, second, link) = ("-DPART=1 -c k.cpp", "-DPART=2 -c second.cpp", "k.o second.o -o app");
    time(SPLIT, second);
    let [split_compile, split_link, cold_link, host_compile, host_link] = medians(sandbox, || {
        SYCL.write(sandbox);
        let (split_compile, split_link) = (time(SPLIT, first), time(SPLIT, link));
        time(FAST, first);
        let cold_link = time(FAST, link);
        edit_host(sandbox);
        [split_compile, split_link, cold_link, time(FAST, first), time(FAST, link)]
    });
    let ccache = time("plain/splitcc ccache", link);
    [first, second].iter().for_each(|source| _ = time("", &format!("-O2 {source}")));
    let optimised = time("", &format!("-O2 {link}"));
    println!("  link: the driver's split {split_link:.1} s, -O2 -g {optimised:.1} s, ccache {ccache:.1} s");
    println!("    --fast: cold {cold_link:.1} s, after a host edit {host_link:.2} s");
    println!(
        "  compile: the driver's split {split_compile:.1} s, --fast after a host edit {host_compile:.1} s"
    );
    limits.at_most("cold link", cold_link / split_link, 0.75);
    limits.at_most("link after a host edit", host_link / split_link, 0.25);
    limits.at_most("compile after a host edit", host_compile / split_compile, 0.75);
    let one_target = |start: &str| {
        seconds(
            sandbox,
            &format!("{start} {} -fsycl -fsycl-targets=spir64_x86_64 -g {first}", tools::path("icpx")),
        )
    };
    let [split, host] = medians(sandbox, || {
        let (split, _) = (one_target(SPLIT), one_target(FAST));
        edit_host(sandbox);
        [split, one_target(FAST)]
    });
    println!(
        "  compile for one target: the driver's split {split:.1} s, --fast after a host edit {host:.1} s"
    );
    limits.at_most("compile for one target after a host edit", host / split, 0.45);
    limits.chart.add("A SYCL link", [optimised, ccache, host_link]);
}

/// What `jobs` and `incremental` cost where there is nothing to reuse, and that their objects are the driver's.
pub fn cold(sandbox: &Sandbox, limits: &mut Limits) {
    if !has(&["hip6", "thrust"]) {
        return;
    }
    for flags in ["", "-ffast-math", "-fgpu-rdc", "--offload-new-driver"] {
        let time = |start: &str| cpu_seconds(sandbox, &compile(start, &format!("{ONE_TARGET} {flags}")));
        let [split, cold, kernel] = medians(sandbox, || {
            LIBRARY.write(sandbox);
            let (split, cold) = (time(SPLIT), time(UNPAUSED));
            LIBRARY.edit_kernel(sandbox);
            [split, cold, time(UNPAUSED)]
        });
        let name = format!("{} {flags}", LIBRARY.0);
        limits.at_most(&format!("{}, CPU time, cold", name.trim_end()), cold / split, 1.3);
        limits.at_most(&format!("{}, CPU time after a kernel edit", name.trim_end()), kernel / split, 1.3);
    }
    for (name, source, targets, [cold_limit, edit_limit]) in [
        ("library.hip", LIBRARY, ONE_TARGET, [0.7, 1.0]),
        ("heavy.hip, two targets", HEAVY, TWO_TARGETS, [0.65, 0.20]),
        ("heavy.hip, one target", HEAVY, ONE_TARGET, [1.12, 0.35]),
    ] {
        let time = |start: &str| seconds(sandbox, &compile(start, targets));
        let [cold, edited, split] = medians(sandbox, || {
            source.write(sandbox);
            let cold = time(UNPAUSED);
            edit_host(sandbox);
            let (edited, object) = (time(UNPAUSED), sandbox.bytes("k.o"));
            let split = time(SPLIT);
            assert!(object == sandbox.bytes("k.o"), "the object is not the driver's");
            [cold, edited, split]
        });
        limits.at_most(&format!("{name}, cold"), cold / split, cold_limit);
        limits.at_most(&format!("{name}, after a host edit"), edited / split, edit_limit);
    }
}

fn full_store(sandbox: &Sandbox, line: &str, limits: &mut Limits) {
    let with_few = format!("SPLITCC_CACHE_DIR={}", sandbox.path("few").display());
    (0..100_000).for_each(|index| {
        _ = sandbox.write(&format!(".cache/splitcc/device/{:02x}/{index:038x}", index % 256), [0; 100])
    });
    sandbox.run("sync").ok();
    sandbox.run(&format!("{with_few} {line}")).ok();
    let times = race(&mut [sandbox.run(line), sandbox.run(&format!("{with_few} {line}"))], 15);
    sandbox.run(&format!("{with_few} plain/splitcc cache --stop")).ok();
    limits.at_most("a hit among 100,000 entries / among a few", times[0] / times[1], 1.1);

    // `time` would report the largest child, so this reads splitcc's own peak while it runs.
    let mut child = sandbox.run(line).spawn().unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes * 1024.0 / 1e6);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    limits.at_most("splitcc's own peak MB", peak, 100.0);
}
