//! GCC, which builds the host-only files of a GPU project.

use super::behaviour::{Driver, FlagVariable};
use crate::base::variables::Variables;
use crate::rewrite::argument::Role;

pub const GCC: &dyn Driver = &Gcc;

#[derive(Debug)]
struct Gcc;

impl Driver for Gcc {
    fn name(&self) -> &'static str {
        "gcc"
    }

    fn version_mark(&self) -> &'static str {
        "Free Software Foundation"
    }

    fn states_llvm_version(&self) -> bool {
        false
    }

    fn under(&'static self, _: &Variables) -> Option<&'static dyn Driver> {
        Some(self)
    }

    fn takes_clang_options(&self) -> bool {
        false
    }

    /// These choose a format without turning debug info on, as clang's do.
    fn own_role(&self, word: &[u8]) -> Option<Role> {
        matches!(word, b"-gdwarf32" | b"-gdwarf64").then_some(Role::Other)
    }

    fn keeps_empty_words(&self) -> bool {
        true
    }

    /// `gcc -fno-finite-math-only -Ofast` keeps infinities.
    fn reads_levels_first(&self) -> bool {
        true
    }

    fn line_tables_flag(&self) -> &'static str {
        "-g1"
    }

    /// It cannot read a dry run's here-document, and has a 128 KiB limit on its flags anyway.
    fn longest_inline_command(&self) -> usize {
        128 << 10
    }

    fn flag_variables(&self) -> &'static [FlagVariable] {
        &[]
    }
}
