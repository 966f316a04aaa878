//! Decides who runs a command's jobs: the driver, or splitcc.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::chain::cache_named_by;
use crate::base::settings::{CacheLimits, Jobs};
use crate::rewrite::argument::job::after;
use crate::rewrite::argument::{Reach, Role};
use crate::rewrite::invocation::{Invocation, Offload};
use crate::rewrite::machine::Site;
use crate::rewrite::plan::{Cache, Plan};
use crate::rewrite::policy::{Policy, Setting};

/// Holds [`Speed`] as JSON, for the splitcc that ccache starts on a miss.
pub const ON_MISS: &str = "SPLITCC_ON_MISS";

/// The same, for a splitcc that a wrapper script starts in its compiler's place.
pub const BEHIND_SCRIPT: &str = "SPLITCC_BEHIND_SCRIPT";

pub enum Method {
    /// No speed setting is on.
    Driver,
    /// One is on, but cannot be used for this reason.
    DriverBecause(JobSettings, String),
    Jobs(JobSettings),
    /// ccache looks for the whole object first, and on a miss runs the compiler through splitcc.
    JobsOnMiss(JobSettings),
}

/// The speed settings, as they hold for one command.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Speed {
    pub jobs: Jobs,
    pub incremental: bool,
    pub precompile: bool,
    pub cache: CacheLimits,
    /// splitcc has edited the command, so it may also pick the unit ids.
    pub is_edited: bool,
}

impl Speed {
    fn of(plan: &Plan, policy: &Policy) -> Self {
        fn named<T: Copy>(asked: Option<T>, in_profile: &Setting<T>) -> Option<T> {
            asked.or(in_profile.as_ref().map(|setting| setting.value))
        }
        let (rules, is_fast) = (&plan.choice.rules, policy.fast);
        Self {
            jobs: named(policy.jobs, &rules.jobs).unwrap_or(if is_fast {
                Jobs::Auto
            } else {
                Jobs::Count(1)
            }),
            incremental: named(policy.incremental, &rules.incremental).unwrap_or(is_fast),
            precompile: named(policy.precompile, &rules.precompile).unwrap_or(is_fast),
            cache: policy.cache,
            is_edited: plan.is_edited(),
        }
    }

    pub fn uses_the_store(self) -> bool {
        self.incremental || self.precompile
    }
}

/// What the running of a command's jobs needs to know of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobSettings {
    pub speed: Speed,
    pub sources: Vec<String>,
    /// The value of `-o`.
    pub output: Option<String>,
    /// It compiles or links, and is no question for the compiler.
    pub builds_code: bool,
    pub is_link: bool,
    /// The compiler is a script, so a splitcc that it starts may run the jobs.
    pub is_behind_script: bool,
    pub is_hipcc: bool,
    pub is_sycl: bool,
    /// How many targets the command names.
    pub targets: usize,
}

/// What stands between splitcc and the driver.
pub struct Between<'a> {
    pub launchers: &'a [OsString],
    pub cache: Option<Cache>,
    /// Finds the compiler, if it is a script that nobody has vouched for.
    pub script: &'a dyn Fn() -> Option<PathBuf>,
}

/// Whether the driver acts on a flag by itself, so that its jobs do not show all that it does.
pub fn is_drivers_own(flag: &OsStr) -> bool {
    const STARTS: &str = "-### -MJ -gen-cdb-fragment-path -save-temps --save-temps -fproc-stat-report -ccc- \
        -fdriver-only -gen-reproducer -working-directory --verbose -fhip-dump-offload-linker-script \
        -fsycl-dump-device-code -save-offload-code -fsycl-help";
    flag == "-v" || flag == "-time" || STARTS.split_whitespace().any(|start| after(flag, start).is_some())
}

