//! The level and debug info that each side ends up with, by each driver's own rules.

use super::arg::{Arg, Carrier, Role, Scope, Switch};
use super::{Invocation, Offload, parse, response};
use crate::arch::Target;
use crate::driver::{Compiler, DefaultLevel, Driver};
use crate::settings::{DebugInfo, Opt, Settings};

#[derive(Clone, Copy, Debug)]
pub enum Side<'a> {
    Host,
    /// The device, apart from flags for single targets.
    Device,
    Target(&'a Target),
}

impl Side<'_> {
    pub fn sees(self, arg: &Arg) -> bool {
        match (&arg.scope, self) {
            (Scope::Both, _) | (Scope::Host, Side::Host) => true,
            (Scope::Device, Side::Device | Side::Target(_)) => true,
            (Scope::Target(name), Side::Target(target)) => *name == target.to_string(),
            _ => false,
        }
    }
}

impl<'a> Invocation<'a> {
    pub fn settings(&self, side: Side) -> Settings {
        Settings { opt: self.opt(side), debug: self.debug(side) }
    }

    /// What the host gets, even where another compiler builds it.
    pub fn host_settings(&self) -> Settings {
        match self.separate_host_args() {
            Some(args) => Invocation::new(Compiler::new(Driver::Gcc), &args).settings(Side::Host),
            None => self.settings(Side::Host),
        }
    }

    /// The flags for a separate SYCL host compiler. A second list replaces the first.
    pub fn separate_host_args(&self) -> Option<Vec<Arg>> {
        self.has_separate_host().then(|| {
            let text = self.last(Role::HostCompilerOptions).map_or(&[][..], Arg::value);
            parse::parse_flags(response::split(text, false), Driver::Gcc.habits())
        })
    }

    pub fn level_flags(&self, side: Side) -> impl DoubleEndedIterator<Item = &'a Arg> {
        self.known.iter().copied().filter(move |arg| matches!(arg.role, Role::Level(_)) && side.sees(arg))
    }

    pub fn debug_flags(&self, side: Side) -> impl DoubleEndedIterator<Item = &'a Arg> {
        self.known.iter().copied().filter(move |arg| matches!(arg.role, Role::Debug(_)) && side.sees(arg))
    }

    /// The level that the flags ask for this side. The last wins, scoped or not.
    pub fn stated_opt(&self, side: Side) -> Option<Opt> {
        let flag = self
            .level_flags(side)
            .rfind(|arg| arg.is_direct())
            .or_else(|| self.level_flags(side).next_back());
        match flag?.role {
            Role::Level(level) => Some(level.opt),
            _ => None,
        }
    }

    /// Whether icpx adds its `-O2` at the end.
    fn appends_own_level(&self) -> bool {
        let plain = |arg: &&Arg| arg.carrier == Carrier::None;
        self.compiler.habits().default_level == DefaultLevel::UnlessDebugging
            && !self
                .known
                .iter()
                .copied()
                .filter(plain)
                .any(|arg| matches!(arg.role, Role::Level(_) | Role::Debug(_)))
    }

    fn opt(&self, side: Side) -> Opt {
        let is_device = !matches!(side, Side::Host);
        if is_device && self.follows_host() {
            return self.opt(Side::Host);
        }
        let is_overridden = self.appends_own_level() && !self.level_flags(side).any(Arg::is_direct);
        self.stated_opt(side).filter(|_| !is_overridden).unwrap_or_else(|| {
            match self.compiler.habits().default_level {
                DefaultLevel::UnlessAnyWordLooksLikeOne if !self.shows_level_like_word => Opt::O3,
                DefaultLevel::UnlessDebugging if self.appends_own_level() => Opt::O2,
                DefaultLevel::UnlessDebugging => {
                    let sycl_device = is_device && self.offload == Some(Offload::Sycl);
                    if sycl_device && self.debug(side) == DebugInfo::None { Opt::O2 } else { Opt::O0 }
                }
                // The device linker's own default.
                _ if is_device && self.sources.is_empty() => Opt::O2,
                _ => Opt::O0,
            }
        })
    }

    fn debug(&self, side: Side) -> DebugInfo {
        let is_device = !matches!(side, Side::Host);
        if is_device && self.follows_host() {
            return self.debug(Side::Host);
        }
        let spir = match side {
            Side::Host => false,
            Side::Device => self.has_spir_target(),
            Side::Target(target) => target.is_spir(),
        };
        // icpx heeds `-debug` only as the last plain debug flag, and then it beats scoped ones.
        let is_intels = |arg: &&Arg| arg.flag().starts_with(b"-debug");
        let appended = self.debug_flags(side).rfind(|arg| arg.carrier == Carrier::None).filter(is_intels);
        let in_order = self.debug_flags(side).filter(|arg| !is_intels(arg)).chain(appended);
        let stated = in_order.rev().find_map(|arg| match arg.role {
            Role::Debug(flag) if spir => flag.on_spir,
            Role::Debug(flag) => flag.info,
            _ => None,
        });
        match stated {
            Some(DebugInfo::Full) if is_device && self.limits_cuda_debug(side) => DebugInfo::Lines,
            _ => stated.unwrap_or(DebugInfo::None),
        }
    }

    /// ptxas has no full debug info for optimised code, so clang gives it line tables.
    pub fn limits_cuda_debug(&self, side: Side) -> bool {
        self.offload == Some(Offload::Cuda)
            && !self.is_on(Switch::CudaDeviceDebug)
            && self.opt(side) != Opt::O0
    }

    /// Whether the device gets the host's settings whatever the command says.
    pub fn follows_host(&self) -> bool {
        self.offload == Some(Offload::OpenMp) && !self.compiler.can_split_openmp()
    }

    /// Whether the host's flags define (`true`) or undefine NDEBUG last.
    pub fn ndebug(&self) -> Option<bool> {
        let names_it =
            |arg: &Arg| matches!(arg.value().strip_prefix(b"NDEBUG"), Some([] | [b'=' | b',', ..]));
        self.known.iter().rev().filter(|arg| Side::Host.sees(arg)).find_map(|arg| match arg.role {
            Role::Define if names_it(arg) => Some(true),
            Role::Undefine if names_it(arg) => Some(false),
            _ => None,
        })
    }
}
