//! The words in front of the compiler's arguments: caches, other launchers, and the compiler.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, bail};

use crate::options::{Name, Options};
use crate::text::{self, cite, file_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Ccache,
    Sccache,
}

impl Cache {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ccache => "ccache",
            Self::Sccache => "sccache",
        }
    }

    pub fn from_program(program: &OsStr) -> Option<Self> {
        [Self::Ccache, Self::Sccache].into_iter().find(|cache| file_name(program) == cache.name())
    }
}

/// Programs besides the caches that take a compiler command as their arguments.
const LAUNCHERS: [&str; 3] = ["distcc", "icecc", "buildcache"];

pub fn is_splitcc(program: &OsStr) -> bool {
    let name = file_name(program);
    let is_suffix = |rest: &str| rest.is_empty() || (rest.starts_with(['-', '.', '_']) && rest != ".toml");
    name.strip_prefix("splitcc").is_some_and(is_suffix)
}

#[derive(Debug)]
pub struct Chain {
    pub options: Options,
    pub launchers: Vec<OsString>,
    pub compiler: OsString,
    pub args: Vec<OsString>,
}

impl Chain {
    /// Reads the words after splitcc's options. A second splitcc among them is merged into this one.
    pub fn new(mut options: Options, mut words: Vec<OsString>) -> Result<Self> {
        let mut launchers = Vec::new();
        let mut at = 0;
        while let [word, next, ..] = &words[at..] {
            let precedes = |compiler: &OsStr| {
                !words[..=at].iter().any(|word| word == compiler) && words.iter().any(|word| word == compiler)
            };
            if is_splitcc(word) {
                let (inner, used) = Options::read(&words[at + 1..])?;
                options.merge(inner);
                at += used;
            } else if options.get(Name::Compiler).is_some_and(precedes)
                || (is_launcher(word) && !is_argument(next))
            {
                launchers.push(word.clone());
            } else {
                break;
            }
            at += 1;
        }
        let mut rest = words.drain(at..);
        match rest.next() {
            Some(compiler) if launchers.is_empty() && is_argument(&compiler) => {
                bail!(no_compiler(Some(&compiler)))
            }
            Some(compiler) => Ok(Self { options, launchers, compiler, args: rest.collect() }),
            None => bail!(no_compiler(None)),
        }
    }

    pub fn cache(&self) -> Option<Cache> {
        self.launchers.iter().find_map(|word| Cache::from_program(word))
    }
}

fn is_launcher(word: &OsStr) -> bool {
    Cache::from_program(word).is_some() || LAUNCHERS.contains(&file_name(word))
}

/// Whether a word is plainly meant for a compiler, and is not one.
fn is_argument(word: &OsStr) -> bool {
    const ENDINGS: [&str; 12] = ["c", "cc", "cpp", "cxx", "C", "hip", "cu", "h", "hpp", "o", "a", "so"];
    let ending = Path::new(word).extension().and_then(OsStr::to_str);
    matches!(word.as_encoded_bytes(), [b'-' | b'@', ..])
        || ending.is_some_and(|ending| ENDINGS.contains(&ending))
}

fn no_compiler(first: Option<&OsStr>) -> String {
    let first = first.map(OsStr::to_string_lossy);
    let option = first.as_deref().and_then(|word| word.strip_prefix("--")?.split('=').next());
    let problem = match (&first, option.and_then(|typed| text::nearest(typed, Name::ALL.map(Name::long)))) {
        (Some(word), Some(meant)) => format!("unknown option {}; did you mean `--{meant}`?", cite(word)),
        (Some(word), None) => format!("no compiler is named before {}", cite(word)),
        (None, _) => "no compiler is named".to_owned(),
    };
    format!(
        "{problem}\nsplitcc runs in front of a compiler, so CXX=splitcc is not enough. Use one of:\n  \
         CXX=\"splitcc hipcc\"\n  \
         CXX=DIR/bin/hipcc    (a link, made by `splitcc setup DIR`)\n\
         For more, run `splitcc --help`."
    )
}
