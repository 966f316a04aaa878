//! Decides a command's GPU targets. `target_flags` writes them.

use anyhow::{Result, bail, ensure};

use super::context::Context;
use crate::base::text::{cite, list};
use crate::rewrite::arch::{self, Target};
use crate::rewrite::argument::Generates;
use crate::rewrite::invocation::named_targets::Named;
use crate::rewrite::invocation::{Invocation, Offload};
use crate::rewrite::machine::gpus;
use crate::rewrite::policy::{ArchRules, Mode, Origin, Sourced};

/// Lists that other tools have taught people to set, in the order that they count.
const VARIABLES: [&str; 4] = ["GPU_TARGETS", "AMDGPU_TARGETS", "PYTORCH_ROCM_ARCH", "HCC_AMDGPU_TARGET"];

#[derive(Default)]
pub struct Decision {
    pub targets: Vec<Target>,
    /// `None` when the targets are the command's own.
    pub origin: Option<Origin>,
    /// Why these are not the targets that someone asked for.
    pub conflict: Option<String>,
    /// Why a variable with a list of targets was passed over.
    pub unreadable_variable: Option<String>,
    /// Nobody has asked for a target, and the driver will find these by itself.
    pub left_to_driver: Vec<Target>,
}

struct Decider<'a> {
    view: &'a Invocation<'a>,
    offload: Offload,
    named: &'a Named,
    rules: &'a ArchRules,
    cx: &'a Context<'a>,
    /// The command builds for AMD GPUs. OpenMP may build for others beside them.
    is_for_amd: bool,
    decision: Decision,
}

pub fn decide(
    view: &Invocation,
    offload: Offload,
    named: &Named,
    rules: &ArchRules,
    cx: &Context,
) -> Result<Decision> {
    let targets = view.targets()?;
    let is_for_amd = match (offload, view.triples()) {
        (Offload::OpenMp, Some(mut triples)) => triples.any(arch::is_amd_triple),
        (Offload::OpenMp, None) => targets.is_empty() || targets.iter().any(Target::may_be_amd),
        _ => offload == Offload::Hip,
    };
    let decision = Decision { targets, ..Decision::default() };
    let mut decider = Decider { view, offload, named, rules, cx, is_for_amd, decision };

    decider.replace_default()?;
    if decider.is_for_one_chip() {
        decider.report_if_nobody_asked(
            &[&rules.targets, &cx.policy.build.targets],
            "it builds device code for one chip alone",
        );
        decider.fill_from_machine()?;
        return Ok(decider.decision);
    }
    decider.take(&cx.policy.build.targets, Mode::Replace)?;
    decider.take_the_policys()?;
    decider.fill_from_machine()?;
    if decider.decision.origin.is_none() && rules.targets.value.is_empty() {
        let asked: Vec<_> = cx.policy.build.asked.iter().collect();
        decider.report_if_nobody_asked(&asked, "the project chose them");
    }
    if decider.decision.origin.is_some() || named.misspelt {
        decider.decision.targets = arch::without_clashes(decider.decision.targets)?;
    }
    decider.exclude()?;
    Ok(decider.decision)
}

