//! All that is specific to an operating system. It imports nothing from the rest of splitcc.

mod files;
mod job_control;
mod load;
mod processes;
mod signals;
mod unix;

pub use files::*;
pub use job_control::*;
pub use load::*;
pub use processes::*;
pub use signals::*;
pub use unix::*;
