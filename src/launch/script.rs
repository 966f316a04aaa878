//! Looks in a wrapper script for the caches that it may run.

use std::path::Path;

use super::{chain, locate};
use crate::machine::Site;
use crate::plan::{Cache, ScriptedCache};

/// A wrapper is a few lines long. This bounds the time spent on a program that is a large script.
const MAX_BYTES: usize = 8 << 10;

/// Each installed cache that the script names outside its comments. It need not run any of them.
pub fn caches(script: &Path, site: Site) -> Vec<ScriptedCache> {
    let bytes = site.machine.read(&site.path(script), MAX_BYTES).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let is_separator = |letter: char| letter.is_whitespace() || "\"'`=(){}[];,:".contains(letter);
    let words = code.flat_map(|line| line.split(is_separator)).map(|word| word.trim_start_matches('-'));
    // The splitcc inside such a script sees its cache, and takes care of it.
    let words = words.take_while(|word| !chain::is_splitcc(word.as_ref()));
    let find = |word: &str| {
        let cache = Cache::from_program(word.as_ref())?;
        // The folder in "$PREFIX/bin/ccache" is unknown, so PATH's cache stands in for that one.
        let mut programs =
            [word, cache.name()].into_iter().filter_map(|name| locate::program(name.as_ref(), site));
        let program = programs.find(|program| locate::is_runnable(program, site))?;
        Some(ScriptedCache { script: script.to_owned(), cache, program })
    };
    words.filter_map(find).collect()
}
