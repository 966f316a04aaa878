//! When a back end's messages, or its silence, are still what the compiler would give.
//!
//! Bitcode does not record which warnings are on. So unless the back end was silent with all of them on,
//! a stored result holds only while all that could turn one on or off is the same.

use std::fs;
use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::cache::Key;
use crate::jobs::compile::Compile;
use crate::jobs::flags::{self, Effect, Flag};
use crate::jobs::watched::Watched;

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
    /// A digest of the [`Circumstances`], and of each source line that the text points at.
    circumstances: String,
    /// The system headers that have a pragma about the back end or, where there is a text, all of them.
    system_headers: Watched,
}

/// What shapes a compile's messages, besides its code. A link has none of it.
#[derive(Default)]
pub struct Circumstances<'a> {
    pub compile: Option<&'a Compile>,
    /// What the front end printed.
    pub front_end: &'a [u8],
    /// The source, and the headers that are not the system's.
    pub user_files: Vec<PathBuf>,
}

impl Messages {
    /// `text` is all that the job printed.
    pub fn new(text: &[u8], circumstances: &Circumstances, system_headers: Watched) -> Self {
        let text = (text != circumstances.front_end).then(|| text.to_vec());
        Self { circumstances: circumstances.digest(text.as_deref()), text, system_headers }
    }

    pub fn hold_in(&self, circumstances: &Circumstances, cache: &Path) -> bool {
        self.circumstances == circumstances.digest(self.text.as_deref())
            && self.system_headers.change(cache).is_none()
    }
}

fn names_a_group(text: &[u8]) -> bool {
    BACK_END_GROUPS.iter().any(|group| memmem::find(text, group.as_bytes()).is_some())
}

/// A pragma names its group in quotes, as in `#pragma clang diagnostic ignored "-Wpass-failed"`.
pub fn may_have_back_end_pragma(path: &Path) -> bool {
    let text = fs::read(path).unwrap_or_default();
    let mut starts = memmem::find_iter(&text, b"-W").chain(memmem::find_iter(&text, b"-R"));
    starts.any(|start| names_a_group(&text[start..text.len().min(start + 24)]))
}

/// Whether the command itself hides any of the back end's warnings.
pub fn is_about_back_end(flag: &Flag) -> bool {
    flag.effect == Effect::Warning && (flag.name() == "-w" || names_a_group(flag.value.as_encoded_bytes()))
}

impl Circumstances<'_> {
    fn digest(&self, text: Option<&[u8]>) -> String {
        let mut key = Key::new("splitcc messages 2");
        // Where a pragma reaches depends on all the text around it, and on the macros.
        let has_pragma = self.user_files.iter().any(|path| may_have_back_end_pragma(path));
        for path in self.user_files.iter().filter(|_| has_pragma) {
            key.word(path).bytes(&fs::read(path).unwrap_or_default());
        }
        let counts = |flag: &Flag| match flag.effect {
            Effect::Warning => text.is_some() || is_about_back_end(flag),
            Effect::Style => text.is_some(),
            Effect::Macro => has_pragma,
            // Warnings in system headers are hidden.
            effect => effect == Effect::SystemFolder,
        };
        let flags = self.compile.iter().flat_map(|compile| flags::of(&compile.job));
        key.words(flags.filter(counts).flat_map(|flag| flag.words));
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
        let source = crate::os::map(Path::new(in_one_file[0].0));
        let lines: Vec<&[u8]> = source.as_deref().unwrap_or_default().split(|&byte| byte == b'\n').collect();
        for (_, line) in in_one_file {
            key.bytes(lines.get(line.wrapping_sub(1)).copied().unwrap_or_default());
        }
    }
}

/// The file and line in `k.hip:12:3: remark: ...` or `In file included from k.hip:1:`.
pub fn position(message: &str) -> Option<(&str, usize)> {
    let message = message.strip_prefix("In file included from ").unwrap_or(message);
    message.match_indices(':').find_map(|(index, _)| {
        Some((&message[..index], message[index + 1..].split_once(':')?.0.parse().ok()?))
    })
}
