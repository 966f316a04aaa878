//! All that is specific to an operating system. It imports nothing from the rest of splitcc.

mod children;
mod files;
mod load;
mod processes;
mod unix;

pub use children::*;
pub use files::*;
pub use load::*;
pub use processes::*;
pub use unix::*;
