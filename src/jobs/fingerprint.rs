//! All that a result is made from, in named parts. Its digest is the result's key in the store, and
//! comparing it with the last one for the same output gives the reason for a miss.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::session::{Session, Turn, lock};
use crate::cache::store::Shelf;
use crate::cache::{Key, contents};
use crate::os;
use crate::text::{file_name, list};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// A digest of the program and its libraries.
    tool: String,
    /// Each with its value.
    flags: Vec<String>,
    /// The digest of each variable's value, by its name.
    variables: BTreeMap<String, String>,
    /// The digest of each input, by what a reason calls it.
    inputs: BTreeMap<String, String>,
}

impl Fingerprint {
    pub fn of_tool(tool: String) -> Self {
        Self { tool, ..Self::default() }
    }

    pub fn add_flag<Word: AsRef<OsStr>>(&mut self, words: impl IntoIterator<Item = Word>) {
        let text = crate::text::shell_line(words);
        self.flags.push(
            String::from_utf8(text).unwrap_or_else(|error| error.as_bytes().escape_ascii().to_string()),
        );
    }

    /// Adds each of this process's variables that the tool may read.
    pub fn add_variables(&mut self, is_read: impl Fn(&str) -> bool) {
        for (name, value) in std::env::vars_os() {
            if let Some(name) = name.to_str().filter(|name| is_read(name)) {
                self.variables.insert(name.to_owned(), Key::new("splitcc variable").word(value).finish());
            }
        }
    }

    /// A second input of the same name is added to the first.
    pub fn add_input(&mut self, name: impl Into<String>, digest: impl AsRef<[u8]>) {
        let all = self.inputs.entry(name.into()).or_default();
        *all = Key::new("splitcc input").word(&*all).bytes(digest.as_ref()).finish();
    }

    /// `purpose` keeps different kinds of result apart. Change it when a kind's format changes.
    pub fn key(&self, purpose: &str) -> String {
        Key::new(purpose).bytes(&serde_json::to_vec(self).unwrap_or_default()).finish()
    }

    /// Keeps this as the last fingerprint of one result of the command's output, and returns how it
    /// differs from the one before.
    pub fn replace_last(&self, result: &[&OsStr], session: &Session) -> Change {
        let Ok(store) = session.store() else { return Change::First };
        let mut key = Key::new("splitcc last fingerprint 1");
        let key = key.word(os::working_folder()).words(&session.settings.output).words(result).finish();
        let last = store.get::<Self>(Shelf::Notes, &key).map(|entry| entry.0);
        if last.as_ref() != Some(self) {
            store.put(Shelf::Notes, &key, self, b"");
        }
        last.map_or(Change::First, |last| {
            self.change_since(&last, &session.typed).map_or(Change::None, Change::Because)
        })
    }

    fn change_since(&self, last: &Self, typed: &[OsString]) -> Option<String> {
        let changed = |now: &BTreeMap<String, String>, then: &BTreeMap<String, String>| {
            now.keys().chain(then.keys()).find(|name| now.get(*name) != then.get(*name)).cloned()
        };
        if self.tool != last.tool {
            Some("the compiler changed".to_owned())
        } else if self.flags != last.flags {
            Some(flag_change(&self.flags, &last.flags, typed))
        } else if let Some(name) = changed(&self.variables, &last.variables) {
            Some(format!("the variable {name} changed"))
        } else {
            changed(&self.inputs, &last.inputs).map(|name| format!("{name} changed"))
        }
    }
}

pub enum Change {
    First,
    None,
    Because(String),
}

impl Change {
    /// Why the store has no entry for the fingerprint.
    pub fn reason(self) -> String {
        match self {
            Self::First => "it has not been built before".to_owned(),
            Self::None => "the store does not have it".to_owned(),
            Self::Because(reason) => reason,
        }
    }
}

/// The driver makes many flags of one, as it does of `-ffast-math`, so this prefers those that were typed.
fn flag_change(now: &[String], then: &[String], typed: &[OsString]) -> String {
    let describe = |flags: &[String], others: &[String], verb: &str| {
        let mut flags: Vec<&String> = flags.iter().filter(|flag| !others.contains(flag)).collect();
        let is_typed = |flag: &&String| {
            let (joined, last) = (flag.replace(' ', ""), flag.rsplit(' ').next().unwrap_or_default());
            typed.iter().any(|word| word == joined.as_str() || word == last)
        };
        if flags.iter().any(is_typed) {
            flags.retain(is_typed);
        }
        match flags[..] {
            [] => None,
            [flag] => Some(format!("the flag {flag} was {verb}")),
            _ => Some(format!("the flags {} were {verb}", list(flags))),
        }
    };
    match (describe(now, then, "added"), describe(then, now, "removed")) {
        (Some(added), Some(removed)) => format!("{added}, and {removed}"),
        (added, removed) => added.or(removed).unwrap_or("the order of the flags changed".to_owned()),
    }
}

/// The digests of the tools that a command has used so far.
#[derive(Default)]
pub struct Tools(Mutex<HashMap<OsString, String>>);

impl Tools {
    /// A digest of a program's contents, so that the same one installed again is still the same. Most of
    /// a distribution's clang is in shared libraries, so this asks the loader which those are.
    pub fn digest(&self, program: &OsStr, turn: &Turn) -> Result<String> {
        let mut known = lock(&self.0);
        if let Some(digest) = known.get(program) {
            return Ok(digest.clone());
        }
        let (name, mut start) = (file_name(program), [0; 4]);
        let is_read =
            os::open_without_waiting(program.as_ref()).and_then(|mut file| file.read_exact(&mut start));
        ensure!(
            is_read.is_ok() && Path::new(program).is_absolute(),
            "splitcc cannot tell which {name} will run"
        );
        ensure!(start == *b"\x7fELF", "{name} is a script, which could run anything");

        let mut loader = Command::new(program);
        loader.env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null());
        let libraries = turn.run_command(loader)?.stdout;
        let libraries = String::from_utf8_lossy(&libraries);
        let libraries = libraries.lines().filter_map(|line| {
            let (start, _) = line.rsplit_once(" (0x")?;
            Some(start.split_once(" => ").map_or(start, |(_, path)| path).trim())
                .filter(|path| path.contains('/'))
        });
        let mut key = Key::new("splitcc tool 1");
        for path in libraries.map(Path::new).chain([Path::new(program)]) {
            let digest = contents::of_file(path, &turn.session.store()?.folder);
            key.word(digest.with_context(|| format!("{} cannot be read", path.display()))?);
        }
        known.insert(program.to_owned(), key.finish());
        Ok(key.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_names_the_flag_that_was_typed() {
        let flags = |text: &str| text.split(',').map(str::to_owned).collect::<Vec<_>>();
        let reason =
            |now, then| flag_change(&flags(now), &flags(then), &["-ffast-math".into(), "-DA".into()]);
        assert_eq!(reason("-O2,-menable-no-infs,-ffast-math", "-O2"), "the flag -ffast-math was added");
        assert_eq!(reason("-O3,-D A", "-O2"), "the flag -D A was added, and the flag -O2 was removed");
        assert_eq!(reason("-a,-b", "-b,-a"), "the order of the flags changed");
    }
}
