//! A paused compiler gives the plain job's result, is never stale, and is used only where it is proven.

use crate::Suite;
use crate::fast::incremental::{PAUSING, difference, steps};
use crate::support::{Run, Sandbox, assert_matches, tools};

pub fn register(suite: &mut Suite) {
    for driver in
        ["hipcc5", "clang17", "clang18", "clang19", "clang20", "clang21", "clang22", "clang23", "clang24"]
    {
        suite.add(
            format!("all that the headers leave behind is kept [{driver}]"),
            &[driver],
            move |sandbox| traps(sandbox, driver),
        );
    }
    for driver in ["clang15", "clang18", "clang22", "clang24"] {
        suite.add(
            format!("a #define or a warning above the headers [{driver}]"),
            &[driver],
            move |sandbox| counted_lines(sandbox, driver),
        );
    }
    for driver in ["hipcc5", "hipcc7", "clang19", "clang23"] {
        let (compiler, needs) = tools::hip(driver);
        suite.add(format!("HIP's own headers, in C++20 [{driver}]"), &needs, move |sandbox| {
            sandbox.copy("examples/hip/any_above.cpp", "k.hip");
            let line =
                format!("splitcc {compiler} -std=c++20 -g --offload-arch=gfx1030 -MD -MP -MF k.d -c k.hip");
            assert_eq!(build(sandbox, &line), FIRST);
            assert_eq!(build(edit(sandbox), &line), "reused");
        });
    }
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, &[needs, &["clang22"]].concat(), test)
    };
    add("each answer that changes is seen", &[], changes);
    add("a header's second edit resumes before it", &[], second_edit);
    add("a mistake in the source costs no pause, and claims no saving", &[], mistake);
    add("a look at the clock means no reuse", &[], clock);
    add("a file that changes while it is read is not trusted", &["gcc"], changing_file);
    add("a paused compiler that gets no processor until its job has ended still works", &["gcc"], late_start);
    add("any doubt means the plain job", &["gcc"], doubts);
    add("in bitcode, only the place of an asm statement differs", &[], asm_in_bitcode);
    add("an #include that is added below the others keeps their parse", &[], added_include);
    add("a source that is renamed, and then included", &[], renamed_source);
    add("a header under /proc/self/cwd is watched", &[], below_proc);
    add("an object gets its setgid folder's group", &[], setgid_folder);
    add("an optimised host computes what it should", &["clang23", "gcc"], optimised_host);
    add("one switch turns on all three", &["ccache", "cmake3", "make"], switch);
}

const FIRST: &str = "it has not been built before";

pub fn command(driver: &str, flags: &str) -> String {
    format!(
        "splitcc {} -nogpuinc -nogpulib -g --offload-arch=gfx90a {flags} -MD -MF k.d -c k.hip",
        tools::tiny(driver)
    )
}

/// Builds both ways, and returns what became of the host's headers.
#[track_caller]
pub fn build(sandbox: &Sandbox, line: &str) -> String {
    assert_eq!(difference(sandbox, PAUSING, line, &["k.o", "k.d"]), None);
    steps(sandbox, "headers").pop().unwrap()
}

/// Adds host code, in a new file of the same name.
pub fn edit(sandbox: &Sandbox) -> &Sandbox {
    let text = sandbox.read("k.hip");
    sandbox
        .write("new", format!("{text}int added{}() {{ return __LINE__; }}\n", text.len()))
        .run("mv new k.hip")
        .ok();
    sandbox
}

