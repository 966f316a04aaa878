//! The GPU targets that a command names, in every spelling.

use anyhow::{Context, Result};

use super::embedded;
use super::view::{Invocation, Offload};
use crate::base::text::{cite, shown};
use crate::rewrite::arch::{self, Target};
use crate::rewrite::argument::{Arg, Reach, Role, Switch};

#[derive(Default)]
pub struct Named {
    pub targets: Vec<Target>,
    /// The flags hold these targets in a form that the driver would refuse, misread or drop.
    pub misspelt: bool,
    /// What `--no-offload-arch` names.
    pub refused: Vec<Target>,
}

impl Invocation<'_> {
    /// Whether the driver loses the target flags that it intercepts.
    pub fn drops_targets(&self) -> bool {
        let sees_rdc_link = self.job == Reach::Link && self.all(Role::On(Switch::Rdc)).any(Arg::is_visible);
        let sees_hip_source = self.sources.iter().any(|source| source.driver_knows_it_is_hip);
        self.offload.is_some()
            && self.compiler.driver.drops_intercepted_targets(sees_hip_source, sees_rdc_link)
    }

    /// Whether the device is something other than the chips that `--offload-arch` names, as with
    /// `-fopenmp-targets=spir64`.
    pub fn has_foreign_device(&self) -> bool {
        let is_gpu = |triple: &[u8]| arch::is_amd_triple(triple) || triple.starts_with(b"nvptx");
        self.offload != Some(Offload::Sycl) && self.triples().is_some_and(|mut triples| !triples.any(is_gpu))
    }

    pub fn triples(&self) -> Option<impl Iterator<Item = &[u8]>> {
        Some(embedded::entries(self.last(Role::OffloadTriples)?).map(|(triple, _)| triple))
    }

    pub fn has_spir_target(&self) -> bool {
        self.offload == Some(Offload::Sycl)
            && self.targets().is_ok_and(|all| all.iter().any(Target::is_intels))
    }

    /// Whether OpenMP offloads to an Intel device.
    pub fn has_intel_openmp_target(&self) -> bool {
        let is_intels = |target: &Target| matches!(target, Target::Unknown(_)) && !target.may_be_amd();
        self.offload == Some(Offload::OpenMp)
            && (self.triples().into_iter().flatten().any(|triple| triple.starts_with(b"spir"))
                || self.targets().is_ok_and(|all| all.iter().any(is_intels)))
    }

    pub fn named_targets(&self) -> Result<Named> {
        match self.offload {
            Some(Offload::Sycl) => self.sycl_targets(),
            _ if self.has_foreign_device() => Ok(Named::default()),
            _ => self.chip_targets(),
        }
    }

    /// The targets that get device code: the named ones, or SYCL's default.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let targets = if self.offload.is_some() { self.named_targets()?.targets } else { Vec::new() };
        let is_default = targets.is_empty() && self.offload == Some(Offload::Sycl);
        Ok(if is_default { vec![Target::Sycl("spir64".to_owned())] } else { targets })
    }

    /// The chips named to a SYCL back end: `-Xsycl-target-backend --offload-arch=gfx1030`.
    pub fn backend_chips(&self) -> impl Iterator<Item = Target> {
        let args = self.all(Role::ToolchainArch).filter(|_| self.offload == Some(Offload::Sycl));
        args.filter_map(|arg| Target::parse(str::from_utf8(arg.value()).ok()?).ok())
    }

    fn sycl_targets(&self) -> Result<Named> {
        let mut named = Named::default();
        if let Some(arg) = self.last(Role::SyclTargets) {
            let targets = read(arg, &mut named.misspelt)?;
            return Ok(Named { targets, ..named });
        }
        for arg in self.all(Role::Arch) {
            let chips = read(arg, &mut named.misspelt)?;
            arch::extend_unique(
                &mut named.targets,
                chips.iter().map(|chip| Target::sycl_from_chip(&chip.to_string())),
            )?;
        }
        Ok(named)
    }

    fn chip_targets(&self) -> Result<Named> {
        let mut named = Named::default();
        let is_openmp = self.offload == Some(Offload::OpenMp);
        // hipcc moves the targets that it takes to the front.
        let taken = self.known.iter().filter(|arg| self.compiler.driver.intercepts(arg));
        let mut passed = Vec::new();
        for arg in taken.chain(self.known.iter().filter(|arg| !self.compiler.driver.intercepts(arg))) {
            match arg.role {
                Role::Arch => {
                    let targets = read(arg, &mut named.misspelt)?;
                    if !self.compiler.driver.intercepts(arg) {
                        arch::extend_unique(&mut passed, targets.iter().cloned())?;
                        // Only hipcc knows the one alias, and clang 22 does not split the other's list.
                        named.misspelt |= arg.flag().starts_with(b"--amdgpu-target=")
                            || (arg.flag().starts_with(b"--cuda-gpu-arch=") && arg.value().contains(&b','));
                    }
                    arch::extend_unique(&mut named.targets, targets)?;
                }
                Role::ToolchainArch if is_openmp && is_gpu_name(arg) => {
                    let targets = read(arg, &mut named.misspelt)?;
                    arch::extend_unique(&mut passed, targets.iter().cloned())?;
                    arch::extend_unique(&mut named.targets, targets)?;
                }
                Role::NoArch if arg.value() == b"all" => named.targets.clear(),
                Role::NoArch => {
                    let dropped = read(arg, &mut named.misspelt)?;
                    named.targets.retain(|target| !dropped.contains(target));
                    arch::extend_unique(&mut named.refused, dropped)?;
                }
                _ => {}
            }
        }
        named.misspelt |= self.drops_targets() && named.targets.iter().any(|target| !passed.contains(target));
        Ok(named)
    }
}

/// Whether `-Xopenmp-target -march=` names a GPU. It may name a CPU too.
pub fn is_gpu_name(arg: &Arg) -> bool {
    arg.value().starts_with(b"gfx") || arg.value().starts_with(b"sm_")
}

/// Reads one flag's list, and notes if it is anything but lower-case names between commas.
pub fn read(arg: &Arg, misspelt: &mut bool) -> Result<Vec<Target>> {
    let names = match arg.role {
        Role::SyclTargets => embedded::entries(arg).map(|(name, _)| name).collect::<Vec<_>>().join(&b','),
        _ => arg.value().to_vec(),
    };
    let text = String::from_utf8_lossy(&names);
    let context = || format!("in the command's {}", cite(&shown(arg.texts())));
    let targets = arch::parse_own_list(&text).with_context(context)?;
    // A name that splitcc does not know may well need its capitals.
    let is_known = |target: &Target| !matches!(target, Target::Unknown(_));
    let has_capitals = text.contains(|c: char| c.is_ascii_uppercase()) && targets.iter().all(is_known);
    *misspelt |= has_capitals
        || text.contains(|c: char| c == ';' || c.is_whitespace())
        || text.split(',').any(|name| name.is_empty() || name == "gfx000");
    Ok(targets)
}
