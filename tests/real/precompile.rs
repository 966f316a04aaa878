//! `precompile` is invisible: the messages, the depfile and the program are the driver's.
//! `SPLITCC_TEST_PREAMBLES` sets how many random builds each compiler gets.

use crate::Suite;
use crate::incremental::steps;
use crate::support::{Dice, Run, Sandbox, assert_matches, tools};

/// Each header, as it starts out. `VALUE` stands for a number that edits change.
const HEADERS: &[(&str, &str)] = &[
    (
        "src/beside.h",
        "#pragma once\n#include \"deep/inner.h\"\ninline int beside() { return VALUE + inner(); }\n#define BESIDE beside()\n",
    ),
    (
        "src/deep/inner.h",
        "#ifndef INNER\n#define INNER\nstatic inline int inner() { return VALUE; }\n#endif\n",
    ),
    ("late/tag.h", "#define TAG VALUE\n"),
    (
        "inc/noisy.h",
        "#pragma once\ninline int noisy() { int unused; return VALUE; }\nstatic void never() {}\n\
                     template <class T> int twice(T t) { int idle; return t + t; }\n#define NOISY twice(noisy())\n",
    ),
    (
        "inc/kernels.h",
        "#pragma once\n__device__ inline int scale(int a) { return a * VALUE; }\n\
                       template <class T> __global__ void fill(T* p) { *p = scale(*p); }\ninline void* filler() { return (void*)fill<int>; }\n#define KERNELS\n",
    ),
    (
        "inc/maybe.h",
        "#if __has_include(<optional.h>)\n#include <optional.h>\n#endif\n#if __has_include(\"asked.h\")\n#define ASKED VALUE\n#endif\n",
    ),
    (
        "inc/tuned.h",
        "#ifdef TUNE\n#define TUNED TUNE\n#endif\n#undef FROM_COMMAND\nenum { counted = __COUNTER__ };\n",
    ),
    (
        "inc/late_overload.h",
        "#pragma once\nstruct Thing {};\ntemplate <class T> int which(T) { return 1; }\n\
                             template <class T> int pick(T t) { return which(t); }\ninline int picked() { return pick(Thing{}); }\n#define OVERLOAD\n",
    ),
    (
        "inc/where.h",
        "#pragma once\ninline const char* where(const char* file = __builtin_FILE()) { return file; }\n\
                     inline const char* here() { return where(); }\n#define HERE here()\n",
    ),
    (
        "inc/symbol.h",
        "#pragma once\nstatic __device__ int setting;\ninline void* symbol() { return &setting; }\n#define SYMBOL\n",
    ),
    ("inc/open.h", "namespace opened {\n#define OPENED\n"),
    ("inc/packed.h", "#pragma pack(push, 1)\n"),
    ("inc/hidden.h", "#pragma GCC visibility push(hidden)\n"),
    (
        "sys/library.h",
        "#pragma once\ntemplate <class T> struct Box { T get() { int unused; return VALUE; } };\n\
                       inline int boxed() { return Box<int>().get(); }\n#define LIBRARY boxed()\n",
    ),
];

/// Headers that come and go.
const OPTIONAL: [(&str, &str); 4] = [
    ("early/tag.h", "#define TAG 77\n"),
    ("sys/optional.h", "#define OPTIONAL 5\n"),
    ("inc/asked.h", ""),
    ("src/noisy.h", "#define NOISY 3\n"),
];

const TOP_LINES: &[&str] = &[
    "#include \"beside.h\"",
    "#include \"beside.h\" // why",
    "#include <tag.h>",
    "#include \"noisy.h\"",
    "#include <kernels.h>",
    "  #  include <kernels.h>",
    "#include <maybe.h>",
    "#include <tuned.h>",
    "#include <late_overload.h>",
    "#include \"../inc/where.h\"",
    "#include <library.h>",
    "#include <library.h>",
    "#define TUNE \\\n  9",
    "#define LOUD(x) (x == x)",
    "#ifdef __HIP_DEVICE_COMPILE__\n#include <library.h>\n#else\n#include <tag.h>\n#endif",
    "#if 0\n#error never\n#endif",
    "// A comment.",
    "/* A comment\n   of two lines. */",
    "",
    "#pragma clang diagnostic ignored \"-Wunused-variable\"",
    "extern int early;",
];
const RARE_TOP_LINES: &[&str] = &[
    "#include <symbol.h>",
    "#include <open.h>",
    "#include <packed.h>",
    "#include <hidden.h>",
    "#include <missing.h>",
    "#include <tag.h> extra",
    "#warning early",
];

