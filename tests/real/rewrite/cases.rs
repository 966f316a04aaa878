//! Runs the cases in `tests/cases`, and asks each real driver (`-###`) what each side got.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;

use crate::Suite;
use crate::support::{Run, Sandbox, jobs, project, tools};

#[derive(Deserialize)]
struct File {
    case: Vec<Case>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    /// Driver names, and the groups hip, hipcc and clang.
    drivers: String,
    args: String,
    /// splitcc's own.
    options: String,
    env: BTreeMap<String, String>,
    policy: Option<String>,
    files: BTreeMap<String, String>,
    /// Leaves out -nogpuinc and -nogpulib.
    bare: bool,
    /// Every such job's settings, as in "O2 lines"; "none" for no job.
    host: Option<String>,
    device: Option<String>,
    archs: Option<Vec<String>>,
    /// Regular expressions over the `-###` output.
    has: Vec<String>,
    lacks: Vec<String>,
    /// The exact set of warning ids.
    warns: Vec<String>,
    unchanged: bool,
    /// The command also succeeds for real.
    compiles: bool,
    /// splitcc exits 2 with a message that matches this.
    fails: Option<String>,
}

pub fn register(suite: &mut Suite) {
    for topic in ["levels", "policy", "targets", "links", "forms", "response", "harmless"] {
        let text = std::fs::read_to_string(project(&format!("tests/cases/{topic}.toml"))).unwrap();
        for case in toml::from_str::<File>(&text).unwrap().case {
            let drivers = case.drivers.split(' ').flat_map(|name| match name {
                "hip" => tools::HIP_DRIVERS.to_vec(),
                "hipcc" => tools::HIP_DRIVERS[..2].to_vec(),
                "clang" => tools::HIP_DRIVERS[2..].to_vec(),
                driver => vec![driver],
            });
            for driver in drivers {
                let command = if case.bare { tools::path(driver) } else { tools::bare(driver) };
                let case = case.clone();
                suite.add(format!("{topic}: {} [{driver}]", case.name), &[driver], move |sandbox| {
                    judge(sandbox, &case, &command)
                });
            }
        }
    }
}

pub fn write_sources(sandbox: &Sandbox) {
    sandbox.write("k.hip", include_str!("../../kernels/dpp.hip")).write("a.o", "").write("b.o", "");
    sandbox.write("a.cpp", "int f() { return 1; }\n").write("a.c", "int g(void) { return 1; }\n");
}

fn judge(sandbox: &Sandbox, case: &Case, driver: &str) {
    write_sources(sandbox);
    for (name, text) in case
        .files
        .iter()
        .map(|(name, text)| (name.as_str(), text))
        .chain(case.policy.iter().map(|text| ("splitcc.toml", text)))
    {
        sandbox.write(name, text);
    }
    let run = |line: &str| {
        let mut command = sandbox.run(line);
        command.envs(&case.env);
        command
    };
    let splitcc = format!("splitcc {}", case.options);
    let typed = format!("{driver} {}", case.args);

    if let Some(pattern) = &case.fails {
        run(&format!("{splitcc} --dry-run {typed}")).refused(pattern);
        return run(&format!("{splitcc} {typed}")).refused(pattern);
    }
    let dry = run(&format!("{splitcc} --dry-run {typed}")).ok();
    assert_eq!(dry.warnings(), case.warns);
    if case.unchanged {
        assert_eq!(shell_words::split(&dry.stdout), shell_words::split(&typed));
    }
    if case.compiles {
        run(&format!("{splitcc} {typed}")).ok();
    }
    if case.host.is_none()
        && case.device.is_none()
        && case.archs.is_none()
        && case.has.is_empty()
        && case.lacks.is_empty()
    {
        assert!(case.unchanged || case.compiles || !case.warns.is_empty(), "the case expects nothing");
        return;
    }

    let asking = |line: &str| line.replacen(' ', " '-###' ", 1);
    let real = run(&format!("{splitcc} {}", asking(&typed))).outcome();
    let listing = &real.stderr;
    let found = |pattern: &str| Regex::new(pattern).unwrap().is_match(listing);
    assert!(!found(r"(?m)^\S*: (fatal )?error"), "{listing}");
    assert_eq!(real.warnings(), case.warns);
    let jobs = jobs::read(listing);
    for (wanted, is_device) in [(&case.host, false), (&case.device, true)] {
        assert!(
            wanted.as_ref().is_none_or(|wanted| *wanted == jobs::settings(&jobs, is_device)),
            "{wanted:?} in {listing}"
        );
    }
    if let Some(mut wanted) = case.archs.clone() {
        wanted.sort();
        assert_eq!(jobs::targets(&jobs), wanted);
    }
    assert!(case.has.iter().all(|pattern| found(pattern)), "{:?} in {listing}", case.has);
    assert!(!case.lacks.iter().any(|pattern| found(pattern)), "{:?} in {listing}", case.lacks);

    // The dry run's command does the same in a shell, and a second rewrite leaves it alone.
    let in_shell = |line: String| sandbox.shell(&line).envs(&case.env).outcome();
    let outline =
        |jobs: Vec<jobs::Job>| jobs.into_iter().map(|job| (job.settings, job.target)).collect::<Vec<_>>();
    assert_eq!(outline(jobs::read(&in_shell(asking(&dry.stdout)).stderr)), outline(jobs));
    assert_eq!(in_shell(format!("{splitcc} --dry-run {}", dry.stdout)).stdout, dry.stdout);
}
