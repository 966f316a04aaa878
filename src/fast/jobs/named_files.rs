//! The files that a flag may name, where splitcc does not know what the flag does with them.
//!
//! One that the job reads must be in the fingerprint. One that it writes would be missing after a hit. So
//! each counts by its contents, and a result is kept only if the job left all of them as they were.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::fingerprint::Fingerprint;
use crate::base::os::{self, os_str};
use crate::fast::store::contents;

/// Bounds the work on a long list of values.
const MOST_SEPARATORS: usize = 64;

/// Each possible path, with its stamp if there is such a file.
#[derive(Clone, Default)]
pub struct NamedFiles(Vec<(PathBuf, Option<String>)>);

impl NamedFiles {
    /// A path may start after any `=` or `,`, end before any, and hold both.
    pub fn add(&mut self, word: &OsStr, fingerprint: &mut Fingerprint, cache: &Path) -> Result<()> {
        let bytes = word.as_encoded_bytes();
        let separators: Vec<usize> = memchr::memchr2_iter(b'=', b',', bytes).collect();
        ensure!(
            separators.len() <= MOST_SEPARATORS,
            "splitcc cannot tell which files {} names",
            word.display()
        );
        for start in [0].into_iter().chain(separators.iter().map(|index| index + 1)) {
            for end in separators.iter().copied().chain([bytes.len()]).filter(|&end| end > start) {
                let path = Path::new(os_str(&bytes[start..end]));
                let stamp = os::stamp(path);
                if stamp.is_some() {
                    let unknown = || {
                        format!("a flag names {}, and splitcc cannot tell what is read there", path.display())
                    };
                    fingerprint.add_input(
                        path.display().to_string(),
                        contents::of_file(path, cache).with_context(unknown)?,
                    );
                }
                self.0.push((path.to_owned(), stamp));
            }
        }
        Ok(())
    }

    /// Adds a file that is in the fingerprint already.
    pub fn watch(&mut self, path: &Path) {
        self.0.push((path.to_owned(), os::stamp(path)));
    }

    pub fn check_untouched(&self) -> Result<()> {
        match self.0.iter().find(|(path, stamp)| os::stamp(path) != *stamp) {
            Some((path, _)) => anyhow::bail!("{} was written while the job ran", path.display()),
            None => Ok(()),
        }
    }
}
