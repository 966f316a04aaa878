//! The policy: checked settings, each of which remembers where it came from.

pub mod build;
mod find;
mod pattern;
mod read;
mod value;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

pub use build::{Build, is_debug_type};
pub use find::{RUN_FOLDER, load, places};
pub use pattern::{FlagPatterns, SourcePatterns, normalise, relative};

use crate::base::settings::{CacheLimits, DebugInfo, Jobs, Opt};
use crate::base::text;
use crate::rewrite::arch::{self, Target};
use crate::rewrite::argument::Arg;
use crate::rewrite::driver::Driver;
use crate::rewrite::machine::Machine;

pub const FILE_NAME: &str = "splitcc.toml";
/// The built-in policy, which every file is merged into.
pub const DEFAULT: &str = include_str!("../../../config/default.toml");
pub const MAX_BYTES: usize = 1 << 20;
const AUTO: &str = "auto";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    BuiltIn,
    File {
        path: Rc<Path>,
        line: usize,
    },
    /// An option, a variable, or a part of the machine, by name.
    Named(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built-in"),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Named(name) => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: Origin,
}

/// A key that a table may leave out.
pub type Setting<T> = Option<Sourced<T>>;

/// What to give one side. Inside a key, `None` is `keep`.
#[derive(Clone, Debug, Default)]
pub struct SideRules {
    pub opt: Setting<Option<Opt>>,
    pub debug: Setting<Option<DebugInfo>>,
    pub flags: Setting<Vec<Arg>>,
}

impl SideRules {
    pub fn opt(&self) -> Option<Opt> {
        self.opt.as_ref()?.value
    }

    pub fn debug(&self) -> Option<DebugInfo> {
        self.debug.as_ref()?.value
    }
}

/// The keys that a profile and an override share.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub host: SideRules,
    pub device: SideRules,
    pub flags: Setting<Vec<Arg>>,
    pub remove: Setting<FlagPatterns>,
    pub host_only: Setting<FlagPatterns>,
    pub jobs: Setting<Jobs>,
    pub incremental: Setting<bool>,
    pub precompile: Setting<bool>,
}

impl Rules {
    /// Takes each key that `over` has.
    pub fn merge(&mut self, over: &Self) {
        fn take<T: Clone>(key: &mut Setting<T>, over: &Setting<T>) {
            if over.is_some() {
                key.clone_from(over);
            }
        }
        for (side, over) in [(&mut self.host, &over.host), (&mut self.device, &over.device)] {
            take(&mut side.opt, &over.opt);
            take(&mut side.debug, &over.debug);
            take(&mut side.flags, &over.flags);
        }
        take(&mut self.flags, &over.flags);
        take(&mut self.remove, &over.remove);
        take(&mut self.host_only, &over.host_only);
        take(&mut self.jobs, &over.jobs);
        take(&mut self.incremental, &over.incremental);
        take(&mut self.precompile, &over.precompile);
    }

    pub fn sets_opt(&self) -> bool {
        self.host.opt().or(self.device.opt()).is_some()
    }

    pub fn sets_debug(&self) -> bool {
        self.host.debug().or(self.device.debug()).is_some()
    }
}

#[derive(Debug)]
pub struct Override<Keys = Rules> {
    pub sources: Sourced<SourcePatterns>,
    pub rules: Keys,
}

#[derive(Debug, Default)]
pub struct Profile {
    pub name: String,
    pub rules: Rules,
    pub overrides: Vec<Override>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Replace,
    Add,
    Fill,
}

/// The `[arch]` table, as it holds for one command.
#[derive(Clone, Debug, Default)]
pub struct ArchRules {
    pub targets: Sourced<Vec<Target>>,
    pub mode: Mode,
    pub exclude: Sourced<Vec<Target>>,
    /// The targets are an override's.
    pub is_per_file: bool,
}

/// The keys that `[arch]` and its overrides share.
#[derive(Debug, Default)]
pub struct ArchKeys {
    pub targets: Setting<Vec<Target>>,
    pub mode: Option<Mode>,
    pub exclude: Setting<Vec<Target>>,
}

impl ArchRules {
    fn take(&mut self, keys: &ArchKeys) {
        self.targets = keys.targets.as_ref().unwrap_or(&self.targets).clone();
        self.mode = keys.mode.unwrap_or(self.mode);
        self.exclude = keys.exclude.as_ref().unwrap_or(&self.exclude).clone();
    }

