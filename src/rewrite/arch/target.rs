//! One GPU target, and its names.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::{Serialize, Serializer};

use super::amd::AmdTarget;
use super::{amd, intel};
use crate::base::text::{cite, is_among, nearest};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Amd(AmdTarget),
    Cuda(String),
    Sycl(String),
    /// The GPUs of the machine that builds.
    Native,
    /// A name in the user's own command that splitcc does not know, as it was typed. The compiler judges it.
    Unknown(String),
}

impl Target {
    /// Reads one name, in any letter case. What it accepts holds only letters, digits and `_-+:.`,
    /// so it is safe to hand to hipcc's shell.
    pub fn parse(typed: &str) -> Result<Self> {
        let name = typed.to_ascii_lowercase();
        if name == "native" {
            return Ok(Self::Native);
        }
        let (chip, modes) = name.split_at(name.find(':').unwrap_or(name.len()));
        let chip = amd::processor_of_subarch(chip).unwrap_or(chip.to_owned());
        if amd::is_processor(&chip) {
            return AmdTarget::parse(&(chip + modes)).map(Self::Amd);
        }
        if is_cuda(&name) {
            return Ok(Self::Cuda(name));
        }
        if is_sycl(&name) {
            let short = name.strip_suffix("-unknown-unknown").unwrap_or(&name);
            return Ok(Self::Sycl(short.to_owned()));
        }
        Err(match suggest(&name) {
            Some(guess) => anyhow!("{} is not a GPU target; did you mean `{guess}`?", cite(typed)),
            None => anyhow!(
                "{} is not a GPU target; write one like gfx1100, gfx90a:xnack+, gfx11-generic, \
                 sm_80, spir64 or intel_gpu_pvc",
                cite(typed)
            ),
        })
    }

    /// The SYCL name for a chip as `--offload-arch` and icpx's objects spell it.
    pub fn sycl_from_chip(chip: &str) -> Self {
        Self::Sycl(match chip {
            _ if chip.starts_with("gfx") => format!("amd_gpu_{chip}"),
            _ if chip.starts_with("sm_") => format!("nvidia_gpu_{chip}"),
            _ if intel::is_cpu(chip) => "spir64_x86_64".to_owned(),
            _ => format!("intel_gpu_{chip}"),
        })
    }

    /// The AMD chip behind this target, under its HIP or its SYCL name.
    pub fn amd(&self) -> Option<AmdTarget> {
        match self {
            Self::Amd(target) => Some(target.clone()),
            Self::Sycl(name) => AmdTarget::parse(name.strip_prefix("amd_gpu_")?).ok(),
            // A variant that splitcc does not know is still of its chip's generation.
            Self::Unknown(name) => AmdTarget::parse(name.split('-').next()?).ok(),
            Self::Cuda(_) | Self::Native => None,
        }
    }

    /// Whether a name from `--offload-arch` can be an AMD GPU's. Intel's come without a prefix there.
    pub fn may_be_amd(&self) -> bool {
        match self {
            Self::Amd(_) | Self::Native => true,
            Self::Unknown(name) => name.starts_with("gfx") || is_among(name, amd::OLD_NAMES),
            Self::Cuda(_) | Self::Sycl(_) => false,
        }
    }

    /// Whether some GPU may be able to run the code of both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let covers =
            |wide: &str, chip: &str| wide == amd::PORTABLE || amd::members(wide).any(|member| member == chip);
        match (self, other) {
            (Self::Amd(AmdTarget { processor: left, .. }), Self::Amd(AmdTarget { processor: right, .. })) => {
                left == right || covers(left, right) || covers(right, left)
            }
            (Self::Native | Self::Unknown(_), _) | (_, Self::Native | Self::Unknown(_)) => true,
            _ => self.names(other),
        }
    }

    pub fn is_generic(&self) -> bool {
        matches!(self, Self::Amd(target) if target.processor.ends_with("-generic"))
    }

    /// Whether its code is SPIR-V, on the way to an Intel device.
    pub fn is_spir(&self) -> bool {
        matches!(self, Self::Sycl(name) if name.starts_with("spir") || name.starts_with("intel_gpu_"))
    }

    /// Whether icpx builds for it as it does for SPIR-V, which it does for all but other vendors' GPUs.
    pub fn is_intels(&self) -> bool {
        let is_others = |name: &str| ["amd", "nv"].iter().any(|start| name.starts_with(start));
        matches!(self, Self::Sycl(name) | Self::Unknown(name) if !is_others(name))
    }

    /// Whether `self`, as an entry of `exclude`, names `other`. A bare chip names all its modes.
    pub fn names(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Amd(entry), Self::Amd(other)) => {
                entry.processor == other.processor && entry.modes_allow(other)
            }
            (Self::Sycl(entry), Self::Sycl(other)) => intel::same_chip(entry, other),
            _ => self == other,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amd(target) => target.fmt(f),
            Self::Cuda(name) | Self::Sycl(name) | Self::Unknown(name) => f.write_str(name),
            Self::Native => f.write_str("native"),
        }
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn is_cuda(name: &str) -> bool {
    name.strip_prefix("sm_").is_some_and(|rest| {
        let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        matches!(digits.len(), 2 | 3) && digits.bytes().all(|byte| byte.is_ascii_digit())
    })
}

fn is_sycl(name: &str) -> bool {
    if let Some(chip) = name.strip_prefix("amd_gpu_") {
        return amd::is_processor(chip);
    }
    if let Some(chip) = name.strip_prefix("nvidia_gpu_") {
        return is_cuda(chip);
    }
    let known = is_among(
        name,
        "spir native_cpu spir64* intel_gpu_* spir-* spir_* spirv* amdgcn-* nvptx64-* x86_64-*",
    ) && name != "intel_gpu_";
    known && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn suggest(name: &str) -> Option<String> {
    const OTHERS: &str = "native spir64 spir64_gen spir64_x86_64 sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 sm_100";
    let (stem, modes) = name.split_at(name.find(':').unwrap_or(name.len()));
    let mut names: Vec<String> = amd::names().chain(OTHERS.split(' ')).map(str::to_owned).collect();
    names.extend(amd::names().map(|chip| format!("amd_gpu_{chip}")));
    names.extend(intel::names().map(|chip| format!("intel_gpu_{chip}")));
    let completed = ["gfx", "sm_", "intel_gpu_"].map(|prefix| format!("{prefix}{stem}"));
    let guess = match completed.iter().find(|name| names.contains(name)) {
        Some(name) => name,
        None => nearest(stem, &names)?,
    };
    let with_modes = format!("{guess}{modes}");
    Some(if AmdTarget::parse(&with_modes).is_ok() { with_modes } else { guess.clone() })
}
