//! Decides who runs a command's jobs: the driver, or splitcc.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::chain::cache_named_by;
use crate::argument::{AppliesTo, Arg, Reach, Role};
use crate::cache::Key;
use crate::invocation::Offload;
use crate::machine::Site;
use crate::plan::{Cache, Plan};
use crate::policy::Policy;
use crate::settings::Jobs;

/// Holds [`JobSettings`] as JSON, for the splitcc that ccache starts on a miss.
pub const ON_MISS: &str = "SPLITCC_ON_MISS";

pub enum Method {
    /// Neither `jobs` nor `incremental` is on.
    Driver,
    /// One of them is on, but cannot be used for this reason.
    DriverBecause(String),
    Jobs(JobSettings),
    /// ccache looks for the whole object first, and on a miss runs the compiler through splitcc.
    JobsOnMiss(JobSettings),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JobSettings {
    pub jobs: Jobs,
    pub incremental: bool,
    pub cache_size: u64,
    pub is_link: bool,
    /// How many targets the command names.
    pub targets: usize,
    /// The value for `-cuid`, unless the command has its own.
    pub unit_id: Option<String>,
}

/// Flags that the driver acts on by itself, so that its jobs do not show all that it does.
const DRIVERS_OWN: [&str; 12] = [
    "-###",
    "-MJ",
    "-gen-cdb-fragment-path",
    "-save-temps",
    "--save-temps",
    "-fproc-stat-report",
    "-ccc-",
    "-fdriver-only",
    "-gen-reproducer",
    "-working-directory",
    "--verbose",
    "-fhip-dump-offload-linker-script",
];

/// `cache` is the one between splitcc and the compiler, and `launchers` are all the words there.
pub fn choose(
    plan: &Plan,
    policy: &Policy,
    launchers: &[OsString],
    cache: Option<Cache>,
    site: Site,
) -> Method {
    let handed_down =
        site.variables.text(ON_MISS).and_then(|text| serde_json::from_str::<JobSettings>(&text).ok());
    let rules = &plan.choice.rules;
    let (jobs, incremental, cache_size) = match handed_down {
        Some(settings) => (settings.jobs, settings.incremental, settings.cache_size),
        // Only the first splitcc on the way runs jobs.
        None if site.variables.is_on(super::marks::PLANNED) => return Method::Driver,
        None => (
            policy.jobs.or(rules.jobs.as_ref().map(|key| key.value)).unwrap_or(Jobs::Count(1)),
            policy.incremental.or(rules.incremental.as_ref().map(|key| key.value)).unwrap_or(false),
            policy.cache_size,
        ),
    };
    if jobs == Jobs::Count(1) && !incremental {
        return Method::Driver;
    }
    if let Some(reason) = obstacle(plan, launchers, cache, site) {
        return Method::DriverBecause(reason);
    }
    let (is_link, targets) = (plan.after.job == Reach::Link, plan.after.targets.len());
    let settings = JobSettings {
        jobs,
        incremental,
        cache_size,
        is_link,
        targets,
        unit_id: unit_id(plan, site).filter(|_| !is_link),
    };
    if cache.is_some() { Method::JobsOnMiss(settings) } else { Method::Jobs(settings) }
}

fn obstacle(plan: &Plan, launchers: &[OsString], cache: Option<Cache>, site: Site) -> Option<String> {
    let after = &plan.after;
    let is_drivers_own = |arg: &&Arg| {
        let flag = arg.words[0].bytes();
        matches!(flag, b"-v" | b"-time") || DRIVERS_OWN.iter().any(|start| flag.starts_with(start.as_bytes()))
    };
    // What comes before ccache does not matter, since ccache starts splitcc again.
    let between = launchers.iter().rev().take_while(|word| cache_named_by(word).is_none()).last();
    Some(match (after.offload, after.job) {
        (Some(Offload::Hip), Reach::Link) if after.has_sources => "it compiles and links at once".to_owned(),
        (Some(Offload::Hip), _) if after.generates_device_code() => match (cache, between) {
            (Some(Cache::Sccache), _) => "sccache runs the compiler".to_owned(),
            (Some(_), _) if site.variables.get("CCACHE_PREFIX").is_some() => {
                "ccache has a prefix command already".to_owned()
            }
            (_, Some(launcher)) => format!("{} runs the compiler", launcher.display()),
            _ => format!(
                "the driver acts on {} by itself",
                plan.args().find(is_drivers_own)?.words[0].text.display()
            ),
        },
        _ => "it generates no HIP device code".to_owned(),
    })
}

/// The id must differ between the objects of one program, even two from one source. Unlike the driver's
/// own, this one stays the same when only the targets or the colours change.
fn unit_id(plan: &Plan, site: Site) -> Option<String> {
    let starts =
        |arg: &Arg, starts: &[&str]| starts.iter().any(|start| arg.flag().starts_with(start.as_bytes()));
    if plan.args().any(|arg| starts(arg, &["-cuid=", "-fuse-cuid="])) {
        return None;
    }
    let counts = |arg: &&Arg| {
        let is_for_targets = matches!(arg.role, Role::Arch | Role::NoArch | Role::CodeObject)
            || matches!(arg.applies_to, AppliesTo::Target(_));
        !is_for_targets && !starts(arg, &["-fcolor-diagnostics", "-fdiagnostics-color", "-fdepfile-entry="])
    };
    let mut key = Key::new("splitcc unit id 1");
    Some(
        key.word(site.folder).words(plan.args().filter(counts).flat_map(Arg::texts)).finish()[..16]
            .to_owned(),
    )
}
