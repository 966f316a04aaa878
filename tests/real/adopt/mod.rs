//! The ways into a real build.

pub mod cmake;
pub mod examples;
pub mod farms;
pub mod run;
