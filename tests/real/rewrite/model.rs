//! The law that the settings splitcc reports are those in the real driver's `-###` output.

use serde_json::Value;

use crate::Suite;
use crate::rewrite::cases::write_sources;
use crate::support::{Dice, Run, Sandbox, jobs, tools};

const FLAGS: &[&str] = &[
    "-O",
    "-O0",
    "-O1",
    "-O2",
    "-O3",
    "-gsplit-dwarf",
    "-Os",
    "-Oz",
    "-Og",
    "--optimize=1",
    "-g",
    "-g",
    "-g0",
    "-g1",
    "-g3",
    "-ggdb",
    "-gdwarf-4",
    "-gline-tables-only",
    "-gline-directives-only",
    "-DNDEBUG",
    "-UNDEBUG",
    "-MD -MT -O3",
    "-I -g",
    "-Xarch_host -O0",
    "-Xarch_host -O2",
    "-Xarch_host -O3",
    "-Xarch_host -g",
    "-Xarch_host -g0",
    "-Xarch_device -O0",
    "-Xarch_device -O1",
    "-Xarch_device -O3",
    "-Xarch_device -g",
    "-Xarch_device -g0",
    "@levels.rsp",
];
/// icpx itself crashes on `-O4` in a SYCL link.
const HIP_FLAGS: &[&str] = &[
    "--offload-arch=gfx90a:xnack-",
    "--cuda-gpu-arch=gfx908,gfx1031",
    "--no-offload-arch=gfx908",
    "-fgpu-rdc",
];
const SYCL_FLAGS: &[&str] =
    &["-debug all", "-debug minimal", "-fsycl -fsycl-targets=spir64_x86_64", "-fp-model precise"];
const OPTIONS: &[&str] = &[
    "",
    "",
    "--profile release",
    "--profile release",
    "--profile relwithdebinfo",
    "--profile device-debug",
    "--profile odd",
];

pub fn register(suite: &mut Suite) {
    for driver in tools::HIP_DRIVERS.into_iter().chain(["icpx", "icpx2024"]) {
        suite.add(format!("reported settings are the driver's [{driver}]"), &[driver], move |sandbox| {
            check(sandbox, driver)
        });
    }
}

fn check(sandbox: &Sandbox, driver: &str) {
    write_sources(sandbox);
    sandbox
        .write("levels.rsp", "-O1 -g")
        .write("splitcc.toml", "[profiles.odd]\nhost.debug = 'lines'\ndevice.opt = 's'");
    let (own_flags, jobs) = match driver {
        "icpx" | "icpx2024" => {
            (SYCL_FLAGS, ["-fsycl -c a.cpp", "-fsycl -c a.cpp", "-fsycl a.cpp", "-c a.cpp"])
        }
        _ => (
            HIP_FLAGS,
            [
                "--offload-arch=gfx1030 -c k.hip",
                "--offload-arch=gfx1030 -c k.hip a.c",
                "--offload-arch=gfx1030 k.hip",
                "-c a.c",
            ],
        ),
    };
    let rounds = std::env::var("SPLITCC_TEST_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let mut dice = Dice(1030);
    for _ in 0..rounds {
        let flag = |dice: &mut Dice| if dice.below(8) == 0 { dice.pick(own_flags) } else { dice.pick(FLAGS) };
        let mut flags: Vec<&str> = (0..dice.below(6)).map(|_| flag(&mut dice)).collect();
        // icpx 2024 refuses these two, with or without splitcc.
        flags.retain(|flag| driver != "icpx2024" || !["-Xarch_host -O3", "-Xarch_device -O3"].contains(flag));
        let line = format!(
            "{} {} {} {}",
            dice.pick(OPTIONS),
            tools::bare(driver),
            flags.join(" "),
            dice.pick(&jobs)
        );
        let reported = sandbox.run(&format!("splitcc explain --json {line}")).ok().json();
        let listing = sandbox.run(&format!("splitcc {line} '-###'")).ok().stderr;
        let jobs = jobs::read(&listing);
        assert_eq!(jobs::settings(&jobs, false), settings(&reported["host"]), "the host in {line}");
        assert_eq!(jobs::settings(&jobs, true), settings(&reported["device"]), "the device in {line}");
        let mut targets: Vec<String> = serde_json::from_value(reported["targets"].clone()).unwrap();
        targets.sort();
        assert_eq!(jobs::targets(&jobs), targets, "the targets in {line}");
    }
}

fn settings(side: &Value) -> String {
    match (side["opt"].as_str(), side["debug"].as_str()) {
        (Some(opt), Some(debug)) => format!("O{opt} {debug}"),
        _ => "none".to_owned(),
    }
}
