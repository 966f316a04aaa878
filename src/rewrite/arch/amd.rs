//! AMD processors, their xnack and sramecc modes, and the generic targets.

use std::fmt;

use anyhow::{Result, bail, ensure};

use crate::base::text::unknown;

/// Processors that have the same modes and the same generic target.
struct Group {
    generic: Option<&'static str>,
    chips: &'static str,
    modes: &'static [&'static str],
}

const fn group(generic: Option<&'static str>, chips: &'static str, modes: &'static [&'static str]) -> Group {
    Group { generic, chips, modes }
}

const BOTH: &[&str] = &["sramecc", "xnack"];

/// Every processor up to LLVM 24. A generic target has the modes of its first row.
#[rustfmt::skip]
const GROUPS: &[Group] = &[
    group(None,                    "gfx600 gfx601 gfx602", &[]),
    group(None,                    "gfx700 gfx701 gfx702 gfx703 gfx704 gfx705", &[]),
    group(None,                    "gfx802 gfx803 gfx805", &[]),
    group(None,                    "gfx801 gfx810", &["xnack"]),
    group(Some("gfx9-generic"),    "gfx900 gfx902 gfx904 gfx909 gfx90c", &["xnack"]),
    group(Some("gfx9-generic"),    "gfx906", BOTH),
    group(None,                    "gfx908 gfx90a gfx940 gfx941", BOTH),
    group(Some("gfx9-4-generic"),  "gfx942 gfx950", BOTH),
    group(Some("gfx10-1-generic"), "gfx1010 gfx1011 gfx1012 gfx1013", &["xnack"]),
    group(Some("gfx10-3-generic"), "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036", &[]),
    group(Some("gfx11-generic"),   "gfx1100 gfx1101 gfx1102 gfx1103", &[]),
    group(Some("gfx11-generic"),   "gfx1150 gfx1151 gfx1152 gfx1153 gfx1154", &[]),
    group(Some("gfx11-7-generic"), "gfx1170 gfx1171 gfx1172", &[]),
    group(Some("gfx12-generic"),   "gfx1200 gfx1201", &[]),
    group(Some("gfx12-5-generic"), "", &[]),
    group(Some("gfx12-5-generic"), "gfx1250 gfx1251", BOTH),
    group(None,                    "gfx1250-strict", BOTH),
    group(Some("gfx13-generic"),   "gfx1310", &[]),
];

/// Names from before the `gfx` numbers, which clang still takes.
pub const OLD_NAMES: &str = "tahiti pitcairn verde hainan oland kaveri hawaii kabini mullins bonaire carrizo \
                             iceland tonga fiji polaris10 polaris11 tongapro stoney";

/// SPIR-V that the runtime compiles for whichever AMD GPU it finds.
pub const PORTABLE: &str = "amdgcnspirv";

/// The modes, in the order that a target's name lists them.
pub const MODES: [&str; 2] = ["sramecc", "xnack"];

pub const XNACK: usize = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AmdTarget {
    pub processor: String,
    /// One for each of [`MODES`]: on, off, or either.
    pub modes: [Option<bool>; 2],
}

impl AmdTarget {
    /// Reads a lower-case target ID, such as `gfx90a:xnack+`.
    pub fn parse(id: &str) -> Result<Self> {
        let mut parts = id.split(':');
        let processor = parts.next().unwrap_or_default();
        ensure!(is_processor(processor), "not an AMD processor");
        let mut target = Self { processor: processor.to_owned(), modes: [None; 2] };
        for part in parts {
            const VALID: [&str; 4] = ["sramecc+", "sramecc-", "xnack+", "xnack-"];
            let Some(index) = VALID.iter().position(|valid| *valid == part) else {
                bail!("in the target {processor}: {}", unknown("mode", part, &VALID));
            };
            let (mode, on) = (index / 2, index % 2 == 0);
            let name = MODES[mode];
            ensure!(target.has_mode(mode), "{processor} has no {name} mode; drop `:{part}`");
            let before = target.modes[mode].replace(on);
            ensure!(before.is_none(), "{processor} sets {name} twice; keep one");
        }
        Ok(target)
    }

    /// Whether the processor has this one of [`MODES`]. One that is not in the table may.
    pub fn has_mode(&self, mode: usize) -> bool {
        let name = self.processor.as_str();
        let mut groups = GROUPS.iter();
        let group = groups.find(|group| group.generic == Some(name) || group.holds(name));
        group.is_none_or(|group| group.modes.contains(&MODES[mode]))
    }

    /// Whether every mode that `self` sets is set the same way in `other`.
    pub fn modes_allow(&self, other: &Self) -> bool {
        let mut pairs = self.modes.iter().zip(other.modes);
        pairs.all(|(mine, theirs)| mine.is_none() || *mine == theirs)
    }

    /// This target with `mode` on and with it off, or as it is if it has chosen.
    pub fn both_ways(self, mode: usize) -> Vec<Self> {
        if self.modes[mode].is_some() {
            return vec![self];
        }
        let set = |on| {
            let mut target = self.clone();
            target.modes[mode] = Some(on);
            target
        };
        vec![set(true), set(false)]
    }
}

