//! The rewriting of one command, as the real drivers judge it.

pub mod caches;
pub mod cases;
pub mod harmless;
pub mod links;
pub mod meaning;
pub mod model;
pub mod response;
pub mod split;
pub mod surroundings;
