//! All that is specific to an operating system. It imports nothing from the rest of splitcc.

mod children;
mod files;
mod processes;
mod unix;

pub use children::*;
pub use files::*;
pub use processes::*;
pub use unix::*;
