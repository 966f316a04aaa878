//! A reading of a list of arguments: how far the command goes, and which sides it builds.

use std::fmt;

use serde::Serialize;

use super::source::{Language, Source};
use super::{macros, source};
use crate::rewrite::arch;
use crate::rewrite::argument::{Arg, Generates, Reach, Role, Switch};
use crate::rewrite::driver::{AddedLevel, Compiler};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Offload {
    Hip,
    Cuda,
    Sycl,
    OpenMp,
}

impl fmt::Display for Offload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hip => "HIP",
            Self::Cuda => "CUDA",
            Self::Sycl => "SYCL",
            Self::OpenMp => "OpenMP offload",
        })
    }
}

/// A reading of a list of arguments. It is cheap, so the planner takes a new one after each edit.
pub struct Invocation<'a> {
    pub compiler: Compiler,
    /// The arguments that mean something to splitcc, inputs aside.
    pub(super) known: Vec<&'a Arg>,
    pub(super) added_level: Option<AddedLevel>,
    pub sources: Vec<Source<'a>>,
    pub job: Reach,
    pub offload: Option<Offload>,
}

impl<'a> Invocation<'a> {
    pub fn new(compiler: Compiler, args: impl IntoIterator<Item = &'a Arg>) -> Self {
        let mut known: Vec<&Arg> = args.into_iter().collect();
        let added_level = compiler.driver.added_level(&known);
        known.retain(|arg| match arg.role {
            Role::Other => false,
            Role::Define | Role::Undefine => macros::is_watched(arg),
            _ => true,
        });
        let sources = source::sources(&compiler, &known);
        let job = job(&known, &sources);
        known.retain(|arg| !matches!(arg.role, Role::Input | Role::LinkerInput));
        let mut invocation = Self { compiler, known, added_level, sources, job, offload: None };
        invocation.offload = invocation.find_offload();
        invocation
    }

