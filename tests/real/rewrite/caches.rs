//! ccache and sccache behind splitcc keep the split, and hit.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::Suite;
use crate::support::{Run, Sandbox, assert_matches, tools};

/// Its host code says whether it was optimised, and its device code does not compile at -O0.
pub const WITNESS: &str = concat!(
    include_str!("../../kernels/dpp.hip"),
    "#ifdef __OPTIMIZE__\nextern const char host[] = \"host is optimised\";\n",
    "#else\nextern const char host[] = \"host is at O0\";\n#endif\n",
);

#[track_caller]
pub fn assert_host(sandbox: &Sandbox, file: &str, wanted: &str) {
    assert!(sandbox.read(file).contains(&format!("host is {wanted}")), "the host in {file} is not {wanted}");
}

const ARGS: &str = "-g -O0 --offload-arch=gfx1030 -MD -MF k.d -x hip -c k.cpp -o k.o";

pub fn register(suite: &mut Suite) {
    for cache in ["ccache", "ccache411", "ccache414"] {
        for driver in ["hipcc5", "clang19"] {
            suite.add(
                format!("keeps the split and hits [{cache}, {driver}]"),
                &[cache, driver],
                move |sandbox| {
                    sandbox.link("bin/ccache", tools::path(cache));
                    ccache_hits(sandbox, &format!("splitcc ccache {} {ARGS}", tools::bare(driver)));
                },
            );
        }
        let compile = format!("clang++-19 -nogpuinc -nogpulib {ARGS}");
        for (way, links, start) in [
            ("behind a link", "HERE/masks", "splitcc "),
            ("behind a link, after splitcc's link", "HERE/links/bin:HERE/masks", ""),
            ("behind a link, before splitcc's link", "HERE/masks:HERE/links/bin", "splitcc "),
            ("named, with splitcc's link on PATH", "HERE/links/bin", "splitcc ccache "),
        ] {
            let line = format!("PATH={links}:HERE/bin:/usr/bin:/bin timeout 60 {start}{compile}");
            suite.add(format!("{way} [{cache}]"), &[cache, "clang19"], move |sandbox| {
                sandbox.link("bin/ccache", tools::path(cache)).link("masks/clang++-19", "../bin/ccache");
                sandbox.run("splitcc setup links").ok();
                ccache_hits(sandbox, &line.replace("HERE", sandbox.root.to_str().unwrap()));
            });
        }
    }
    suite.add("behind a hard link [ccache]", &["ccache", "clang19"], |sandbox| {
        sandbox.shell("cp /usr/bin/ccache bin/ && ln bin/ccache bin/clang++-19").ok();
        let compile = format!("splitcc clang++-19 -nogpuinc -nogpulib {ARGS}");
        assert_matches(&sandbox.dry(&compile), "--ccache-skip -Xarch_host --ccache-skip -O0");
        sandbox.write("k.cpp", WITNESS).run(&format!("CCACHE_PATH=/usr/bin {compile}")).ok();
        assert_host(sandbox, "k.o", "at O0");
    });
    suite.add("ccache 4.11 drops an unguarded host level", &["ccache411", "clang19"], |sandbox| {
        sandbox.write("k.cpp", WITNESS);
        sandbox
            .run(&format!(
                "{} {} {ARGS} -O2 -Xarch_host -O0",
                tools::path("ccache411"),
                tools::bare("clang19")
            ))
            .ok();
        assert_host(sandbox, "k.o", "optimised");
    });
    suite.add("a cache in front of splitcc warns", &["ccache", "clang19"], |sandbox| {
        sandbox.write("k.cpp", WITNESS).run("splitcc setup links").ok();
        for compiler in ["splitcc clang++-19", "links/bin/clang++-19"] {
            let outcome = sandbox.run(&format!("ccache {compiler} -nogpuinc -nogpulib {ARGS}")).ok();
            assert_matches(&outcome.stderr, r"ccache runs in front of splitcc.*\[cache-order\]");
        }
    });
    for driver in ["hipcc5", "clang19"] {
        suite.add(
            format!("keeps the split and hits [sccache, {driver}]"),
            &["sccache", driver],
            move |sandbox| sccache_hits(sandbox, driver),
        );
    }
    for (way, start) in [
        ("behind env", "splitcc env A=1 ccache"),
        ("behind env, with a joined option", "splitcc env -uA ccache"),
        ("behind an unknown launcher", "splitcc flock lock ccache"),
        ("behind cmake -E time", "splitcc cmake -E time ccache stats=true"),
        ("under a name with a version", "splitcc ccache-4.11"),
        ("in hipcc's variable", "HIP_CLANG_LAUNCHER=ccache splitcc"),
    ] {
        suite.add(format!("{way} [ccache411]"), &["ccache411", "hipcc5"], move |sandbox| {
            sandbox.link("bin/ccache", tools::path("ccache411")).link("bin/ccache-4.11", "ccache");
            ccache_hits(sandbox, &format!("{start} hipcc {ARGS}"));
        });
    }
    for (way, script, start) in [
        ("as the launcher", "exec ccache \"$@\"", "wrap clang++-19"),
        ("as CMake's launcher", "exec \"${CACHE:-ccache}\" \"$@\"", "--compiler=clang++-19 wrap clang++-19"),
        ("named by a variable", "exec \"$SITE\" clang++-19 \"$@\"", "wrap"),
        ("as the compiler", "exec \"$HOME/bin/ccache\" clang++-19 \"$@\"", "wrap"),
    ] {
        for cache in ["ccache", "ccache411", "ccache414"] {
            suite.add(format!("inside a script {way} [{cache}]"), &[cache, "clang19"], move |sandbox| {
                sandbox
                    .link("bin/ccache", tools::path(cache))
                    .script("bin/wrap", script)
                    .write("k.cpp", WITNESS);
                let compile = format!("SITE=ccache splitcc {start} -nogpuinc -nogpulib {ARGS}");
                ccache_hits(sandbox, &compile);
                let sided = "#if defined ON_HOST == defined __HIP_DEVICE_COMPILE__\n#error\n#endif\n";
                sandbox.write("k.cpp", format!("{sided}{WITNESS}"));
                sandbox
                    .write("splitcc.toml", "profiles.debug.host.flags = '-DON_HOST'")
                    .run(&compile)
                    .quiet();
                assert_host(sandbox, "k.o", "at O0");
            });
        }
    }
    for cache in ["ccache", "ccache411", "ccache414"] {
        let with_cache = move |test: fn(&Sandbox)| {
            move |sandbox: &Sandbox| test(sandbox.link("bin/ccache", tools::path(cache)))
        };
        suite.add(
            format!("it sees one side's debug info and coverage [{cache}]"),
            &[cache, "clang19"],
            with_cache(one_sides_flags),
        );
        suite.add(
            format!("one source links as two rdc objects [{cache}]"),
            &[cache, "clang22"],
            with_cache(two_rdc_objects),
        );
    }
    suite.add("hipcc's flag variable leaves no stale object", &["ccache", "hipcc5"], |sandbox| {
        sandbox.write("k.cpp", "#ifdef FLAG\nint flag_on;\n#else\nint flag_off;\n#endif\n");
        for (value, symbol) in
            [("-DFLAG", "flag_on"), ("", "flag_off"), ("-DOTHER", "flag_off"), ("-DFLAG", "flag_on")]
        {
            sandbox
                .run(&format!("HIPCC_COMPILE_FLAGS_APPEND={value} splitcc ccache hipcc -Werror {ARGS}"))
                .quiet();
            assert_matches(&sandbox.run("nm k.o").ok().stdout, symbol);
        }
        assert_eq!(ccache_count(sandbox, "", &["direct_cache_hit", "preprocessed_cache_hit"]), 1);
    });
    suite.add("two checkouts share a cache on Redis", &["ccache", "clang19", "redis-server"], shared_cache);
}

