//! What every wing needs: the operating system, text, variables, settings, keys and the bitstream reader.

pub mod bitstream;
pub mod cache;
pub mod console;
#[cfg(test)]
pub mod freestanding;
pub mod os;
pub mod program_name;
pub mod settings;
pub mod text;
pub mod variables;
