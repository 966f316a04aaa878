//! Unmodified CMake projects with `splitcc.cmake`, and rebuilds after a policy edit.

use std::time::{Duration, SystemTime};

use crate::Suite;
use crate::adopt::examples::{hip_language, targets_in};
use crate::rewrite::caches::{WITNESS, assert_host};
use crate::support::{Outcome, Run, Sandbox, assert_matches, tools};

const MAIN: &str =
    "#include <hip/hip_runtime.h>\n__global__ void k(int* p) { *p = __syncthreads_or(*p); }\nint main() {}\n";
const HOST_WITNESS: &str = "#ifdef __OPTIMIZE__\nconst char* c_host = \"host is optimised\";\n#else\nconst char* c_host = \"host is at O0\";\n#endif\n";
const DEBUG: &str =
    "-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG='-g -O2' -DCMAKE_CXX_FLAGS_DEBUG='-g -O2'";

/// A source folder, and a build folder outside it. Both names need quoting.
struct Project<'a> {
    sandbox: &'a Sandbox,
    cmake: String,
}

const SOURCE: &str = "my source";
const BUILD: &str = "out/build dir";

impl<'a> Project<'a> {
    fn new(sandbox: &'a Sandbox, cmake: &str, languages: &str, body: &str) -> Self {
        let project = Self { sandbox, cmake: tools::path(cmake) };
        project.write(
            "CMakeLists.txt",
            &format!("cmake_minimum_required(VERSION 3.25)\nproject(p {languages})\n{body}\n"),
        );
        project.write("main.cpp", &format!("{MAIN}{WITNESS}"));
        project.write("lib/plain.c", HOST_WITNESS);
        project.write("lib/CMakeLists.txt", "add_library(plain STATIC plain.c)");
        sandbox.run("splitcc setup module").ok();
        project
    }

    /// Waits first, so that the file is newer than what was built on any file system.
    fn write(&self, name: &str, text: &str) {
        std::thread::sleep(Duration::from_millis(20));
        self.sandbox.write(&format!("{SOURCE}/{name}"), text);
    }

    fn configure(&self, flags: &str) -> Outcome {
        let module = format!(
            "-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES={}",
            self.sandbox.path("module/splitcc.cmake").display()
        );
        self.configure_plainly(&format!("{module} {flags}"))
    }

    fn configure_plainly(&self, flags: &str) -> Outcome {
        self.sandbox.run(&format!("{} -S \"{SOURCE}\" -B '{BUILD}' {flags}", self.cmake)).ok()
    }

    fn build(&self, variables: &str, flags: &str) -> Outcome {
        let outcome = self.sandbox.run(&format!("{variables} {} --build '{BUILD}' {flags}", self.cmake)).ok();
        // A build may configure again, and the module then prints its one line.
        let printed = outcome.stdout.replace("-- splitcc: this folder builds with", "") + &outcome.stderr;
        assert!(!printed.contains("splitcc: "), "{outcome:?}");
        outcome
    }

    fn targets(&self, file: &str) -> String {
        targets_in(self.sandbox, &format!("'{BUILD}/{file}'"))
    }

    #[track_caller]
    fn assert_host(&self, file: &str, wanted: &str) {
        assert_host(self.sandbox, &format!("{BUILD}/{file}"), wanted);
    }

    #[track_caller]
    fn assert_settled(&self, file: &str) {
        let modified =
            || -> SystemTime { self.sandbox.path(BUILD).join(file).metadata().unwrap().modified().unwrap() };
        let before = modified();
        assert!(!self.build("", "").stdout.contains("Building"));
        assert_eq!(modified(), before);
    }
}

const HIP_LANGUAGE: &str =
    "add_executable(app main.cpp)\nset_source_files_properties(main.cpp PROPERTIES LANGUAGE HIP)\n";

