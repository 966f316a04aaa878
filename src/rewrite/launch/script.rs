//! Looks in a wrapper script for the names of caches.
//!
//! ccache is guarded through its variables, whatever a script says. sccache has no such variable, so its
//! name in the text is the only sign that flags must be spelled for it.

use std::path::Path;

use super::chain;
use crate::rewrite::machine::Site;
use crate::rewrite::plan::{Cache, Script};

/// A wrapper is a few lines long. This bounds the time spent on a program that is a large script.
const MAX_BYTES: usize = 8 << 10;

pub fn read(script: &Path, site: Site) -> Script {
    let bytes = site.machine.read(&site.path(script), MAX_BYTES).unwrap_or_default();
    // Most scripts name no cache, and hipcc is one of them.
    let text =
        memchr::memmem::find(&bytes, b"ccache").map(|_| String::from_utf8_lossy(&bytes)).unwrap_or_default();
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let is_separator = |letter: char| letter.is_whitespace() || "\"'`=(){}[];,:".contains(letter);
    let words = code.flat_map(|line| line.split(is_separator)).map(|word| word.trim_start_matches('-'));
    // The splitcc inside such a script sees its cache, and takes care of it.
    let words = words.take_while(|word| !chain::is_splitcc(word.as_ref()));
    let caches: Vec<Cache> = words.filter_map(|word| Cache::from_program(word.as_ref())).collect();
    Script {
        path: script.to_owned(),
        names_a_cache: !caches.is_empty(),
        names_sccache: caches.contains(&Cache::Sccache),
    }
}
