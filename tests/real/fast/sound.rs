//! With the speed settings on, nothing is stale, and nothing that the driver does is lost.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::Suite;
use crate::fast::incremental::{FAST, assert_same, steps};
use crate::support::{Run, Sandbox, assert_matches, tools};

pub const KERNEL: &str = "__global__ void k(int* p) { *p = 1; }\n";
/// The optimiser cannot do as this asks, and says so.
const UNROLLED: &str = "__global__ void k(int* p, int n) {\n#pragma clang loop unroll(full)\n  for (int i = 0; i < n; i++) p[i] = p[p[i]] * 3;\n}\n";
/// A front end takes seconds over this.
pub const SLOW: &str = "constexpr long slow() { long sum = 0; for (long i = 0; i < 90000000; i++) sum += i; return sum; }\n\
                    static_assert(slow() > 0, \"\");\n";

pub fn clang() -> String {
    format!("{} -g --offload-arch=gfx90a", tools::tiny("clang22"))
}

pub fn compile(flags: &str) -> String {
    format!("splitcc {} {flags} -c k.hip -o k.o", clang())
}

fn rdc_link(inputs: &str) -> String {
    format!("splitcc {} -w -fgpu-rdc --hip-link -no-hip-rt -shared {inputs} -o k.so", clang())
}

#[track_caller]
fn assert_device(sandbox: &Sandbox, wanted: &str) {
    assert_matches(&steps(sandbox, "device").join("\n"), wanted);
}

#[track_caller]
fn assert_plain(sandbox: &Sandbox, wanted: &str) {
    assert_matches(sandbox.run("splitcc why --json").ok().json()[0]["plain"].as_str().unwrap(), wanted);
}

/// A copy of clang 22's driver in `llvm/bin`, with links to the rest.
fn own_llvm(sandbox: &Sandbox) -> String {
    let script = "mkdir -p llvm/bin; ln -sf /usr/lib/llvm-22/lib llvm/; ln -sf /usr/lib/llvm-22/bin/{lld,clang-offload-bundler} llvm/bin/; \
                  rm -f llvm/bin/clang++; cp /usr/lib/llvm-22/bin/clang llvm/bin/clang++";
    sandbox.shell(script).ok();
    "llvm/bin/clang++".to_owned()
}

pub fn register(suite: &mut Suite) {
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, &[needs, &["clang22"]].concat(), move |sandbox| test(sandbox.write("k.hip", KERNEL)));
    };
    add("a file that asm includes", &[], included_by_asm);
    add("a pragma or a flag that hid a back end's warning", &[], hidden_warning);
    add("a system header that is saved meanwhile", &[], saved_meanwhile);
    add("a folder's link that is turned between two runs", &[], turned_link);
    add("a file that a flag names, whatever is in its path", &[], named_by_a_flag);
    add("a link's archives, linker and variables", &[], link_inputs);
    add("a compiler whose halves differ from its whole", &["gcc"], uncuttable_compiler);
    add("the plain driver runs what splitcc cannot stand in for", &["bear"], left_to_the_driver);
    add("files on the side are written", &["hipcc5"], side_files);
    add("an error shows at once, and a signal ends a blocked splitcc", &[], messages_in_time);
    add("a killed job is not run three times", &["gcc"], killed_job);
    add("the old object fares as it does with the driver", &[], old_object);
    add("a held lock or a file-size limit costs nothing", &[], locks_and_limits);
    add("what leaves the device code alone is a hit", &[], needless_misses);
    add("checkouts are alike where the driver's are", &[], checkouts);
    add("a job that cannot be cut runs whole on a miss", &["gcc"], uncut_job);
    for driver in ["hipcc5", "hipcc7", "clang22"] {
        suite.add(
            format!("several sources and a link in one command [{driver}]"),
            &[driver, "hip6"],
            move |sandbox| one_step(sandbox, driver),
        );
    }
}

