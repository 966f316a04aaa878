//! The one trait through which a command's resolution learns about the world.

pub mod gpus;
mod installed;
mod real;
mod site;
mod world;

pub use world::Machine;

pub use installed::Installed;
pub use real::{ThisMachine, here};
pub use site::Site;