impl Decider<'_> {
    /// Whether a name is of the kind that this command builds for.
    fn fits(&self, target: &Target) -> bool {
        match target {
            Target::Amd(_) | Target::Native => self.is_for_amd,
            Target::Cuda(_) => self.offload == Offload::Cuda,
            Target::Sycl(_) => self.offload == Offload::Sycl,
            Target::Unknown(_) => false,
        }
    }

    fn fitting(&self, targets: &[Target]) -> Vec<Target> {
        targets.iter().filter(|target| self.fits(target)).cloned().collect()
    }

    /// A rule such as `hipcc --genco --offload-arch=gfx942 -o k_gfx942.hsaco` means that chip and no other.
    fn is_for_one_chip(&self) -> bool {
        self.view.generates() == Some(Generates::DeviceOnly)
            && !self.view.sources.is_empty()
            && self.named.targets.len() == 1
            && self.decision.origin.is_none()
    }

    fn take(&mut self, source: &Sourced<Vec<Target>>, mode: Mode) -> Result<()> {
        let fitting = self.fitting(&source.value);
        let is_named = self.decision.origin.is_some() || !self.named.targets.is_empty();
        if fitting.is_empty() || (mode == Mode::Fill && is_named) {
            return Ok(());
        }
        if mode != Mode::Add {
            // AMD names do not replace the part of an OpenMP build that is for other vendors.
            self.decision.targets.retain(|target| self.offload == Offload::OpenMp && !target.may_be_amd());
        }
        self.decision.origin = Some(source.origin.clone());
        arch::extend_unique(&mut self.decision.targets, fitting)
    }

    /// What the user gave CMake stands in for a default that CMake or HIP filled in, and for nothing else.
    fn replace_default(&mut self) -> Result<()> {
        let build = &self.cx.policy.build;
        let own = &self.named.targets;
        let is_default = own.is_empty() || build.defaults.iter().any(|default| arch::same_set(default, own));
        match build.asked.first() {
            Some(asked) if is_default => self.take(asked, Mode::Replace),
            _ => Ok(()),
        }
    }

    fn take_the_policys(&mut self) -> Result<()> {
        let (build, wanted) = (&self.cx.policy.build, &self.rules.targets);
        let mut given = self.decision.targets.clone();
        given.retain(|target| {
            build.asked.iter().chain([&build.targets]).any(|asked| asked.value.contains(target))
        });
        self.take(wanted, self.rules.mode)?;

        // An option, a variable or an override for some files is meant to differ from the whole build.
        given.retain(|target| !self.decision.targets.iter().any(|built| built.overlaps(target)));
        let is_whole_policy = matches!(wanted.origin, Origin::File { .. }) && !self.rules.is_per_file;
        if is_whole_policy && !given.is_empty() {
            self.decision.conflict = Some(format!(
                "{} sets the targets to {}, which leaves out {} that the build was configured for; \
                 change one of the two, or set arch.mode to \"add\" or \"fill\"",
                wanted.origin,
                list(&self.decision.targets),
                list(given)
            ));
        }
        Ok(())
    }

    fn report_if_nobody_asked(&mut self, lists: &[&Sourced<Vec<Target>>], reason: &str) {
        let asked: Vec<Target> = lists.iter().flat_map(|list| self.fitting(&list.value)).collect();
        let own = &self.decision.targets;
        let is_shared = own.iter().any(|own| asked.iter().any(|asked| asked.overlaps(own)));
        let is_filling = self.rules.mode == Mode::Fill && !self.rules.targets.value.is_empty();
        if !own.is_empty() && !asked.is_empty() && !is_shared && !is_filling {
            self.decision.conflict = Some(format!(
                "this command keeps its own targets ({}), since {reason}, so it has no code for {}; \
                 change the project's targets, or name files under [[arch.overrides]] in splitcc.toml",
                list(own),
                list(asked)
            ));
        }
    }

    /// Gives `native`, or a HIP command that names nothing, the environment's targets.
    fn fill_from_machine(&mut self) -> Result<()> {
        let says_native = self.is_for_amd && self.decision.targets.contains(&Target::Native);
        if !says_native && (self.offload != Offload::Hip || !self.decision.targets.is_empty()) {
            return Ok(());
        }
        let Some(mut local) = self.local_targets(says_native) else {
            // Under WSL the compiler can find a GPU that splitcc cannot, so the user's own `native` stays.
            let was_told = self.decision.origin.as_ref() == Some(&self.rules.targets.origin);
            if says_native
                && was_told
                && self.offload == Offload::Hip
                && self.rules.targets.value.contains(&Target::Native)
            {
                bail!(
                    "the target `native` needs an AMD GPU, and this machine shows none; \
                     name the targets with --arch, SPLITCC_ARCH or GPU_TARGETS"
                );
            }
            return Ok(());
        };
        local.value.retain(|target| !self.named.refused.contains(target));
        if !local.value.is_empty() {
            self.decision.targets.retain(|target| *target != Target::Native);
            self.decision.origin = Some(local.origin);
        }
        arch::extend_unique(&mut self.decision.targets, local.value)
    }

    /// The first of the environment's lists that has an AMD target, or else the machine's GPUs.
    fn local_targets(&mut self, says_native: bool) -> Option<Sourced<Vec<Target>>> {
        let site = self.cx.site;
        let chips =
            || gpus::find(site).into_iter().filter_map(|gpu| Target::parse(&gpu.amd()?.processor).ok());
        for name in self.view.compiler.driver.target_variable().into_iter().chain(VARIABLES) {
            let text = site.variables.text(name).unwrap_or_default();
            // Projects keep words of their own in these variables, such as `all`.
            let mut value = arch::parse_list(&text).unwrap_or_else(|error| {
                self.decision
                    .unreadable_variable
                    .get_or_insert(format!("{name}={} was passed over: {error}", cite(&text)));
                Vec::new()
            });
            if value.contains(&Target::Native) {
                value.extend(chips());
            }
            value.retain(|target| matches!(target, Target::Amd(_)));
            if !value.is_empty() {
                return Some(Sourced { value, origin: Origin::Named(name) });
            }
            // The driver will read its own variable by itself.
            if !text.is_empty() && Some(name) == self.view.compiler.driver.target_variable() {
                return None;
            }
        }
        let mut value: Vec<Target> = chips().collect();
        if self.view.compiler.driver.target_variable().is_some() && !says_native {
            let found = gpus::for_hipcc(self.cx.installed.program, site);
            value = found.iter().filter_map(|gpu| Target::parse(&gpu.amd()?.processor).ok()).collect();
            // Its own answer stands, unless the policy has to take a target out of it.
            if !value.iter().any(|chip| self.rules.exclude.value.iter().any(|entry| entry.names(chip))) {
                self.decision.left_to_driver = value;
                return None;
            }
        }
        (!value.is_empty()).then_some(Sourced { value, origin: Origin::Named("this machine's GPUs") })
    }

    fn exclude(&mut self) -> Result<()> {
        let (exclude, targets) = (&self.rules.exclude, &mut self.decision.targets);
        let is_excluded = |target: &Target| exclude.value.iter().any(|entry| entry.names(target));
        if targets.iter().any(is_excluded) {
            ensure!(
                !targets.iter().all(is_excluded),
                "{}: `exclude` removes every target ({}); exclude fewer, or add one with --arch or arch.targets",
                exclude.origin,
                list(&*targets)
            );
            targets.retain(|target| !is_excluded(target));
            self.decision.origin.get_or_insert(exclude.origin.clone());
        }
        Ok(())
    }
}
