//! The commands that report, on what real compilers make.

pub mod inspect;
pub mod verify;