    pub fn all(&self, role: Role) -> impl DoubleEndedIterator<Item = &'a Arg> {
        self.known.iter().copied().filter(move |arg| arg.role == role)
    }

    pub fn last(&self, role: Role) -> Option<&'a Arg> {
        self.all(role).next_back()
    }

    pub(super) fn switch(&self, switch: Switch) -> Option<bool> {
        self.known.iter().rev().find_map(|arg| match arg.role {
            Role::On(other) if other == switch => Some(true),
            Role::Off(other) if other == switch => Some(false),
            _ => None,
        })
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        self.switch(switch) == Some(true)
    }

    pub(super) fn has_source(&self, language: Language) -> bool {
        self.sources.iter().any(|source| source.language == language)
    }

    fn find_offload(&self) -> Option<Offload> {
        let driver = self.compiler.driver;
        if !driver.takes_clang_options()
            || self.job == Reach::Query
            || (self.sources.is_empty() && self.job != Reach::Link)
        {
            return None;
        }
        let names_chips = self.all(Role::Arch).any(|arg| !driver.intercepts(arg));
        let names_devices = names_chips || self.last(Role::OffloadTriples).is_some();
        let implies_sycl = driver.implies_sycl()
            || self.all(Role::Only(Generates::DeviceOnly)).any(|arg| arg.flag() == b"-fsycl-device-only");
        if self.has_source(Language::Hip) {
            Some(Offload::Hip)
        } else if self.has_source(Language::Cuda) {
            Some(Offload::Cuda)
        } else if self.switch(Switch::Sycl).unwrap_or(implies_sycl) {
            Some(Offload::Sycl)
        } else if self.is_hip_link()
            && (self.is_on(Switch::Rdc) || (self.sources.is_empty() && self.uses_new_driver()))
        {
            let nvidia = self.all(Role::Arch).any(|arg| arg.value().starts_with(b"sm_"));
            Some(if nvidia { Offload::Cuda } else { Offload::Hip })
        } else if self.is_on(Switch::OpenMp) && names_devices {
            Some(Offload::OpenMp)
        } else {
            None
        }
    }

    pub fn is_hip_link(&self) -> bool {
        let asks_for_it =
            [Switch::HipLink, Switch::StdPar, Switch::NewDriver].into_iter().any(|switch| self.is_on(switch));
        self.job == Reach::Link && (asks_for_it || self.compiler.driver.implies_hip_link())
    }

    /// Its link generates device code from rdc objects even without `-fgpu-rdc`, and takes their targets.
    pub fn uses_new_driver(&self) -> bool {
        self.switch(Switch::NewDriver).unwrap_or(self.compiler.defaults_to_new_driver())
    }

    /// `None` for a command that the policy does not concern.
    pub fn generates(&self) -> Option<Generates> {
        let only = self.known.iter().rev().find_map(|arg| match arg.role {
            Role::Only(sides) => Some(sides),
            _ => None,
        });
        match (self.offload, self.sources.is_empty()) {
            _ if self.job == Reach::Query => None,
            (None, true) => None,
            (None, false) => Some(Generates::HostOnly),
            (Some(_), true) => Some(Generates::DeviceOnly),
            (Some(_), false) if only.is_some() => only,
            (Some(_), false)
                if self.known.iter().any(|arg| self.compiler.driver.takes_for_host_only(arg)) =>
            {
                Some(Generates::HostOnly)
            }
            (Some(_), false) => Some(Generates::Both),
        }
    }

    pub fn has_host(&self) -> bool {
        matches!(self.generates(), Some(Generates::HostOnly | Generates::Both))
    }

    pub fn has_device(&self) -> bool {
        matches!(self.generates(), Some(Generates::DeviceOnly | Generates::Both))
    }

    /// Whether the device link goes through clang-linker-wrapper, which in LLVM 19 works at the
    /// host's level.
    pub fn links_at_host_level(&self) -> bool {
        let wrapped = match self.offload {
            Some(Offload::OpenMp) => self.job == Reach::Link,
            Some(Offload::Hip | Offload::Cuda) => {
                self.job == Reach::Link
                    && self.is_on(Switch::NewDriver)
                    && (self.is_on(Switch::Rdc) || self.sources.is_empty())
            }
            Some(Offload::Sycl) | None => false,
        };
        wrapped && self.compiler.driver.links_devices_at_host_level()
    }

    pub fn writes_dependencies(&self) -> bool {
        self.last(Role::Depfile).or(self.last(Role::Dependencies)).is_some()
    }

    /// Whether SYCL host code goes to another compiler, which sees none of the command's flags.
    pub fn has_separate_host(&self) -> bool {
        self.offload == Some(Offload::Sycl) && self.last(Role::HostCompiler).is_some()
    }
}

pub fn job(args: &[&Arg], sources: &[Source]) -> Reach {
    let mut job = Reach::Link;
    let mut inputs = 0;
    for arg in args {
        job = job.min(match arg.role {
            Role::Stop(job) => job,
            Role::Dependencies => Reach::Preprocess,
            Role::Only(Generates::DeviceOnly) => Reach::Compile,
            // A word added after a dangling option would become its value.
            Role::Incomplete => Reach::Query,
            Role::DriverMode if !matches!(arg.value(), b"gcc" | b"g++" | b"cpp") => Reach::Query,
            // GCC has one level for both sides, and icpx one kind of debug info for an FPGA and its host.
            Role::OtherOffload if arg.value() != b"disable" => Reach::Query,
            _ => Reach::Link,
        });
        inputs += usize::from(matches!(arg.role, Role::Input | Role::LinkerInput));
    }
    let files = args.iter().filter(|arg| arg.role == Role::Input).count();
    let headers = sources.iter().filter(|source| source.language == Language::Header).count();
    // With a GPU as its --target, what looks like host code is device code, and has no other side.
    let is_for_a_gpu =
        args.iter().rfind(|arg| arg.role == Role::Triple).is_some_and(|arg| arch::is_gpu_triple(arg.value()));
    match inputs {
        0 => Reach::Query,
        _ if is_for_a_gpu => Reach::Query,
        _ if headers > 0 && headers == files => job.min(Reach::Compile),
        _ => job,
    }
}