/// Precompiled headers get each of these wrong.
fn traps(sandbox: &Sandbox, driver: &str) {
    for (flags, header, body) in [
        (
            // From LLVM 23, a job that makes rdc bitcode cannot be cut, so with DWARF 5 it runs whole on a miss.
            if tools::NEWEST_CLANGS.contains(&driver) {
                "-std=c++17 -fgpu-rdc -gdwarf-4"
            } else {
                "-std=c++17 -fgpu-rdc"
            },
            "constexpr auto twice = [](int a) { return 2 * a; };",
            "constexpr auto square = [](int a) { return a * a; };\n__global__ void k(int* p) { *p = twice(*p) + square(*p); }",
        ),
        (
            "-Wall -fcolor-diagnostics",
            "int next();\nextern int late;\nint early = next() + late, late = next();\ninline void f() { int unused; }",
            "namespace n { int a; }\nusing namespace n;\nint last = next();",
        ),
        (
            "-gdwarf-4",
            "#define STATIC static\nSTATIC __attribute__((constant)) int gravity;\nvoid* address() { return &gravity; }",
            "__global__ void k(int* p) { *p = gravity; }",
        ),
        (
            "",
            "int host();\n__attribute__((host, device)) inline int both() { return host(); }",
            "__global__ void k(int* p) { *p = both(); }",
        ),
    ] {
        sandbox.write("h.h", format!("{header}\n")).write("k.hip", "#include \"h.h\"\nint first;\n");
        build(sandbox, &command(driver, flags));
        sandbox.write("k.hip", format!("#include \"h.h\"\n{body}\n")).run("touch -d 2021-02-03 k.hip").ok();
        build(sandbox, &command(driver, flags));
        assert_eq!(steps(sandbox, "headers")[0], "reused", "{header}");
    }
}

/// Each of these makes clang count the source's lines, which pauses the job before `late.h`.
fn counted_lines(sandbox: &Sandbox, driver: &str) {
    let long_comment = "// A licence.\n".repeat(300);
    sandbox.write("noisy.h", "#warning in a header\n");
    for (option, top) in [
        ("-include", "#define USE_GPU\n"),
        ("-include", "// A comment.\r\n#include \"noisy.h\"\r\n#undef NDEBUG\r\n"),
        ("-I", "#define USE_GPU\n"),
        ("-I", &format!("{long_comment}#warning first\n")),
    ] {
        let line = command(driver, "").replace("-include", option);
        sandbox.write("late.h", "int late;\n").run("splitcc cache --stop").ok();
        for (round, body) in ["int a;\n", "\n\nint line = __LINE__;\n#warning last\n"].into_iter().enumerate()
        {
            let verdict = build(sandbox.write("k.hip", format!("{top}#include \"late.h\"\n{body}")), &line);
            assert_eq!(verdict == "reused", round == 1, "{top}: {verdict}");
        }
        build(sandbox.write("late.h", "int other;\n"), &line);
        assert_matches(
            &sandbox.run("splitcc why k.hip").ok().stdout,
            "^[^\n]*\n[^\n]*late.h( changed|, since| \\()",
        );
    }
}

fn changes(sandbox: &Sandbox) {
    let header = "#define TEXT(x) #x\n#define TUNING(chip) TEXT(tuning/chip.h)\n#if __has_include(TUNING(one))\nint tuned;\n#endif\n";
    sandbox
        .write("one/tag.h", "int one;\n")
        .write("two/tag.h", "int two;\n")
        .link("late", "one")
        .write("h.h", header);
    sandbox
        .write("k.hip", "#include <tag.h>\n#include \"h.h\"\n__global__ void k() {}\n")
        .write("early/.keep", "");
    let line = command("clang22", "-isystem early -isystem late");
    assert_eq!(build(sandbox, &line), FIRST);
    // Each change comes before any header that has changed earlier, so no pause holds.
    for (change, wanted) in [
        ("touch unrelated.h early/other.h", "^reused$"),
        ("mkdir tuning; touch tuning/one.h", "^(./)?tuning now exists$"),
        ("echo 'int more;' >>late/tag.h; touch -r h.h late/tag.h", "^late/tag.h changed$"),
        ("echo 'int shadow;' >early/tag.h", "^early/tag.h now exists$"),
        ("rm early/tag.h; ln -sfn two late", "^late changed$"),
        ("sed -i '1i #define NEW' k.hip", "^the text up to the source's last #include changed$"),
        ("head -c 400000 /dev/zero | tr '\\0' '\\n' >>k.hip", "outgrown the room"),
        ("", "^reused$"),
    ] {
        sandbox.shell(change).ok();
        assert_matches(&build(edit(sandbox), &line), wanted);
    }
    assert_eq!(
        build(sandbox, &format!("SOURCE_DATE_EPOCH=5 {line}")),
        "the flag -source-date-epoch 5 was added"
    );
    build(sandbox, &line);
    assert_eq!(build(sandbox, &format!("UNREAD=1 {line}")), "reused");
    assert_eq!(build(sandbox, &format!("TZ=UTC-1 {line}")), "the variable TZ changed");
    sandbox.shell(&format!("umask 077; TZ=UTC-1 {PAUSING} {line}")).ok();
    assert_eq!(steps(sandbox, "headers")[0], "the user, the limits or the sandbox changed");
}

