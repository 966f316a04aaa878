//! The policy: checked settings, each of which remembers where it came from.

pub mod build;
mod find;
mod merged;
mod origin;
mod pattern;
mod read;
mod rules;
mod value;

pub use find::DEFAULT;
pub use merged::{Policy, Severity};
pub use origin::{FILE_NAME, Origin, Setting, Sourced};
pub use rules::{ArchRules, Mode, Rules, SideRules};

pub use build::is_debug_type;
pub use find::{RUN_FOLDER, load, places};
pub use pattern::{FlagPatterns, SourcePatterns, normalise, relative};
