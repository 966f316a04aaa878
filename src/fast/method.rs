//! Decides who runs a command's jobs: the driver, or splitcc.

use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::settings::{CacheLimits, Jobs};
use crate::base::text::{file_name, is_among};
use crate::rewrite::argument::job::after;
use crate::rewrite::argument::{Reach, Role};
use crate::rewrite::invocation::{Invocation, Offload};
use crate::rewrite::launch::{Execution, cache_named_by, marks};
use crate::rewrite::machine::Site;
use crate::rewrite::plan::{CHECK_FAILED, Cache, Plan};
use crate::rewrite::policy::{Policy, Setting, Severity};

pub const HAS_PREFIX: &str = "ccache has a prefix command already; for the builds that you edit, unset that";
const NO_DEVICE_CODE: &str = "it generates no HIP device code, and none for SYCL";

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
    /// Under `--check`, how much it matters if that fails.
    pub check: Option<Severity>,
}

impl Speed {
    fn of(plan: &Plan, policy: &Policy) -> Self {
        fn named<T: Copy>(asked: Option<T>, in_profile: &Setting<T>) -> Option<T> {
            asked.or(in_profile.as_ref().map(|setting| setting.value))
        }
        let rules = &plan.choice.rules;
        let usual_jobs = if policy.fast { Jobs::Auto } else { Jobs::Count(1) };
        Self {
            jobs: named(policy.jobs, &rules.jobs).unwrap_or(usual_jobs),
            incremental: named(policy.incremental, &rules.incremental).unwrap_or(policy.fast),
            precompile: named(policy.precompile, &rules.precompile).unwrap_or(policy.fast),
            cache: policy.cache,
            check: policy.check.then(|| policy.severity(CHECK_FAILED)),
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
    /// It generates device code for HIP or SYCL, so the speed settings are meant for it.
    pub is_gpu_command: bool,
    pub is_hipcc: bool,
    pub is_sycl: bool,
    /// How many targets the command names.
    pub targets: usize,
}

impl JobSettings {
    /// A SYCL object varies by itself, so it cannot be checked.
    pub fn is_checked(&self) -> bool {
        self.speed.check.is_some() && !self.is_sycl
    }
}

/// Whether the driver acts on a flag by itself, so that its jobs do not show all that it does.
pub fn is_drivers_own(flag: &OsStr) -> bool {
    const FLAGS: &str = "-### -v -time -MJ* -gen-cdb-fragment-path* -save-temps* --save-temps* -fproc-stat-report* -ccc-* \
        -fdriver-only -gen-reproducer* -working-directory* --verbose -fhip-dump-offload-linker-script \
        -fsycl-dump-device-code* -save-offload-code* -fsycl-help*";
    is_among(flag, FLAGS)
}

pub fn choose(execution: &Execution, site: Site) -> Method {
    let (Some(plan), Some(policy)) = (&execution.plan, &execution.policy) else { return Method::Driver };
    let site = Site { variables: &execution.variables, ..site };
    let handed_down = site.variables.text(marks::ON_MISS).and_then(|speed| serde_json::from_str(&speed).ok());
    let speed = match handed_down {
        Some(speed) => speed,
        // Only the first splitcc on the way runs jobs.
        None if site.variables.is_on(marks::PLANNED) => return Method::Driver,
        None => Speed::of(plan, policy),
    };
    if (speed.jobs == Jobs::Count(1) && !speed.uses_the_store()) || is_cmakes_own_test(site.folder) {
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
        is_gpu_command: matches!(plan.after.offload, Some(Offload::Hip | Offload::Sycl))
            && plan.after.generates_device_code(),
        is_sycl: plan.after.offload == Some(Offload::Sycl),
        is_hipcc: plan.compiler.driver.runs_a_separate_clang(),
        targets: plan.after.targets.len(),
    };
    match obstacle(execution, plan, site) {
        _ if !settings.is_gpu_command => Method::DriverBecause(settings, NO_DEVICE_CODE.to_owned()),
        Some(reason) => Method::DriverBecause(settings, reason),
        None if execution.cache.is_some() => Method::JobsOnMiss(settings),
        None => Method::Jobs(settings),
    }
}

/// CMake's try-compiles are never built again.
fn is_cmakes_own_test(folder: &Path) -> bool {
    let mut names = folder.iter().skip_while(|name| *name != "CMakeFiles");
    names.any(|name| is_among(name, "CMakeScratch CMakeTmp* CompilerId*"))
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

fn obstacle(execution: &Execution, plan: &Plan, site: Site) -> Option<String> {
    // What comes before ccache does not matter, since ccache starts splitcc again.
    let launcher = execution
        .command
        .launchers
        .rsplit(|word| cache_named_by(word).is_some())
        .next()
        .and_then(<[_]>::first);
    let own_flag = || plan.args().map(|arg| &arg.words[0].text).find(|flag| is_drivers_own(flag));
    match (execution.cache, launcher, execution.unvouched_script(site)) {
        (Some(Cache::Sccache), ..) => {
            Some("sccache runs the compiler; for the builds that you edit, use ccache or no cache".to_owned())
        }
        (Some(_), ..) if site.variables.get("CCACHE_PREFIX").is_some() => Some(HAS_PREFIX.to_owned()),
        (_, Some(launcher), _) => Some(format!(
            "{} runs the compiler; for the builds that you edit, leave it out",
            file_name(launcher)
        )),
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
    let set = |list| site.variables.iter().find(|(name, value)| is_among(name, list) && !value.is_empty());
    let recorder = set("INTERCEPT_* BEAR_INTERCEPT* CC_LOGGER_*")
        .map(|(name, _)| format!("a tool such as Bear is recording the build ({} is set)", name.display()));
    let log = set("CC_PRINT_* CC_LOG_* FORCE_CLANG_*");
    recorder.or(log.map(|(name, _)| format!("the driver acts on {} by itself", name.display())))
}
