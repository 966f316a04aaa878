//! All that planning knows besides a command's arguments.

use std::ffi::OsStr;
use std::path::PathBuf;

use crate::base::text::file_name;
use crate::rewrite::machine::{Installed, Site};
use crate::rewrite::policy::Policy;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub site: Site<'a>,
    pub installed: Installed<'a>,
    /// The cache between splitcc and the compiler.
    pub cache: Option<Cache>,
    /// The cache that started splitcc.
    pub cache_in_front: Option<Cache>,
    /// The scripts between splitcc and the compiler.
    pub scripts: &'a [Script],
    /// A splitcc further up has planned this command, so only a cache below needs any care.
    pub is_already_planned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Ccache,
    Sccache,
}

impl Cache {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ccache => "ccache",
            Self::Sccache => "sccache",
        }
    }

    /// The name may end in a version, as `ccache-4.11` does.
    pub fn from_program(program: &OsStr) -> Option<Self> {
        let name =
            file_name(program).trim_end_matches(|last: char| last.is_ascii_digit() || "-._".contains(last));
        [Self::Ccache, Self::Sccache].into_iter().find(|cache| name == cache.name())
    }
}

/// A script between splitcc and the compiler. It may run any cache.
#[derive(Clone)]
pub struct Script {
    pub path: PathBuf,
    /// Its text names ccache or sccache.
    pub names_a_cache: bool,
    pub names_sccache: bool,
}
