//! One job of a driver's, as `-###` lists it: a program and its arguments.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use super::response;
use crate::base::text::file_name;

#[derive(Clone)]
pub struct Job(pub Vec<OsString>);

impl Job {
    /// Reads one line of a listing. A job's line starts with a space, and is quoted as a response file is.
    pub fn from_line(line: &[u8]) -> Option<Self> {
        let words = response::split(line.strip_prefix(b" ")?, true);
        (words.len() > 1).then_some(Self(words))
    }

    pub fn program(&self) -> &OsStr {
        &self.0[0]
    }

    pub fn tool(&self) -> &str {
        file_name(self.program())
    }

    pub fn args(&self) -> &[OsString] {
        &self.0[1..]
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program());
        command.args(self.args());
        command
    }

    pub fn has(&self, flag: &str) -> bool {
        self.args().iter().any(|word| word == flag)
    }

    /// The first argument that starts with any of these.
    pub fn starting_with(&self, starts: &[&str]) -> Option<&OsString> {
        self.args().iter().find(|word| starts.iter().any(|start| after(word, start).is_some()))
    }

    /// The word after the last `flag`.
    pub fn value(&self, flag: &str) -> Option<&OsStr> {
        self.args().windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].as_os_str())
    }

    /// The rest of the last argument that has this start.
    pub fn joined(&self, start: &str) -> Option<&OsStr> {
        self.args().iter().rev().find_map(|word| after(word, start))
    }

    /// With another word after the last `flag`, if it has that flag.
    pub fn with_value(mut self, flag: &str, value: impl Into<OsString>) -> Self {
        if let Some(index) = self.0.windows(2).rposition(|pair| pair[0] == flag) {
            self.0[index + 1] = value.into();
        }
        self
    }

    /// With another rest for each argument that has this start.
    pub fn with_joined(mut self, start: &str, rest: impl AsRef<OsStr>) -> Self {
        for word in self.0.iter_mut().filter(|word| after(word, start).is_some()) {
            *word = [start.as_ref(), rest.as_ref()].into_iter().collect();
        }
        self
    }
}

/// The rest of a word that has this start.
pub fn after<'a>(word: &'a OsStr, start: &str) -> Option<&'a OsStr> {
    word.as_encoded_bytes().strip_prefix(start.as_bytes()).map(crate::base::os::os_str)
}
