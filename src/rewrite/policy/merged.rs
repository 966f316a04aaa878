//! The whole policy, once the built-in one, the file and the options are merged.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};

use super::build::Build;
use super::origin::{Origin, Setting, Sourced, canonical};
use super::pattern::SourcePatterns;
use super::rules::{ArchKeys, ArchRules, Override, Profile};
use crate::base::settings::{CacheLimits, Jobs};
use crate::base::text;
use crate::rewrite::driver::Driver;
use crate::rewrite::machine::Machine;

pub const AUTO: &str = "auto";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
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

#[derive(Debug, Default)]
pub struct Policy {
    pub file: Option<Rc<Path>>,
    /// `None` is `auto`.
    pub profile: Setting<String>,
    pub(super) profiles: Vec<Profile>,
    pub arch: ArchRules,
    pub arch_overrides: Vec<Override<ArchKeys>>,
    pub build: Build,
    /// From an option or a variable, which outranks every profile's.
    pub jobs: Option<Jobs>,
    pub incremental: Option<bool>,
    pub precompile: Option<bool>,
    /// Each of those three that is not set by name is on.
    pub fast: bool,
    /// Each fast build is compared with a plain one.
    pub check: bool,
    pub cache: CacheLimits,
    pub(super) warnings: Vec<(String, Severity)>,
    pub(super) compilers: Vec<CompilerEntry>,
}

impl Policy {
    pub(super) fn choose(&mut self, name: &str, origin: Origin) {
        self.profile = (canonical(name) != AUTO).then(|| Sourced { value: name.to_owned(), origin });
    }

    pub(super) fn check_profile(&self) -> Result<()> {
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

    /// As in "the profile debug and the targets gfx90a, gfx1100".
    pub fn describe(&self) -> String {
        let profile = self.profile.as_ref().and_then(|profile| self.find(&profile.value));
        let mut targets = self.arch.targets.value.clone();
        if targets.is_empty() {
            targets = self.build.asked.first().map(|asked| asked.value.clone()).unwrap_or_default();
        }
        targets.sort();
        let targets = if targets.is_empty() {
            "the build's own targets".to_owned()
        } else {
            format!("the targets {}", text::list(targets))
        };
        format!("the profile {} and {targets}", profile.map_or(AUTO, |profile| &profile.name))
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
