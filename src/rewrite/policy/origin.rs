//! A setting, with the place that it came from.

use std::fmt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};

use crate::base::text;

pub const FILE_NAME: &str = "splitcc.toml";

pub const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    BuiltIn,
    File {
        path: Rc<Path>,
        line: usize,
    },
    /// An option, a variable, or a part of the machine, by name.
    Named(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built-in"),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Named(name) => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: Origin,
}

/// A key that a table may leave out.
pub type Setting<T> = Option<Sourced<T>>;

/// Names ignore letter case and surrounding space, and `_` is `-`.
pub fn canonical(name: &str) -> String {
    name.trim().chars().map(|c| if c == '_' { '-' } else { c.to_ascii_lowercase() }).collect()
}

pub fn switch(text: &str) -> Result<bool> {
    match canonical(text).as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => bail!("{} is neither on nor off; write true or false", text::cite(text)),
    }
}