pub fn register(suite: &mut Suite) {
    for (first, cmake) in ["cmake3", "cmake4"].into_iter().enumerate() {
        // Each test runs on both releases and both generators, but not on all four pairs of them.
        let mut generators =
            [("ninja", "-GNinja"), ("make", "-G'Unix Makefiles'")].into_iter().cycle().skip(first);
        let mut add = |name: &str, needs: &str, test: fn(&Sandbox, &str, &str)| {
            let (tool, generator) = generators.next().unwrap();
            suite.add(format!("{name} [{cmake}, {tool}]"), &[cmake, tool, needs], move |sandbox| {
                test(sandbox, cmake, generator)
            });
        };
        add("LANGUAGE HIP with rdc", "hip6", hip_language_with_rdc);
        add("hip::device, cross-built", "hip6", hip_device);
        add("CXX=hipcc, and the launcher alone rebuilds on a policy edit", "hipcc5", launcher_rebuilds);
        add("the module rebuilds GCC's files on a policy edit", "gcc", module_rebuilds);
        add("a policy edit rebuilds what it changes, and nothing else", "clang19", only_what_changes);
        add("audit sees whether a build runs splitcc", "gcc", audited);
        add("splitcc goes ahead of other launchers", "ccache", other_launchers);
        suite.add(
            format!("a multi-config build has its build type [{cmake}]"),
            &[cmake, "ninja", "hip6"],
            move |sandbox| multi_config(sandbox, cmake),
        );
        suite.add(
            format!("only the user's targets are forwarded [{cmake}]"),
            &[cmake, "hip6"],
            move |sandbox| forwarding(sandbox, cmake),
        );
    }
    suite.add("a Release build with its own chips is identical", &["cmake3", "ninja", "hip6"], own_chips);
    suite.add("a folder's name may hold brackets", &["cmake3", "ninja", "gcc"], brackets);
    for (release, stored) in [
        ("b1b2ac0", include_str!("../../stored/1/splitcc.cmake")),
        ("9dc6f9b", include_str!("../../stored/1-9dc6f9b/splitcc.cmake")),
    ] {
        let name = format!("a module of format 1 still works, and can be upgraded [{release}]");
        suite.add(name, &["cmake3", "make", "gcc"], |sandbox| stored_module(sandbox, stored));
    }
    suite.add(
        "under run, a project's own launcher and its HIP link are reached",
        &["cmake3", "ninja", "hip6", "ccache"],
        under_run,
    );
    suite.add("C++ modules follow a policy edit", &["cmake4", "ninja", "clang19"], cxx_modules);
    suite.add("splitcc's own path stays text", &["cmake3", "gcc"], odd_path);
    suite.add("a bad target stops the configure", &["cmake3", "gcc"], |sandbox| {
        let project = Project::new(sandbox, "cmake3", "C", "add_subdirectory(lib)");
        for not_for_splitcc in ["", "'-DCMAKE_HIP_ARCHITECTURES=80;86'", "-DGPU_TARGETS=gfx110X-all"] {
            project.configure(not_for_splitcc);
            project.build("", "");
        }
        assert_matches(
            &sandbox.run(&format!("cmake '{BUILD}' -DSPLITCC_ARCH=gxf942")).exits(1).stderr,
            "gxf942.*gfx942",
        );
    });
}

/// The link, whose launcher variable CMake ignores, must get the same targets as the compile.
fn hip_language_with_rdc(sandbox: &Sandbox, cmake: &str, generator: &str) {
    let rdc = "target_compile_options(app PRIVATE -fgpu-rdc)\ntarget_link_options(app PRIVATE -fgpu-rdc)";
    let project =
        Project::new(sandbox, cmake, "C HIP", &format!("{HIP_LANGUAGE}{rdc}\nadd_subdirectory(lib)"));
    project.write("splitcc.toml", "arch.targets = 'gfx1100'\nwarnings.target-conflict = 'allow'");
    project.configure(&format!(
        "{generator} {DEBUG} {} -DCMAKE_HIP_ARCHITECTURES=gfx90a -DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        hip_language()
    ));
    project.build("", "");
    assert_eq!(project.targets("app"), "gfx1100");
    project.assert_host("app", "at O0");
    project.assert_host("lib/libplain.a", "at O0");
    project.assert_settled("app");
    let audit = sandbox.run(&format!("splitcc audit --strict '{BUILD}'")).ok();
    assert_matches(&audit.stdout, "targets +gfx90a +-> gfx1100");
}

