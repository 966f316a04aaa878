//! The speed settings.

pub mod check;
pub mod guest;
pub mod incremental;
pub mod jobs;
pub mod paused;
pub mod preamble;
pub mod sound;
pub mod sycl;
pub mod why;
