//! Intel's icpx, icx and dpcpp: clang with other defaults, and some options of Intel's own.

use super::behaviour::{AddedLevel, Driver, Inputs};
use crate::base::settings::{DebugInfo, Opt};
use crate::base::variables::Variables;
use crate::rewrite::argument::{Arg, Carrier, DebugFlag, LevelFlag, Role, table};

pub const ICPX: &dyn Driver = &Icpx { implies_sycl: false };
pub const DPCPP: &dyn Driver = &Icpx { implies_sycl: true };

#[derive(Debug)]
struct Icpx {
    implies_sycl: bool,
}

impl Driver for Icpx {
    fn name(&self) -> &'static str {
        "icpx"
    }

    fn version_mark(&self) -> &'static str {
        "Intel(R) oneAPI"
    }

    fn states_llvm_version(&self) -> bool {
        false
    }

    fn under(&'static self, _: &Variables) -> Option<&'static dyn Driver> {
        Some(self)
    }

    fn own_role(&self, word: &[u8]) -> Option<Role> {
        match word {
            b"-fast" => Some(Role::Level(LevelFlag { opt: Opt::O3, has_other_effects: true })),
            // It keeps the arithmetic of -Ofast under a later level.
            b"-Ofast" => Some(Role::Level(LevelFlag { opt: Opt::Ofast, has_other_effects: true })),
            b"-debug" => Some(Role::Debug(table::FULL)),
            _ => debug_keyword(word.strip_prefix(b"-debug=")?),
        }
    }

    /// `-debug minimal` is one argument, and `-debug a.cpp` is two.
    fn role_with_optional_value(&self, flag: &[u8], value: &[u8]) -> Option<Role> {
        debug_keyword(value).filter(|_| flag == b"-debug")
    }

    fn implies_sycl(&self) -> bool {
        self.implies_sycl
    }

    /// The rules here are those of 2025.3. Release 2024.2 differs in each quirk.
    fn has_quirks(&self) -> bool {
        true
    }

    fn bare_level(&self) -> Opt {
        Opt::O2
    }

    /// `icpx -Xarch_host -O0 -c a.cpp` is built at `-O2`. Any plain level or debug flag stops that, even
    /// `-g0`.
    fn added_level(&self, args: &[&Arg]) -> Option<AddedLevel> {
        let stops_it =
            |arg: &&Arg| arg.carrier == Carrier::None && matches!(arg.role, Role::Level(_) | Role::Debug(_));
        (!args.iter().any(stops_it)).then_some(AddedLevel::Last(Opt::O2))
    }

    fn default_sycl_level(&self, has_debug_info: bool) -> Option<Opt> {
        Some(if has_debug_info { Opt::O0 } else { Opt::O2 })
    }

    fn links_devices_at_host_level(&self) -> bool {
        false
    }

    fn has_fast_arithmetic(&self) -> bool {
        true
    }

    fn turns_off_range_rounding(&self) -> bool {
        true
    }

    /// It quotes its command line again for clang, and gets some backslashes wrong.
    fn reads_inline_alike(&self, _: &Arg, word: &[u8], _: Inputs) -> bool {
        !word.contains(&b'\\') && !word.contains(&b'\n')
    }
}

/// The keywords of `-debug`.
fn debug_keyword(keyword: &[u8]) -> Option<Role> {
    Some(Role::Debug(match keyword {
        b"all" | b"full" => table::FULL,
        b"minimal" => DebugFlag { on_spir: Some(DebugInfo::Full), ..table::LINES },
        // It undoes no earlier -g.
        b"none" => DebugFlag { info: None, on_spir: None, ..table::NONE },
        b"extended" | b"parallel" | b"emit-column" | b"emit_column" | b"expr-source-pos" => table::FLAVOUR,
        b"inline-debug-info" | b"pubnames" | b"semantic-stepping" | b"variable-locations" => table::FLAVOUR,
        _ => return None,
    }))
}