impl fmt::Display for AmdTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        for (name, mode) in MODES.iter().zip(self.modes) {
            if let Some(on) = mode {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

impl Group {
    fn holds(&self, chip: &str) -> bool {
        self.chips.split_ascii_whitespace().any(|name| name == chip)
    }
}

/// The major version in a well-formed name: 9 for gfx90a, 10 for gfx1030 and gfx10-3-generic.
pub fn generation(processor: &str) -> Option<u8> {
    let digits = |text: &str| (1..=2).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit());
    // AMD's compiler has variants such as gfx1250-strict.
    let rest = processor.strip_suffix("-strict").unwrap_or(processor).strip_prefix("gfx")?;
    let major = match rest.strip_suffix("-generic") {
        Some(version) => match version.split_once('-') {
            Some((major, minor)) => digits(minor).then_some(major)?,
            None => version,
        },
        None => match rest.as_bytes() {
            [.., b'0'..=b'9', b'0'..=b'9' | b'a'..=b'f'] => &rest[..rest.len() - 2],
            _ => return None,
        },
    };
    let major = (digits(major) && !major.starts_with('0')).then_some(major)?;
    major.parse().ok().filter(|&major| major >= 6)
}

/// The `gfx` name for one as LLVM 24 has it in a triple: `amdgpu11.00` is gfx1100, `amdgpu11` is gfx11-generic,
/// `amdgpu10.3` is gfx10-3-generic, and `amdgpu12.50s` is gfx1250-strict.
pub fn processor_of_subarch(name: &str) -> Option<String> {
    let version = name.strip_prefix("amdgpu")?;
    let processor = match version.split_once('.') {
        None => format!("gfx{version}-generic"),
        Some((major, minor)) if minor.len() == 1 => format!("gfx{major}-{minor}-generic"),
        Some((major, minor)) if minor.len() == 2 => format!("gfx{major}{minor}"),
        Some((major, minor)) => {
            format!("gfx{major}{}-strict", minor.strip_suffix('s').filter(|minor| minor.len() == 2)?)
        }
    };
    is_processor(&processor).then_some(processor)
}

/// How many lanes a wavefront has, unless a flag asks for more.
pub fn wavefront_size(processor: &str) -> Option<u8> {
    generation(processor).map(|major| if major < 10 { 64 } else { 32 })
}

pub fn is_processor(name: &str) -> bool {
    name == PORTABLE || generation(name).is_some()
}

/// The processors by their number in an ELF header's `e_flags`, from 0x20 on. `-` is a number that has none.
const MACHINES: &str = "\
    gfx600 gfx601 gfx700 gfx701 gfx702 gfx703 gfx704 - gfx801 gfx802 gfx803 gfx810 gfx900 gfx902 gfx904 gfx906 \
    gfx908 gfx909 gfx90c gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 gfx1032 gfx1033 gfx602 gfx705 gfx805 gfx1035 gfx1034 gfx90a \
    gfx940 gfx1100 gfx1013 gfx1150 gfx1103 gfx1036 gfx1101 gfx1102 gfx1200 gfx1250 gfx1151 gfx941 gfx942 - gfx1201 gfx950 \
    gfx1310 gfx9-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx1152 - gfx1154 gfx1153 gfx12-generic gfx1251 \
    gfx12-5-generic gfx1172 gfx1170 gfx1171 gfx9-4-generic - - gfx11-7-generic gfx13-generic";

pub fn processor_of_machine(number: u8) -> Option<&'static str> {
    const GFX1250_STRICT: u8 = 0xeb;
    if number == GFX1250_STRICT {
        return Some("gfx1250-strict");
    }
    MACHINES.split(' ').nth(usize::from(number.checked_sub(0x20)?)).filter(|name| *name != "-")
}

/// The first upstream LLVM that knows a processor, for those that came after LLVM 15.
pub fn first_llvm(processor: &str) -> Option<u32> {
    Some(match processor {
        "gfx941" | "gfx942" | "gfx1150" | "gfx1151" => 17,
        "gfx1200" | "gfx1201" => 18,
        "gfx1152" | "gfx9-generic" | "gfx10-1-generic" | "gfx10-3-generic" | "gfx11-generic"
        | "gfx12-generic" => 19,
        "gfx950" | "gfx1153" | "gfx9-4-generic" => 20,
        "gfx1250" => 21,
        "gfx1251" => 22,
        "gfx1154" | "gfx1170" | "gfx1171" | "gfx1172" | "gfx1310" => 23,
        "gfx11-7-generic" | "gfx12-5-generic" | "gfx13-generic" => 23,
        _ => return None,
    })
}

pub fn generics() -> Vec<&'static str> {
    let mut names: Vec<_> = GROUPS.iter().filter_map(|group| group.generic).collect();
    names.dedup();
    names
}

/// The chips that run a generic target's code.
pub fn members(generic: &str) -> impl Iterator<Item = &'static str> {
    let groups = GROUPS.iter().filter(move |group| group.generic == Some(generic));
    groups.flat_map(|group| group.chips.split_ascii_whitespace())
}

/// Every known processor and generic target.
pub fn names() -> impl Iterator<Item = &'static str> {
    let newest_first = GROUPS.iter().rev();
    newest_first.flat_map(|group| group.chips.split_ascii_whitespace()).chain(generics())
}
