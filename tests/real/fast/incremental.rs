//! With any speed setting, a compile gives the bytes, the depfile and the messages that the driver gives
//! alone. `SPLITCC_TEST_EDITS` sets how many random edits each set-up gets.

use crate::Suite;
use crate::fast::preamble::{self, Preamble, SEARCH};
use crate::support::{Dice, Outcome, Run, Sandbox, assert_matches, tools};

pub const FAST: &str = "SPLITCC_INCREMENTAL=1 SPLITCC_JOBS=2";
/// All of `--fast`, with a second job even on a busy machine.
pub const PAUSING: &str = "SPLITCC_FAST=1 SPLITCC_JOBS=2";
pub const TWO: &str = "--offload-arch=gfx1030 --offload-arch=gfx90a";

/// The store's hits and misses.
pub fn counts(sandbox: &Sandbox) -> (u64, u64) {
    let report = sandbox.run("splitcc cache --json").ok().json();
    (report["hits"].as_u64().unwrap(), report["misses"].as_u64().unwrap())
}

/// The last command's steps of one kind: `reused`, or the reason why not.
pub fn steps(sandbox: &Sandbox, kind: &str) -> Vec<String> {
    let report = sandbox.run("splitcc why --json").ok().json();
    let steps = report[0]["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == kind);
    steps.map(|step| step["reason"].as_str().unwrap_or("reused").to_owned()).collect()
}

/// Builds `outputs` with the driver alone and then through splitcc's own jobs, and says how they differ.
pub fn difference(sandbox: &Sandbox, speed: &str, line: &str, outputs: &[&str]) -> Option<String> {
    let build = |start: &str| {
        sandbox.run("rm -f").args(outputs).ok();
        let Outcome { status, stdout, stderr, .. } = sandbox.run(&format!("{start} {line}")).outcome();
        // lld generates code on several threads, whose warnings come in any order.
        let mut lines: Vec<&str> = stderr.split_inclusive('\n').collect();
        lines
            .chunk_by_mut(|a, b| a.starts_with("ld.lld: ") && b.starts_with("ld.lld: "))
            .for_each(<[_]>::sort);
        (
            status,
            stdout,
            lines.concat(),
            outputs.iter().map(|name| std::fs::read(sandbox.path(name)).ok()).collect::<Vec<_>>(),
        )
    };
    let (alone, fast) = (build(""), build(speed));
    let same_files: Vec<bool> = alone.3.iter().zip(&fast.3).map(|(left, right)| left == right).collect();
    (alone != fast).then(|| {
        format!("{line}: {} and {}, same files {same_files:?}\n{}\nand\n{}", alone.0, fast.0, alone.2, fast.2)
    })
}

#[track_caller]
pub fn assert_same(sandbox: &Sandbox, line: &str, outputs: &[&str]) {
    assert_eq!(difference(sandbox, FAST, line, outputs), None);
}

/// A source file with no headers of HIP's, so that it compiles fast, and one header of its own.
#[derive(Default)]
pub struct Program {
    preamble: Preamble,
    is_saved_on_windows: bool,
    /// In bitcode, the number that places an `asm` statement may differ from the driver's.
    has_no_asm: bool,
    host_constant: usize,
    kernel_constant: usize,
    instances: usize,
    lines_above: usize,
    lines_inside: usize,
    lines_in_header: usize,
    lines_below: usize,
    declarations: usize,
    /// A constant in the header that only gfx90a reads.
    one_targets_constant: usize,
    /// 32 hex digits in device code, which must not be taken for a file's checksum.
    digest: usize,
    has_unused_variable: bool,
    is_broken: bool,
}

impl Program {
    fn for_compiler(compiler: &str) -> Self {
        Self { has_no_asm: compiler.contains("rdc"), ..Self::default() }
    }

    pub fn write(&self, sandbox: &Sandbox) {
        let declarations: String =
            (0..self.declarations).map(|index| format!("int declared{index}(int);\n")).collect();
        let header = format!(
            "#ifdef __gfx90a__\n#define STEP {}\n#else\n#define STEP 1\n#endif\n{}\
             __attribute__((device)) inline float step(float a, float b) {{\n\
             \x20 if (a > b) {};\n  return a * b + STEP;\n}}\n\
             template <class F> struct Holder {{ struct Inner {{ F f; }}; }};\n\
             template <class F> __attribute__((device)) float call(F f) {{ return typename Holder<F>::Inner{{f}}.f(); }}\n{declarations}",
            self.one_targets_constant,
            "\n".repeat(self.lines_in_header),
            if self.has_no_asm { "__builtin_amdgcn_s_sleep(1)" } else { "asm volatile(\"s_nop 0\")" },
        );
        let instances: String =
            (0..=self.instances).map(|index| format!("(void*)&scale<{index}>, ")).collect();
        let source = format!(
            "#include \"shared.h\"\n#define __global__ __attribute__((global))\n\
             struct dim3 {{ unsigned x, y, z; }};\n\
             extern \"C\" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);\n{}\
             template <int N> __global__ void scale(float* p, int n) {{\n\
             \x20 for (int i = 0; i < n; i++)\n{}    p[i] = call([=] {{ return step(p[i], N + {}); }}) / p[i + 1] + \"{:032x}\"[n];\n}}\n{}\
             void* kernels[] = {{ {instances} }};\n\
             int second(int** a, const int** b, int* x, const int* y) {{ *a = x; *b = y; return **a; }}\n\
             int host(int a) {{ {} return a + {}{}; }}\n",
            "\n".repeat(self.lines_above),
            "\n".repeat(self.lines_inside),
            self.kernel_constant,
            self.digest,
            "// A comment.\n".repeat(self.lines_below),
            if self.has_unused_variable { "int unused;" } else { "" },
            self.host_constant,
            if self.is_broken { " + undeclared" } else { "" },
        );
        let top = self.preamble.write(sandbox);
        let source = if top.is_empty() { source } else { top + &source + &Preamble::uses() };
        let windows = format!("\u{feff}{}", source.replace('\n', "\r\n"));
        preamble::save(sandbox, "shared.h", &header);
        preamble::save(sandbox, "k.hip", if self.is_saved_on_windows { &windows } else { &source });
    }

    pub fn edit_host(&mut self, sandbox: &Sandbox) {
        self.host_constant += 1;
        self.write(sandbox);
    }
}

const FLAGS: &[&str] = &[
    "-g",
    "-g -Wall",
    "-g -gdwarf-4",
    "-g -gz",
    "-g -fPIC -DUNUSED=1",
    "-g -Rpass-analysis=kernel-resource-usage -Wall",
    "-g -Wframe-larger-than=1 -fno-inline",
    "-O3",
    "-O3 -ffast-math",
    "-O2 -ffp-contract=off",
    "-O2 -ffp-contract=fast -munsafe-fp-atomics",
    "-Os -fno-builtin",
    "-O2 -g -DNDEBUG -fgpu-flush-denormals-to-zero",
    "-O2 -g -DNDEBUG -gdwarf-4",
    "-g -gsplit-dwarf",
    "-g -Xarch_host -fsanitize=address",
    "-g -gstrict-dwarf -Wno-pass-failed",
];
const TARGETS: &[&str] = &[
    TWO,
    TWO,
    "--offload-arch=gfx90a",
    "--offload-arch=gfx1030 --offload-arch=gfx90a --offload-arch=gfx908:xnack-",
];

fn compile_line(compiler: &str, profile: &str, flags: &str, targets: &str) -> String {
    format!("splitcc --profile {profile} {compiler} {SEARCH} {flags} {targets} -MD -MF k.d -c k.hip -o k.o")
}

fn is_new_driver(compiler: &str) -> bool {
    compiler.contains("--offload-new-driver")
        || tools::NEWEST_CLANGS.iter().any(|clang| compiler.starts_with(&tools::path(clang)))
}

/// With split debug info, code that a link generates names a temporary file, so no two results are equal.
fn is_repeatable(compiler: &str, flags: &str) -> bool {
    let is_linked = is_new_driver(compiler) || compiler.contains("-fgpu-rdc");
    !(is_linked && flags.contains("-gsplit-dwarf"))
}

/// Each set of flags is built cold, and after a host edit that also moves the kernel. That must be a hit, unless
/// the back end has a message or writes a file, or the line table cannot be rewritten.
fn every_set_of_flags(sandbox: &Sandbox, compiler: &str) {
    let mut program = Program { lines_in_header: 100, ..Program::for_compiler(compiler) };
    for flags in FLAGS.iter().filter(|flags| is_repeatable(compiler, flags)) {
        for _ in 0..2 {
            program.lines_above ^= 1;
            program.edit_host(sandbox);
            assert_same(
                sandbox,
                &compile_line(compiler, "auto", flags, "--offload-arch=gfx90a"),
                &["k.o", "k.d"],
            );
        }
        let may_miss =
            ["-Rpass", "-Wframe-larger-than", "-gsplit-dwarf", "-gz"].iter().any(|flag| flags.contains(flag));
        let verdict = steps(sandbox, "device").remove(0);
        assert!(verdict == "reused" || may_miss || verdict.contains("needs DWARF 5"), "{flags}: {verdict}");
    }
}

/// The device code in the `k.so` that a link makes. The file's other symbols hold temporary names.
fn device_code(sandbox: &Sandbox, speed: &str, link: &str) -> Vec<u8> {
    sandbox.run(&format!("{speed} {link}")).ok();
    sandbox.run("objcopy -O binary -j .hip_fatbin k.so fatbin").ok();
    sandbox.bytes("fatbin")
}

fn random_edits(sandbox: &Sandbox, compiler: &str, count: usize, mut dice: Dice) {
    let mut program = Program { preamble: Preamble::usual(), ..Program::for_compiler(compiler) };
    let (mut flags, mut targets, mut profile) = (FLAGS[0], TWO, "auto");
    let (mut differences, mut after_moves, mut headers) = (Vec::new(), Vec::new(), Vec::new());
    // The first edit is to the host, so that even a short run has a hit.
    for round in 0..=count {
        program.is_broken = false;
        program.preamble.mend();
        let edit = if round < 2 { 0 } else { dice.below(30) };
        let lines = dice.pick(&[3, 12, 12, 40, 300]);
        match edit {
            0..3 => program.host_constant += 1,
            3 => program.kernel_constant = dice.below(4),
            4 => program.instances = dice.below(3),
            5..8 => program.lines_above = dice.below(lines),
            8 => program.lines_inside = dice.below(lines),
            9..11 => program.lines_in_header = dice.below(lines),
            11 => program.lines_below = dice.below(3),
            12 => program.declarations += 1,
            13 => program.one_targets_constant = dice.below(4),
            14 => program.digest += 1,
            15 => program.has_unused_variable ^= true,
            16 | 21 | 22 => {
                (flags, profile) = (dice.pick(FLAGS), dice.pick(&["auto", "auto", "auto", "device-debug"]))
            }
            17 => (flags, profile) = (FLAGS[0], "auto"),
            18 => targets = dice.pick(TARGETS),
            19 => program.is_broken = true,
            20 => program.is_saved_on_windows ^= true,
            _ => program.preamble.edit(&mut dice),
        }
        if !is_repeatable(compiler, flags) {
            flags = FLAGS[0];
        }
        program.write(sandbox);
        differences.extend(difference(
            sandbox,
            PAUSING,
            &compile_line(compiler, profile, flags, targets),
            &["k.o", "k.d"],
        ));
        headers.extend(steps(sandbox, "headers"));
        let mut verdicts = steps(sandbox, "device");
        if compiler.contains("rdc") && sandbox.path("k.o").exists() {
            let link =
                format!("splitcc {compiler} -w {flags} {targets} -no-hip-rt --hip-link -shared k.o -o k.so");
            differences.extend(
                (device_code(sandbox, "", &link) != device_code(sandbox, PAUSING, &link)).then_some(link),
            );
            verdicts.extend(steps(sandbox, "device"));
        }
        let with_flags = |verdict: String| {
            if verdict == "reused" { verdict } else { format!("{verdict} ({profile} {flags})") }
        };
        after_moves.extend(verdicts.into_iter().filter(|_| (5..11).contains(&edit)).map(with_flags));
    }
    let (hits, misses) = counts(sandbox);
    let resumed = headers.iter().filter(|verdict| *verdict == "reused").count();
    println!(
        "{compiler}: {count} edits, {hits} hits, {misses} misses, {resumed} of {} passes resumed, {} differences",
        headers.len(),
        differences.len()
    );
    after_moves.iter().for_each(|verdict| println!("  after lines moved: {verdict}"));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(hits >= 2 && resumed >= 3);
}

/// Lines move in the source and in the header, across the numbers that the other file uses.
fn moved_lines(sandbox: &Sandbox, compiler: &str) {
    let line = |profile, flags| compile_line(compiler, profile, flags, "--offload-arch=gfx1030");
    let [lines, old_lines] = ["-g", "-g -gdwarf-4"].map(|flags| line("auto", flags));
    let [full, old_full, type_units] =
        ["-g", "-g -gdwarf-4", "-g -fdebug-types-section"].map(|flags| line("device-debug", flags));
    let is_new_driver = is_new_driver(compiler);
    // The new driver generates the code in a link, whose own flags stay the same.
    let new_flags = if is_new_driver { "flag|the device code changed" } else { "flag" };
    let with_type_units = if is_new_driver { "^reused" } else { "cannot rewrite this line table" };
    let in_dwarf_4 = if is_new_driver { "needs DWARF 5" } else { "^reused" };
    for (line, [lines_above, lines_inside, lines_in_header], wanted) in [
        (&lines, [20, 0, 0], "not been built"),
        (&lines, [21, 0, 0], "^reused"),
        (&lines, [60, 30, 150], "^reused"),
        (&lines, [300, 0, 0], "^reused"),
        (&full, [20, 0, 0], new_flags),
        (&full, [70_000, 1, 300], "^reused"),
        (&old_lines, [20, 0, 0], new_flags),
        (&old_lines, [300, 0, 0], in_dwarf_4),
        // Here an entry holds a variable's address itself, which the linker fills in.
        (&old_full, [20, 0, 0], new_flags),
        (&old_full, [300, 0, 400], in_dwarf_4),
        (&type_units, [20, 0, 0], new_flags),
        (&type_units, [300, 0, 400], with_type_units),
    ] {
        Program { lines_above, lines_inside, lines_in_header, ..Program::for_compiler(compiler) }
            .write(sandbox);
        assert_same(sandbox, line, &["k.o"]);
        // Bitcode has no line table yet, so nothing can stand in the way.
        let wanted = if compiler.contains("rdc") && lines_above > 20 { "^reused" } else { wanted };
        assert_matches(&steps(sandbox, "device")[0], wanted);
    }
}

/// The kernel's lines land on each of the header's in turn. It is always a hit when they leave again.
fn lines_that_meet(sandbox: &Sandbox, compiler: &str) {
    let line = compile_line(compiler, "auto", "-g", "--offload-arch=gfx1030");
    let build = |lines_above| {
        Program { lines_above, lines_in_header: 18, ..Program::default() }.write(sandbox);
        assert_same(sandbox, &line, &["k.o"]);
        steps(sandbox, "device").remove(0)
    };
    build(0);
    let mut meetings = 0;
    for lines_above in 14..22 {
        let verdict = build(lines_above);
        assert_matches(&verdict, "^reused|lines of the same number");
        meetings += usize::from(verdict != "reused");
        assert_eq!(build(0), "reused", "from {lines_above}");
    }
    assert!(meetings >= 2);
}

/// One function then has lines of two files, and which file a line of the table gets depends on their numbers.
fn included_in_a_kernel(sandbox: &Sandbox, compiler: &str) {
    sandbox.write("body.h", "\n\n\np[1] = p[2] * 3;\np[3] += p[4];\n");
    for lines_above in [0, 1, 2, 3, 40, 0] {
        let kernel = "__global__ void k(int* p) {\n  p[0] += 1;\n#include \"body.h\"\n  p[5] *= p[6];\n}\n";
        sandbox.write("k.hip", "\n".repeat(lines_above) + kernel);
        assert_same(sandbox, &compile_line(compiler, "auto", "-g", "--offload-arch=gfx90a"), &["k.o"]);
    }
}

pub fn register(suite: &mut Suite) {
    let count = std::env::var("SPLITCC_TEST_EDITS").map_or(5, |count| count.parse().unwrap());
    let drivers = tools::HIP_DRIVERS.into_iter().chain(tools::MORE_CLANGS);
    let others = [
        ("clang22", "--offload-new-driver"),
        ("clang19", "-fgpu-rdc"),
        ("clang22", "-fgpu-rdc --offload-new-driver"),
        ("clang24", "-fgpu-rdc"),
    ];
    for (seed, (driver, mode)) in drivers.clone().map(|driver| (driver, "")).chain(others).enumerate() {
        let compiler = move || format!("{} -fPIC {mode}", tools::bare(driver));
        let needs: &[&str] =
            if (driver, mode) == ("clang22", "") { &[driver] } else { &[driver, tools::TIME] };
        suite.add(
            format!("every set of flags gives the driver's bytes {mode} [{driver}]"),
            needs,
            move |sandbox| every_set_of_flags(sandbox, &compiler()),
        );
        suite.add(format!("moved lines are hits {mode} [{driver}]"), needs, move |sandbox| {
            moved_lines(sandbox, &compiler())
        });
        suite.add(format!("random edits give the driver's bytes {mode} [{driver}]"), needs, move |sandbox| {
            random_edits(sandbox, &compiler(), count, Dice(90 + seed as u64))
        });
    }
    for driver in ["clang15", "clang17", "clang19", "clang20", "clang22", "clang24"] {
        suite.add(format!("an #include inside a kernel [{driver}]"), &[driver], move |sandbox| {
            included_in_a_kernel(sandbox, &tools::tiny(driver))
        });
    }
    for driver in ["clang15", "clang19", "clang22"] {
        suite.add(format!("lines of two files may meet and part [{driver}]"), &[driver], move |sandbox| {
            lines_that_meet(sandbox, &tools::bare(driver))
        });
    }
    let new_driver = [("clang22", "--offload-new-driver")];
    for (driver, mode) in drivers.map(|driver| (driver, "")).chain(new_driver) {
        suite.add(
            format!("an rdc link reuses its device code {mode} [{driver}]"),
            &[driver, "hip6"],
            move |sandbox| rdc_link(sandbox, driver, mode),
        );
    }
    for (driver, flags) in [
        ("hipcc7", ""),
        ("clang19", ""),
        ("clang22", "--offload-compress"),
        ("clang22", "--cuda-device-only"),
        ("clang23", ""),
        ("clang24", ""),
    ] {
        let (compiler, needs) = tools::hip(driver);
        suite.add(format!("HIP's headers and libraries {flags} [{driver}]"), &needs, move |sandbox| {
            sandbox.copy("examples/hip/any_above.cpp", "k.hip");
            let line = format!(
                "splitcc {compiler} {flags} -g --offload-arch=gfx1100 -MMD -MP -MF k.d -c k.hip -o k.o"
            );
            assert_same(sandbox, &line, &["k.o", "k.d"]);
            assert_same(
                sandbox.write("k.hip", sandbox.read("k.hip").replace("mean + 10", "mean + 11")),
                &line,
                &["k.o", "k.d"],
            );
            assert_eq!(counts(sandbox), (1, 1));
        });
    }
    suite.add("code whose back end has remarks is never reused", &["clang22"], remarks);
    suite.add("messages keep their colours on a terminal", &["clang22"], |sandbox| {
        Program { has_unused_variable: true, ..Program::default() }.write(sandbox);
        let line = format!("splitcc {} -g -Wall -lunused {TWO} -c k.hip", tools::bare("clang22"));
        let shown = |start: &str| {
            sandbox.run(&format!("TERM=xterm {start} script -qec '{line}' /dev/null")).ok().stdout
        };
        let alone = shown("");
        assert_matches(&alone, "\x1b.*-lunused.*\x1b.*unused variable");
        assert_eq!([shown(FAST), shown(FAST)], [alone.clone(), alone]);
        assert_eq!(counts(sandbox), (2, 2));
    });
    for driver in ["hipcc5", "clang19", "clang22"] {
        suite.add(
            format!("an rdc program in one step is left to the driver [{driver}]"),
            &[driver, "hip6"],
            move |sandbox| rdc_in_one_step(sandbox, driver),
        );
    }
    suite.add("a name that the program reads is a true miss", &["clang22"], |sandbox| {
        let source = "template <class F> __device__ const char* name(F) { return __PRETTY_FUNCTION__; }\n\
                      __global__ void k(const char** p) { *p = name([] {}); }\n";
        for (above, wanted) in [("", "not been built"), ("\n", "the device code changed")] {
            sandbox.write("k.hip", format!("{above}{source}"));
            assert_same(sandbox, &compile_line(&tools::tiny("clang22"), "auto", "-g", TWO), &["k.o"]);
            assert_matches(&steps(sandbox, "device")[0], wanted);
        }
    });
    // For a virtual base, clang 15 casts between address spaces in a way that its own reader rewrites.
    suite.add("invalid bitcode is never read back", &["clang15"], |sandbox| {
        let source = "#include \"h.h\"\n#warning shown once\nstruct A { virtual __device__ void f(); };\n\
                      struct B : virtual A { __device__ B(); };\n__device__ B::B() {}\n";
        let line = compile_line(&tools::tiny("clang15"), "auto", "-g -fgpu-rdc", TWO);
        for (speed, below) in [(FAST, ""), (PAUSING, ""), (PAUSING, "int more;\n")] {
            sandbox.write("h.h", "").write("k.hip", format!("{source}{below}"));
            assert_eq!(difference(sandbox, speed, &line, &["k.o", "k.d"]), None);
            assert_matches(&steps(sandbox, "device")[0], "invalid bitcode");
        }
    });
    suite.add("a retired intrinsic stays as the source names it", &["clang22"], |sandbox| {
        let source = "__device__ float scale(float, int) __asm(\"llvm.amdgcn.ldexp.f32\");\n\
                      __global__ void k(float* p) { *p = scale(*p, 3); }\n";
        let line = compile_line(&tools::tiny("clang22"), "auto", "-g -fgpu-rdc", TWO);
        for below in ["", "int more;\n"] {
            assert_same(sandbox.write("k.hip", format!("{source}{below}")), &line, &["k.o"]);
            assert_matches(&steps(sandbox, "device")[0], "an intrinsic that LLVM has retired");
        }
    });
    suite.add("a header that leaves no code behind may change", &["clang22"], |sandbox| {
        sandbox.write("k.hip", "#include \"h.h\"\n__global__ void k(int* p) { nothing(); *p = 1; }\n");
        for (below, wanted) in [("", "not been built"), ("int more;\n", "^reused")] {
            sandbox.write("h.h", format!("__device__ inline void nothing() {{}}\n{below}"));
            assert_same(sandbox, &compile_line(&tools::tiny("clang22"), "auto", "-g", TWO), &["k.o"]);
            assert_matches(&steps(sandbox, "device")[0], wanted);
        }
    });
    for driver in ["hipcc5", "hipcc7", "clang22"] {
        suite.add(
            format!("a release command gives the bare compiler's bytes [{driver}]"),
            &[driver],
            move |sandbox| {
                let (mut program, line) =
                    (Program::default(), format!("{} -O3 {TWO} -c k.hip", tools::bare(driver)));
                for _ in 0..2 {
                    program.lines_above += 1;
                    program.edit_host(sandbox);
                    sandbox
                        .shell(&format!("{line}; mv k.o bare.o; splitcc --fast {line}; cmp bare.o k.o"))
                        .quiet();
                }
                assert_eq!([steps(sandbox, "device"), steps(sandbox, "headers")].concat(), ["reused"; 5]);
            },
        );
    }
    suite.add("two objects from one source have different ids", &["clang22"], |sandbox| {
        Program::default().write(sandbox);
        let id = |flags: &str| {
            sandbox
                .run(&format!("{FAST} splitcc {} -g {TWO} {flags} -c k.hip -o k.o", tools::bare("clang22")))
                .quiet();
            sandbox.shell("nm k.o | grep __hip_cuid").ok().stdout
        };
        assert_ne!(id("-DA"), id("-DB"));
        assert_eq!(id("-DA"), id("-DA"));
    });
}

fn rdc_link(sandbox: &Sandbox, driver: &'static str, mode: &str) {
    let mut program = Program::default();
    let compiler = format!("splitcc {} -g -fgpu-rdc -fPIC {mode} {TWO}", tools::bare(driver));
    let runtime =
        if driver.starts_with("clang") { "-no-hip-rt -Wno-unused-command-line-argument" } else { "" };
    let link = format!("{compiler} {runtime} {} --hip-link -shared k.o -o k.so", tools::hip6_link_flags());
    for (kernel_constant, wanted) in [(0, (0, 2)), (0, (2, 2)), (1, (2, 4))] {
        program.kernel_constant = kernel_constant;
        // The lambda's line gains a digit.
        program.lines_above += 95;
        program.edit_host(sandbox);
        sandbox.run(&format!("{compiler} -c k.hip")).ok();
        let alone = device_code(sandbox, "", &link);
        assert!(alone.len() > 4096 && alone == device_code(sandbox, FAST, &link));
        assert_eq!(counts(sandbox), wanted);
    }
}

/// The driver's script for an rdc link names each unit by its id, which only the driver knows.
fn rdc_in_one_step(sandbox: &Sandbox, driver: &'static str) {
    sandbox.write("k.hip", "__device__ int helper(int);\nstatic __global__ void k(int* p) { *p = helper(*p); }\nvoid* kept = (void*)k;\n");
    sandbox.write("b.hip", "__device__ int helper(int a) { return a + 1; }\n");
    let compiler = format!("splitcc {} -nogpuinc -nogpulib -w -g -fgpu-rdc -fPIC {TWO}", tools::tiny(driver));
    let libraries = if driver == "hipcc5" {
        String::new()
    } else {
        format!("-no-hip-rt {} -lamdhip64", tools::hip6_link_flags())
    };
    for speed in ["SPLITCC_JOBS=2", PAUSING] {
        sandbox
            .run(&format!("{speed} {compiler} -shared -Wl,--no-undefined k.hip b.hip {libraries} -o k.so"))
            .ok();
        assert_matches(&sandbox.run("splitcc why").ok().stdout, "only the driver can put its unit ids");
    }
}

fn remarks(sandbox: &Sandbox) {
    let mut program = Program::default();
    let line = format!(
        "splitcc {} -g -Rpass-analysis=kernel-resource-usage {TWO} -c k.hip -o k.o",
        tools::bare("clang22")
    );
    for wanted in [(0, 2), (0, 4)] {
        program.edit_host(sandbox);
        assert_same(sandbox, &line, &["k.o"]);
        assert_eq!(counts(sandbox), wanted);
    }
    assert_matches(&sandbox.run(&format!("{FAST} {line}")).ok().stderr, "VGPRs");
    // The remark quotes this line.
    assert_same(
        sandbox.write("k.hip", sandbox.read("k.hip").replace("int n) {", "int n) { // New.")),
        &line,
        &["k.o"],
    );
}
