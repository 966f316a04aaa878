//! Picks the profile for a command, and lays the per-file overrides over it.

use std::path::Path;

use super::Context;
use crate::driver::{Compiler, GCC};
use crate::invocation::{Invocation, Pass};
use crate::os::os_string;
use crate::policy::{Origin, Override, Rules};
use crate::settings::{DebugInfo, Opt};

pub struct Choice {
    pub profile: String,
    pub why: Why,
    pub rules: Rules,
    /// The overrides that apply.
    pub overrides: Vec<Origin>,
    /// Overrides that match only some of the command's sources, and so cannot apply.
    pub partly_matched: Vec<Origin>,
}

pub enum Why {
    Asked(Origin),
    Auto(&'static str),
}

impl std::fmt::Display for Why {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Asked(origin) => origin.fmt(f),
            Self::Auto(reason) => write!(f, "auto: {reason}"),
        }
    }
}

pub fn choose(view: &Invocation, cx: &Context) -> Choice {
    let (name, why) = match &cx.policy.profile {
        Some(asked) => (asked.value.as_str(), Why::Asked(asked.origin.clone())),
        None => auto(view),
    };
    let mut choice = Choice {
        profile: name.to_owned(),
        why,
        rules: Rules::default(),
        overrides: Vec::new(),
        partly_matched: Vec::new(),
    };
    if let Some(profile) = cx.policy.find(name) {
        choice.profile.clone_from(&profile.name);
        choice.rules.merge(&profile.rules);
        for entry in &profile.overrides {
            match view.sources.iter().filter(|source| matches(entry, source.path, cx)).count() {
                0 => {}
                all if all == view.sources.len() => {
                    choice.rules.merge(&entry.rules);
                    choice.overrides.push(entry.sources.origin.clone());
                }
                _ => choice.partly_matched.push(entry.sources.origin.clone()),
            }
        }
    }
    choice
}

fn auto(view: &Invocation) -> (&'static str, Why) {
    // Projects that use a separate host compiler put their build type's flags in either place.
    let separate_args = view.separate_host_args().unwrap_or_default();
    let separate = Invocation::new(Compiler::new(GCC), &separate_args);
    let host = view.settings(Pass::Host);
    let stated = separate.stated_opt(Pass::Host).or(view.stated_opt(Pass::Host));
    let opt = stated.unwrap_or(host.opt);
    let full = host.debug.max(separate.settings(Pass::Host).debug) == DebugInfo::Full;
    let offload_compile = view.offload.is_some() && !view.sources.is_empty();
    let (name, reason) = match (full, opt) {
        (true, Opt::O0) => ("debug", "full debug info"),
        (true, _) if separate.ndebug().or(view.ndebug()) == Some(true) => {
            ("relwithdebinfo", "full debug info, optimised, NDEBUG defined")
        }
        (true, _) => ("debug", "full debug info, NDEBUG not defined"),
        (false, Opt::O0) if stated.is_some() => ("debug", "the host is at -O0"),
        (false, Opt::O0) if offload_compile => ("debug", "no -O, which means -O0"),
        (false, _) => ("release", "neither full debug info nor -O0"),
    };
    (name, Why::Auto(reason))
}

/// Tries the paths as written, then with links resolved, as either may lead through one.
fn matches(entry: &Override, source: &[u8], cx: &Context) -> bool {
    let Some(base) = cx.policy.folder() else {
        return false;
    };
    let source = cx.site.folder.join(os_string(source.to_vec()));
    let any = |source: &Path, base: &Path| entry.sources.value.matches(source, base);
    let resolved = || Some((cx.site.machine.real_path(&source)?, cx.site.machine.real_path(base)?));
    any(&source, base) || resolved().is_some_and(|(source, base)| any(&source, &base))
}
