//! When a back end's messages, or its silence, are still what the compiler would give.
//!
//! Bitcode does not record which warnings are on. So unless the back end was silent with all of them on,
//! a stored result holds only while all that could turn one on or off is the same.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{IsTerminal, stderr};
use std::path::Path;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::fast::jobs::flags::{self, Effect, Flag};
use crate::fast::jobs::observe::Event;
use crate::fast::jobs::observe::protocol::event::READ;
use crate::rewrite::argument::job::Job;

/// A flag or pragma can affect a back end's messages only if it has one of these names.
const BACK_END_GROUPS: [&str; 13] = [
    "everything",
    "system-headers",
    "pass-failed",
    "frame-larger-than",
    "inline-asm",
    "backend-plugin",
    "attribute-warning",
    "source-mgr",
    "misexpect",
    "option-ignored",
    "profile-instr",
    "linker-warnings",
    "Rpass",
];

#[derive(Serialize, Deserialize)]
pub struct Messages {
    /// All that the job printed, if its back end printed anything.
    pub text: Option<Vec<u8>>,
    /// A digest of the [`MessageInputs`], and of each source line that the text points at.
    inputs: String,
}

/// What shapes a compile's messages, besides its code. A link has none of it.
#[derive(Default)]
pub struct MessageInputs<'a> {
    pub job: Option<&'a Job>,
    /// What the front end printed.
    pub front_end: &'a [u8],
    /// What the front end logged.
    pub events: &'a [Event],
}

impl Messages {
    /// `text` is all that the job printed.
    pub fn new(text: &[u8], inputs: &MessageInputs) -> Self {
        let text = (text != inputs.front_end).then(|| text.to_vec());
        Self { inputs: inputs.digest(text.as_deref()), text }
    }

    /// For a back end that was silent under the `hiding` flags.
    pub fn hidden_by(hiding: &[&OsStr]) -> Self {
        Self { text: None, inputs: Key::new("splitcc hiding flags 1").words(hiding).finish() }
    }

    pub fn hold_for(&self, inputs: &MessageInputs) -> bool {
        self.inputs == Self::hidden_by(&inputs.hiding_flags()).inputs
            || self.inputs == inputs.digest(self.text.as_deref())
    }
}

fn names_a_group(text: &[u8]) -> bool {
    BACK_END_GROUPS.iter().any(|group| memmem::find(text, group.as_bytes()).is_some())
}

/// For each pragma that a file may have about the back end: whether it only hides messages. A pragma names its
/// group in quotes, as in `#pragma clang diagnostic ignored "-Wpass-failed"`.
fn pragmas(file: &Event) -> Vec<bool> {
    let text = fs::read(file.path()).unwrap_or_default();
    let starts = memmem::find_iter(&text, b"-W").chain(memmem::find_iter(&text, b"-R"));
    let starts = starts.filter(|&start| names_a_group(&text[start..text.len().min(start + 24)]));
    starts.map(|start| text[..start].ends_with(b"ignored \"")).collect()
}

/// Whether a flag turns on or off any of the back end's warnings.
fn is_about_back_end(flag: &Flag) -> bool {
    flag.effect == Effect::Warning && (flag.name() == "-w" || names_a_group(flag.value.as_encoded_bytes()))
}

impl<'a> MessageInputs<'a> {
    fn flags(&self) -> impl Iterator<Item = Flag<'a>> + use<'a> {
        self.job.into_iter().flat_map(flags::of)
    }

    fn files(&self) -> impl Iterator<Item = &'a Event> + use<'a> {
        self.events.iter().filter(|event| event.kind == READ)
    }

    /// The flags with which the command hides a back end's warnings, where no pragma could turn one on again.
    pub fn hiding_flags(&self) -> Vec<&'a OsStr> {
        let flags: Vec<&OsStr> =
            self.flags().filter(is_about_back_end).map(|flag| flag.words[0].as_os_str()).collect();
        let hides = |flag: &&OsStr| *flag == "-w" || flag.as_encoded_bytes().starts_with(b"-Wno-");
        let is_sure = !flags.is_empty()
            && flags.iter().all(hides)
            && !self.files().any(|file| pragmas(file).contains(&false));
        if is_sure { flags } else { Vec::new() }
    }

    pub fn has_users_pragma(&self) -> bool {
        let is_system = self.is_system_header();
        self.files().any(|file| !is_system(file.path()) && !pragmas(file).is_empty())
    }

    /// Whether a header is one whose warnings the compiler hides. This goes by the innermost search
    /// folder that holds it.
    fn is_system_header(&self) -> impl Fn(&Path) -> bool {
        let folders =
            self.flags().filter(|flag| matches!(flag.effect, Effect::UserFolder | Effect::SystemFolder));
        let folders: Vec<(&OsStr, bool)> =
            folders.map(|flag| (flag.value, flag.effect == Effect::SystemFolder)).collect();
        move |header| {
            let holders = folders.iter().filter(|(folder, _)| header.starts_with(folder));
            holders
                .max_by_key(|(folder, is_system)| (folder.len(), *is_system))
                .is_some_and(|holder| holder.1)
        }
    }

    fn digest(&self, text: Option<&[u8]>) -> String {
        let (mut key, is_system) = (Key::new("splitcc messages 3"), self.is_system_header());
        let with_pragma: Vec<&Event> = self.files().filter(|file| !pragmas(file).is_empty()).collect();
        // Where a user's pragma reaches depends on all the text around it, and on the macros.
        let has_pragma = self.has_users_pragma();
        let users = self.files().filter(|file| has_pragma && !is_system(file.path()));
        let files: BTreeSet<_> = users.chain(with_pragma).map(|file| (file.path(), file.answer[5])).collect();
        files.into_iter().for_each(|(path, digest)| _ = key.word(path).bytes(&digest.to_le_bytes()));
        let counts = |flag: &Flag| match flag.effect {
            Effect::Warning => text.is_some() || is_about_back_end(flag),
            Effect::Style => text.is_some(),
            Effect::Macro => has_pragma,
            // Warnings in system headers are hidden.
            effect => effect == Effect::SystemFolder,
        };
        key.words(self.flags().filter(counts).flat_map(|flag| flag.words));
        if let Some(text) = text {
            key.bytes(self.front_end).bytes(&[u8::from(stderr().is_terminal())]);
            add_quoted_lines(&mut key, text);
        }
        key.finish()
    }
}

fn add_quoted_lines(key: &mut Key, text: &[u8]) {
    let plain = anstream::adapter::strip_bytes(text).into_vec();
    let plain = String::from_utf8_lossy(&plain);
    let mut positions: Vec<(&str, usize)> = plain.lines().filter_map(position).collect();
    positions.sort_unstable();
    for in_one_file in positions.chunk_by(|left, right| left.0 == right.0) {
        let source = crate::base::os::map(Path::new(in_one_file[0].0));
        let lines: Vec<&[u8]> = source.as_deref().unwrap_or_default().split(|&byte| byte == b'\n').collect();
        for (_, line) in in_one_file {
            key.bytes(lines.get(line.wrapping_sub(1)).copied().unwrap_or_default());
        }
    }
}

/// The file and line in `k.hip:12:3: remark: ...` or `In file included from k.hip:1:`.
fn position(message: &str) -> Option<(&str, usize)> {
    let message = message.strip_prefix("In file included from ").unwrap_or(message);
    message.match_indices(':').find_map(|(index, _)| {
        Some((&message[..index], message[index + 1..].split_once(':')?.0.parse().ok()?))
    })
}