    /// Takes each key that an override has.
    pub fn merge(&mut self, over: &Override<ArchKeys>) {
        self.take(&over.rules);
        self.is_per_file |= over.rules.targets.is_some();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Allow,
    Warn,
    Error,
}

#[derive(Debug, Default)]
pub struct CompilerEntry {
    pub name: String,
    pub driver: Option<&'static dyn Driver>,
    pub path: Setting<PathBuf>,
}

/// A policy file's place and bytes.
pub struct PolicyFile {
    /// Absolute, so that it means the same from any folder.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// What options and variables ask for, unchecked.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub profile: Setting<String>,
    pub arch: Setting<String>,
    pub build_type: Option<String>,
    pub build_arch: Setting<String>,
    pub jobs: Setting<String>,
    pub fast: Setting<String>,
    pub incremental: Setting<String>,
    pub precompile: Setting<String>,
}

#[derive(Debug, Default)]
pub struct Policy {
    pub file: Option<Rc<Path>>,
    /// `None` is `auto`.
    pub profile: Setting<String>,
    profiles: Vec<Profile>,
    pub arch: ArchRules,
    pub arch_overrides: Vec<Override<ArchKeys>>,
    pub build: Build,
    /// From an option or a variable, which outranks every profile's.
    pub jobs: Option<Jobs>,
    pub incremental: Option<bool>,
    pub precompile: Option<bool>,
    /// Each of those three that is not set by name is on.
    pub fast: bool,
    pub cache: CacheLimits,
    warnings: Vec<(String, Severity)>,
    compilers: Vec<CompilerEntry>,
}

impl Policy {
    /// The built-in policy, then the file, then the requests.
    pub fn new(
        file: Option<&PolicyFile>,
        requests: &Requests,
        build: Build,
        warning_ids: &[&str],
    ) -> Result<Self> {
        let mut policy = Self { build, ..Self::default() };
        read::merge(&mut policy, DEFAULT, None, warning_ids)?;
        if let Some(file) = file {
            let path: Rc<Path> = file.path.as_path().into();
            policy.file = Some(path.clone());
            read::merge(&mut policy, &text::decode(&file.bytes), Some(path), warning_ids)?;
        }
        policy.check_profile()?;
        if let Some(profile) = &requests.profile {
            policy.choose(&profile.value, profile.origin.clone());
            policy.check_profile()?;
        }
        if let (None, Some(name)) = (&policy.profile, &requests.build_type) {
            let minimal = canonical(name) == "minsizerel" && policy.find(name).is_none();
            let name = if minimal { "release" } else { name };
            if policy.find(name).is_some() {
                policy.choose(name, Origin::Named("--build-type"));
            }
        }
        for (list, request) in
            [(&mut policy.arch.targets, &requests.arch), (&mut policy.build.targets, &requests.build_arch)]
        {
            if let Some(Sourced { value, origin }) = request {
                let targets = arch::parse_list(value).with_context(|| origin.to_string())?;
                if !targets.is_empty() {
                    *list = Sourced { value: targets, origin: origin.clone() };
                }
            }
        }
        policy.jobs = checked(&requests.jobs, Jobs::parse)?;
        policy.incremental = checked(&requests.incremental, switch)?;
        policy.precompile = checked(&requests.precompile, switch)?;
        policy.fast = checked(&requests.fast, switch)?.unwrap_or(policy.fast);
        Ok(policy)
    }

    fn choose(&mut self, name: &str, origin: Origin) {
        self.profile = (canonical(name) != AUTO).then(|| Sourced { value: name.to_owned(), origin });
    }

    fn check_profile(&self) -> Result<()> {
        match &self.profile {
            Some(Sourced { value, origin }) if self.find(value).is_none() => {
                let names = self.profiles.iter().map(|profile| profile.name.as_str());
                let names: Vec<&str> = [AUTO].into_iter().chain(names).collect();
                bail!("{origin}: {}", text::unknown("profile", value, &names))
            }
            _ => Ok(()),
        }
    }

    pub fn find(&self, name: &str) -> Option<&Profile> {
        let name = canonical(name);
        self.profiles.iter().find(|profile| profile.name == name)
    }

    pub fn severity(&self, id: &str) -> Severity {
        self.warnings.iter().find(|(name, _)| name == id).map_or(Severity::Warn, |entry| entry.1)
    }

    pub fn compiler(&self, name: &str) -> Option<&CompilerEntry> {
        self.compilers.iter().find(|entry| entry.name == name)
    }

    pub fn compiler_names(&self) -> impl Iterator<Item = &str> {
        self.compilers.iter().map(|entry| entry.name.as_str())
    }

    /// The program that `[compilers]` gives for a bare name. A path that was typed stands.
    pub fn compiler_path(&self, typed: &OsStr) -> Option<&Sourced<PathBuf>> {
        self.compiler(typed.to_str()?)?.path.as_ref()
    }

    /// The `sources` of every override, in every profile and in `[arch]`.
    pub fn override_sources(&self) -> impl Iterator<Item = &Sourced<SourcePatterns>> {
        let of_profiles =
            self.profiles.iter().flat_map(|profile| &profile.overrides).map(|entry| &entry.sources);
        of_profiles.chain(self.arch_overrides.iter().map(|entry| &entry.sources))
    }

    /// Tries the paths as written, then with links resolved, as either may lead through one.
    pub fn matches(&self, patterns: &SourcePatterns, source: &Path, machine: &dyn Machine) -> bool {
        let Some(base) = self.folder() else {
            return false;
        };
        let resolved = || Some((machine.real_path(source)?, machine.real_path(base)?));
        patterns.matches(source, base)
            || resolved().is_some_and(|(source, base)| patterns.matches(&source, &base))
    }

    /// The folder that the policy's own paths are relative to.
    pub fn folder(&self) -> Option<&Path> {
        self.file.as_deref()?.parent()
    }
}

/// Names ignore letter case and surrounding space, and `_` is `-`.
fn canonical(name: &str) -> String {
    name.trim().chars().map(|c| if c == '_' { '-' } else { c.to_ascii_lowercase() }).collect()
}

fn checked<T>(request: &Setting<String>, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    request
        .as_ref()
        .map(|request| parse(&request.value).with_context(|| request.origin.to_string()))
        .transpose()
}

fn switch(text: &str) -> Result<bool> {
    match canonical(text).as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => bail!("{} is neither on nor off; write true or false", text::cite(text)),
    }
}
