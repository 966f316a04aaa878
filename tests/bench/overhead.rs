//! What splitcc adds in front of a compiler that does nothing.

use crate::support::{Run, Sandbox, tools};
use crate::{Limits, build, peak_memory, race};

const POLICY: &str = r#"# A project's policy.
[profiles.debug]
device = { opt = "2", debug = "lines" }
host.flags = "-fno-omit-frame-pointer"
remove = ["-Werror*"]

[[profiles.debug.overrides]]
sources = ["src/attention/*.hip"]
device = { opt = "g", debug = "full" }

[arch]
targets = ["gfx942", "gfx1100"]
"#;

fn prepare(sandbox: &Sandbox) -> String {
    sandbox.write("nothing.c", "int main(void) { return 0; }\n");
    sandbox.run("gcc -O2 -static nothing.c -o clang++").ok();
    sandbox.write("splitcc.toml", POLICY).script("wrapper", r#"exec "$@" -O2 -Xarch_host -O0"#);
    sandbox.path("clang++").display().to_string()
}

pub fn added_time(sandbox: &Sandbox, limits: &mut Limits) {
    let many: Vec<String> =
        (0..12).map(|index| format!("-DFEATURE_{index}=1 -I/src/project/module{index}/include")).collect();
    let command = format!(
        "{} {} -isystem /opt/rocm/include -g -O0 -std=gnu++17 -fPIC -Wall -Wextra -Werror -Wno-unused -pthread -fno-rtti \
         --offload-arch=gfx906 -fgpu-rdc -MD -MT k.o -MF k.o.d -o k.o -x hip -c src/k.cpp",
        prepare(sandbox),
        many.join(" ")
    );
    assert_eq!(command.split_whitespace().count(), 50);
    assert!(sandbox.dry(&format!("splitcc {command}")).contains("-Xarch_host -O0"));

    let wrappers = [
        ("none", String::new()),
        ("splitcc, cargo build --release", build("PLAIN")),
        ("splitcc, static", build("STATIC")),
        ("sh wrapper", format!("{}/wrapper", sandbox.root.display())),
        ("ccache, disabled", "CCACHE_DISABLE=1 /usr/bin/ccache".to_owned()),
    ];
    let times =
        race(&mut wrappers.each_ref().map(|(_, start)| sandbox.run(&format!("{start} {command}"))), 3000);
    let added: Vec<f64> = times.iter().map(|time| time - times[0]).collect();
    for ((name, _), time) in wrappers.iter().zip(&added).skip(1) {
        println!("  {name}: {time:.2} ms added");
    }
    limits.at_most("release build / ccache", added[1] / added[4], 0.8);
    limits.at_most("static build / ccache", added[2] / added[4], 0.8);
    println!("  peak MB: {:.1}", peak_memory(sandbox, &format!("plain/splitcc {command}")));
}

/// What `splitcc run` adds to each compile. One `run` provides the variables, and the compiles then take turns
/// with and without them.
pub fn under_run(sandbox: &Sandbox, limits: &mut Limits) {
    let nothing = prepare(sandbox);
    // Each hipcc runs a clang that compiles nothing, so that the difference is not lost in a compile's noise.
    // A question of one word still goes to a real clang.
    let main = "int main(int count, char** words) { if (count == 2) execv(CLANG, words); }";
    sandbox.write(
        "nothing.c",
        format!("#include <unistd.h>\n#define CLANG {:?}\n{main}\n", tools::path("clang15")),
    );
    sandbox.run("gcc -O2 -static nothing.c -o clang++").ok();
    for name in ["bin/clang++", "llvm/bin/clang++", "llvm/bin/clang++-15"] {
        sandbox.link(name, &nothing);
    }
    sandbox.write("tally", "");
    let start = format!("HIP_CLANG_PATH={}/llvm/bin", sandbox.root.display());
    let listing = sandbox.run(&format!("{start} plain/splitcc run -- env -0")).ok();
    let variables = listing.words().into_iter().filter_map(|pair| pair.split_once('='));
    for (name, tool) in [
        ("clang++ on PATH", None),
        ("hipcc 7 by its path", Some("hipcc7")),
        ("hipcc 5 by its path", Some("hipcc5")),
    ] {
        if !tool.is_none_or(tools::is_installed) {
            println!("  skipped {name}: it is not installed");
            continue;
        }
        let line = format!(
            "{start} env {} -g --offload-arch=gfx906 -c k.hip",
            tool.map_or("clang++".to_owned(), tools::path)
        );
        let mut commands = [sandbox.run(&line), sandbox.run(&line)];
        commands[1].envs(variables.clone()).env("SPLITCC_RUN_TALLY", sandbox.path("tally"));
        commands.iter_mut().for_each(|command| _ = command.stderr(std::process::Stdio::null()));
        let seen = sandbox.read("tally").lines().count();
        let times = race(&mut commands, 200);
        assert_eq!(sandbox.read("tally").lines().count(), seen + 200);
        limits.at_most(&format!("ms added to {name}"), times[1] - times[0], 5.0);
    }
}

pub fn scaling(sandbox: &Sandbox, limits: &mut Limits) {
    let compiler = prepare(sandbox);
    let sizes = [100, 1_000, 10_000, 100_000];
    let mut commands = sizes.map(|size| {
        let words: String = (4..size).map(|index| format!("-DNAME_{index}=1\n")).collect();
        sandbox.write(&format!("{size}.rsp"), format!("-g -O0 --offload-arch=gfx906 -c\n{words}"));
        sandbox.run(&format!("plain/splitcc {compiler} @{size}.rsp k.hip"))
    });
    let times = race(&mut commands, 100);
    for (size, time) in sizes.iter().zip(&times) {
        println!("  {size} words in a rewritten response file: {time:.1} ms");
    }
    let steepest = times.windows(2).map(|pair| pair[1] / pair[0]).fold(0.0, f64::max);
    limits.at_most("most that ten times the words cost", steepest, 10.0);
}