fn hip_device(sandbox: &Sandbox, cmake: &str, generator: &str) {
    let body = "find_package(hip REQUIRED)\nadd_executable(app main.cpp)\ntarget_link_libraries(app PRIVATE hip::device)";
    let project = Project::new(sandbox, cmake, "CXX", body);
    let prefix = format!(
        "-DCMAKE_PREFIX_PATH={}/hip6 '-DCMAKE_CXX_FLAGS={}'",
        tools::root(),
        tools::hip6_compile_flags()
    );
    let compiler = format!(
        "-DCMAKE_CXX_COMPILER={} '-DCMAKE_EXE_LINKER_FLAGS={}'",
        tools::path("clang22"),
        tools::hip6_link_flags()
    );
    let outcome = project.configure(&format!(
        "{generator} {DEBUG} {prefix} {compiler} '-DCMAKE_HIP_ARCHITECTURES=gfx942;gfx1100'"
    ));
    assert!(!outcome.stderr.contains("CMAKE_HIP_ARCHITECTURES"), "{outcome:?}");
    project.build("", "");
    assert_eq!(project.targets("app"), "gfx1100 gfx942");
    project.assert_host("app", "at O0");
}

fn launcher_rebuilds(sandbox: &Sandbox, cmake: &str, generator: &str) {
    let project = Project::new(sandbox, cmake, "CXX", "add_library(app STATIC main.cpp)");
    sandbox.write("splitcc.toml", "arch.targets = 'gfx1030'");
    project.configure_plainly(&format!(
        "{generator} {DEBUG} -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_COMPILER_LAUNCHER=splitcc"
    ));
    project.build("", "");
    assert_eq!(project.targets("libapp.a"), "gfx1030");
    project.assert_host("libapp.a", "at O0");
    project.assert_settled("libapp.a");
    project.write("../splitcc.toml", "arch.targets = 'gfx90a'");
    project.build("", "");
    assert_eq!(project.targets("libapp.a"), "gfx90a");
    project.assert_settled("libapp.a");
}

fn module_rebuilds(sandbox: &Sandbox, cmake: &str, generator: &str) {
    let module = sandbox.path("module/splitcc.cmake");
    let project =
        Project::new(sandbox, cmake, "C", &format!("add_subdirectory(lib)\ninclude({})", module.display()));
    project.configure_plainly(&format!("{generator} {DEBUG}"));
    for (policy, host) in
        [(None, "at O0"), (Some("profiles.debug.host.opt = 1"), "optimised"), (Some(""), "at O0")]
    {
        policy.into_iter().for_each(|text| project.write("splitcc.toml", text));
        project.build("", "");
        project.assert_host("lib/libplain.a", host);
        project.assert_settled("lib/libplain.a");
    }
}

fn other_launchers(sandbox: &Sandbox, cmake: &str, generator: &str) {
    sandbox.script(
        "bin/logger",
        &format!("echo \"$@\" >>{}; shift; exec \"$@\"", sandbox.path("log").display()),
    );
    let body = "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)\nadd_subdirectory(lib)\n\
                add_library(logged STATIC lib/plain.c)\n\
                set_target_properties(logged PROPERTIES RULE_LAUNCH_COMPILE \"\" C_COMPILER_LAUNCHER \"logger;first\")";
    let project = Project::new(sandbox, cmake, "C", body);
    project.configure(&format!("{generator} {DEBUG}"));
    assert_matches(&project.build("", "--verbose").stdout, "splitcc .* ccache /usr/bin/cc");
    project.assert_host("lib/libplain.a", "at O0");
    assert_matches(&sandbox.read("log"), "^first /usr/bin/cc .* -O0\n$");
}

