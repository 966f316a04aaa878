//! The rules in which drivers differ, each with what a plain clang does.

use std::ffi::OsString;

use crate::base::settings::Opt;
use crate::base::variables::Variables;
use crate::rewrite::argument::{Arg, Role};

/// A level that the driver adds by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AddedLevel {
    /// It goes before the command's flags, which can override it.
    First(Opt),
    /// It goes after them, so it beats levels behind `-Xarch_*`.
    Last(Opt),
}

/// What the driver has seen of a command by the time that it reaches an input file.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    /// Any `-x`.
    pub language: bool,
    /// `-fopenmp-targets`.
    pub openmp_targets: bool,
}

pub trait Driver: Sync + std::fmt::Debug {
    /// The name in the policy's `[compilers]` table, and in reports.
    fn name(&self) -> &'static str;

    /// Words that its `--version` prints.
    fn version_mark(&self) -> &'static str;

    /// Whether its `--version` names an LLVM release.
    fn states_llvm_version(&self) -> bool {
        true
    }

    /// This driver as the environment sets it up, or `None` if it then runs a foreign compiler.
    fn under(&'static self, variables: &Variables) -> Option<&'static dyn Driver>;

    // How it reads arguments.

    /// Whether it offloads as clang does, and takes `-Xarch_host` and `-Xclang`.
    fn takes_clang_options(&self) -> bool {
        true
    }

    /// The role of a word that means something else to this driver than the option table says.
    fn own_role(&self, _word: &[u8]) -> Option<Role> {
        None
    }

    /// The role of `flag` followed by `value`, if the driver takes that word as the flag's optional value.
    fn role_with_optional_value(&self, _flag: &[u8], _value: &[u8]) -> Option<Role> {
        None
    }

    /// Whether `""` in a response file is an empty argument, and not nothing.
    fn keeps_empty_words(&self) -> bool {
        false
    }

    /// Whether it compiles this input as HIP although no `-x` says so.
    fn takes_for_hip(&self, _path: &[u8], _seen: Seen) -> bool {
        false
    }

    /// Whether it compiles SYCL without `-fsycl`.
    fn implies_sycl(&self) -> bool {
        false
    }

    /// Whether its links are HIP links without `--hip-link`.
    fn implies_hip_link(&self) -> bool {
        false
    }

    /// Whether this argument makes it leave the device's passes out of a HIP command.
    fn takes_for_host_only(&self, _arg: &Arg) -> bool {
        false
    }

    // Levels and debug info.

    /// Whether its releases differ in their [`Quirks`].
    fn has_quirks(&self) -> bool {
        false
    }

    /// What `-O` alone means.
    fn bare_level(&self) -> Opt {
        Opt::O1
    }

    fn added_level(&self, _args: &[&Arg]) -> Option<AddedLevel> {
        None
    }

    /// The level of SYCL device code, or of a SYCL link, when no flag sets one.
    fn default_sycl_level(&self, _has_debug_info: bool) -> Option<Opt> {
        None
    }

    /// Whether what a level implies yields to other flags wherever they stand, and not only to later ones.
    fn reads_levels_first(&self) -> bool {
        false
    }

    fn line_tables_flag(&self) -> &'static str {
        "-gline-tables-only"
    }

    /// Whether the driver itself acts on the last word that starts with `-O`, whichever side it is for.
    fn acts_on_last_level_word(&self) -> bool {
        false
    }

    /// Whether its wrapped device links work at the host's level, as they do in LLVM 19.
    fn links_devices_at_host_level(&self) -> bool {
        true
    }

    /// Whether its optimiser may change the results of arithmetic unless a flag forbids that.
    fn has_fast_arithmetic(&self) -> bool {
        false
    }

    /// Whether `-O0` on one side turns off SYCL's range rounding, going by the name alone.
    fn turns_off_range_rounding(&self) -> bool {
        false
    }

    // Targets.

    /// Whether it takes this target flag out of the command, to pass it on as it sees fit.
    fn intercepts(&self, _arg: &Arg) -> bool {
        false
    }

    /// Whether the target flags that it intercepts are lost.
    fn drops_intercepted_targets(&self, _sees_hip_source: bool, _sees_rdc_link: bool) -> bool {
        false
    }

    /// The variable that it reads targets from when it sees none. Such a driver also detects GPUs.
    fn target_variable(&self) -> Option<&'static str> {
        None
    }

    // Handing it a command.

    /// The longest command, in bytes, that may take in a response file's words.
    fn longest_inline_command(&self) -> usize {
        // Linux limits one string to 128 KiB, and hipcc puts a whole command, escaped, into one.
        48 << 10
    }

    /// Whether a word of `arg` means the same on the command line as it did in a response file.
    fn reads_inline_alike(&self, _arg: &Arg, _word: &[u8], _inputs: Inputs) -> bool {
        true
    }

    /// Variables that add flags behind the command line's back.
    fn flag_variables(&self) -> &'static [FlagVariable] {
        &[OVERRIDE_OPTIONS]
    }

    /// Other variables that change the code it makes.
    fn other_code_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether it runs a clang from the folder that `HIP_CLANG_PATH` names.
    fn runs_a_separate_clang(&self) -> bool {
        false
    }

    /// The variable that names a launcher for it to run clang behind.
    fn launcher_variable(&self) -> Option<&'static str> {
        None
    }
}

/// What a command says about its inputs, up to one argument.
#[derive(Clone, Copy)]
pub struct Inputs {
    pub is_single: bool,
    pub language_is_stated: bool,
}

pub struct FlagVariable {
    pub name: &'static str,
    pub on_compiles: bool,
    pub on_links: bool,
    /// The flags that a value may add or take away.
    pub flags: fn(&str) -> Vec<OsString>,
}

pub const OVERRIDE_OPTIONS: FlagVariable =
    FlagVariable { name: "CCC_OVERRIDE_OPTIONS", on_compiles: true, on_links: true, flags: overridden_flags };

/// The variable holds edits, such as `+-O3` to append a flag or `x-g` to delete one.
fn overridden_flags(edits: &str) -> Vec<OsString> {
    const EVERYTHING: [&str; 3] = ["-O2", "-g", "--offload-arch="];
    let touched_by = |edit| match str::trim_start_matches(edit, '#').split_at_checked(1) {
        Some(("+" | "^" | "x" | "X", flag)) if flag.starts_with("-Xarch_") => EVERYTHING.into(),
        Some(("+" | "^" | "x" | "X", flag)) => vec![flag],
        Some(("O", _)) => vec!["-O2"],
        // A regular expression may match anything.
        Some(("s", _)) => EVERYTHING.into(),
        _ => Vec::new(),
    };
    edits.split(' ').flat_map(touched_by).map(Into::into).collect()
}

/// A driver, and what is known of its release.
#[derive(Clone, Copy, Debug)]
pub struct Compiler {
    pub driver: &'static dyn Driver,
    /// The major version of its LLVM.
    pub llvm: Option<u32>,
    pub quirks: Quirks,
}

/// What a release was seen to do. Where it was not asked, its driver's rule holds.
#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    /// What `-O` alone means.
    pub bare_level: Option<Opt>,
    /// The level of SYCL device code that has debug info and no `-O`.
    pub sycl_debug_level: Option<Opt>,
    /// `-g1` and its like mean the same for a SPIR-V target as for the host.
    pub spir_takes_line_tables: bool,
}

impl Compiler {
    pub const fn new(driver: &'static dyn Driver) -> Self {
        let quirks = Quirks { bare_level: None, sycl_debug_level: None, spir_takes_line_tables: false };
        Self { driver, llvm: None, quirks }
    }
}
