//! The ways into a build.

mod run;
mod setup;
