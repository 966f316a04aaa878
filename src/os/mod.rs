//! All that is specific to an operating system. It imports nothing from the rest of splitcc.

mod unix;

pub use unix::*;
