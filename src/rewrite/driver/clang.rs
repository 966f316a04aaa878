//! clang, AMD's builds of it included, and what changed between LLVM's releases.

use super::behaviour::{Compiler, Driver};
use crate::base::variables::Variables;

pub const CLANG: &dyn Driver = &Clang;

#[derive(Debug)]
struct Clang;

impl Driver for Clang {
    fn name(&self) -> &'static str {
        "clang"
    }

    fn version_mark(&self) -> &'static str {
        "clang version"
    }

    fn under(&'static self, _: &Variables) -> Option<&'static dyn Driver> {
        Some(self)
    }
}

/// The major version in `Debian clang version 19.1.7`.
pub fn llvm_in(version: &str) -> Option<u32> {
    version.split_once("clang version ")?.1.split('.').next()?.parse().ok()
}

impl Compiler {
    /// LLVM 19 and 20 warn about a plain `-mcode-object-version=6`, and no flag turns that off.
    pub fn warns_about_code_object_6(&self) -> bool {
        matches!(self.llvm, Some(19 | 20))
    }

    /// Whether `""` in a response file is an empty argument, as it is from LLVM 23.
    pub fn keeps_empty_words(&self) -> bool {
        self.driver.keeps_empty_words() || self.llvm.is_some_and(|version| version >= 23)
    }

    /// Code object 6, which generic targets need, is the default from LLVM 21.
    pub fn defaults_to_code_object_6(&self) -> bool {
        self.llvm.is_some_and(|version| version >= 21)
    }

    pub fn defaults_to_new_driver(&self) -> bool {
        self.llvm.is_some_and(|version| version >= 23)
    }

    /// LLVM 15 builds OpenMP device code at the host's level, whatever the command says.
    pub fn can_split_openmp(&self) -> bool {
        self.llvm.is_none_or(|version| version > 15)
    }

    /// Whether `-Xarch_gfx1030` reaches a target that `-Xopenmp-target -march=gfx1030` names.
    pub fn scopes_to_openmp_march(&self) -> bool {
        self.llvm.is_none_or(|version| version >= 21)
    }
}
