//! SYCL's fast loop. The generators' bytes differ from run to run, so what the program prints is the judge.
//! `SPLITCC_TEST_SYCL_EDITS` sets how many random edits each of the two runs gets.

use crate::Suite;
use crate::fast::incremental::steps;
use crate::support::{Dice, Run, Sandbox, assert_matches, tools};

/// A program of two sources. Its header has a kernel, a device global and a specialisation constant.
#[derive(Default)]
struct Program {
    host: usize,
    kernel: usize,
    header_kernel: usize,
    constant: usize,
    other_kernel: usize,
    own_header: usize,
    lines_above: usize,
}

impl Program {
    /// Returns the sources that have to be compiled again.
    fn write(&self, sandbox: &Sandbox) -> Vec<&'static str> {
        let Self { host, kernel, header_kernel, constant, other_kernel, own_header, lines_above } = self;
        let header = format!(
            "#pragma once\n#include <sycl/sycl.hpp>\nstatic sycl::ext::oneapi::experimental::device_global<int> counter;\n\
             constexpr sycl::specialization_id<int> factor{{1}};\n\
             inline int from_header(sycl::queue& queue) {{\n  int* value = sycl::malloc_shared<int>(1, queue);\n  const int start = 5;\n\
             \x20 queue.copy(&start, counter).wait();\n  queue.submit([&](sycl::handler& handler) {{\n\
             \x20   handler.set_specialization_constant<factor>({constant} + 2);\n\
             \x20   handler.single_task([=](sycl::kernel_handler kernel) {{ *value = counter * kernel.get_specialization_constant<factor>() + {header_kernel}; }});\n\
             \x20 }}).wait();\n  return *value;\n}}\n"
        );
        let main = format!(
            "#include <cstdio>\n#include \"shared.h\"\n{}int other(sycl::queue& queue);\nint main() {{\n  sycl::queue queue;\n\
             \x20 int* value = sycl::malloc_shared<int>(1, queue);\n  queue.single_task([=] {{ *value = {kernel}; }}).wait();\n\
             \x20 std::printf(\"%d %d %d %d\\n\", {host}, *value, from_header(queue), other(queue));\n}}\n",
            "\n".repeat(*lines_above)
        );
        let other = format!(
            "#include <sycl/sycl.hpp>\n#include \"own.h\"\nint other(sycl::queue& queue) {{\n  int* value = sycl::malloc_shared<int>(1, queue);\n\
             \x20 queue.single_task<class Named>([=] {{ *value = {other_kernel}; }}).wait();\n  return *value + own();\n}}\n"
        );
        let own = format!("inline int own() {{ return {own_header}; }}\n");
        let mut stale = Vec::new();
        for (name, text, source) in
            [("shared.h", header, "a"), ("a.cpp", main, "a"), ("own.h", own, "b"), ("b.cpp", other, "b")]
        {
            if std::fs::read(sandbox.path(name)).ok().as_deref() != Some(text.as_bytes()) {
                sandbox.write(name, text);
                stale.push(source);
            }
        }
        stale.dedup();
        stale
    }

    fn prints(&self) -> String {
        format!(
            "{} {} {} {}\n",
            self.host,
            self.kernel,
            5 * (self.constant + 2) + self.header_kernel,
            self.other_kernel + self.own_header
        )
    }
}

fn icpx(tool: &str, speed: &str, targets: &str) -> String {
    format!(
        "{} splitcc {speed} {} -fsycl -fsycl-targets={targets} -g",
        tools::sycl_runtime(),
        tools::path(tool)
    )
}

fn output(sandbox: &Sandbox, program: &str) -> String {
    sandbox.run(&format!("{} ./{program}", tools::sycl_runtime())).ok().stdout
}