/// The configurations' flags are swapped, so only the build type can pick the right profile.
fn multi_config(sandbox: &Sandbox, cmake: &str) {
    let rdc = "target_compile_options(app PRIVATE -fgpu-rdc)\ntarget_link_options(app PRIVATE -fgpu-rdc)";
    let project = Project::new(sandbox, cmake, "HIP", &format!("{HIP_LANGUAGE}{rdc}"));
    let flags = "-DCMAKE_HIP_FLAGS_DEBUG=-O3 '-DCMAKE_HIP_FLAGS_RELEASE=-O1 -g' -DGPU_TARGETS=gfx1100";
    project.configure(&format!("'-GNinja Multi-Config' {flags} {}", hip_language()));
    for (config, host, link) in [("Debug", "at O0", "-O2"), ("Release", "optimised", "-O1")] {
        let log = sandbox
            .run(&format!("SPLITCC_VERBOSE=1 {} --build '{BUILD}' --config {config}", project.cmake))
            .ok()
            .stdout;
        project.assert_host(&format!("{config}/app"), host);
        assert_eq!(project.targets(&format!("{config}/app")), "gfx1100");
        let link_line =
            log.lines().find(|line| line.starts_with("splitcc: ") && line.contains("--hip-link")).unwrap();
        assert_eq!(link_line.split(' ').filter(|word| word.starts_with("-O")).collect::<Vec<_>>(), [link]);
    }
}

fn forwarding(sandbox: &Sandbox, cmake: &str) {
    let default = "set(GPU_TARGETS gfx900 CACHE STRING \"The project's own default\")";
    let project = Project::new(sandbox, cmake, "HIP", &format!("{default}\n{HIP_LANGUAGE}"));
    let forwarded = || {
        let options = sandbox.read(&format!("{BUILD}/CMakeFiles/splitcc/options.txt"));
        options.lines().find_map(|line| line.strip_prefix("--asked-arch=")).unwrap_or_default().to_owned()
    };
    // CMake's default, and the project's, are in the cache by the second configure.
    for _ in 0..2 {
        project.configure(&format!("{DEBUG} {}", hip_language()));
        assert_eq!(forwarded(), "");
    }
    for flags in ["'-DGPU_TARGETS=gfx1100, GFX942'", "", "-DAMDGPU_TARGETS=gfx942,gfx1100"] {
        assert!(!project.configure(flags).stderr.contains("disagree"));
        assert_eq!(forwarded(), "gfx1100,gfx942");
    }
    let outcome = project.configure("-DCMAKE_HIP_ARCHITECTURES=gfx906");
    assert_matches(&outcome.stderr, r"CMAKE_HIP_ARCHITECTURES\s+\(gfx906\)\s+and\s+GPU_TARGETS.*disagree");
    assert_eq!(forwarded(), "gfx906");
    project.build("SPLITCC_ARCH=gfx1030", "");
    assert_eq!(project.targets("app"), "gfx1030");

    // A preset gives its variables a type, and the project's own default must not count against it.
    let both = "-DCMAKE_HIP_ARCHITECTURES:STRING=gfx90a -DAMDGPU_TARGETS:STRING=gfx908";
    let outcome = project.configure(&format!("--fresh {both} {}", hip_language()));
    assert_eq!(outcome.stderr.matches("disagree").count(), 1);
    assert_eq!(forwarded(), "gfx90a");
}

fn odd_path(sandbox: &Sandbox) {
    let project = Project::new(sandbox, "cmake3", "C", "add_subdirectory(lib)");
    let folder = sandbox.path("a;b ${HOME} $<0:x> \"]=]\\");
    sandbox.command("mkdir").arg(&folder).ok();
    sandbox.command("cp").arg(crate::support::SPLITCC).arg(&folder).ok();
    sandbox.command(folder.join("splitcc")).args(["setup", "module"]).ok();
    project.configure(DEBUG);
    project.build("", "");
    project.assert_host("lib/libplain.a", "at O0");
}

const MANY_KINDS: &str = "add_library(one STATIC one.c)\n\
    add_library(unity STATIC two.c)\nset_target_properties(unity PROPERTIES UNITY_BUILD ON)\n\
    add_library(chosen STATIC $<$<CONFIG:Debug>:two.c>)\n\
    add_library(shared INTERFACE)\ntarget_sources(shared INTERFACE ${CMAKE_SOURCE_DIR}/two.c)\n\
    add_library(user STATIC)\ntarget_link_libraries(user shared)\n\
    add_library(header STATIC two.c)\ntarget_precompile_headers(header PRIVATE <stdio.h>)";

