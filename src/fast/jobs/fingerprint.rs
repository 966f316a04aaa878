//! All that a result is made from, in named parts. Its digest is the result's key in the store, and
//! comparing it with the last one for the same output gives the reason for a miss.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::base::text::first_few;
use crate::fast::store;

/// The reason for a miss where there is nothing to compare with.
pub const FIRST_BUILD: &str = "it has not been built before";
const CODE: &str = "the device code";
pub const CODE_CHANGED: &str = "the device code changed";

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
        let text = crate::base::text::shell_line(words);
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

    pub fn add_code(&mut self, digest: impl AsRef<[u8]>) {
        self.add_input(CODE, digest);
    }

    /// `purpose` keeps different kinds of result apart.
    pub fn key(&self, purpose: &str) -> String {
        store::key(purpose).bytes(&serde_json::to_vec(self).unwrap_or_default()).finish()
    }

    /// How this differs from an earlier one. `typed` are the driver's arguments.
    pub fn change_since(&self, last: &Self, typed: &[OsString]) -> Option<String> {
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

/// The driver makes many flags of one, as it does of `-ffast-math`, so this prefers those that were typed.
pub fn flag_change(now: &[String], then: &[String], typed: &[OsString]) -> String {
    let has_own_prefix = |flag: &String| flag.contains("-fsycl-unique-prefix=") && !then.contains(flag);
    if now.iter().filter(|flag| !then.contains(flag)).all(has_own_prefix) && now.iter().any(has_own_prefix) {
        return "icpx gives a static device variable or specialisation constant a new name in each compile"
            .to_owned();
    }
    // The driver makes the unit id from all the other flags.
    let [now, then] = [now, then]
        .map(|flags| Vec::from_iter(flags.iter().filter(|flag| !flag.starts_with("-cuid=")).cloned()));
    if now == then {
        return "the unit id changed, which the driver makes from the whole command".to_owned();
    }
    let describe = |flags: &[String], others: &[String], verb: &str| {
        let mut flags: Vec<&String> = flags.iter().filter(|flag| !others.contains(flag)).collect();
        let is_typed = |flag: &&String| {
            let joined = flag.replace(' ', "");
            let last = flag.rsplit(' ').next().unwrap_or_default();
            typed.iter().any(|word| word == joined.as_str() || word == last)
        };
        if flags.iter().any(is_typed) {
            flags.retain(is_typed);
        }
        match flags[..] {
            [] => None,
            [flag] => Some(format!("the flag {} was {verb}", first_few([flag]))),
            _ => Some(format!("the flags {} were {verb}", first_few(flags))),
        }
    };
    match (describe(&now, &then, "added"), describe(&then, &now, "removed")) {
        (Some(added), Some(removed)) => format!("{added}, and {removed}"),
        (added, removed) => added.or(removed).unwrap_or("the order of the flags changed".to_owned()),
    }
}
