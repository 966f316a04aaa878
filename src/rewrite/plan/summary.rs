//! What a command builds, in a few values that outlive its arguments.

use anyhow::Result;
use serde::Serialize;

use crate::base::settings::Settings;
use crate::rewrite::arch::Target;
use crate::rewrite::argument::{Generates, Reach};
use crate::rewrite::invocation::{Invocation, Offload, Pass};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub job: Reach,
    pub offload: Option<Offload>,
    pub generates: Option<Generates>,
    pub has_sources: bool,
    /// A source may also come on standard input, as when a build tests its compiler.
    pub has_source_files: bool,
    pub host: Settings,
    /// What every target gets or, where they differ, what one with no flags of its own would.
    pub device: Option<Settings>,
    pub targets: Vec<Target>,
    /// Each chip with its own settings. It is empty when no device code is built.
    pub chips: Vec<(Target, Settings)>,
}

/// The part of a summary that reports show.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Outline {
    pub host: Settings,
    pub device: Option<Settings>,
    pub targets: Vec<Target>,
}

impl Summary {
    pub fn of(view: &Invocation) -> Result<Self> {
        let targets = view.targets()?;
        let chips = targets.iter().cloned().chain(view.backend_chips()).filter(|_| view.has_device());
        let chips: Vec<_> = chips.map(|chip| (chip.clone(), view.settings(Pass::Target(&chip)))).collect();
        let shared =
            chips.first().map(|first| first.1).filter(|first| chips.iter().all(|chip| chip.1 == *first));
        Ok(Self {
            job: view.job,
            offload: view.offload,
            generates: view.generates(),
            has_sources: !view.sources.is_empty(),
            has_source_files: view.sources.iter().any(|source| source.path != b"-"),
            host: view.host_settings(),
            device: view.has_device().then(|| shared.unwrap_or_else(|| view.settings(Pass::Device))),
            targets,
            chips,
        })
    }

    pub fn outline(&self) -> Outline {
        Outline { host: self.host, device: self.device, targets: self.targets.clone() }
    }

    /// What a target gets, or would get if it were added.
    pub fn of_target(&self, target: &Target) -> Option<Settings> {
        self.chips.iter().find(|chip| chip.0 == *target).map(|chip| chip.1).or(self.device)
    }

    pub fn builds_host(&self) -> bool {
        matches!(self.generates, Some(Generates::HostOnly | Generates::Both))
    }

    pub fn generates_device_code(&self) -> bool {
        self.device.is_some() && self.job >= Reach::Compile
    }
}
