//! Results that can be used again: a target's compile, its link, and SYCL's images.

pub mod device;
pub mod image;
mod inputs;
pub mod link;
mod outline;
mod result;
pub mod silence;
