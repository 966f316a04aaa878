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
    sandbox.write(
        "floor.c",
        "#include <unistd.h>\nint main(int c, char** v) { execv(v[1], v + 1); return 127; }\n",
    );
    sandbox.run("gcc -O2 -static nothing.c -o clang++").ok();
    sandbox.run("gcc -O2 -static floor.c -o floor").ok();
    sandbox.write("splitcc.toml", POLICY).script("wrapper", r#"exec "$@" -O2 -Xarch_host -O0"#);
    sandbox.path("clang++").display().to_string()
}

pub fn added_time(sandbox: &Sandbox, limits: &mut Limits) {
    let many: Vec<String> =
        (0..12).map(|index| format!("-DFEATURE_{index}=1 -I/src/project/module{index}/include")).collect();
    let command = format!(
        "{} {} -isystem /opt/rocm/include -g -O2 -std=gnu++17 -fPIC -Wall -Wextra -Werror -Wno-unused -pthread -fno-rtti \
         --offload-arch=gfx906 -fgpu-rdc -MD -MT k.o -MF k.o.d -o k.o -x hip -c src/k.cpp",
        prepare(sandbox),
        many.join(" ")
    );
    assert_eq!(command.split_whitespace().count(), 50);
    assert!(sandbox.dry(&format!("splitcc {command}")).contains("-Xarch_host -O0"));

    let root = sandbox.root.display();
    let wrappers = [
        ("none", String::new()),
        ("static C exec (the floor)", format!("{root}/floor")),
        ("splitcc, static", format!("{root}/static/splitcc")),
        ("splitcc, cargo build --release", format!("{root}/plain/splitcc")),
        ("sh wrapper", format!("{root}/wrapper")),
        ("ccache, disabled", "CCACHE_DISABLE=1 /usr/bin/ccache".to_owned()),
        // The same bytes can start more slowly from another file, by how the kernel has cached it.
        ("splitcc, static, where it was linked", build("STATIC")),
        ("splitcc, cargo build --release, where it was linked", build("PLAIN")),
    ];
    let times =
        race(&mut wrappers.each_ref().map(|(_, start)| sandbox.run(&format!("{start} {command}"))), 3000);
    let added: Vec<f64> = times.iter().map(|time| time - times[0]).collect();
    for ((name, _), time) in wrappers.iter().zip(&added).skip(1) {
        println!("  {name}: {time:.2} ms added, {:.2} times the floor", time / added[1]);
    }
    limits.at_most("release build / floor", added[3] / added[1], 2.6);
    limits.at_most("release build / ccache", added[3] / added[5], 0.6);
    limits.at_most("static build / floor", added[2] / added[1], 1.8);
    limits.at_most("release build's peak MB", peak_memory(sandbox, &format!("plain/splitcc {command}")), 5.0);
    limits.at_most("static build's peak MB", peak_memory(sandbox, &format!("static/splitcc {command}")), 5.0);
}

pub fn scaling(sandbox: &Sandbox, limits: &mut Limits) {
    let compiler = prepare(sandbox);
    let sizes = [100, 1_000, 10_000, 100_000];
    let mut commands = sizes.map(|size| {
        let words: String = (4..size).map(|index| format!("-DNAME_{index}=1\n")).collect();
        sandbox.write(&format!("{size}.rsp"), format!("-g -O3 --offload-arch=gfx906 -c\n{words}"));
        sandbox.run(&format!("plain/splitcc {compiler} @{size}.rsp k.hip"))
    });
    let times = race(&mut commands, 100);
    for (size, time) in sizes.iter().zip(&times) {
        println!("  {size} words in a rewritten response file: {time:.1} ms");
    }
    let steepest = times.windows(2).map(|pair| pair[1] / pair[0]).fold(0.0, f64::max);
    limits.at_most("most that ten times the words cost", steepest, 10.0);
}
