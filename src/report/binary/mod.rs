//! Reads the GPU code in built files. Every size in them is checked before it is believed.

mod bundle;
mod code_object;
mod container;
pub mod coverage;
mod fields;
mod found;
mod image;
mod offloading;
pub mod wheel;

pub use found::{Contents, Image, State, UnitGroup};

pub use bundle::Budget;
pub use container::{is_built_file, read};
