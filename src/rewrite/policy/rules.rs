//! What a profile, an override and the `[arch]` table say.

use super::origin::{Setting, Sourced};
use super::pattern::{FlagPatterns, SourcePatterns};
use crate::base::settings::{DebugInfo, Jobs, Opt};
use crate::rewrite::arch::Target;
use crate::rewrite::argument::Arg;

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
    pub fn take(&mut self, keys: &ArchKeys) {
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
