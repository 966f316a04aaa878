//! The level and debug info that each side ends up with, by each driver's own rules.

use super::macros::{self, FORTIFY, NDEBUG, Way};
use super::parse;
use super::view::{Invocation, Offload};
use crate::base::settings::{DebugInfo, Opt, Settings};
use crate::rewrite::arch::Target;
use crate::rewrite::argument::{AppliesTo, Arg, Carrier, Role, Switch, response};
use crate::rewrite::driver::{AddedLevel, Compiler, GCC};

#[derive(Clone, Copy, Debug)]
pub enum Pass<'a> {
    Host,
    /// The device, apart from flags for single targets.
    Device,
    Target(&'a Target),
}

impl Pass<'_> {
    pub fn sees(self, arg: &Arg) -> bool {
        match (&arg.applies_to, self) {
            (AppliesTo::Both, _) | (AppliesTo::Host, Pass::Host) => true,
            (AppliesTo::Device, Pass::Device | Pass::Target(_)) => true,
            (AppliesTo::Target(name), Pass::Target(target)) => *name == target.to_string(),
            _ => false,
        }
    }
}

impl<'a> Invocation<'a> {
    pub fn settings(&self, pass: Pass) -> Settings {
        Settings { opt: self.opt(pass), debug: self.debug(pass) }
    }

    /// What the host gets, even where another compiler builds it.
    pub fn host_settings(&self) -> Settings {
        match self.separate_host_args() {
            Some(args) => Invocation::new(Compiler::new(GCC), &args).settings(Pass::Host),
            None => self.settings(Pass::Host),
        }
    }

    /// The flags for a separate SYCL host compiler. A second list replaces the first.
    pub fn separate_host_args(&self) -> Option<Vec<Arg>> {
        self.has_separate_host().then(|| {
            let text = self.last(Role::HostCompilerOptions).map_or(&[][..], Arg::value);
            parse::parse_flags(response::split(text, false), GCC)
        })
    }

    fn reaches(&self, arg: &Arg, pass: Pass) -> bool {
        let is_ignored = matches!(arg.applies_to, AppliesTo::Target(_))
            && self.offload == Some(Offload::OpenMp)
            && self.last(Role::ToolchainArch).is_some()
            && !self.compiler.scopes_to_openmp_march();
        pass.sees(arg) && !is_ignored
    }

