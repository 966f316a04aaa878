//! `--fast` on the shapes that real projects have: many files, lambdas, rdc and release flags.

use crate::Limits;
use crate::rebuilds::{
    FAST, LAMBDAS, LIBRARY, ONE_TARGET, SPLIT, compile, edit_host_above_kernels, has, medians, replace,
    seconds,
};
use crate::support::{Run, Sandbox, tools};

/// The seconds that all cores have worked. Unlike `time`, this sees paused and resumed compilers too.
fn busy_seconds() -> f64 {
    let text = std::fs::read_to_string("/proc/stat").unwrap();
    text.split_whitespace().skip(1).take(3).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// Eight sources, each with its own first header over a common one, with every core busy.
pub fn many_files(sandbox: &Sandbox, limits: &mut Limits) {
    if !has(&["hip6", "make"]) {
        return;
    }
    let rule = compile("@$(START)", ONE_TARGET)
        .replace(" -c ", " -MMD -c ")
        .replace("k.cpp", "$<")
        .replace("k.o", "$@");
    sandbox.write(
        "Makefile",
        format!("all: $(addsuffix .o,0 1 2 3 4 5 6 7)\n%.o: %.cpp\n\t{rule}\n-include *.d\n"),
    );
    let make = |start: &str, flags: &str| {
        let before = busy_seconds();
        (seconds(sandbox, &format!("make -j2 {flags} 'START={start}'")), busy_seconds() - before)
    };
    let [split, first, cold, common, source, split_cpu, cold_cpu, common_cpu] = medians(sandbox, || {
        let common = "#pragma once\n#include <hip/hip_runtime.h>\n#include <map>\n#include <memory>\n#include <string>\n#include <vector>\n\
                      inline int block_size() { return 64; }\n";
        sandbox.write("common.h", common);
        for number in 0..8 {
            sandbox.write(
                &format!("{number}.h"),
                format!("#include \"common.h\"\nint scale{number}(float* values, int rows);\n"),
            );
            let source = format!(
                "#include \"{number}.h\"\n\ntemplate <int Width> static __global__ void scale(float* values) {{\n  float sum = 0;\n\
                 \x20 for (int i = 0; i < Width; i++) sum += expf(values[threadIdx.x + i]);\n  values[threadIdx.x] /= sum + {number};\n}}\n\n\
                 int scale{number}(float* values, int rows) {{\n  scale<8><<<rows, block_size()>>>(values);\n\
                 \x20 scale<32><<<rows, block_size()>>>(values);\n  return 0;\n}}\n"
            );
            sandbox.write(&format!("{number}.cpp"), source);
        }
        let split = make(SPLIT, "-B");
        // Only this forgets the trials too.
        sandbox.run("rm -rf .cache").ok();
        let first = make(FAST, "-B");
        sandbox.run("plain/splitcc cache --clear").ok();
        let cold = make(FAST, "-B");
        replace(sandbox, "common.h", "return 64", "return 128");
        let common = make(FAST, "");
        replace(sandbox, "7.cpp", "return 0", "return 1");
        [split.0, first.0, cold.0, common.0, make(FAST, "").0, split.1, cold.1, common.1]
    });
    println!("  the driver's split {split:.1} s ({split_cpu:.1} s of CPU)");
    println!(
        "  --fast: the very first build {first:.1} s, cold {cold:.1} s ({cold_cpu:.1} s), after an edit to the common header {common:.1} s ({common_cpu:.1} s), to a source {source:.2} s"
    );
    limits.at_most("the project's very first build, with its trials", first / split, 1.20);
    limits.at_most("the project, cold", cold / split, 1.15);
    limits.at_most("the project, after an edit to the common header", common / split, 1.15);
}

/// Each edit adds a line above the kernels. The driver then builds the same edit, and must give the same code.
pub fn edit_loop(sandbox: &Sandbox, limits: &mut Limits) {
    if !has(&["hip6", "thrust"]) {
        return;
    }
    let release = |start: &str| compile(start, &format!("{ONE_TARGET} -O3")).replace(" -g ", " ");
    let debug = |start: &str| compile(start, ONE_TARGET);
    let rdc = |start: &str, part: u32| compile(start, &format!("{ONE_TARGET} -fgpu-rdc -fPIC -DPART={part}"));
    let link = |start: &str| {
        format!(
            "{start} {} -g {ONE_TARGET} -fgpu-rdc --hip-link -no-hip-rt -shared k.o 2.o 3.o -w -o k.so",
            tools::hip("clang22").0
        )
    };
    LAMBDAS.write(sandbox);
    for part in [2, 3] {
        sandbox.write(&format!("{part}.cpp"), format!("// Part {part}.\n{}", sandbox.read("k.cpp")));
        let line = rdc(SPLIT, part).replace("k.cpp -o k.o", &format!("{part}.cpp -o {part}.o"));
        sandbox.run(&line).ok();
    }
    let program = |start: &str| {
        format!(
            "sh -ec '{}; {}; objcopy -O binary -j .hip_fatbin k.so k.o.code; cat k.o >>k.o.code'",
            rdc(start, 1),
            link(start)
        )
    };
    type Line<'a> = &'a dyn Fn(&str) -> String;
    let builds: [(&str, _, Line, &str, f64); 3] = [
        ("lambdas.hip", LAMBDAS, &debug, "k.o", 0.15),
        ("an rdc program of three such sources", LAMBDAS, &program, "k.o.code", 0.25),
        ("library.hip at -O3", LIBRARY, &release, "k.o", 0.12),
    ];
    for (name, source, line, output, limit) in builds {
        source.write(sandbox);
        let [split, edited] = medians(sandbox, || {
            sandbox.run(&line(FAST)).ok();
            edit_host_above_kernels(sandbox);
            let (edited, bytes) = (seconds(sandbox, &line(FAST)), sandbox.bytes(output));
            let split = seconds(sandbox, &line(SPLIT));
            assert!(bytes == sandbox.bytes(output), "{name} is not the driver's");
            [split, edited]
        });
        println!("  {name}: the driver's split {split:.1} s, --fast after a line is added {edited:.2} s");
        limits.at_most(name, edited / split, limit);
    }
}