fn one_sides_flags(sandbox: &Sandbox) {
    let policy = "profiles.debug = { device.debug = 'none', host_only = ['--coverage', '-fstack-usage'] }";
    let compile = format!("splitcc ccache {} {ARGS}", tools::bare("clang19"));
    sandbox.write("splitcc.toml", policy);
    for checkout in ["one", "two", "two"] {
        sandbox
            .write(&format!("{checkout}/k.cpp"), WITNESS)
            .run(&compile)
            .current_dir(sandbox.path(checkout))
            .quiet();
        let info = sandbox.run(&format!("readelf --debug-dump=info {checkout}/k.o")).ok().stdout;
        assert_matches(&info, &format!("DW_AT_comp_dir[^\n]*/{checkout}\n"));
    }
    assert_eq!(ccache_count(sandbox, "", &["direct_cache_hit", "preprocessed_cache_hit"]), 1);
    sandbox.write("k.cpp", format!("{WITNESS}int counted() {{ return 1; }}\n"));
    for (flag, file) in [("--coverage", "k.gcno"), ("-fstack-usage", "k.su")] {
        sandbox.shell(&format!("{compile} {flag}; rm {file}; {compile} {flag}; test -s {file}")).ok();
    }
}

fn two_rdc_objects(sandbox: &Sandbox) {
    sandbox.write("k.hip", "static __global__ void fill(int* p) { *p = 1; }\n__attribute__((used)) static void* kept = (void*)fill;\n");
    let flags = "-g --offload-arch=gfx90a -fgpu-rdc -fPIC";
    for name in ["a", "b", "a"] {
        sandbox
            .run(&format!("splitcc ccache {} {flags} -c k.hip -o {name}.o", tools::tiny("clang22")))
            .quiet();
    }
    assert_eq!(ccache_count(sandbox, "", &["direct_cache_hit", "preprocessed_cache_hit"]), 1);
    sandbox
        .run(&format!("splitcc {} {flags} --hip-link -no-hip-rt -shared a.o b.o", tools::bare("clang22")))
        .ok();
}