fn second_edit(sandbox: &Sandbox) {
    sandbox.write("library.h", "int library;\n").write(
        "k.hip",
        "#include \"library.h\"\n#include \"a.h\"\n#include \"b.h\"\n__global__ void k() {}\n",
    );
    let (mut value, line) = (0, command("clang22", ""));
    sandbox.write("b.h", "");
    for (header, wanted) in [
        ("a", FIRST),
        ("a", "a.h changed$"),
        ("a", "reused"),
        ("b", "reused"),
        ("b", "reused"),
        ("a", "reused"),
        ("library", "library.h changed$"),
    ] {
        value += 1;
        sandbox.write(&format!("{header}.h"), format!("int {header}() {{ return {value}; }}\n"));
        assert_matches(&build(sandbox, &line), wanted);
    }
    assert_eq!(build(edit(sandbox), &line), "reused");
}

fn clock(sandbox: &Sandbox) {
    sandbox.write("k.hip", "#include \"h.h\"\nconst char* built() { return NOW; }\n");
    let line = format!("{PAUSING} {}", command("clang22", ""));
    for (header, wanted) in [
        ("const char* now = __TIME__;\n#define NOW now\n", "look at the clock"),
        ("#define NOW __TIME__\n", "^reused$"),
    ] {
        sandbox.write("h.h", header).run(&line).quiet();
        let first = sandbox.bytes("k.o");
        sandbox.shell(&format!("sleep 1.1; {line}")).quiet();
        assert!(first != sandbox.bytes("k.o"));
        assert_matches(&steps(sandbox, "headers")[1], wanted);
    }
}

/// A header is saved after the compiler has opened it and before it reads it, and is then put back.
fn changing_file(sandbox: &Sandbox) {
    let saver = r#"#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pread(int file, void* bytes, size_t count, off_t offset) {
  if (count == 15 && !unlink("once")) pwrite(open("h.h", O_WRONLY), "2", 1, 12);
  return syscall(SYS_pread64, file, bytes, count, offset);
}
ssize_t pread64(int, void*, size_t, off_t) __attribute__((alias("pread")));
"#;
    sandbox.write("saver.c", saver).run("gcc -w -shared -fPIC saver.c -o saver.so").ok();
    sandbox.write("h.h", "int value = 1;\n").write("k.hip", "#include \"h.h\"\n").write("once", "");
    let line = format!("LD_PRELOAD={} {}", sandbox.path("saver.so").display(), command("clang22", ""));
    sandbox.run(&format!("{PAUSING} {line}")).quiet();
    assert_eq!(sandbox.read("h.h"), "int value = 2;\n");
    assert_matches(&build(sandbox.write("h.h", "int value = 1;\n"), &line), "h.h changed");
}

/// Text that keeps one side busy for this many rounds of a loop.
fn slow_for(is_device: bool, rounds: u32) -> String {
    let directive = if is_device { "ifdef" } else { "ifndef" };
    format!(
        "#{directive} __HIP_DEVICE_COMPILE__\n\
         static_assert([] {{ for (int i = 0; i < {rounds}; i++) {{}} return true; }}());\n#endif\n"
    )
}

