//! The places where the preprocessor may have looked for a header.
//!
//! A precompiled header is stale once a header appears earlier on the search path, or one that
//! `__has_include` asked about comes or goes. clang does not say where it looked. So this takes every name
//! that a directive could mean, in every folder that could be searched for it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::preamble::Preamble;
use super::text;
use crate::jobs::compile::Compile;
use crate::jobs::flags::{self, Effect};
use crate::jobs::watched::{Moment, Watched};
use crate::os::os_str;

pub struct Lookups {
    folders: BTreeSet<PathBuf>,
    names: BTreeSet<OsString>,
    /// A name that may be looked for beside the file that has it, joined to that file's folder.
    beside: BTreeSet<OsString>,
}

impl Lookups {
    pub fn new(compile: &Compile) -> Self {
        let mut lookups = Self { folders: BTreeSet::new(), names: BTreeSet::new(), beside: BTreeSet::new() };
        for flag in flags::of(&compile.job) {
            match flag.effect {
                Effect::UserFolder | Effect::SystemFolder => _ = lookups.folders.insert(flag.value.into()),
                Effect::ForcedInclude => lookups.add_name(flag.value.as_ref(), "".as_ref()),
                Effect::Macro => lookups.add_names_in(flag.value.as_encoded_bytes(), "".as_ref()),
                _ => {}
            }
        }
        lookups
    }

    fn add_name(&mut self, name: &Path, folder: &Path) {
        self.beside.insert(folder.join(name).into());
        self.names.insert(name.into());
    }

    /// Takes what stands in brackets or quotes, and any other word that has an ending.
    fn add_names_in(&mut self, directive: &[u8], folder: &Path) {
        for (open, close) in [(b'<', b'>'), (b'"', b'"')] {
            for rest in memchr::memchr_iter(open, directive).map(|start| &directive[start + 1..]) {
                let name = &rest[..memchr::memchr(close, rest).unwrap_or(0)];
                if name.iter().any(u8::is_ascii_alphanumeric)
                    && !name.iter().any(|byte| b"\n\0(),;%=".contains(byte))
                {
                    self.add_name(os_str(name).as_ref(), folder);
                }
            }
        }
        let words = directive.split(|byte| !byte.is_ascii_alphanumeric() && !b"_-+./".contains(byte));
        let has_header_ending = |word: &&Path| {
            word.extension()
                .is_some_and(|ending| matches!(ending.as_encoded_bytes(), [b'h' | b'i' | b'c', ..]))
        };
        words
            .map(|word| Path::new(os_str(word)))
            .filter(has_header_ending)
            .for_each(|name| self.add_name(name, folder));
    }

    /// Adds the names in a file that was read. Its own name may have been put together by macros.
    pub fn add_file(&mut self, path: &Path, contents: &[u8]) {
        let folder = path.parent().unwrap_or(path);
        let own_names: Vec<&Path> = self
            .folders
            .iter()
            .filter_map(|folder| path.strip_prefix(folder.strip_prefix(".").unwrap_or(folder)).ok())
            .collect();
        self.names.extend(own_names.into_iter().map(OsString::from));
        for directive in text::directives(contents) {
            let mut tokens = text::tokens(directive).skip(1);
            let kind = tokens.next().unwrap_or_default();
            if [&b"include"[..], b"include_next", b"import", b"embed", b"if", b"elif", b"define"]
                .contains(&kind)
            {
                self.add_names_in(directive, folder);
            }
            // A macro may stand for any name in quotes, which is then looked for here.
            let operand = if kind.starts_with(b"include") {
                tokens.next()
            } else {
                tokens.skip_while(|token| !token.starts_with(b"__has_include")).nth(2)
            };
            if operand.is_some_and(text::is_name) && kind != b"define" && !directive.contains(&b'"') {
                self.folders.insert(folder.to_owned());
            }
        }
    }

    /// `None` if a header may have come to one of the places since `start`.
    pub fn add_to(&self, watched: &mut Watched, start: Moment) -> Option<()> {
        let folders: Vec<&Path> = self.folders.iter().map(PathBuf::as_path).collect();
        watched.add_places(&folders, self.names.iter().map(Path::new), start)?;
        watched.add_places(&["".as_ref()], self.beside.iter().map(Path::new), start)
    }
}

/// Whether the source or the command asks for any header of the user's own, and not only the system's.
pub fn names_a_user_header(preamble: &Preamble, compile: &Compile) -> bool {
    let is_system = compile.is_system_header();
    let user_folders = flags::of(&compile.job).filter(|flag| flag.effect == Effect::UserFolder);
    let user_folders: Vec<&Path> = user_folders.map(|flag| Path::new(flag.value)).collect();
    let is_users = |name: &Path, beside: Option<&Path>| {
        user_folders
            .iter()
            .copied()
            .chain(beside)
            .map(|folder| folder.join(name))
            .any(|path| path.is_file() && !is_system(&path))
    };
    let mut forced = flags::of(&compile.job).filter(|flag| flag.effect == Effect::ForcedInclude);
    forced.any(|flag| is_users(flag.value.as_ref(), Some("".as_ref())))
        || preamble.includes.iter().any(|include| {
            is_users(
                include[1..include.len() - 1].as_ref(),
                compile.source().parent().filter(|_| include.starts_with('"')),
            )
        })
}