pub fn register(suite: &mut Suite) {
    let count = std::env::var("SPLITCC_TEST_SYCL_EDITS").map_or(3, |count| count.parse().unwrap());
    for (seed, start, needs) in
        [(1800, [0, 7, 7, 0], &["icpx"][..]), (1801, [0, 6, 4, 6], &["icpx", tools::TIME])]
    {
        suite.add(format!("random edits give a plain build's output [seed {seed}]"), needs, move |sandbox| {
            random_edits(sandbox, count, &start, Dice(seed))
        });
    }
    suite.add("an image is reused until its generator or its options change", &["icpx", "ocloc"], generator);
    suite.add("one step, a static library and no rdc", &["icpx"], other_commands);
    suite.add("icpx 2024 gives the plain depfile", &["icpx2024"], |sandbox| {
        Program::default().write(sandbox);
        let line = |speed| format!("splitcc {speed} {} -fsycl -g -MD -c b.cpp", tools::path("icpx2024"));
        sandbox
            .shell(&format!(
                "{}; sort b.d >plain.d; rm b.o b.d; {}; sort b.d | cmp plain.d; test -s b.o",
                line(""),
                line("--fast")
            ))
            .ok();
        sandbox.run(&line("--fast")).ok();
        assert_eq!(steps(sandbox, "headers"), ["reused", "this icpx compiles a copy of the source"]);
    });
    suite.add("g++ as the host compiler runs plainly, and the rest is reused", &["icpx", "new-gcc"], |sandbox| {
        let icpx = |speed| icpx("icpx", speed, "spir64");
        let compile = format!("-fsycl-host-compiler={} '-fsycl-host-compiler-options=-w -fPIC -MD -MT host -MF a.d' -MD -c a.cpp", tools::path("new-gcc"));
        for value in [1, 2] {
            let source = format!(
                "#include <cstdio>\n#include <sycl/sycl.hpp>\nstruct Set {{ int* p; void operator()() const {{ *p = 40; }} }};\n\
                 int main() {{\n  sycl::queue queue;\n  int* p = sycl::malloc_shared<int>(1, queue);\n\
                 \x20 queue.single_task(Set{{p}}).wait();\n  std::printf(\"%d\", *p + {value});\n}}\n"
            );
            sandbox.write("a.cpp", source).run(&format!("{} {compile}", icpx("--fast"))).ok();
        }
        assert_matches(&steps(sandbox, "headers").join("\n"), r"^reused\n.*g\+\+ compiles it");
        // As with the driver, the depfile is the one that was written last.
        assert_matches(&sandbox.read("a.d"), "^host:");
        sandbox.run(&format!("{} a.o -o app", icpx(""))).ok();
        assert_eq!(output(sandbox, "app"), "42");
    });
    suite.add("two objects of one command never share a static device variable", &["icpx"], own_variables);
}

/// The same command makes both objects, and the first is built on paused compilers.
fn own_variables(sandbox: &Sandbox) {
    let icpx = icpx("icpx", "--fast", "spir64");
    let source = |name: &str, value: usize| {
        format!(
            "#include <sycl/sycl.hpp>\nstatic sycl::ext::oneapi::experimental::device_global<int> cell;\n\
             void set_{name}(sycl::queue& queue) {{ const int value = {value}; queue.copy(&value, cell).wait(); }}\n\
             int get_{name}(sycl::queue& queue) {{\n  int* value = sycl::malloc_shared<int>(1, queue);\n\
             \x20 queue.single_task([=] {{ *value = cell; }}).wait();\n  return *value;\n}}\n"
        )
    };
    sandbox.write("k.cpp", "#include <sycl/sycl.hpp>\n").run(&format!("{icpx} -c k.cpp")).quiet();
    for (name, value, wanted) in [("a", 1, "^reused"), ("b", 2, "a new name in each compile")] {
        sandbox
            .write("k.cpp", source(name, value))
            .shell(&format!("{icpx} -c k.cpp; mv k.o {name}.o"))
            .quiet();
        assert_matches(&steps(sandbox, "headers")[0], wanted);
    }
    let main = "#include <cstdio>\n#include <sycl/queue.hpp>\nusing sycl::queue;\nvoid set_a(queue&), set_b(queue&);\nint get_a(queue&), get_b(queue&);\n\
                int main() { queue q; set_a(q); set_b(q); int a = get_a(q); std::printf(\"%d %d\", a, get_b(q)); }\n";
    sandbox.write("main.cpp", main).run(&format!("{icpx} main.cpp a.o b.o -o app")).quiet();
    assert_eq!(output(sandbox, "app"), "1 2");
}

