//! What a user gains over the two plain ways to build for debugging.

use crate::support::{Run, Sandbox, tools};
use crate::{Limits, median, race};

const BUILDS: [(&str, &str, &str); 3] =
    [("-O0 -g", "", "-O0 -g"), ("-O2 -g", "", "-O2 -g"), ("splitcc", "plain/splitcc", "-g")];

pub fn run(sandbox: &Sandbox, limits: &mut Limits) {
    let icpx = format!("{} -fsycl", tools::path("icpx"));
    // At -O0 the example does not compile at all for gfx10 and later, nor on hipcc 5 for any chip.
    let hipcc = format!("{} --offload-arch=gfx90a", tools::path("hipcc7"));
    for (tool, compiler, source) in [
        ("hipcc7", &hipcc, "examples/hip/any_above.cpp"),
        ("hipcc7", &hipcc, "tests/kernels/templates.hip"),
        ("icpx", &icpx, "examples/sycl/count_above.cpp"),
    ] {
        match tools::is_installed(tool) {
            true => builds(sandbox, compiler, source),
            false => println!("  skipped {source}: needs {tool}"),
        }
    }
    match tools::is_installed("icpx") {
        true => kernel_time(sandbox, &icpx, limits),
        false => println!("  skipped the SYCL kernel time: needs icpx"),
    }
}

fn builds(sandbox: &Sandbox, compiler: &str, source: &str) {
    let file = source.rsplit('/').next().unwrap();
    sandbox.copy(source, file);
    let compile =
        |index: usize| format!("{} {compiler} {} -c {file} -o {index}.o", BUILDS[index].1, BUILDS[index].2);
    let mut commands = [0, 1, 2].map(|index| sandbox.run(&compile(index)));
    commands.iter_mut().for_each(|command| _ = command.stderr(std::process::Stdio::null()));
    let times = race(&mut commands, 5);

    let line = sandbox.read(file).lines().position(|line| line.contains("// break here")).unwrap() + 1;
    let locals = |index: usize| {
        let (_, launcher, flags) = BUILDS[index];
        let libraries = if compiler.contains("hipcc") { tools::hip6_link_flags() } else { String::new() };
        sandbox.run(&format!("{launcher} {compiler} {flags} {index}.o {libraries} -o app")).ok();
        let gdb = format!(
            "{} gdb -nx -batch -ex 'break {file}:{line}' -ex run -ex 'info locals' app",
            tools::sycl_runtime()
        );
        let output = sandbox.run(&gdb).ok().stdout;
        let after_stop = output.split_once("// break here").unwrap().1;
        after_stop.lines().filter(|line| line.contains(" = ")).map(str::to_owned).collect::<Vec<_>>()
    };
    let truth = locals(0);
    println!("  {source}");
    for (index, time) in times.iter().enumerate() {
        let right = locals(index).iter().filter(|local| truth.contains(local)).count();
        let size = sandbox.bytes(&format!("{index}.o")).len() / 1000;
        println!(
            "    {}: {:.2} s, {size} kB, gdb has {right} of {} locals right",
            BUILDS[index].0,
            time / 1e3,
            truth.len()
        );
    }
}

fn kernel_time(sandbox: &Sandbox, icpx: &str, limits: &mut Limits) {
    sandbox.copy("tests/kernels/sycl_speed.cpp", "speed.cpp");
    let builds = [
        BUILDS[0],
        BUILDS[1],
        BUILDS[2],
        ("-O2", "", "-O2"),
        ("-O2 with exact arithmetic", "", "-O2 -fp-model=precise -ffp-contract=off -Wno-overriding-option"),
        ("splitcc with -fp-model=fast", "plain/splitcc", "-g -fp-model=fast"),
        ("split by hand", "", "-O2 -Xarch_host -O0 -Xarch_host -g"),
    ];
    for (index, (_, launcher, flags)) in builds.iter().enumerate() {
        sandbox.run(&format!("{launcher} {icpx} {flags} speed.cpp -o speed{index}")).ok();
    }
    let mut times = vec![Vec::new(); builds.len()];
    for _ in 0..7 {
        for (index, times) in times.iter_mut().enumerate() {
            times.push(
                sandbox
                    .run(&format!("{} ./speed{index} 12345", tools::sycl_runtime()))
                    .ok()
                    .stdout
                    .trim()
                    .parse()
                    .unwrap(),
            );
        }
    }
    let times: Vec<f64> = times.into_iter().map(median).collect();
    println!("  SYCL kernel, 12,345 items on the CPU device");
    for (build, time) in builds.iter().zip(&times) {
        println!("    {}: {time:.1} ms", build.0);
    }
    limits.at_most("splitcc / plain -O2, both with exact arithmetic", times[2] / times[4], 1.1);
    limits.at_most("splitcc / plain -O2, both with fast arithmetic", times[5] / times[3], 1.1);
}
