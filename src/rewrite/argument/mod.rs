//! One argument: its original words, what it does, and which side it reaches.

pub mod job;
pub mod response;
pub mod table;
pub mod windows_quoting;

use std::ffi::{OsStr, OsString};

use serde::Serialize;

use crate::base::settings::{DebugInfo, Opt};
use crate::base::{os, text};

/// ccache passes the word after this one to the compiler without reading it.
pub const CCACHE_SKIP: &str = "--ccache-skip";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: OsString,
    /// The position on the command line of the `@file` that this word came out of.
    pub file: Option<usize>,
}

impl Word {
    pub fn new(text: impl Into<OsString>) -> Self {
        Self { text: text.into(), file: None }
    }

    pub fn bytes(&self) -> &[u8] {
        self.text.as_encoded_bytes()
    }
}

#[derive(Clone, Debug)]
pub struct Arg {
    pub words: Vec<Word>,
    pub role: Role,
    pub applies_to: AppliesTo,
    pub carrier: Carrier,
    /// Where the value starts in the last word.
    pub value_at: usize,
}

/// The jobs that an argument reaches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AppliesTo {
    Both,
    Host,
    Device,
    /// One target's device job, as in `-Xarch_gfx1030`.
    Target(String),
}

/// The option, if any, that carries a flag to the jobs that it applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    None,
    /// `-Xarch_host`, `-Xarch_device` or `-Xarch_gfx1030`.
    Xarch,
    /// `-Xarch_amdgcn` and the like, which only recent compilers act on.
    XarchTriple,
    /// `-Xclang`.
    Frontend,
    /// `-Xopenmp-target` or `-Xsycl-target-*`.
    Toolchain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Other,
    Input,
    LinkerInput,
    Output,
    EndOfOptions,
    /// The last word is an option that still wants its value.
    Incomplete,
    Language,
    Stop(Reach),
    /// `-M`: stops after preprocessing, and writes dependencies.
    Dependencies,
    /// `-MD`: writes dependencies on the side.
    Depfile,
    Define,
    Undefine,
    Level(LevelFlag),
    Debug(DebugFlag),
    Arch,
    NoArch,
    /// A chip named to one offload toolchain: `-Xopenmp-target -march=gfx906`.
    ToolchainArch,
    SyclTargets,
    /// `-Xs`, which is short for `-Xsycl-target-backend`.
    SyclBackend,
    /// `--target`.
    Triple,
    OffloadTriples,
    CodeObject,
    RangeRounding,
    HostCompiler,
    HostCompilerOptions,
    DriverMode,
    /// A way to build for a device whose sides splitcc cannot part.
    OtherOffload,
    On(Switch),
    Off(Switch),
    Only(Generates),
}

/// How far a command goes. Where flags ask for several, the earliest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// It builds nothing, or nothing that splitcc understands.
    Query,
    Preprocess,
    Compile,
    /// A link, after compiling any sources.
    Link,
}

/// The sides that a command generates code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generates {
    HostOnly,
    DeviceOnly,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Sycl,
    OpenMp,
    Rdc,
    NewDriver,
    HipLink,
    /// `--hipstdpar`, which makes C++ files HIP.
    StdPar,
    CudaDeviceDebug,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LevelFlag {
    pub opt: Opt,
    /// It has other effects, as icpx's `-fast` has, so it is overridden and never removed.
    pub has_other_effects: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugFlag {
    /// What it sets, if anything.
    pub info: Option<DebugInfo>,
    /// What it sets for SPIR-V targets, which ignore some spellings.
    pub on_spir: Option<DebugInfo>,
    /// It has other effects, as `-gdwarf-4` has, so it is overridden and never removed.
    pub has_other_effects: bool,
}

impl DebugFlag {
    pub const fn setting(info: DebugInfo) -> Self {
        Self { info: Some(info), on_spir: Some(info), has_other_effects: false }
    }
}

impl Arg {
    /// The words as the compiler gets them.
    pub fn texts(&self) -> impl Iterator<Item = &OsStr> {
        self.words.iter().map(|word| word.text.as_os_str()).filter(|text| *text != CCACHE_SKIP)
    }

    /// The flag and its values, without their carrier.
    pub fn inner(&self) -> impl Iterator<Item = &OsStr> {
        self.texts().skip(usize::from(self.carrier != Carrier::None))
    }

    pub fn flag(&self) -> &[u8] {
        self.inner().next().unwrap_or_default().as_encoded_bytes()
    }

    /// See [`text::is_among`].
    pub fn is_among(&self, list: &str) -> bool {
        text::is_among(os::os_str(self.flag()), list)
    }

    /// The option's value, or an input's path.
    pub fn value(&self) -> &[u8] {
        self.words.last().map_or(&[], |word| &word.bytes()[self.value_at..])
    }

    /// Whether it is on the command line itself, where hipcc can see it.
    pub fn is_visible(&self) -> bool {
        self.words.iter().all(|word| word.file.is_none())
    }

    /// Whether it is handed straight to a job, after all that the driver makes of the other flags.
    pub fn is_direct(&self) -> bool {
        matches!(self.carrier, Carrier::Frontend | Carrier::Toolchain)
    }

    pub fn is_guarded(&self) -> bool {
        self.words.iter().any(|word| word.text == CCACHE_SKIP)
    }

    /// Whether it is a level that some drivers refuse or ignore. Before LLVM 21, `-Xarch_*` takes only
    /// the levels that are options of their own.
    pub fn is_fragile_level(&self) -> bool {
        const ACCEPTED: [&[u8]; 5] = [b"-O", b"-O0", b"-O3", b"-Oz", b"-Ofast"];
        matches!(self.role, Role::Level(_))
            && match self.carrier {
                Carrier::Xarch => self.flag().starts_with(b"-O") && !ACCEPTED.contains(&self.flag()),
                Carrier::XarchTriple | Carrier::Toolchain => true,
                Carrier::None | Carrier::Frontend => false,
            }
    }

    /// Whether it is `-O` with no number, which drivers read differently.
    pub fn is_bare_level(&self) -> bool {
        matches!(self.flag(), b"-O" | b"--optimize")
    }

    /// The target in `-Xarch_TARGET` or `-Xsycl-target-backend=TARGET`.
    pub fn carrier_target(&self) -> Option<&str> {
        match (&self.applies_to, self.carrier) {
            (AppliesTo::Target(name), _) => Some(name),
            (_, Carrier::Toolchain) => Some(self.texts().next()?.to_str()?.split_once('=')?.1),
            _ => None,
        }
    }
}

/// What follows a path's last dot.
pub fn extension(path: &[u8]) -> &[u8] {
    path.iter().rposition(|&byte| byte == b'.').map_or(&[], |dot| &path[dot + 1..])
}
