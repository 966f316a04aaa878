//! The speed settings: splitcc runs a driver's jobs itself, and reuses what has not changed.

pub mod jobs;
pub mod method;
pub mod on_miss;
pub mod pause;
pub mod relocate;
pub mod reuse;
pub mod store;
