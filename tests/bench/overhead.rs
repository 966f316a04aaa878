//! What splitcc adds in front of a compiler that does nothing.

use crate::support::{Run, Sandbox};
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

/// What `splitcc run` adds to a compile, to any other process, and at its start. Each is the difference between a
/// shell's loop under `run` and the same loop alone.
pub fn under_run(sandbox: &Sandbox, limits: &mut Limits) {
    const TURNS: usize = 200;
    prepare(sandbox);
    sandbox.run("gcc -O2 nothing.c -o bin/clang++").ok();
    let added = |body: &str, turns: usize| {
        sandbox.write("loop", format!("for turn in $(seq {turns}); do {body}; done"));
        let mut commands =
            ["", "plain/splitcc run --"].map(|start| sandbox.run(&format!("{start} sh -e loop")));
        commands[1].stderr(std::process::Stdio::null());
        let times = race(&mut commands, 15);
        times[1] - times[0]
    };
    let start = added(":", 1);
    let compile = "clang++ -g --offload-arch=gfx906 -c k.hip";
    let for_a_compile = (added(compile, TURNS) - start) / TURNS as f64;
    let said = sandbox.run("plain/splitcc run -- sh -e loop").ok().stderr;
    assert_eq!(said, format!("splitcc: saw {TURNS} compiles\n"));
    let times =
        race(&mut ["", "plain/splitcc"].map(|start| sandbox.run(&format!("{start} {compile}"))), TURNS);
    println!("  a plain prefix adds {:.2} ms", times[1] - times[0]);
    limits.at_most("ms added to a compile", for_a_compile, 4.0);
    limits.at_most("ms added to any other process", (added("/bin/true", TURNS) - start) / TURNS as f64, 0.3);
    limits.at_most("ms added at the start", start, 20.0);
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