fn included_by_asm(sandbox: &Sandbox) {
    sandbox.write("k.hip", r#"__global__ void k(int* p) { int v; asm(".INCLUDE \"body.s\"\n v_mov_b32 %0, VALUE" : "=v"(v)); *p = v; }"#);
    for flags in ["", "-ffast-math", "--offload-new-driver"] {
        for value in [11, 22] {
            assert_same(sandbox.write("body.s", format!(".set VALUE, {value}\n")), &compile(flags), &["k.o"]);
            assert_device(sandbox, "^its asm includes a file$");
        }
    }
}

fn hidden_warning(sandbox: &Sandbox) {
    let pragma = "#pragma clang diagnostic ignored \"-Wpass-failed\"\n";
    sandbox.write("k.hip", format!("#include <quiet.h>\n{UNROLLED}"));
    // A release command, since the split would hide the warning.
    for mode in ["-Ih", "-Ih -ffast-math", "-isystem h -ffast-math", "-Ih -fgpu-rdc"]
        .map(|mode| format!("{mode} -O2 -DNDEBUG"))
    {
        for (header, flags) in [
            (pragma, "-Werror"),
            ("", "-Werror"),
            ("", "-Wno-pass-failed"),
            ("", ""),
            (pragma, ""),
            ("", "-w"),
        ] {
            assert_same(sandbox.write("h/quiet.h", header), &compile(&format!("{mode} {flags}")), &["k.o"]);
        }
    }
    sandbox.run(&compile("-Ih -Werror -O2 -DNDEBUG")).exits(1);

    // With the flag too, it does not matter what the pragma covers, unless it turns the warning on.
    sandbox.run("splitcc cache --clear").ok();
    let turned_on = pragma.replace("ignored", "warning");
    for (header, flag, wanted) in [
        (pragma, "", "its back end has a message"),
        (pragma, "", "its back end has a message"),
        (pragma, "-Wno-pass-failed", "the unit id"),
        (pragma, "-Wno-pass-failed", "^reused"),
        (&turned_on, "-Wno-pass-failed", "its back end has a message"),
    ] {
        sandbox.write("h/quiet.h", header).write("k.hip", sandbox.read("k.hip") + "// More.\n");
        assert_same(sandbox, &compile(&format!("-Ih -O2 -DNDEBUG {flag}")), &["k.o"]);
        assert_device(sandbox, wanted);
    }
}

/// The header is saved as the first front end reaches a warning, so the whole job reads other text.
fn saved_meanwhile(sandbox: &Sandbox) {
    let slow = SLOW.replace("90000000", "100000");
    sandbox.write(
        "k.hip",
        format!("#include <v.h>\n#warning now\n{slow}__global__ void k(int* p) {{ *p = V; }}\n"),
    );
    let line = compile("-isystem sys -ffast-math -fconstexpr-steps=99999999 -mllvm -inline-threshold=7");
    sandbox.write("sys/v.h", "#define V 1111\n");
    sandbox.shell(&format!("{FAST} {line} 2>&1 | {{ read -r; echo '#define V 2222' >sys/v.h; cat; }}")).ok();
    assert_device(sandbox, "saved while it was being compiled");
    assert_same(sandbox.write("sys/v.h", "#define V 1111\n"), &line, &["k.o"]);
}

/// No file changes here. The link is turned as the first front end reaches a warning.
fn turned_link(sandbox: &Sandbox) {
    let slow = SLOW.replace("90000000", "100000");
    sandbox.write("one/v.h", "#define V 1111\n").write("two/v.h", "#define V 2222\n").link("sys", "one");
    sandbox.write(
        "k.hip",
        format!("#include <v.h>\n#warning now\n{slow}__global__ void k(int* p) {{ *p = V; }}\n"),
    );
    let line = compile("-isystem sys -ffast-math -fconstexpr-steps=99999999");
    sandbox.shell(&format!("{FAST} {line} 2>&1 | {{ read -r; ln -sfn two sys; cat; }}")).ok();
    assert_device(sandbox, "saved while it was being compiled");
    for folder in ["two", "one"] {
        sandbox.run("ln -sfn").args([folder, "sys"]).ok();
        assert_same(sandbox, &line, &["k.o"]);
    }
}

fn named_by_a_flag(sandbox: &Sandbox) {
    sandbox.write("k.hip", "extern \"C\" __global__ void k(int* p) { *p = 1; }\nextern \"C\" __global__ void other(int* p) { *p = 2; }\n");
    let line = compile("-mllvm -forceattrs-csv-path=a=b,c/list.csv");
    for (list, wanted) in
        [("k,optsize\n", "not been built"), ("k,optsize\n", "^reused"), ("k,noinline\n", "list.csv changed")]
    {
        assert_same(sandbox.write("a=b,c/list.csv", list), &line, &["k.o"]);
        assert_device(sandbox, wanted);
    }
    for _ in 0..2 {
        sandbox
            .shell(&format!(
                "rm -f times.txt; {FAST} {}; test -e times.txt",
                compile("-Xarch_device -mllvm=-time-passes -Xarch_device -mllvm=-info-output-file=times.txt")
            ))
            .ok();
    }
}

fn link_inputs(sandbox: &Sandbox) {
    let build = |value: u32| {
        sandbox.write("k.hip", "__device__ int f();\n__global__ void k(int* p) { *p = f(); }\n");
        sandbox.write("f.hip", format!("__device__ int f() {{ return {value}; }}\n"));
        let device_only = format!(
            "{} -O2 -fgpu-rdc --cuda-device-only --no-gpu-bundle-output -emit-llvm -c f.hip -o f.bc",
            clang()
        );
        sandbox
            .shell(&format!(
                "{}; {device_only}; rm -f thin.a; ar rcsT thin.a f.bc",
                compile("-fgpu-rdc -fPIC")
            ))
            .ok();
    };
    let same_device_code = |start: &str, line: &str| {
        let code = |speed: &str| {
            sandbox
                .shell(&format!("{start} {speed} {line}; objcopy -O binary -j .hip_fatbin k.so fatbin"))
                .ok();
            sandbox.bytes("fatbin")
        };
        assert!(code("") == code(FAST));
    };
    for value in [1111, 2222] {
        build(value);
        same_device_code("", &rdc_link("k.o -Xoffload-linker thin.a"));
        assert_device(sandbox, "thin archive");
    }
    let line = rdc_link("k.o -Xoffload-linker f.bc");
    for (variable, wanted) in [
        ("", "the device code changed|not been built"),
        ("", "^reused"),
        ("LLD_VERSION=mine", "the variable LLD_VERSION changed"),
    ] {
        same_device_code(variable, &line);
        assert_device(sandbox, wanted);
    }
    let line = line.replace(&tools::path("clang22"), &own_llvm(sandbox));
    sandbox.run("rm llvm/bin/lld").ok();
    for level in [0, 2] {
        sandbox.script("llvm/bin/lld", &format!("exec /usr/lib/llvm-22/bin/lld \"$@\" --lto-CGO{level}"));
        same_device_code("", &line);
        assert_device(sandbox, "lld is a script");
    }
}

/// Builds a library that runs `body` in each `-cc1` job, with its arguments as `argc` and `argv`, and
/// `has(word)`. Returns the variable that loads it.
pub fn preload(sandbox: &Sandbox, body: &str) -> String {
    let source = format!(
        "#include <signal.h>\n#include <stdio.h>\n#include <string.h>\n#define has(word) find(argv, word)\n\
         static char** find(char** words, const char* word) {{ for (; *words; words++) if (!strcmp(*words, word)) return words; return 0; }}\n\
         __attribute__((constructor)) static void start(int argc, char** argv) {{ if (has(\"-cc1\")) {{ {body} }} }}\n"
    );
    sandbox.write("preload.c", source).run("gcc -shared -fPIC preload.c -o preload.so").ok();
    format!("LD_PRELOAD={}", sandbox.path("preload.so").display())
}

/// This compiler optimises bitcode less than it does source.
fn uncuttable_compiler(sandbox: &Sandbox) {
    let vendor = preload(sandbox, r#"if (has("ir") && has("-O2")) *has("-O2") = "-O0";"#);
    for wanted in ["not been built", "^reused"] {
        assert_same(sandbox, &format!("{vendor} {}", compile("")), &["k.o"]);
        assert_device(sandbox, wanted);
    }
}

fn killed_job(sandbox: &Sandbox) {
    sandbox.run(&format!("{FAST} {}", compile(""))).ok();
    let killer = preload(
        sandbox,
        r#"if (has("-fcuda-is-device") && has("-emit-obj") && !strstr(argv[argc - 1], "sample")) {
             FILE* log = fopen("runs", "a"); fputs("x", log); fclose(log); raise(SIGKILL); }"#,
    );
    let outcome = sandbox.run(&format!("{killer} {FAST} {}", compile("-fno-crash-diagnostics"))).outcome();
    assert_matches(&outcome.stderr, "Killed");
    assert_eq!((outcome.status.success(), sandbox.read("runs").as_str()), (false, "xx"));
}

fn left_to_the_driver(sandbox: &Sandbox) {
    sandbox.script("site/clang++", "clang++-22 \"$@\" && touch stamp");
    let through_script = format!("{FAST} {}", compile("").replace(&tools::path("clang22"), "site/clang++"));
    sandbox.shell(&format!("{through_script}; rm stamp")).ok();
    assert_plain(sandbox, "site/clang\\+\\+ is a script");
    sandbox.write("splitcc.toml", "compilers.'clang++'.driver = 'clang'").run(&through_script).ok();
    assert_device(sandbox, "not been built");

    for source in ["/dev/stdin <k.hip", "<(cat k.hip)", "- <k.hip"] {
        sandbox.shell(&format!("{FAST} splitcc {} -x hip -o k.o -c {source}", clang())).ok();
        assert_plain(sandbox, "read only once");
    }
    sandbox.write("my.cfg", "# A comment.\r\n@more.cfg\r\n").write("more.cfg", "-MJ k.json\n");
    for (start, flags) in
        [("", "-MJ k.json"), ("", "--config=./my.cfg"), ("CCC_OVERRIDE_OPTIONS='#+-MJk.json'", "")]
    {
        sandbox.shell(&format!("{start} {FAST} {}; rm k.json", compile(flags))).ok();
        assert_plain(sandbox, "the driver acts on -MJ");
    }
    sandbox
        .shell(&format!("CC_PRINT_OPTIONS=1 CC_PRINT_OPTIONS_FILE=log {FAST} {}; test -s log", compile("")))
        .ok();
    sandbox.run(&format!("{FAST} bear -- {}", compile(""))).ok();
    assert_plain(sandbox, "Bear");
}

fn side_files(sandbox: &Sandbox) {
    // clang 15 puts the trace beside the object, and names it in no flag.
    for (driver, flags, file) in [
        ("hipcc5", "-ftime-trace", "k.json"),
        ("clang22", "-ftime-trace", "k.json"),
        ("clang22", "-gsplit-dwarf", "k.dwo"),
    ] {
        for _ in 0..2 {
            let line = format!(
                "splitcc --fast {} -g --offload-arch=gfx90a -nogpuinc -nogpulib {flags} -c k.hip -o k.o",
                tools::tiny(driver)
            );
            sandbox.shell(&format!("{line}; test -s {file}; rm {file}")).ok();
        }
    }
}

fn messages_in_time(sandbox: &Sandbox) {
    sandbox.write("empty.h", "").write("k.hip", format!("#include \"empty.h\"\n#error seen at once\n{SLOW}"));
    for speed in ["--incremental --jobs 2", "--fast"] {
        let line = compile("-fconstexpr-steps=999999999").replacen("splitcc", &format!("splitcc {speed}"), 1);
        let mut child = sandbox.run(&line).stderr(Stdio::piped()).spawn().unwrap();
        let mut first = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(child.stderr.as_mut().unwrap()), &mut first)
            .unwrap();
        assert_matches(&first, "^k.hip:2:2: error: seen at once");
        sandbox.shell(&format!("kill {}", child.id())).ok();
        assert_eq!(child.wait().unwrap().signal(), Some(15));
    }

    // Nobody reads these warnings, so the pipe fills.
    sandbox.write("k.hip", "#warning a long enough line to fill a pipe\n".repeat(5000));
    let mut child = sandbox.run(&format!("{FAST} {}", compile(""))).stderr(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0]).unwrap();
    std::thread::sleep(Duration::from_secs(1));
    sandbox.shell(&format!("kill {}", child.id())).ok();
    assert!((0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        child.try_wait().unwrap().is_some()
    }));
    assert_eq!(
        (child.wait().unwrap().signal(), sandbox.run("ls -A tmp").ok().stdout.as_str()),
        (Some(15), "")
    );
}