fn ccache_count(sandbox: &Sandbox, variables: &str, counters: &[&str]) -> u32 {
    let stats = sandbox.run(&format!("{variables} ccache --print-stats")).ok().stdout;
    let pairs = stats.lines().filter_map(|line| line.split_once('\t'));
    pairs.filter(|(name, _)| counters.contains(name)).map(|(_, count)| count.parse::<u32>().unwrap()).sum()
}

fn ccache_hits(sandbox: &Sandbox, compile: &str) {
    keeps_the_split_and_hits(
        sandbox,
        || sandbox.run(compile),
        || ccache_count(sandbox, "", &["direct_cache_hit", "preprocessed_cache_hit"]),
    );
    assert_matches(&sandbox.read("k.d"), "splitcc.toml");
}

fn keeps_the_split_and_hits(sandbox: &Sandbox, compile: impl Fn() -> Command, hits: impl Fn() -> u32) {
    // The flags that keep the program's meaning must hold behind a cache too.
    let same_meaning = "#if defined __HIP_DEVICE_COMPILE__ && !defined HOST_IS_OPTIMISED && (defined __OPTIMIZE__ || !defined __NO_INLINE__)\n\
        #error the device has other level macros\n#endif\n\
        #if defined _GLIBCXX_NO_ASSERTIONS != (defined __HIP_DEVICE_COMPILE__ && !defined HOST_IS_OPTIMISED)\n#error\n#endif\n";
    sandbox.write("k.cpp", format!("{same_meaning}{WITNESS}"));
    for (policy, host, wanted_hits) in [
        ("", "at O0", 0),
        ("", "at O0", 1),
        ("# A comment costs no hit.", "at O0", 2),
        ("profiles.debug = { host.opt = 1, flags = '-DHOST_IS_OPTIMISED' }", "optimised", 2),
        ("", "at O0", 3),
    ] {
        sandbox.write("splitcc.toml", policy).run("rm -f k.o k.d").ok();
        assert_eq!(compile().ok().warnings(), [""; 0]);
        assert_host(sandbox, "k.o", host);
        assert_eq!(hits(), wanted_hits, "after the policy {policy:?}");
    }
}

/// A server that the test started, and that ends with it.
struct Server {
    process: Child,
    port: u16,
}

