//! What a compiler command means: its job, its language, each side's settings and its targets.

pub mod embedded;
mod guess;
pub mod listing;
mod macros;
pub mod named_targets;
pub mod parse;
mod sides;
pub mod source;
mod view;

pub use view::{Invocation, Offload};

pub use guess::guess_compiler;
pub use macros::{Way, is_plain_macro};
pub use sides::Pass;