const BODY: &str = r#"
#ifdef OPENED
}
#endif
#include "beside.h"
extern "C" __attribute__((visibility("default"))) int printf(const char*, ...);
#define SHOW(name) printf(#name " %d\n", (int)(name));
struct Mixed { char a; int b; };
#ifdef OVERLOAD
int which(Thing) { return 2; }
#endif
__global__ void own(int* p) {
#ifdef SYMBOL
  p[1] = setting;
#endif
  *p = KERNEL_VALUE;
}
__attribute__((noinline)) void checkpoint() {}
int main() {
  int local = HOST_VALUE + BESIDE;
  Mixed mixed = {1, 2};
  checkpoint();
  SHOW(local) SHOW(sizeof mixed) SHOW(__COUNTER__) SHOW(__LINE__)
#ifdef KERNELS
  SHOW(filler() != 0)
#endif
#ifdef SYMBOL
  SHOW(symbol() != 0)
#endif
#ifdef OVERLOAD
  SHOW(picked())
#endif
#ifdef HERE
  printf("%s %s\n", HERE, __FILE__);
#endif
#ifdef LOUD
  SHOW(LOUD(local))
#endif
"#;

/// The program needs no more of HIP's runtime than this.
const RUNTIME: &str = "void* __hipRegisterFatBinary() { return 0; }\nvoid __hipUnregisterFatBinary() {}\nvoid __hipRegisterFunction() {}\n\
                       void __hipRegisterVar() {}\nvoid __hipPopCallConfiguration() {}\nvoid hipLaunchKernel() {}\n";

#[derive(Default)]
struct Project {
    top: Vec<&'static str>,
    values: [usize; HEADERS.len() + 2],
    present: [bool; OPTIONAL.len()],
    /// A typo in the source, or in the header of this number.
    typo: Option<usize>,
    is_saved_on_windows: bool,
}

impl Project {
    fn write(&self, sandbox: &Sandbox) {
        let write_if_changed = |name: &str, text: String| {
            if std::fs::read(sandbox.path(name)).ok().as_deref() != Some(text.as_bytes()) {
                // An edit must be seen whatever its time stamp says.
                sandbox.write(name, text).run("touch -d 2020-01-01").arg(name).ok();
            }
        };
        let typo = |index: usize| {
            if self.typo == Some(index) { "inline int broken() { return undeclared; }\n" } else { "" }
        };
        for (index, (name, text)) in HEADERS.iter().enumerate() {
            write_if_changed(
                name,
                text.replace("VALUE", &(self.values[index] % 10).to_string()) + typo(index),
            );
        }
        for ((name, text), is_present) in OPTIONAL.iter().zip(self.present) {
            if is_present {
                write_if_changed(name, text.to_string())
            } else {
                _ = std::fs::remove_file(sandbox.path(name))
            }
        }
        let [.., kernel, host] = self.values.map(|value| value.to_string());
        let shown = ["TAG", "NOISY", "OPTIONAL", "ASKED", "TUNED", "FROM_COMMAND", "LIBRARY"]
            .map(|name| format!("#ifdef {name}\n  SHOW({name})\n#endif\n"));
        let body = BODY.replace("KERNEL_VALUE", &kernel).replace("HOST_VALUE", &host);
        let source = format!("{}{body}{}}}\n{}", self.top.join("\n"), shown.concat(), typo(HEADERS.len()));
        write_if_changed(
            "src/k.hip",
            if self.is_saved_on_windows {
                format!("\u{feff}{}", source.replace('\n', "\r\n"))
            } else {
                source
            },
        );
    }

    fn edit(&mut self, dice: &mut Dice) {
        self.typo = None;
        let line = if dice.below(8) == 0 { dice.pick(RARE_TOP_LINES) } else { dice.pick(TOP_LINES) };
        match dice.below(16) {
            0 | 1 => self.top = (0..2 + dice.below(6)).map(|_| dice.pick(TOP_LINES)).collect(),
            2 | 3 => self.top.insert(dice.below(self.top.len() + 1), line),
            4..7 => self.values[dice.below(6)] += 1,
            7 | 8 => self.present[dice.below(OPTIONAL.len())] ^= true,
            9 => self.values[HEADERS.len()] += 1,
            10 => self.typo = Some(dice.pick(&[0, 3, HEADERS.len(), HEADERS.len()])),
            11 => self.is_saved_on_windows ^= true,
            _ => self.values[HEADERS.len() + 1] += 1,
        }
    }
}

/// All that a user can see of a build, by name.
fn observe(sandbox: &Sandbox, line: &str, with_gdb: bool) -> Vec<(&'static str, String)> {
    let outcome = sandbox.shell(&format!("rm -f k.o k.d; {line}")).outcome();
    let depfile =
        String::from_utf8_lossy(&std::fs::read(sandbox.path("k.d")).unwrap_or_default()).into_owned();
    // clang does not colour the keywords in a line that it quotes from a precompiled header.
    let keyword = regex::Regex::new("\x1b\\[0;3[0-7]m([^\x1b]*)\x1b\\[0m").unwrap();
    let messages = outcome.stdout + &keyword.replace_all(&outcome.stderr, "$1");
    let mut seen = vec![("status", outcome.status.to_string()), ("messages", messages), ("depfile", depfile)];
    if outcome.status.success() {
        let tools = "/usr/lib/llvm-22/bin";
        let unbundle = format!(
            "objcopy -O binary -j .hip_fatbin k.o fatbin; {tools}/clang-offload-bundler -unbundle -type=o -input=fatbin \
             -targets=hipv4-amdgcn-amd-amdhsa--gfx90a -output=device.co"
        );
        let symbols = "readelf -sW k.o device.co | awk '$1 ~ /^[0-9]+:/ && $7 != \"UND\" && $4 != \"SECTION\" && $8 !~ /^\\.L/ { print $3, $4, $5, $6, $8 }' | sort";
        // Functions may lie in another order, so each kernel is read by itself, without its addresses.
        let kernels = format!(
            "for kernel in $(readelf -sW device.co | awk '$4 == \"FUNC\" {{ print $8 }}' | sort -u); do \
             {tools}/llvm-objdump --disassemble-symbols=$kernel --no-leading-addr device.co | sed 's#//.*##' | grep -v s_nop; done"
        );
        let mut scripts = vec![
            ("symbols", format!("{unbundle}; {symbols}")),
            ("instructions", kernels),
            (
                "files in the debug info",
                "readelf --debug-dump=decodedline k.o | grep -oE '[^ ]*\\.(h|hip):$' | sort -u || true"
                    .to_owned(),
            ),
            ("output", "gcc k.o runtime.o -o app -lstdc++ && ./app".to_owned()),
        ];
        scripts.extend(with_gdb.then(|| {
            (
                "locals",
                "gdb -batch -ex 'break checkpoint' -ex run -ex up -ex 'info locals' app | grep ' = '"
                    .to_owned(),
            )
        }));
        seen.extend(scripts.into_iter().map(|(name, script)| (name, sandbox.shell(&script).ok().stdout)));
    }
    seen
}

fn command(driver: &str, flags: &str) -> String {
    format!(
        "{} -nogpuinc -nogpulib -g --offload-arch=gfx90a -cuid=fixed -DFROM_COMMAND=4 -isystem early -isystem late -isystem sys -Iinc \
         {flags} -MF k.d -c src/k.hip -o k.o",
        tools::tiny(driver)
    )
}

/// Builds both ways, and says how they differ.
fn difference(sandbox: &Sandbox, command: &str, with_gdb: bool) -> Option<String> {
    if !sandbox.path("runtime.o").exists() {
        sandbox.write("runtime.c", RUNTIME).run("gcc -c runtime.c").ok();
    }
    let [plain, fast] =
        ["", "--fast"].map(|speed| observe(sandbox, &format!("splitcc {speed} {command}"), with_gdb));
    let ((name, plain), (_, fast)) = plain.iter().zip(&fast).find(|(plain, fast)| plain != fast)?;
    let top: Vec<String> = sandbox
        .read("src/k.hip")
        .lines()
        .take_while(|line| !line.contains("OPENED"))
        .map(str::to_owned)
        .collect();
    let same = plain.lines().zip(fast.lines()).take_while(|(plain, fast)| plain == fast).count();
    let [plain, fast] =
        [plain, fast].map(|text| text.lines().skip(same.saturating_sub(1)).take(4).collect::<Vec<_>>());
    Some(format!("the {name} differ after {top:?}\nplain: {plain:?}\nprecompiled: {fast:?}"))
}

fn random_builds(sandbox: &Sandbox, driver: &str, count: usize, mut dice: Dice) {
    let mut project = Project {
        top: vec![TOP_LINES[0], TOP_LINES[2], TOP_LINES[3], TOP_LINES[4], TOP_LINES[6]],
        ..Project::default()
    };
    let (mut flags, mut differences, mut reused) = ("-Wall -MD", Vec::new(), 0);
    for round in 0..count {
        // The second build changes nothing, so that even a short run reuses headers.
        if round > 1 {
            project.edit(&mut dice);
        }
        if round > 1 && dice.below(8) == 0 {
            flags = dice.pick(&[
                "-Wall -MD",
                "-Wall -Wextra -MMD -MP",
                "-MD -MP",
                "-Wall -fcolor-diagnostics -MMD",
                "-Wall -Werror -MD",
            ]);
        }
        project.write(sandbox);
        differences.extend(difference(sandbox, &command(driver, flags), round % 4 == 1));
        reused += usize::from(steps(sandbox, "headers") == ["reused", "reused"]);
    }
    println!("{driver}: {count} builds, {reused} on reused headers, {} differences", differences.len());
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert!(reused > 0);
}

pub fn register(suite: &mut Suite) {
    let count = std::env::var("SPLITCC_TEST_PREAMBLES").map_or(6, |count| count.parse().unwrap());
    let drivers = ["hipcc5", "hipcc7", "clang17", "clang18", "clang19", "clang20", "clang21", "clang22"];
    for (seed, driver) in drivers.into_iter().enumerate() {
        suite.add(
            format!("random preambles and edits change nothing [{driver}]"),
            &[driver, "clang22", "gdb"],
            move |sandbox| random_builds(sandbox, driver, count, Dice(1700 + seed as u64)),
        );
    }
    for driver in ["hipcc5", "clang19", "clang22"] {
        suite.add(format!("each trap is seen [{driver}]"), &[driver, "clang22"], move |sandbox| {
            traps(sandbox, driver)
        });
    }
    suite.add("a header that is edited, or comes first, or now exists", &["clang22"], changes);
    suite.add("sources that start alike share their headers", &["clang22"], sharing);
    suite.add(
        "a typo runs no front end twice, and a crash is remembered",
        &["clang22", "gcc"],
        typos_and_crashes,
    );
    suite.add(
        "one switch turns on all three, but not for a release",
        &["clang22", "ccache", "cmake3", "make"],
        switch,
    );
    for driver in ["hipcc5", "hipcc7", "clang19"] {
        let (compiler, needs) = tools::hip(driver);
        suite.add(
            format!("HIP's own headers, whatever the store holds [{driver}]"),
            &needs,
            move |sandbox| {
                let line = format!("{compiler} -g --offload-arch=gfx1030 -MD -MP -MF k.d -c k.hip -o k.o");
                sandbox
                    .copy("examples/hip/any_above.cpp", "k.hip")
                    .shell(&format!("splitcc {line}; mv k.d plain.d; splitcc --fast {line}"))
                    .quiet();
                sandbox
                    .shell(&format!(
                        "sed -i '1i // New.' k.hip; splitcc --fast {line}; cmp k.d plain.d; mv k.o warm.o"
                    ))
                    .quiet();
                assert_eq!([steps(sandbox, "headers"), steps(sandbox, "device")].concat(), ["reused"; 3]);
                sandbox
                    .shell(&format!("splitcc cache --clear; splitcc --fast {line}; cmp k.o warm.o"))
                    .quiet();
            },
        );
    }
}

/// Builds twice both ways, and returns what became of the device's headers the second time.
#[track_caller]
fn verdict(sandbox: &Sandbox, project: &Project, command: &str) -> String {
    project.write(sandbox);
    for _ in 0..2 {
        assert_eq!(difference(sandbox, command, false), None);
    }
    steps(sandbox, "headers").remove(0)
}

fn traps(sandbox: &Sandbox, driver: &str) {
    for (top, typo, wanted) in [
        (
            &["#include <late_overload.h>", "#include \"../inc/where.h\"", "#include <tuned.h>"][..],
            None,
            "^reused",
        ),
        (
            &["// A comment.", "#define LOUD(x) (x == x)", "#include <tag.h> extra", "#include \"noisy.h\""],
            None,
            "^reused",
        ),
        (&["#include \"noisy.h\""], Some(HEADERS.len()), "^reused"),
        (&["#include \"noisy.h\""], Some(3), "noisy.h changed"),
        (&["", "#include <tag.h>", "#include <missing.h>"], None, "."),
        (&["#include <symbol.h>"], None, "hide the device variable setting"),
        (&["#include <open.h>"], None, "may have come from the precompiled header"),
        (&["#include <packed.h>"], None, "."),
        (&["#include <hidden.h>"], None, "visibility push"),
        (&["extern int early;"], None, "does not start with an #include"),
    ] {
        let project = Project { top: top.to_vec(), typo, ..Project::default() };
        assert_matches(
            &verdict(sandbox, &project, &command(driver, "-Wall -fcolor-diagnostics -MMD -MP")),
            wanted,
        );
    }
}

fn changes(sandbox: &Sandbox) {
    let mut project = Project { top: vec![TOP_LINES[2], TOP_LINES[3], TOP_LINES[6]], ..Project::default() };
    let check = |project: &Project, wanted: &str| {
        project.write(sandbox);
        assert_eq!(difference(sandbox, &command("clang22", "-MD"), false), None);
        assert_matches(&steps(sandbox, "headers")[1], wanted);
    };
    check(&project, "not been built");
    project.values[2] += 1;
    check(&project, "^late/tag.h changed");
    for (index, wanted) in [
        "^early now exists",
        "^sys/optional.h now exists",
        "^inc/asked.h now exists",
        "^src/noisy.h now exists",
    ]
    .into_iter()
    .enumerate()
    {
        project.present[index] = true;
        check(&project, wanted);
    }
    project.present[2] = false;
    check(&project, "^inc/asked.h");
    sandbox.shell("touch inc/* sys/*; echo >inc/unrelated.h").ok();
    check(&project, "^reused");
}

fn sharing(sandbox: &Sandbox) {
    Project { top: vec!["// First.", TOP_LINES[3]], ..Project::default() }.write(sandbox);
    let line = command("clang22", "-Wall -MD");
    sandbox
        .write("src/other.hip", "/* Second. */\n\n#include \"noisy.h\"\nint other = NOISY;\n")
        .run(&format!("splitcc --fast {line}"))
        .ok();
    let other = |speed: &str| {
        let messages =
            sandbox.run(&format!("splitcc {speed} {}", line.replace("k.hip", "other.hip"))).ok().stderr;
        (messages, sandbox.read("k.d"))
    };
    assert_eq!(other("--fast"), other(""));
    assert_eq!(steps(sandbox, "headers"), ["reused"; 2]);
}

fn typos_and_crashes(sandbox: &Sandbox) {
    let mut project = Project { top: vec![TOP_LINES[3]], ..Project::default() };
    let log = r#"if (has("-fcuda-is-device") && !has("ir") && !has("-dump-deserialized-decls") && !strstr(argv[argc - 1], "sample")) {
                   FILE* log = fopen("runs", "a"); fputs(has("-emit-pch") ? "make " : has("-include-pch") ? "use " : "plain ", log); fclose(log);
                   if (has("-include-pch") && has("CRASH")) raise(SIGSEGV); }"#;
    let logger = crate::sound::preload(sandbox, log);
    let runs = |project: &Project, flags: &str| {
        project.write(sandbox.write("runs", ""));
        let status =
            sandbox.run(&format!("{logger} splitcc --fast {}", command("clang22", flags))).outcome().status;
        (status.success(), sandbox.read("runs"))
    };
    for (typo, wanted) in [(None, "make use "), (Some(HEADERS.len()), "use "), (Some(3), "make use ")] {
        project.typo = typo;
        assert_eq!(runs(&project, "-MD"), (typo.is_none(), wanted.to_owned()));
    }
    project.typo = None;
    for wanted in ["make use plain ", "plain "] {
        assert_eq!(runs(&project, "-MD -MT CRASH"), (true, wanted.to_owned()));
        assert_matches(&steps(sandbox, "headers")[0], "crashes");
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
        ("fast = true", "splitcc --profile release", ""),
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