    pub fn level_flags(&self, pass: Pass) -> impl DoubleEndedIterator<Item = &'a Arg> {
        self.known
            .iter()
            .copied()
            .filter(move |arg| matches!(arg.role, Role::Level(_)) && self.reaches(arg, pass))
    }

    pub fn debug_flags(&self, pass: Pass) -> impl DoubleEndedIterator<Item = &'a Arg> {
        self.known
            .iter()
            .copied()
            .filter(move |arg| matches!(arg.role, Role::Debug(_)) && self.reaches(arg, pass))
    }

    /// The level that the flags ask for this pass. The last wins, scoped or not.
    pub fn stated_opt(&self, pass: Pass) -> Option<Opt> {
        self.embedded_opt(pass).or_else(|| self.opt_of_flags(pass))
    }

    fn embedded_opt(&self, pass: Pass) -> Option<Opt> {
        self.embedded_roles(pass)
            .into_iter()
            .find_map(|role| if let Role::Level(level) = role { Some(level.opt) } else { None })
    }

    fn opt_of_flags(&self, pass: Pass) -> Option<Opt> {
        let flag = self
            .level_flags(pass)
            .rfind(|arg| arg.is_direct())
            .or_else(|| self.level_flags(pass).next_back())?;
        match flag.role {
            Role::Level(level) if flag.is_bare_level() => self.compiler.quirks.bare_level.or(Some(level.opt)),
            Role::Level(level) => Some(level.opt),
            _ => None,
        }
    }

    fn opt(&self, pass: Pass) -> Opt {
        let is_device = !matches!(pass, Pass::Host);
        if is_device && self.follows_host() {
            return self.opt(Pass::Host);
        }
        if let Some(opt) = self.embedded_opt(pass) {
            return opt;
        }
        match (self.added_level, self.opt_of_flags(pass)) {
            (Some(AddedLevel::Last(added)), _) if !self.level_flags(pass).any(Arg::is_direct) => added,
            (_, Some(stated)) => stated,
            (Some(AddedLevel::First(added) | AddedLevel::Last(added)), None) => added,
            (None, None) if is_device => self.default_device_opt(pass),
            (None, None) => Opt::O0,
        }
    }

    fn default_device_opt(&self, pass: Pass) -> Opt {
        let has_debug_info = || self.debug(pass) != DebugInfo::None;
        let sycl_level = match self.offload {
            Some(Offload::Sycl) if has_debug_info() => {
                self.compiler.quirks.sycl_debug_level.or(self.compiler.driver.default_sycl_level(true))
            }
            Some(Offload::Sycl) => self.compiler.driver.default_sycl_level(false),
            _ => None,
        };
        // A link with no sources is left to the device linker's own default.
        sycl_level.unwrap_or(if self.sources.is_empty() { Opt::O2 } else { Opt::O0 })
    }

    fn debug(&self, pass: Pass) -> DebugInfo {
        let is_device = !matches!(pass, Pass::Host);
        if is_device && self.follows_host() {
            return self.debug(Pass::Host);
        }
        let spir = match pass {
            Pass::Host => false,
            Pass::Device => self.has_spir_target(),
            Pass::Target(target) => self.offload == Some(Offload::Sycl) && target.is_intels(),
        };
        // icpx heeds `-debug` only as the last plain debug flag, and then it beats scoped ones.
        let is_intels = |arg: &&Arg| arg.flag().starts_with(b"-debug");
        let appended = self.debug_flags(pass).rfind(|arg| arg.carrier == Carrier::None).filter(is_intels);
        let in_order = self.debug_flags(pass).filter(|arg| !is_intels(arg)).chain(appended);
        let mut roles = self.embedded_roles(pass).into_iter().chain(in_order.rev().map(|arg| arg.role));
        let stated = roles.find_map(|role| match role {
            Role::Debug(flag) if spir && !self.compiler.quirks.spir_takes_line_tables => flag.on_spir,
            Role::Debug(flag) => flag.info,
            _ => None,
        });
        match stated {
            Some(DebugInfo::Full) if is_device && self.limits_cuda_debug(pass) => DebugInfo::Lines,
            _ => stated.unwrap_or(DebugInfo::None),
        }
    }

    /// ptxas has no full debug info for optimised code, so clang gives it line tables.
    pub fn limits_cuda_debug(&self, pass: Pass) -> bool {
        self.offload == Some(Offload::Cuda)
            && !self.is_on(Switch::CudaDeviceDebug)
            && self.opt(pass) != Opt::O0
    }

    /// Whether the device gets the host's settings whatever the command says.
    pub fn follows_host(&self) -> bool {
        self.offload == Some(Offload::OpenMp) && !self.compiler.can_split_openmp()
    }
}

impl<'a> Invocation<'a> {
    /// The argument that has the last word on a macro, with the value.
    fn last_setting(&self, name: &[u8], pass: Pass) -> Option<(&'a Arg, Option<&'a [u8]>)> {
        let args = self
            .known
            .iter()
            .copied()
            .filter(|arg| matches!(arg.role, Role::Define | Role::Undefine) && pass.sees(arg));
        let all = args.flat_map(|arg| {
            macros::settings(arg).into_iter().filter(|set| set.0 == name).map(move |set| (arg, set.1))
        });
        all.max_by_key(|(arg, _)| Way::of(arg))
    }

    /// Whether the device's flags define or undefine a macro.
    pub fn sets_macro(&self, name: &str) -> bool {
        self.last_setting(name.as_bytes(), Pass::Device).is_some()
    }

    /// Whether the host's flags define (`true`) or undefine NDEBUG last.
    pub fn ndebug(&self) -> Option<bool> {
        self.last_setting(NDEBUG, Pass::Host).map(|(_, value)| value.is_some())
    }

    /// The argument that turns on glibc's hardening for a pass.
    pub fn fortifies(&self, pass: Pass) -> Option<&'a Arg> {
        self.last_setting(FORTIFY, pass)
            .filter(|(_, value)| value.is_some_and(|level| level != b"0"))
            .map(|(arg, _)| arg)
    }
}
