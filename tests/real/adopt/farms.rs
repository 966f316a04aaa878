//! Build farms and shared caches, against their real servers.

use crate::Suite;
use crate::adopt::examples::targets_in;
use crate::rewrite::caches::{WITNESS, assert_host};
use crate::support::{Outcome, Run, Sandbox, assert_matches, tools};

const COMPILE: &str = "hipcc -O0 -g --offload-arch=gfx906 -x hip -c k.cpp -o k.o";

/// Shell functions, each of which starts a server on loopback and waits until it answers.
pub const SERVERS: &str = include_str!("servers.sh");

pub fn register(suite: &mut Suite) {
    let mut add = |name: &str, needs: &[&str], test: fn(&Sandbox)| {
        suite.add(name, &[needs, &["hipcc5", "ip"]].concat(), move |sandbox| {
            test(sandbox.write("k.cpp", format!("{WITNESS}__attribute__((device)) int kept = 1;\n")))
        })
    };
    add("Slurm runs a planned command, and a whole run", &["slurmd"], slurm);
    add("distcc's remote compiles follow the policy", &["distcc", "gcc"], distcc);
    add(
        "a build's own sccache keeps each kind of object apart, on Redis",
        &["sccache", "redis-server"],
        |sandbox| {
            sandbox.link("bin/sccache", tools::path("sccache"));
            let start = "export SCCACHE_REDIS_ENDPOINT=tcp://127.0.0.1; sccache --start-server";
            shared_cache(
                sandbox,
                "sccache",
                start,
                "sccache --show-stats | awk '/^Cache hits  / { print $3 }'",
            )
        },
    );
    add(
        "a build's own ccache keeps each kind of object apart, on Redis",
        &["ccache", "redis-server"],
        |sandbox| {
            let start =
                "export CCACHE_REMOTE_STORAGE='redis://127.0.0.1|connect-timeout=5000' CCACHE_REMOTE_ONLY=1";
            shared_cache(
                sandbox,
                "ccache",
                start,
                "ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ { n += $2 } END { print n }'",
            )
        },
    );
}

/// Runs a script with only a loopback of its own. All that it starts ends with it, or after five minutes.
pub fn on_own_network(sandbox: &Sandbox, script: &str) -> Outcome {
    let is_root = sandbox.run("id -u").ok().stdout == "0\n";
    let rights = if is_root { "" } else { "--map-root-user" };
    sandbox.write("farm.sh", format!("{SERVERS}\n{script}\n"));
    sandbox.run(&format!("timeout -s KILL 300 unshare {rights} --net --pid --fork --kill-child --mount-proc bash -e farm.sh")).ok()
}

fn slurm(sandbox: &Sandbox) {
    let script = format!(
        "start_slurm\n\
         splitcc --arch gfx1030 srun -n1 --cpus-per-task 1 {COMPILE}; mv k.o launched.o\n\
         splitcc run --arch gfx1031 -- sh -c 'srun -n1 {COMPILE}'; mv k.o in-front.o\n\
         for turn in 1 2; do srun -n1 splitcc --fast {COMPILE}; done\n\
         splitcc run --arch gfx90a -- srun -n1 sh -c '{COMPILE}'"
    );
    assert_eq!(on_own_network(sandbox, &script).stderr.matches("splitcc: saw 1 compile").count(), 2);
    assert_eq!(crate::fast::incremental::steps(sandbox, "device"), ["reused"]);
    for (object, target) in [("launched.o", "gfx1030"), ("in-front.o", "gfx1031"), ("k.o", "gfx90a")] {
        assert_eq!(targets_in(sandbox, object), target);
    }
}

fn distcc(sandbox: &Sandbox) {
    sandbox.write("host.cpp", "int twice(int a) { return 2 * a; }\n");
    let script = format!(
        "start_distcc; export DISTCC_HOSTS=127.0.0.1\n\
         DISTCC_FALLBACK=0 splitcc run --profile debug -- sh -c 'distcc g++ -O2 -g -c host.cpp'\n\
         splitcc run --arch gfx1030 --fast -- sh -c 'distcc {COMPILE}'"
    );
    let said = on_own_network(sandbox, &script).stderr;
    assert_matches(&said, "note: the speed settings did not apply, because distcc runs the compiler");
    assert_matches(&sandbox.read("distcc.log"), "COMPILE_OK[^\n]*host.cpp");
    assert_matches(&sandbox.run("readelf --debug-dump=info host.o").ok().stdout, "DW_AT_producer[^\n]* -O0");
    assert_eq!(targets_in(sandbox, "k.o"), "gfx1030");
    assert_host(sandbox, "k.o", "at O0");
}

/// The third build is the only hit, and the bare build at the end is served none of splitcc's objects.
fn shared_cache(sandbox: &Sandbox, cache: &str, start: &str, print_hits: &str) {
    let build = format!("{cache} {}", COMPILE.replace("-O0", "-O2"));
    let script = format!(
        "start_redis; {start} >&2\n\
         for name in gfx90a.1 gfx908.2 gfx90a.3; do splitcc run --profile debug --arch ${{name%.*}} -- sh -c '{build}'; mv k.o $name; done\n\
         {build}; {print_hits}; test $(redis-cli dbsize) -ge 3"
    );
    assert_eq!(on_own_network(sandbox, &script).stdout, "1\n");
    for (object, target) in
        [("gfx90a.1", "gfx90a"), ("gfx908.2", "gfx908"), ("gfx90a.3", "gfx90a"), ("k.o", "gfx906")]
    {
        assert_eq!(targets_in(sandbox, object), target);
        assert_host(sandbox, object, if object == "k.o" { "optimised" } else { "at O0" });
    }
}