fn old_object(sandbox: &Sandbox) {
    let sources = [
        "#ifdef __HIP_DEVICE_COMPILE__\n#error\n#endif\n",
        "#ifndef __HIP_DEVICE_COMPILE__\n#error\n#endif\n",
        "",
        "",
    ];
    for flags in ["", "-fgpu-rdc", "--cuda-device-only --no-gpu-bundle-output -fgpu-rdc"] {
        for source in sources {
            sandbox.write("k.hip", format!("{source}{KERNEL}"));
            let after = |speed: &str| {
                let start = "rm -f k.o other; echo old >k.o; ln k.o other";
                sandbox
                    .shell(&format!(
                        "{start}; {speed} {} 2>/dev/null || true; md5sum k.o other || true",
                        compile(flags)
                    ))
                    .ok()
                    .stdout
            };
            assert_eq!(after(FAST), after(""), "{flags} {source}");
        }
    }
}

fn locks_and_limits(sandbox: &Sandbox) {
    let line = format!("{FAST} {}", compile(""));
    sandbox.run(&line).quiet();
    let files = sandbox.run("find .cache -type f").ok().stdout;
    let _locks: Vec<_> = files
        .lines()
        .map(|name| std::fs::File::open(sandbox.path(name)).unwrap())
        .inspect(|file| file.lock().unwrap())
        .collect();
    let start = Instant::now();
    sandbox.write("k.hip", KERNEL.replace('1', "2")).run(&line).quiet();
    sandbox.run(&line).quiet();
    assert!(start.elapsed() < Duration::from_secs(5));
    assert_device(sandbox, "^reused");
}