pub fn choose(plan: &Plan, policy: &Policy, between: &Between, site: Site) -> Method {
    let handed_down = [ON_MISS, BEHIND_SCRIPT]
        .iter()
        .find_map(|name| serde_json::from_str(&site.variables.text(name)?).ok());
    let speed = match handed_down {
        Some(speed) => speed,
        // Only the first splitcc on the way runs jobs.
        None if site.variables.is_on(super::marks::PLANNED) => return Method::Driver,
        None => Speed::of(plan, policy),
    };
    if speed.jobs == Jobs::Count(1) && !speed.uses_the_store() {
        return Method::Driver;
    }
    let view = Invocation::new(plan.compiler, plan.args());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let settings = JobSettings {
        speed: Speed { jobs: own_jobs(plan).unwrap_or(speed.jobs), ..speed },
        sources: view.sources.iter().map(|source| text(source.path)).collect(),
        output: view.last(Role::Output).map(|arg| text(arg.value())),
        builds_code: plan.after.job >= Reach::Compile
            && (plan.after.has_sources
                || view.last(Role::Output).is_some()
                || plan.after.generates.is_some()),
        is_link: plan.after.job == Reach::Link,
        is_behind_script: false,
        is_sycl: plan.after.offload == Some(Offload::Sycl),
        is_hipcc: plan.compiler.driver.runs_a_separate_clang(),
        targets: plan.after.targets.len(),
    };
    if let Some(reason) = obstacle(plan, between, site) {
        let is_scripts =
            between.launchers.is_empty() && between.cache.is_none() && (between.script)().is_some();
        let settings =
            JobSettings { is_behind_script: is_scripts && plan.after.generates_device_code(), ..settings };
        return Method::DriverBecause(settings, reason);
    }
    if between.cache.is_some() { Method::JobsOnMiss(settings) } else { Method::Jobs(settings) }
}

/// The number of jobs that the command itself asks the driver for.
fn own_jobs(plan: &Plan) -> Option<Jobs> {
    let number = |flag: &OsStr| {
        ["--offload-jobs=", "-parallel-jobs=", "-fsycl-max-parallel-link-jobs="]
            .iter()
            .find_map(|start| after(flag, start)?.to_str().map(Jobs::parse))
    };
    plan.args().filter_map(|arg| number(&arg.words[0].text)).last()?.ok()
}

fn obstacle(plan: &Plan, between: &Between, site: Site) -> Option<String> {
    let after = &plan.after;
    if !matches!(after.offload, Some(Offload::Hip | Offload::Sycl)) || !after.generates_device_code() {
        return Some("it generates no HIP device code, and none for SYCL".to_owned());
    }
    // What comes before ccache does not matter, since ccache starts splitcc again.
    let launcher = between.launchers.iter().rev().take_while(|word| cache_named_by(word).is_none()).last();
    let own_flag = || plan.args().map(|arg| &arg.words[0].text).find(|flag| is_drivers_own(flag));
    match (between.cache, launcher, (between.script)()) {
        (Some(Cache::Sccache), ..) => Some("sccache runs the compiler".to_owned()),
        (Some(_), ..) if site.variables.get("CCACHE_PREFIX").is_some() => {
            Some("ccache has a prefix command already".to_owned())
        }
        (_, Some(launcher), _) => Some(format!("{} runs the compiler", launcher.display())),
        (.., Some(script)) => Some(format!(
            "{} is a script, which may do more than run the compiler; if it does not, name it under [compilers]",
            script.display()
        )),
        _ => own_flag()
            .map(|flag| format!("the driver acts on {} by itself", flag.display()))
            .or_else(|| watcher(site)),
    }
}

/// The driver writes a log for some variables, and tools that record a build look for its command.
fn watcher(site: Site) -> Option<String> {
    site.variables.iter().filter_map(|(name, value)| name.to_str().filter(|_| !value.is_empty())).find_map(
        |name| {
            let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
            if starts(&["INTERCEPT_", "BEAR_INTERCEPT", "CC_LOGGER_"]) {
                Some(format!("a tool such as Bear is recording the build ({name} is set)"))
            } else {
                starts(&["CC_PRINT_", "CC_LOG_", "FORCE_CLANG_"])
                    .then(|| format!("the driver acts on {name} by itself"))
            }
        },
    )
}
