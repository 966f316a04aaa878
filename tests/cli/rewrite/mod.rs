//! The rewriting of one command.

mod asking;
mod auto;
mod chain;
mod launch;
mod policy;
mod targets;
mod transparency;