fn needless_misses(sandbox: &Sandbox) {
    // The driver makes a unit's id from its flags, and the code holds it.
    let line = |flags: &str| format!("{FAST} {}", compile(flags));
    for mode in ["", "-ffast-math", "--offload-new-driver", "-fgpu-rdc"] {
        sandbox.run(&line(&format!("{mode} -cuid=fixed"))).ok();
        for extra in ["-DUNUSED=1", "-Iunused", "-Wall -Wextra", "-Xarch_host -fstack-protector-strong"] {
            sandbox.run(&line(&format!("{mode} -cuid=fixed {extra}"))).ok();
            // A job that ran whole has been silent only under its own warnings.
            let is_unproven = mode == "-ffast-math" && extra != "-DUNUSED=1" && extra != "-Iunused";
            let wanted = if is_unproven { "other warnings are on" } else { "reused" };
            assert_eq!(steps(sandbox, "device"), [wanted], "{mode} {extra}");
        }
    }
    for wanted in ["changed|flag", "^reused"] {
        sandbox.run(&line("").replace(&tools::path("clang22"), &own_llvm(sandbox))).ok();
        assert_device(sandbox, wanted);
    }
    // Two objects from one source link into one program, even if they were built under one name.
    sandbox.write("k.hip", "static __global__ void k(int* p) { *p = 1; }\nvoid* NAME = (void*)k;\n");
    sandbox
        .shell(&format!("for name in a b; do {}; mv k.o $name.o; done", line("-fgpu-rdc -fPIC -DNAME=$name")))
        .ok();
    sandbox.run(&rdc_link("a.o b.o")).ok();
}

