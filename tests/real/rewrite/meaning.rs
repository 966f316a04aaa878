//! The law that the split changes a program's speed, and never its meaning. Whatever builds bare at `-O0 -g -Werror`
//! builds through splitcc, and on the SYCL CPU device it prints the same. `SPLITCC_TEST_PROGRAMS` sets how many
//! seeded programs each compiler gets.

use crate::Suite;
use crate::support::{Dice, Run, Sandbox, assert_matches, tools};

/// Both sides check their layout against the host's.
const PRELUDE: &str = "\
struct Box {
#if !defined(__OPTIMIZE__)
  int canary = 1;
#endif
#ifdef __NO_INLINE__
  int calls = 2;
#endif
#ifdef __OPTIMIZE_SIZE__
  int packed = 3;
#endif
  int count = 4;
};
static_assert(sizeof(Box) == 12, \"the two sides disagree\");
BOTH inline float scaled(float a, float b) { return a * b; }
";

/// Each adds to `sum`, from the values `a`, `b` and `c`, the list `in`, and its length `n`. None has undefined behaviour.
/// A division by zero would have: icpx's bare `-O0` gives it one value or another, by the code around it.
const STATEMENTS: &[&str] = &[
    "{ const float big = 12582912.f; sum += (a + big) - big; }",
    "sum += (a + b) - b - a;",
    "sum += a * b - scaled(a, b);",
    "sum += (a * b + c) - scaled(a, b);",
    "{ float product = a * c; sum += product - b; }",
    "sum += a / 3.f * 3.f - a;",
    "sum += b / c + a / c;",
    "sum += __builtin_copysignf(1.f, -(a - a) + 0.f);",
    "{ float nan = a * __builtin_nanf(\"\"); sum += nan != nan ? 5 : 7; }",
    "sum += a * 1e-30f * 1e-12f * 1e30f * 1e12f;",
    "{ float lost = 0, total = 1e7f; for (int i = 0; i < n; i++) { float y = in[i] - lost, t = total + y; lost = (t - total) - y; total = t; } sum += lost; }",
    "for (int i = 0; i < n; i++) sum += in[i] * in[n - 1 - i];",
    "\n#pragma unroll\nfor (int i = 0; in[i] != in[n - 1]; i++) { sum += in[i]; BARRIER; }",
    "\n#pragma clang loop unroll(full)\nfor (int i = 0; i < n; i++) sum += in[int(in[i]) % n];",
    "\n#pragma clang loop vectorize(enable)\nfor (int i = 0; in[i] < in[n - 1]; i++) sum = sum / 2 + in[i];",
    "{ Box box; sum += sizeof box + reinterpret_cast<int*>(&box)[0] + box.count; }",
    "\n#ifdef __OPTIMIZE__\nsum += 100;\n#endif\n",
    "assert(n > 0 && a != b);",
    "PASS_THROUGH_ASM(sum);",
];

const DEBUG_FLAGS: &[&str] = &[
    "",
    "-Wall -Wextra -Wno-unused",
    "-fno-inline",
    "-fno-inline-functions -fno-unroll-loops",
    "-fno-omit-frame-pointer -fno-optimize-sibling-calls",
    "-fno-strict-aliasing -fwrapv",
    "-D_GLIBCXX_ASSERTIONS",
    "-ggdb3",
    "-Wpass-failed",
    "-Wreserved-identifier -Wno-reserved-macro-identifier -Wbuiltin-macro-redefined",
    "-ffp-contract=off",
    "-fno-vectorize -fno-slp-vectorize",
];

fn function(number: usize, dice: &mut Dice) -> String {
    let body: String = (0..1 + dice.below(3)).map(|_| format!("  {}\n", dice.pick(STATEMENTS))).collect();
    let [a, b, c] = [0, 3, 6].map(|start| start + dice.below(3));
    format!(
        "BOTH float f{number}(const float* in, int n) {{\n  float a = in[{a}], b = in[{b}], c = in[{c}], sum = 0;\n\
         \x20 (void)a, (void)b, (void)c, (void)n;\n{body}  return sum;\n}}\n"
    )
}

fn flags(dice: &mut Dice, more: &[&'static str]) -> String {
    format!("-O0 -g -Werror {} {} {}", dice.pick(DEBUG_FLAGS), dice.pick(DEBUG_FLAGS), dice.pick(more))
}

/// No test has a GPU, so these are only built.
fn hip_programs(sandbox: &Sandbox, driver: &str, count: usize, mut dice: Dice) {
    let start = "#define BOTH __attribute__((host, device))\n#define assert(x) ((x) ? (void)0 : __builtin_trap())\n\
                 #ifdef __HIP_DEVICE_COMPILE__\n#define BARRIER __builtin_amdgcn_s_barrier()\n\
                 #define PASS_THROUGH_ASM(x) asm volatile(\"v_add_f32 %0, %1, %0\" : \"+v\"(x) : \"i\"(2))\n\
                 #else\n#define BARRIER\n#define PASS_THROUGH_ASM(x) asm volatile(\"\" : \"+m\"(x))\n#endif\n";
    let mut built = 0;
    for _ in 0..count {
        let kernel = "__global__ void k(float* p, int n) { *p = f0(p, n); }\n";
        sandbox.write("k.hip", [start, PRELUDE, &function(0, &mut dice), kernel].concat());
        let flags =
            flags(&mut dice, &["", "", "-fgpu-rdc", "--cuda-device-only", "-Wframe-larger-than=4096"]);
        let line = format!("{} {flags} --offload-arch=gfx90a -c k.hip", tools::tiny(driver));
        if sandbox.run(&line).outcome().status.success() {
            built += 1;
            sandbox.run(&format!("splitcc {line}")).ok();
        }
    }
    println!("{driver}: {built} of {count} programs build bare, and all of those through splitcc");
    assert!(built > count / 2);
}

/// SYCL's headers take seconds, so up to twenty programs share a file and its flags.
fn sycl_programs(sandbox: &Sandbox, count: usize, mut dice: Dice) {
    let start = "#include <cassert>\n#include <cstdio>\n#include <sycl/sycl.hpp>\n#define BOTH inline\n#define BARRIER\n\
                 #define PASS_THROUGH_ASM(x)\n";
    let mut differences = Vec::new();
    for batch in Vec::from_iter(0..count).chunks(20) {
        let functions: Vec<String> = batch.iter().map(|&number| function(number, &mut dice)).collect();
        let calls: String = batch
            .iter()
            .map(|number| {
                format!(
                    "  queue.single_task([=] {{ in[9] = f{number}(in, n); }}).wait();\n  std::printf(\"%a %a\\n\", f{number}(in, n), in[9]);\n"
                )
            })
            .collect();
        let main = format!(
            "int main(int words, char**) {{\n  sycl::queue queue;\n  const int n = 8 + words;\n\
             \x20 float* in = sycl::malloc_shared<float>(10, queue);\n  for (int i = 0; i < n; i++) in[i] = 2.3f + 1.37f * i;\n{calls}}}\n"
        );
        sandbox.write(
            "a.cpp",
            [start, &PRELUDE.replace("BOTH inline", "BOTH"), &functions.concat(), &main].concat(),
        );
        let flags =
            flags(&mut dice, &["", "", "-fsycl-optimize-non-user-code", "-fsycl-targets=spir64_x86_64"]);
        let [bare, split] = ["", "splitcc"].map(|start| {
            sandbox.run(&format!("{start} {} -fsycl {flags} a.cpp -o app", tools::path("icpx"))).ok();
            sandbox.run(&format!("{} ./app", tools::sycl_runtime())).ok().stdout
        });
        assert_eq!([bare.lines().count(), split.lines().count()], [batch.len(); 2]);
        for ((bare, split), function) in bare.lines().zip(split.lines()).zip(functions) {
            differences
                .extend((bare != split).then(|| format!("{bare} became {split} under {flags}:\n{function}")));
        }
    }
    println!("icpx: {count} programs, {} differences", differences.len());
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

pub fn register(suite: &mut Suite) {
    let count = |usual| std::env::var("SPLITCC_TEST_PROGRAMS").map_or(usual, |count| count.parse().unwrap());
    for (seed, driver) in (40..).zip(tools::HIP_DRIVERS.into_iter().chain(tools::NEWEST_CLANGS)) {
        let count = count(8);
        suite.add(format!("what builds bare builds through splitcc [{driver}]"), &[driver], move |sandbox| {
            hip_programs(sandbox, driver, count, Dice(seed))
        });
        suite.add(format!("both sides see the host's level macros [{driver}]"), &[driver], move |sandbox| {
            level_macros(sandbox, &format!("{} --offload-arch=gfx90a -x hip", tools::bare(driver)))
        });
    }
    let count = count(20);
    suite.add("a SYCL program prints what it prints bare", &["icpx"], move |sandbox| {
        sycl_programs(sandbox, count, Dice(29))
    });
    for (driver, flags) in [
        ("icpx", "-fsycl"),
        ("icpx2024", "-fsycl"),
        ("icpx", "-fiopenmp -fopenmp-targets=spir64"),
        ("clang22", "-fopenmp --offload-arch=gfx90a"),
        ("clang22", "--offload-arch=sm_80 --cuda-feature=+ptx70 -emit-llvm --cuda-device-only -x cuda"),
    ] {
        suite.add(
            format!("both sides see the host's level macros: {flags} [{driver}]"),
            &[driver],
            move |sandbox| level_macros(sandbox, &format!("{} {flags}", tools::bare(driver))),
        );
    }
    suite.add(
        "kernels are those of a plain -O2, with libstdc++ 16 too",
        &["clang23", "clang24"],
        same_kernels,
    );
    for (driver, mode) in [("clang22", "--offload-new-driver"), ("clang23", ""), ("clang24", "")] {
        suite.add(
            format!("the new driver's link gets the device's level [{driver}]"),
            &[driver],
            move |sandbox| {
                new_drivers_link(
                    sandbox,
                    &format!("splitcc {} {mode} -O0 -g --offload-arch=gfx1030", tools::bare(driver)),
                )
            },
        );
    }
    suite.add("a chip may be named as in its triple", &["clang24"], names_in_triples);
}

/// The link has no `-fgpu-rdc`, and generates the device code all the same.
fn new_drivers_link(sandbox: &Sandbox, start: &str) {
    sandbox.copy("tests/kernels/dpp.hip", "k.hip").run(&format!("{start} -fgpu-rdc -fPIC -c k.hip")).quiet();
    let link = format!("{start} -w --hip-link -no-hip-rt -shared k.o -o k.so");
    let jobs = sandbox.run(&format!("{link} '-###'")).ok().stderr;
    assert!(jobs.contains("=-O2") && !jobs.contains("=-O0"), "{jobs}");
    sandbox.shell(&format!("{link}; splitcc inspect --require gfx1030 k.so")).ok();
}

fn names_in_triples(sandbox: &Sandbox) {
    let clang = tools::bare("clang24");
    sandbox.write("k.hip", "__attribute__((device)) int kept = 1;\n");
    for flags in [
        "-g --offload-arch=gfx1100,gfx90a:xnack-",
        "-g --offload-arch=amdgpu11.00",
        "-g --offload-arch=gfx1100 -Xarch_amdgpu -O0",
    ] {
        sandbox.run(&format!("splitcc explain --verify {clang} {flags} -c k.hip")).ok();
        sandbox
            .shell(&format!("splitcc {clang} {flags} -c k.hip; splitcc inspect --require gfx1100 k.o"))
            .quiet();
    }
    for flags in ["-O0 --offload-arch=amdgpu11.00", "-O2 --offload-arch=gfx1100 -Xarch_amdgpu -O0"] {
        let outcome = sandbox.run(&format!("splitcc --profile release {clang} {flags} -c k.hip")).ok();
        assert_eq!(outcome.warnings(), ["device-o0"], "{flags}");
    }
}

fn level_macros(sandbox: &Sandbox, compiler: &str) {
    let policy = "[profiles.small]\nhost.opt = 's'\ndevice.opt = 3\n[profiles.quick]\nhost.opt = 2\ndevice.opt = 'z'\n\
                  [profiles.stepping]\nhost.opt = 2\ndevice.opt = 0";
    let source = "#if defined(__OPTIMIZE__) + 2 * defined(__OPTIMIZE_SIZE__) + 4 * defined(__NO_INLINE__) != WANTED\n\
                  #error the sides disagree\n#endif\n";
    sandbox.write("splitcc.toml", policy).write("a.cpp", source);
    for (profile, flags, wanted) in [
        ("auto", "-O0 -g", 4),
        ("debug", "-Os -g", 4),
        ("device-debug", "-O2", 4),
        ("small", "-O0", 3),
        ("small", "-O2 -fno-inline", 7),
        ("quick", "-O0", 1),
        ("stepping", "-O3", 1),
    ] {
        sandbox
            .run(&format!(
                "splitcc --profile {profile} {compiler} {flags} -Werror -DWANTED={wanted} -c a.cpp"
            ))
            .ok();
    }
}

fn same_kernels(sandbox: &Sandbox) {
    let source = "#include <hip/hip_runtime.h>\n#include <array>\n\
                  __device__ float pick(const std::array<float, 4>& all, int i) { return all[i]; }\n\
                  __global__ void k(std::array<float, 4> all, float* p, int i) { *p = pick(all, i); }\n\
                  float host(std::array<float, 4> all, int i) { return all[i]; }\n";
    sandbox.write("k.hip", source);
    let library = format!("--gcc-install-dir={}/newest/usr/lib/gcc/x86_64-linux-gnu/16", tools::root());
    for driver in tools::NEWEST_CLANGS {
        let line = format!("{} {library} --offload-arch=gfx1100 -cuid=fixed -c k.hip", tools::hip(driver).0);
        let kernels = |command: String| {
            sandbox.shell(&format!("{command}; objcopy -O binary -j .hip_fatbin k.o fatbin")).ok();
            sandbox.bytes("fatbin")
        };
        let plain = kernels(format!("{line} -O2 -gline-tables-only"));
        assert!(plain.len() > 4096);
        for flags in ["", "-fno-inline -fno-unroll-loops -fno-omit-frame-pointer"] {
            assert!(plain == kernels(format!("splitcc {line} -O0 -g {flags}")), "{driver} {flags}");
            assert_matches(&sandbox.run("nm k.o").ok().stdout, "glibcxx_assert_fail");
        }
    }
}
