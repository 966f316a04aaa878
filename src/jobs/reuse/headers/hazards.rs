//! What headers can do that a precompiled header would lose.

use std::path::Path;

use anyhow::{Result, ensure};
use memchr::memmem;

/// These would keep the values that they had when the header was precompiled.
const CHANGING_MACROS: [&str; 4] = ["__DATE__", "__TIME__", "__TIMESTAMP__", "__BASE_FILE__"];
/// clang does not save what these pragmas do.
const UNSAVED_PRAGMAS: [&str; 5] =
    ["redefine_extname", "clang section", "clang deprecated", "clang final", "clang restrict_expansion"];
/// Nor does it save the stacks of these, so each push needs its pop among the headers.
const STACKS: [[&str; 2]; 2] = [["push_macro", "pop_macro"], ["visibility push", "visibility pop"]];

/// A header that the preamble has read.
pub struct Header<'a> {
    pub path: &'a Path,
    pub is_system: bool,
}

impl Header<'_> {
    /// All of a source's headers can be tens of megabytes, so each is read when it is needed.
    pub fn text(&self) -> Vec<u8> {
        std::fs::read(self.path).unwrap_or_default()
    }
}

/// `files` are the path and text of each file, and whether it is the system's.
pub fn check<'a>(files: impl Iterator<Item = (&'a Path, Vec<u8>, bool)>) -> Result<()> {
    let mut open_pushes = [0; STACKS.len()];
    for (path, text, is_system) in files {
        let count = |word: &str| memmem::find_iter(&text, word.as_bytes()).count() as isize;
        for name in CHANGING_MACROS.iter().chain(UNSAVED_PRAGMAS.iter().filter(|_| !is_system)) {
            ensure!(
                count(name) == 0,
                "{} has {name}, which a precompiled header would get wrong",
                path.display()
            );
        }
        for (open, [push, pop]) in open_pushes.iter_mut().zip(STACKS).filter(|_| !is_system) {
            *open += count(push) - count(pop);
        }
    }
    for (open, [push, _]) in open_pushes.into_iter().zip(STACKS) {
        ensure!(open <= 0, "a header leaves a {push} open, which a precompiled header would lose");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_clang_does_not_save_is_refused() {
        let is_fine = |text: &str| check([(Path::new("h.h"), text.into(), false)].into_iter()).is_ok();
        assert!(!is_fine("#pragma GCC visibility push(hidden)") && !is_fine("auto t = __TIME__;"));
        assert!(is_fine("#pragma push_macro(\"A\")\n#pragma pop_macro(\"A\")\n"));
    }
}