fn random_edits(sandbox: &Sandbox, count: usize, start: &[usize], mut dice: Dice) {
    let (mut program, mut images, mut headers) = (Program::default(), Vec::new(), Vec::new());
    // The first edits are given, so that even a short run edits sources and headers, and reuses some of each.
    for round in 0..=count {
        let value = match start.get(round).copied().unwrap_or_else(|| dice.below(9)) {
            0..3 => &mut program.host,
            3 => &mut program.kernel,
            4 => &mut program.header_kernel,
            5 => &mut program.constant,
            6 => &mut program.other_kernel,
            7 => &mut program.own_header,
            _ => &mut program.lines_above,
        };
        *value = (*value + 1 + dice.below(3)) % 5;
        let stale = program.write(sandbox);
        for (speed, name) in [("", "plain"), ("--fast", "fast")] {
            let icpx = icpx("icpx", speed, "spir64_x86_64");
            for source in &stale {
                sandbox.run(&format!("{icpx} -c {source}.cpp -o {name}-{source}.o")).quiet();
                headers.extend((name == "fast").then(|| steps(sandbox, "headers")).into_iter().flatten());
            }
            sandbox.run(&format!("{icpx} {name}-a.o {name}-b.o -o {name}")).quiet();
        }
        images.extend(steps(sandbox, "image"));
        assert_eq!(
            [output(sandbox, "plain"), output(sandbox, "fast")],
            [program.prints(), program.prints()],
            "edit {round}"
        );
    }
    let reused = |steps: &[String]| steps.iter().filter(|step| *step == "reused").count();
    println!(
        "{count} edits, {} of {} images and {} of {} headers reused",
        reused(&images),
        images.len(),
        reused(&headers),
        headers.len()
    );
    assert!(reused(&images) >= 2 && reused(&headers) >= 2);
}

/// A copy of ocloc's folder, made of links, so that one of its libraries can be replaced.
fn generator(sandbox: &Sandbox) {
    let real = format!("{}/ocloc/lib", tools::root());
    sandbox.shell(&format!("mkdir lib; ln -s {real}/* lib/")).ok();
    sandbox.script(
        "bin/ocloc",
        &format!(
            ". ./site.sh\nexec {0}/ld-linux-x86-64.so.2 --library-path {0} {0}/ocloc \"$@\"",
            sandbox.path("lib").display()
        ),
    );
    Program::default().write(sandbox.write("site.sh", ""));
    let icpx = icpx("icpx", "--fast", "spir64_gen");
    sandbox.run(&format!("{icpx} -c b.cpp -fPIC")).quiet();
    let new_library = "cp --remove-destination $(readlink lib/libigc.so.2) lib/libigc.so.2;";
    let cold = sandbox.shell(&format!("{icpx} -Xs '-device pvc' -shared b.o -o b.so")).ok().stdout;
    assert_matches(&cold, "Build succeeded");
    for (start, device, wanted) in [
        ("", "pvc", "^reused"),
        (new_library, "pvc", "^reused"),
        ("echo >>lib/libigc.so.2;", "pvc", "libigc.so.2 changed"),
        ("echo 'set -- \"$@\" -q' >site.sh;", "pvc", "site.sh changed"),
        ("SITE_LEVEL=1", "pvc", "the variable SITE_LEVEL changed"),
        ("SITE_LEVEL=1 IGC_VISAOptions=-noschedule", "pvc", "the variable IGC_VISAOptions changed"),
        ("", "bmg_g21", "not been built"),
    ] {
        let outcome =
            sandbox.shell(&format!("{start} {icpx} -Xs '-device {device}' -shared b.o -o b.so")).ok();
        assert_matches(&steps(sandbox, "image").join("\n"), wanted);
        assert!(wanted != "^reused" || outcome.stdout == cold);
    }
    let method = |flags: &str| {
        let line = format!(
            "splitcc explain --json --fast {} -fsycl -fsycl-targets=intel_gpu_pvc -g {flags}",
            tools::path("icpx")
        );
        sandbox.run(&line).ok().json()["method"].to_string()
    };
    assert_matches(&method("b.cpp"), "reuses unchanged device code; it pauses each pass");
    assert_matches(&method("-c b.cpp"), "generates no ahead-of-time image");
    assert_matches(&method("--offload-new-driver b.cpp"), "plain driver .* does not know the job");
}

fn other_commands(sandbox: &Sandbox) {
    let mut program = Program::default();
    program.write(sandbox);
    let icpx = icpx("icpx", "--fast", "spir64_x86_64");
    sandbox.shell(&format!("{icpx} -c b.cpp; ar rcs libb.a b.o")).quiet();
    // The library's image is reused. icpx gives a.cpp's static device global a random name at each compile.
    for wanted in ["^it has not been built before\n", "^reused\nthe device code changed\n$"] {
        program.host += 1;
        program.write(sandbox);
        sandbox.run(&format!("{icpx} a.cpp libb.a -o app")).quiet();
        assert_matches(&(steps(sandbox, "image").join("\n") + "\n"), wanted);
        assert_eq!(output(sandbox, "app"), program.prints());
    }
    for wanted in ["not been built", "^reused$"] {
        sandbox.run(&format!("{icpx} -fno-sycl-rdc -c b.cpp")).quiet();
        assert_matches(&steps(sandbox, "image").join("\n"), wanted);
    }
}