fn only_what_changes(sandbox: &Sandbox, cmake: &str, generator: &str) {
    let project = Project::new(sandbox, cmake, "C", MANY_KINDS);
    project.write("one.c", HOST_WITNESS);
    project.write("two.c", HOST_WITNESS);
    project.configure(&format!("{generator} {DEBUG} -DCMAKE_C_COMPILER=clang-19"));
    project.build("", "");
    let rebuilt = |policy: &str| {
        project.write("splitcc.toml", policy);
        project.build("", "").stdout.matches("Building C object").count()
    };
    assert_eq!(rebuilt("# A comment."), 0);
    assert_eq!(rebuilt("[[profiles.debug.overrides]]\nsources = 'one.c'\nhost.opt = 1"), 1);
    project.assert_host("libone.a", "optimised");
    assert_eq!(rebuilt("profiles.debug.host.opt = 1"), 5);
    let all = ["one", "unity", "chosen", "user", "header"].map(|name| format!("lib{name}.a"));
    all.iter().for_each(|library| project.assert_host(library, "optimised"));

    project.configure("-DSPLITCC_PROFILE=unoptimized");
    project.build("", "");
    all.iter().for_each(|library| project.assert_host(library, "at O0"));
    project.assert_settled("libheader.a");
}

fn audited(sandbox: &Sandbox, cmake: &str, generator: &str) {
    let project = Project::new(sandbox, cmake, "C", "add_subdirectory(lib)");
    let runs = || sandbox.run(&format!("splitcc audit --json '{BUILD}'")).ok().json()["runs_splitcc"].clone();
    project.configure(&format!("{generator} {DEBUG} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"));
    assert_eq!(runs(), true);
    // The module's files stay behind in the folder.
    project.configure_plainly("-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES=");
    assert_eq!(runs(), false);
    project.configure_plainly(
        "'-DCMAKE_C_COMPILER_LAUNCHER=splitcc;--profile=release' -DCMAKE_C_CLANG_TIDY=true",
    );
    assert_eq!(runs(), true);
    assert_eq!(
        sandbox.run(&format!("splitcc explain --json -p '{BUILD}' plain.c")).ok().json()["profile"],
        "release"
    );
}

fn own_chips(sandbox: &Sandbox) {
    let body = "add_library(all_chips OBJECT k.hip)\nadd_library(one_chip OBJECT k.hip)\n\
                set_target_properties(one_chip PROPERTIES HIP_ARCHITECTURES gfx942)";
    let project = Project::new(sandbox, "cmake3", "HIP", body);
    project.write("k.hip", MAIN);
    let flags = format!(
        "-GNinja -DCMAKE_BUILD_TYPE=Release {} '-DCMAKE_HIP_ARCHITECTURES=gfx1100;gfx942'",
        hip_language()
    );
    let objects = ["all_chips", "one_chip"].map(|target| format!("CMakeFiles/{target}.dir/k.hip.o"));
    let built = || {
        assert_eq!(project.build("", "").stdout.matches("Building").count(), 2);
        objects.each_ref().map(|object| sandbox.bytes(&format!("{BUILD}/{object}")))
    };
    project.configure_plainly(&flags);
    let alone = built();
    sandbox.run("rm -r out").ok();
    project.configure(&flags);
    assert!(built() == alone);
    assert_eq!(objects.each_ref().map(|object| project.targets(object)), ["gfx1100 gfx942", "gfx942"]);

    project.configure("-DCMAKE_HIP_ARCHITECTURES=gfx1100");
    sandbox.run(&format!("cmake '{BUILD}' -DCMAKE_EXPORT_COMPILE_COMMANDS=ON")).ok();
    assert_matches(
        &sandbox.run(&format!("splitcc audit '{BUILD}'")).exits(1).stdout,
        r"\(gfx942\).*no code for gfx1100.*target-conflict",
    );
}

