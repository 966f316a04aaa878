//! Picks the profile for a command, and merges the per-file overrides into it.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::unity;
use crate::base::os::os_string;
use crate::base::settings::{DebugInfo, Opt};
use crate::rewrite::driver::{Compiler, GCC};
use crate::rewrite::invocation::{Invocation, Pass};
use crate::rewrite::policy::{ArchRules, Origin, Rules, SourcePatterns, Sourced, is_debug_type};

pub struct Choice {
    pub profile: String,
    pub why: Why,
    /// The optimising level in a command that `auto` took for Debug with nothing to go on.
    pub guessed_from: Option<Opt>,
    pub rules: Rules,
    pub arch: ArchRules,
    /// The overrides that apply.
    pub overrides: Vec<Origin>,
    /// Overrides that match only some of the command's sources, and so cannot apply.
    pub partly_matched: Vec<Origin>,
}

pub enum Why {
    Asked(Origin),
    Auto(&'static str),
    /// `auto` went by the build type.
    BuildType(Sourced<String>),
}

impl std::fmt::Display for Why {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Asked(origin) => origin.fmt(f),
            Self::BuildType(name) => {
                write!(f, "auto: the build type is {}, from {}", name.value, name.origin)
            }
            Self::Auto(reason) => write!(f, "auto: {reason}"),
        }
    }
}

impl Choice {
    pub fn new(profile: &str, why: Why) -> Self {
        Self {
            profile: profile.to_owned(),
            why,
            guessed_from: None,
            rules: Rules::default(),
            arch: ArchRules::default(),
            overrides: Vec::new(),
            partly_matched: Vec::new(),
        }
    }

    /// Says whether an override is for all of the command's sources, and notes what was found.
    fn applies(&mut self, sources: &Sourced<SourcePatterns>, view: &Invocation, cx: &Context) -> bool {
        let is_matched = |path: &Path| cx.policy.matches(&sources.value, path, cx.site.machine);
        // An override may name a unity build's own file, or those inside it.
        let files = view.sources.iter().map(|source| cx.site.path(os_string(source.path.to_vec())));
        let files: Vec<PathBuf> = files
            .flat_map(|file| if is_matched(&file) { vec![file] } else { unity::members(&file, cx.site) })
            .collect();
        let matched = files.iter().filter(|file| is_matched(file)).count();
        let is_whole = matched == files.len();
        if matched > 0 {
            if is_whole { &mut self.overrides } else { &mut self.partly_matched }
                .push(sources.origin.clone());
        }
        matched > 0 && is_whole
    }
}

pub fn choose(view: &Invocation, cx: &Context) -> Choice {
    if cx.is_already_planned {
        return Choice::new("release", Why::Auto("a splitcc further up has planned this command"));
    }
    let mut choice = match &cx.policy.profile {
        Some(asked) => Choice::new(&asked.value, Why::Asked(asked.origin.clone())),
        None => auto(view, cx),
    };
    if let Some(profile) = cx.policy.find(&choice.profile) {
        choice.profile.clone_from(&profile.name);
        choice.rules.merge(&profile.rules);
        for entry in &profile.overrides {
            if choice.applies(&entry.sources, view, cx) {
                choice.rules.merge(&entry.rules);
            }
        }
    }
    choice.arch = cx.policy.arch.clone();
    for entry in cx.policy.arch_overrides.iter().filter(|_| view.offload.is_some()) {
        if choice.applies(&entry.sources, view, cx) {
            choice.arch.merge(entry);
        }
    }
    choice
}

fn auto(view: &Invocation, cx: &Context) -> Choice {
    // Projects that use a separate host compiler put their build type's flags in either place.
    let separate_args = view.separate_host_args().unwrap_or_default();
    let separate = Invocation::new(Compiler::new(GCC), &separate_args);
    let host = view.settings(Pass::Host);
    let stated = separate.stated_opt(Pass::Host).or(view.stated_opt(Pass::Host));
    let opt = stated.unwrap_or(host.opt);
    let full = host.debug.max(separate.settings(Pass::Host).debug) == DebugInfo::Full;
    let offload_compile = view.offload.is_some() && !view.sources.is_empty();
    let pick = |name, reason| Choice::new(name, Why::Auto(reason));

    // `-O2 -g` may be one project's Debug, or a packager's release.
    let is_ambiguous = full && stated.is_some_and(|opt| opt != Opt::O0);
    if let Some(build_type) = is_ambiguous.then(|| cx.policy.build.build_type(cx.site)).flatten() {
        let name = if is_debug_type(&build_type.value) { "debug" } else { "relwithdebinfo" };
        return Choice::new(name, Why::BuildType(build_type.clone()));
    }
    match (full, opt) {
        (true, Opt::O0) => pick("debug", "full debug info"),
        (true, _) if separate.ndebug().or(view.ndebug()) == Some(true) => {
            pick("relwithdebinfo", "full debug info, optimised, NDEBUG defined")
        }
        (true, _) if separate.fortifies(Pass::Host).or(view.fortifies(Pass::Host)).is_some() => {
            pick("relwithdebinfo", "full debug info, optimised, _FORTIFY_SOURCE defined")
        }
        (true, _) => Choice { guessed_from: stated, ..pick("debug", "full debug info, NDEBUG not defined") },
        (false, Opt::O0) if stated.is_some() => pick("debug", "the host is at -O0"),
        (false, Opt::O0) if offload_compile => pick("debug", "no -O, which means -O0"),
        (false, _) => pick("release", "neither full debug info nor -O0"),
    }
}
