//! All that a result is made from, in named parts. Its digest is the result's key in the store, and
//! comparing it with the last one for the same output gives the reason for a miss.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::base::text::list;

/// The reason for a miss where there is nothing to compare with.
pub const FIRST_BUILD: &str = "it has not been built before";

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

    /// `purpose` keeps different kinds of result apart. Change it when a kind's format changes.
    pub fn key(&self, purpose: &str) -> String {
        Key::new(purpose).bytes(&serde_json::to_vec(self).unwrap_or_default()).finish()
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
fn flag_change(now: &[String], then: &[String], typed: &[OsString]) -> String {
    let has_own_prefix = |flag: &String| flag.contains("-fsycl-unique-prefix=") && !then.contains(flag);
    if now.iter().filter(|flag| !then.contains(flag)).all(has_own_prefix) && now.iter().any(has_own_prefix) {
        return "icpx gives a static device variable or specialisation constant a new name in each compile"
            .to_owned();
    }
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