fn mistake(sandbox: &Sandbox) {
    let line = command("clang22", "-fconstexpr-steps=1000000000");
    let good = "#include \"h.h\"\n__global__ void k() {}\n";
    let build_with = |text: &str| {
        build(sandbox.write("k.hip", format!("{good}{text}")), &line);
        let saved = sandbox.run("splitcc why --json").ok().json()[0]["saved"].as_f64().unwrap();
        (steps(sandbox, "headers"), saved)
    };
    let mistake = "#ifdef __HIP_DEVICE_COMPILE__\nint wrong = ;\n#endif\n";
    sandbox.write("h.h", slow_for(false, 2_000_000) + "int last;\n");
    assert_eq!(build_with("").0, [FIRST, FIRST]);

    // The device job fails while the host's is still at work, so splitcc calls that off.
    assert_eq!(build_with(&format!("{mistake}{}", slow_for(false, 100_000_000))).0, ["reused"]);
    let (headers, saved) = build_with("");
    assert_eq!(headers, ["reused", "reused"]);

    // The host's job ends first, but the driver would never have started it.
    let (_, saved_in_vain) = build_with(&format!("{mistake}{}", slow_for(true, 1_000_000)));
    assert!(saved_in_vain < saved / 2.0, "{saved_in_vain} s against {saved} s");
}

fn late_start(sandbox: &Sandbox) {
    let slow_forks = "#include <pthread.h>\n#include <unistd.h>\nstatic void rest(void) { usleep(200000); }\n\
                      __attribute__((constructor)) static void start(void) { pthread_atfork(0, 0, rest); }\n";
    sandbox.write("slow.c", slow_forks).run("gcc -shared -fPIC slow.c -o slow.so").ok();
    let line = format!("LD_PRELOAD={} {}", sandbox.path("slow.so").display(), command("clang22", ""));
    assert_eq!(build(sandbox.write("k.hip", "__global__ void k() {}\n"), &line), FIRST);
    assert_eq!(build(edit(sandbox), &line), "reused");
}

fn doubts(sandbox: &Sandbox) {
    let threads = crate::fast::sound::preload(
        sandbox,
        "unsigned long thread; int pause(), pthread_create(); pthread_create(&thread, 0, pause, 0);",
    );
    for (start, flags, source, wanted) in [
        (threads.as_str(), "", "", "failed its test .* threads"),
        ("", "-Xarch_host -gembed-source", "", "the job has -gembed-source"),
        ("", "-fopenmp", "", "under -fopenmp"),
        ("", "-O2 -DNDEBUG", "", "an optimised host with DWARF 5"),
        ("", "", "const char* saved = __TIMESTAMP__;\n", "uses __TIMESTAMP__"),
        ("", "", "namespace unfinished {\n", "about the end of the source"),
        ("", "-H", "", "the job has -H"),
        ("PWD=/proc/self/cwd", "", "", "sandbox"),
        ("", "", "#ifndef AGAIN\n#define AGAIN\n#include \"sub/../k.hip\"\n#endif\n", "includes itself"),
    ] {
        sandbox.write("sub/.keep", "").write("k.hip", format!("{source}void f();\n"));
        let line = format!("{start} {}", command("clang22", flags));
        build(sandbox, &line);
        sandbox.write("k.hip", format!("{source}void f(int);\n"));
        build(sandbox, &line);
        assert_matches(&steps(sandbox, "headers").join("\n"), wanted);
    }

    // The copy builds this module in the temporary folder of its first build, which is gone, and says so.
    let line = command("clang22", "");
    sandbox.write("h.h", "#pragma clang module build m\nmodule m {}\n");
    for (body, wanted) in
        [("", "last #include changed"), ("#pragma clang module import m\n", "TMPDIR changed")]
    {
        build(sandbox.write("k.hip", format!("#include \"h.h\"\n{body}")), &line);
        // The device job fails, so the host's may be called off.
        assert_matches(&steps(sandbox, "headers")[0], wanted);
    }

    // A command that fails for a reason of its own does not turn pausing off for others.
    sandbox.shell("rm -r .cache/splitcc/compilers").ok();
    sandbox
        .write("k.hip", "void f();\n")
        .run(&format!("{PAUSING} {}", command("clang22", "-mllvm -no-such-flag")))
        .exits(1);
    build(sandbox, &command("clang22", ""));
    assert_eq!(build(sandbox, &command("clang22", "")), "reused");

    // The object fits under this limit, and the log of a job's questions might not.
    sandbox.shell(&format!("ulimit -f 64; {PAUSING} {}", command("clang22", ""))).quiet();
    assert_matches(&steps(sandbox, "headers")[0], "limit on a file's size");
}