fn checkouts(sandbox: &Sandbox) {
    sandbox
        .write("k.hip", format!("#include \"h.h\"\n{KERNEL}"))
        .write("h.h", "int host(int a) { return a; }\n");
    for (flags, are_alike, wanted) in [
        ("-ffile-compilation-dir=. -c k.hip", true, "^reused"),
        ("-ffile-prefix-map=$PWD=. -cuid=fixed -c $PWD/k.hip", true, "^reused"),
        ("-ffile-prefix-map=$PWD=. -c $PWD/k.hip", false, "the unit id|flag"),
        ("-c k.hip", false, "changed|flag"),
    ] {
        let build = format!("splitcc --fast {} {flags} -o k.o", clang());
        sandbox
            .shell(&format!(
                "for copy in one two; do mkdir -p $copy; cp k.hip h.h $copy; (cd $copy; {build}); done"
            ))
            .ok();
        assert_device(sandbox, wanted);
        assert_eq!(sandbox.bytes("one/k.o") == sandbox.bytes("two/k.o"), are_alike, "{flags}");
    }
}

/// The front end always runs first. Under fast-math, the whole job then reads the source again.
fn uncut_job(sandbox: &Sandbox) {
    let counter = preload(
        sandbox,
        r#"if (has("-fcuda-is-device")) { FILE* log = fopen("runs", "a"); fputs("x", log); fclose(log); }"#,
    );
    for (runs, wanted) in [("xx", "not been built"), ("x", "^reused")] {
        sandbox.write("runs", "").run(&format!("{counter} {FAST} {}", compile("-ffast-math"))).ok();
        assert_eq!(sandbox.read("runs"), runs);
        assert_device(sandbox, wanted);
    }
}

