//! The ways into a build: `run`, `setup`, `init`, and the helper of the CMake module.

pub mod init;
pub mod refresh;
pub mod run;
pub mod setup;