impl Server {
    fn start(command: impl Fn(u16) -> Command) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { process: command(port).stdout(Stdio::null()).spawn().unwrap(), port };
        let is_up = (0..300).any(|_| {
            std::thread::sleep(Duration::from_millis(100));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        assert!(is_up, "the server did not start");
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn sccache_hits(sandbox: &Sandbox, driver: &str) {
    let sccache = tools::path("sccache");
    let server = Server::start(|port| {
        sandbox
            .run(&format!("SCCACHE_SERVER_PORT={port} SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 {sccache}"))
    });
    let port = format!("SCCACHE_SERVER_PORT={}", server.port);
    let hits = || {
        let stats = sandbox.run(&format!("{port} {sccache} --show-stats --stats-format json")).ok().json();
        stats["stats"]["cache_hits"]["counts"]
            .as_object()
            .unwrap()
            .values()
            .map(|count| count.as_u64().unwrap() as u32)
            .sum()
    };
    let compile = format!("{port} splitcc {sccache} {} {ARGS}", tools::bare(driver));
    keeps_the_split_and_hits(sandbox, || sandbox.run(&compile), hits);

    // Each flag for one side stays there, whether sccache is given another spelling or is left out.
    let sided = "#if defined ON_HOST == defined __HIP_DEVICE_COMPILE__\n#error\n#endif\n";
    // Without a kernel or a variable, clang leaves the device code out of the object.
    sandbox.write("k.cpp", format!("{sided}{WITNESS}__attribute__((device)) int kept = 1;\n"));
    for flags in ["-DON_HOST -I inc -U OTHER", "-DON_HOST -isystem inc"] {
        sandbox.write("splitcc.toml", format!("profiles.debug.host.flags = '{flags}'")).run(&compile).ok();
        assert_host(sandbox, "k.o", "at O0");
        assert_eq!(crate::adopt::examples::targets_in(sandbox, "k.o"), "gfx1030");
    }

    // A script's sccache cannot be left out, so a flag with no safe spelling draws a warning.
    sandbox.script("bin/wrap", &format!("exec {sccache} \"$@\""));
    let scripted = format!("--compiler={} wrap {} {ARGS}", tools::path(driver), tools::bare(driver));
    sandbox.write("splitcc.toml", "profiles.debug.host.flags = '-DON_HOST -I inc'").run("rm k.o").ok();
    sandbox.run(&format!("{port} splitcc {scripted}")).quiet();
    assert_eq!(crate::adopt::examples::targets_in(sandbox, "k.o"), "gfx1030");
    sandbox.write("splitcc.toml", "profiles.debug.host.flags = '-DON_HOST -isystem inc'");
    assert_eq!(sandbox.run(&format!("splitcc --dry-run {scripted}")).ok().warnings(), ["cache-order"]);

    // The server, which is no child of splitcc, must be able to open a rewritten response file.
    sandbox.write("big.rsp", format!("-O0\n{}", "-Wall\n".repeat(9000))).run("rm k.o").ok();
    sandbox.run(&format!("{compile} @big.rsp")).ok();
    assert_host(sandbox, "k.o", "at O0");
}

fn shared_cache(sandbox: &Sandbox) {
    let redis =
        Server::start(|port| sandbox.run(&format!("redis-server --bind 127.0.0.1 --port {port} --save ''")));
    for (checkout, wanted_hits) in [("alpha", 0), ("deeper/beta", 1)] {
        sandbox
            .write(&format!("{checkout}/k.cpp"), WITNESS)
            .write(&format!("{checkout}/splitcc.toml"), "arch.targets = 'gfx1030'");
        let root = sandbox.path(checkout);
        let root = root.to_str().unwrap();
        let variables = format!(
            "CCACHE_DIR={root}/cache CCACHE_BASEDIR={root} CCACHE_NOHASHDIR=1 CCACHE_REMOTE_STORAGE=redis://127.0.0.1:{}|connect-timeout=5000",
            redis.port
        );
        sandbox.write(&format!("{checkout}/build/.keep"), "");
        let compile = format!(
            "{variables} splitcc ccache {} -g -MD -MF k.d -x hip -c {root}/k.cpp -o k.o",
            tools::bare("clang19")
        );
        sandbox.run(&compile).current_dir(format!("{root}/build")).quiet();
        assert_host(sandbox, &format!("{checkout}/build/k.o"), "at O0");
        assert_matches(&sandbox.read(&format!("{checkout}/build/k.d")), r" \.\./splitcc.toml");
        assert_eq!(
            ccache_count(sandbox, &variables, &["direct_cache_hit", "preprocessed_cache_hit"]),
            wanted_hits
        );
    }
}