fn brackets(sandbox: &Sandbox) {
    sandbox.run("splitcc setup module").ok();
    for (index, folder) in ["a[1]", "b[1", "c]%41"].into_iter().enumerate() {
        let top =
            "cmake_minimum_required(VERSION 3.25)\nproject(p C)\nadd_subdirectory(x)\nadd_subdirectory(y)";
        sandbox.write(&format!("{folder}/CMakeLists.txt"), top);
        for name in ["x", "y"] {
            sandbox.write(&format!("{folder}/{name}/CMakeLists.txt"), format!("add_library({name} plain.c)"));
            sandbox.write(&format!("{folder}/{name}/plain.c"), HOST_WITNESS);
        }
        let module = sandbox.path("module/splitcc.cmake");
        let flags = format!(
            "{DEBUG} -DCMAKE_PROJECT_TOP_LEVEL_INCLUDES={} '-DCMAKE_C_COMPILER_LAUNCHER=A=1;nice'",
            module.display()
        );
        sandbox.run(&format!("cmake -GNinja -S {folder} -B out{index} {flags}")).ok();
        for (policy, host) in [("", "at O0"), ("profiles.debug.host.opt = 1", "optimised")] {
            std::thread::sleep(Duration::from_millis(20));
            sandbox
                .write(&format!("{folder}/splitcc.toml"), policy)
                .run(&format!("ninja -C out{index}"))
                .ok();
            assert_host(sandbox, &format!("out{index}/y/liby.a"), host);
        }
    }
}

/// `tests/stored` is never edited: it is what users have. Only the path of their splitcc differs here.
fn stored_module(sandbox: &Sandbox, stored: &str) {
    let project = Project::new(sandbox, "cmake3", "C", "add_subdirectory(lib)");
    let path_line = stored.lines().find(|line| line.starts_with("set(_splitcc_program")).unwrap();
    sandbox.write(
        "module/splitcc.cmake",
        stored.replace(path_line, &format!("set(_splitcc_program {})", crate::support::SPLITCC)),
    );
    project.configure(&format!("{DEBUG} -DGPU_TARGETS=gfx1100"));
    for (policy, host) in [("", "at O0"), ("profiles.debug.host.opt = 1", "optimised")] {
        project.write("splitcc.toml", policy);
        project.build("", "");
        project.assert_host("lib/libplain.a", host);
    }
    sandbox.shell("rm module/splitcc.cmake; splitcc setup module").ok();
    project.write("splitcc.toml", "");
    project.build("", "");
    project.assert_host("lib/libplain.a", "at O0");
}

fn under_run(sandbox: &Sandbox) {
    let own = "set(CMAKE_C_COMPILER_LAUNCHER ccache)\ntarget_compile_options(app PRIVATE -fgpu-rdc)\ntarget_link_options(app PRIVATE -fgpu-rdc)";
    let project =
        Project::new(sandbox, "cmake3", "C HIP", &format!("{HIP_LANGUAGE}{own}\nadd_subdirectory(lib)"));
    let run = "splitcc run --arch gfx1100 -- cmake";
    sandbox.run(&format!("{run} -GNinja -S '{SOURCE}' -B '{BUILD}' {DEBUG} {}", hip_language())).ok();
    assert_eq!(sandbox.run(&format!("{run} --build '{BUILD}'")).ok().stderr, "splitcc: saw 2 compiles\n");
    for _ in 0..2 {
        assert_eq!(project.targets("app"), "gfx1100");
        sandbox.run(&format!("splitcc inspect --require gfx1100 '{BUILD}/app'")).ok();
        project.assert_host("lib/libplain.a", "at O0");
        project.build("", "--clean-first");
    }
    sandbox.run(&format!("splitcc run --arch gfx908 -- cmake '{BUILD}'")).ok();
    project.build("", "");
    assert_eq!(project.targets("app"), "gfx908");
}

fn cxx_modules(sandbox: &Sandbox) {
    let body = "cmake_policy(VERSION 3.28)\nset(CMAKE_CXX_STANDARD 20)\nadd_library(m STATIC user.cpp)\n\
                target_sources(m PUBLIC FILE_SET CXX_MODULES FILES m.cppm)";
    let project = Project::new(sandbox, "cmake4", "CXX", body);
    project.write("m.cppm", &format!("export module m;\n{HOST_WITNESS}"));
    project.write("user.cpp", "import m;\n");
    project.configure(&format!("-GNinja {DEBUG} -DCMAKE_CXX_COMPILER={}", tools::path("clang19")));
    for (policy, host) in [("", "at O0"), ("profiles.debug.host.opt = 1", "optimised")] {
        project.write("splitcc.toml", policy);
        project.build("", "");
        project.assert_host("libm.a", host);
    }
}
