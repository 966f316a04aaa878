//! The compiler drivers. Each has one file, which holds every rule in which it differs from the others.
//!
//! The rest of splitcc asks a [`Driver`] about a rule, and never which driver it is. A rule's default is
//! what a plain clang does. `docs/architecture.md` has the reasons behind the rules.

mod behaviour;
mod clang;
mod gcc;
mod hipcc;
mod icpx;
mod name;

pub use behaviour::{AddedLevel, Compiler, Driver, FlagVariable, Inputs, Seen};

pub use clang::CLANG;
pub use gcc::GCC;
pub use hipcc::HIPCC;
pub use icpx::ICPX;
pub use name::{Identity, identify};

/// hipcc's `--version` holds clang's, so hipcc comes first.
pub static ALL: [&dyn Driver; 4] = [HIPCC, CLANG, ICPX, GCC];

/// The compiler that prints this for `--version`.
pub fn recognise(version: &str) -> Option<Compiler> {
    let driver = *ALL.iter().find(|driver| version.contains(driver.version_mark()))?;
    Some(Compiler { llvm: clang::llvm_in(version), ..Compiler::new(driver) })
}