fn asm_in_bitcode(sandbox: &Sandbox) {
    sandbox.write("h.h", "__device__ inline void rest() { asm volatile(\"s_nop 0\"); }\n");
    sandbox.write("k.hip", "#include \"h.h\"\n__global__ void k() { rest(); }\n");
    let line = command("clang22", "-fgpu-rdc --cuda-device-only --no-gpu-bundle-output -o k.bc");
    let text = |speed: &str| {
        sandbox.shell(&format!("{speed} {line}; /usr/lib/llvm-22/bin/llvm-dis <k.bc")).ok().stdout
    };
    let (plain, fast) = (text(""), text(PAUSING));
    let differing: Vec<&str> =
        plain.lines().zip(fast.lines()).filter(|(plain, fast)| plain != fast).map(|pair| pair.0).collect();
    assert_eq!((plain.lines().count(), differing.len()), (fast.lines().count(), 1));
    assert!(plain.contains(&format!("!srcloc {}", differing[0].split(' ').next().unwrap())));
}

fn added_include(sandbox: &Sandbox) {
    let line = command("clang22", "");
    sandbox.write("a.h", "int a;\n").write("b.h", "int b = 1;\n");
    assert_eq!(build(sandbox.write("k.hip", "#include \"a.h\"\n\nint c;\n"), &line), FIRST);
    assert_eq!(
        build(sandbox.write("k.hip", "#include \"a.h\"\n#include \"b.h\"\n\nint c;\n"), &line),
        "reused"
    );
    assert_eq!(build(sandbox.write("b.h", "int b = 2;\n"), &line), "reused");
}

/// The new header has the inode that the paused compiler knows as its source's.
fn renamed_source(sandbox: &Sandbox) {
    let line = command("clang22", "");
    build(
        sandbox.write("a.h", "").write("k.hip", "#include \"a.h\"\n__global__ void k(int* p) { *p = 1; }\n"),
        &line,
    );
    sandbox.run("mv k.hip body.h").ok();
    sandbox.write(
        "k.hip",
        "#include \"a.h\"\n#ifndef ONCE\n#define ONCE\nnamespace v1 {\n#include \"body.h\"\n}\n#endif\n",
    );
    assert_eq!(build(sandbox, &line), "reused");
    assert_matches(&sandbox.run("nm -C k.o").ok().stdout, "v1::k");
}

fn below_proc(sandbox: &Sandbox) {
    let line = command("clang22", "-I/proc/self/cwd/inc");
    sandbox.write("k.hip", "#include <v.h>\nint value = V;\n");
    assert_eq!(build(sandbox.write("inc/v.h", "#define V 1\n"), &line), FIRST);
    assert_eq!(build(edit(sandbox), &line), "reused");
    assert_matches(&build(sandbox.write("inc/v.h", "#define V 2\n"), &line), "v.h changed");
}