fn one_step(sandbox: &Sandbox, driver: &'static str) {
    let main = |status: &str| {
        format!("#include <hip/hip_runtime.h>\n{KERNEL}int other();\nint main() {{ return {status}; }}\n")
    };
    sandbox.write(
        "b.hip",
        "#include <hip/hip_runtime.h>\n__global__ void b(int* p) { *p = 2; }\nint other() { return 40; }\n",
    );
    let libraries =
        if driver == "hipcc5" { String::new() } else { format!("{} -lamdhip64", tools::hip6_link_flags()) };
    let line = format!("{} -g --offload-arch=gfx1030 k.hip b.hip {libraries} -o app", tools::hip(driver).0);
    for (status, wanted) in
        [(1, "^it has not been built before\nit has not been built before$"), (2, "^reused\nreused$")]
    {
        sandbox
            .write("k.hip", main(&format!("other() + {status}")))
            .run(&format!("splitcc --fast {line}"))
            .quiet();
        assert_device(sandbox, wanted);
        sandbox.run("./app").exits(40 + status);
    }
    // The linker's own lines name temporary files.
    for status in ["undeclared", "[] { int missing(); return missing(); }()"] {
        let ending = |speed: &str| {
            let outcome = sandbox
                .write("app", "old")
                .write("k.hip", main(status))
                .run(&format!("splitcc {speed} {line}"))
                .exits(1);
            (outcome.stdout, outcome.stderr.lines().last().map(str::to_owned), sandbox.path("app").exists())
        };
        assert_eq!(ending("--fast"), ending(""));
        assert!(sandbox.run("splitcc why --json").ok().json()[0]["plain"].is_null());
    }
}
