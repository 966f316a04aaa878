//! Reuses a target's code when all that it is made from is the same.
//!
//! A device compile is cut in two. The front end always runs, and its bitcode is the key: host code that
//! instantiates a kernel changes that, and other host code does not. A device link is keyed on its inputs.

mod compile;
mod entry;
mod link;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

pub use compile::{compile, obstacle};
pub use link::link;

use super::checksums::Checksums;
use super::children::Children;
use crate::cache::Key;
use crate::cache::store::Store;
use crate::os::{self, os_string};

/// One job, and what it works with.
pub struct Step<'a> {
    /// The job's place in the driver's order.
    pub place: usize,
    pub store: &'a Store,
    pub children: &'a Children,
    pub scratch: &'a Path,
    /// It counts as its target's hit or miss.
    pub is_counted: bool,
}

impl Step<'_> {
    fn count(&self, is_hit: bool) {
        if self.is_counted {
            self.store.count(is_hit);
        }
    }

    /// Starts a key with the identity of a tool. Most of a distribution's clang is in shared libraries, so
    /// this asks the loader which those are.
    fn key_for_tool(&self, program: &OsStr) -> Result<Key> {
        let mut key = Key::new("splitcc device code 1");
        key.stamp(&Path::new(program).canonicalize()?);
        let mut command = Command::new(program);
        command.env("LD_TRACE_LOADED_OBJECTS", "1");
        for line in String::from_utf8_lossy(&self.children.run(self.place, command)?.stdout).lines() {
            let library = line.rsplit_once(" (0x").and_then(|(start, _)| Some(&start[start.find('/')?..]));
            library.into_iter().for_each(|library| _ = key.stamp(library.as_ref()));
        }
        Ok(key)
    }

    /// Adds a tool's arguments to a key, with the contents of each file that they name. A temporary file's
    /// name is random, so only its contents count.
    fn add_args(&self, key: &mut Key, args: &[OsString], checksums: &mut Checksums) -> Result<()> {
        for word in args {
            let parts = word
                .as_encoded_bytes()
                .split(|byte| b"=,".contains(byte))
                .map(|part| os_string(part.to_vec()));
            let mut paths: Vec<OsString> =
                [word.clone()].into_iter().chain(parts).filter(|part| Path::new(part).is_file()).collect();
            paths.dedup();
            for path in paths.iter().map(Path::new) {
                if path.starts_with(self.scratch) {
                    checksums.add_without_sums(key, &os::map(path)?);
                } else {
                    key.bytes(
                        blake3::Hasher::new().update_reader(fs::File::open(path)?)?.finalize().as_bytes(),
                    );
                }
            }
            key.word(if Path::new(word).starts_with(self.scratch) { OsStr::new("temporary") } else { word });
        }
        Ok(())
    }
}