/// Only root can give a folder any group. Another user's test needs a second group of their own.
fn setgid_folder(sandbox: &Sandbox) {
    let group =
        sandbox.shell("if ((EUID)); then id -G | tr ' ' '\\n' | tail -1; else echo 4242; fi").ok().stdout;
    sandbox.shell(&format!("mkdir out; chgrp {} out; chmod g+s out", group.trim_end())).ok();
    for flags in ["", "-fgpu-rdc", "-gdwarf-4 --cuda-host-only", "--cuda-device-only --no-gpu-bundle-output"]
    {
        sandbox.write("k.hip", "__global__ void k() {}\n");
        for _ in 0..2 {
            edit(sandbox).run(&format!("{PAUSING} {} -o out/k.o", command("clang22", flags))).ok();
            assert_eq!(sandbox.run("stat -c %g out/k.o").ok().stdout, group, "{flags}");
        }
    }
}

/// `second` gives 1 if the optimiser believes that the two pointers differ in type.
fn optimised_host(sandbox: &Sandbox) {
    let source = "#include <stdio.h>\n\
        __attribute__((noinline)) int second(int** a, const int** b, int* x, const int* y) { *a = x; *b = y; return **a; }\n\
        int main() { int one = 1, two = 2, *p; printf(\"%d\", second(&p, (const int**)&p, &one, &two)); }\n";
    for driver in tools::NEWEST_CLANGS {
        for flags in ["-O2 -DNDEBUG -fgpu-rdc", "-O2 -DNDEBUG -fgpu-rdc -gdwarf-4"] {
            build(sandbox.write("k.hip", source), &command(driver, flags));
            let verdict = build(edit(sandbox), &command(driver, flags));
            assert_eq!(verdict == "reused", flags.contains("-gdwarf-4"), "{verdict}");
            assert_eq!(
                sandbox.shell("g++ k.o -o app -Wl,--unresolved-symbols=ignore-all; ./app").ok().stdout,
                "2"
            );
        }
    }
}

fn switch(sandbox: &Sandbox) {
    sandbox.write("k.cpp", "#include <cstddef>\n__global__ void k(int* p) { *p = 1; }\n");
    let compiler = format!("{} --offload-arch=gfx90a -x hip", tools::tiny("clang22"));
    let kinds = |line: &str| {
        sandbox.shell(&format!("splitcc cache --clear; {line}")).ok();
        let report = sandbox.run("splitcc why k.cpp --json").ok().json();
        let steps = report[0]["steps"].as_array().cloned().unwrap_or_default();
        steps.iter().map(|step| &step["kind"].as_str().unwrap()[..1]).collect::<String>()
    };
    let debug = format!("{compiler} -g -c k.cpp");
    for (policy, start, wanted) in [
        ("", "splitcc --fast", "dhh"),
        ("", "SPLITCC_FAST=on splitcc ccache", "dhh"),
        ("", "splitcc run --fast -- splitcc", "dhh"),
        ("", "SPLITCC_INCREMENTAL=0 splitcc --fast", "hh"),
        ("", "splitcc --precompile", "hh"),
        ("fast = true", "splitcc", "dhh"),
        ("fast = true", "splitcc --no-fast", ""),
        ("fast = true\nprofiles.debug.precompile = false", "splitcc", "d"),
        ("fast = true", "splitcc --profile release", "dhh"),
        ("fast = true\nprofiles.release.incremental = false", "splitcc --profile release", "hh"),
    ] {
        sandbox.write("splitcc.toml", policy);
        assert_eq!(kinds(&format!("{start} {debug}")), wanted, "{policy} {start}");
    }
    sandbox.write("splitcc.toml", "").write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(p CXX)\nadd_library(k k.cpp)\n",
    );
    let (program, flags) = compiler.split_once(' ').unwrap();
    let configure = format!(
        "splitcc setup module; cmake -B b -DCMAKE_PROJECT_TOP_LEVEL_INCLUDES=$PWD/module/splitcc.cmake -DCMAKE_CXX_COMPILER={program} \
         -DCMAKE_BUILD_TYPE=Debug -DSPLITCC_FAST=ON -DSPLITCC_INCREMENTAL=OFF '-DCMAKE_CXX_FLAGS_DEBUG=-g {flags}'"
    );
    assert_eq!(kinds(&format!("{configure}; make -C b")), "hh");
}
