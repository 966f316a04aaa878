//! The words in front of the compiler's arguments: caches, other launchers, and the compiler.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, bail};

use crate::options::Options;
use crate::plan::Cache;
use crate::text::{self, cite, file_name};

/// Programs besides the caches that take a compiler command as their arguments.
const LAUNCHERS: [&str; 3] = ["distcc", "icecc", "buildcache"];

pub fn is_splitcc(program: &OsStr) -> bool {
    let name = file_name(program);
    let is_suffix = |rest: &str| rest.is_empty() || (rest.starts_with(['-', '.', '_']) && rest != ".toml");
    name.strip_prefix("splitcc").is_some_and(is_suffix)
}

#[derive(Debug, Default)]
pub struct Chain {
    pub options: Options,
    pub launchers: Vec<OsString>,
    pub compiler: OsString,
    pub args: Vec<OsString>,
    /// A cache that the words put in front of a splitcc.
    pub cache_in_front: Option<Cache>,
}

impl Chain {
    /// Through a link, the first word is the link's path and every other is the compiler's.
    pub fn linked(mut words: Vec<OsString>) -> Self {
        let compiler = file_name(&words.remove(0)).into();
        Self { compiler, args: words, ..Self::default() }
    }

    /// Reads the words after splitcc's options. A second splitcc among them is merged into this one.
    pub fn read(options: Options, words: &[OsString]) -> Result<Self> {
        let mut chain = Self { options, ..Self::default() };
        let mut words = after_dashes(words);
        loop {
            words = match words {
                [word, rest @ ..] if is_splitcc(word) && !rest.is_empty() => chain.merge_splitcc(rest)?,
                [word, rest @ ..] if chain.is_launcher(word, rest) => {
                    chain.launchers.push(word.clone());
                    rest
                }
                [word, ..] if chain.launchers.is_empty() && is_argument(word) => {
                    bail!(no_compiler(Some(word)))
                }
                [compiler, args @ ..] => {
                    return Ok(Self { compiler: compiler.clone(), args: args.to_vec(), ..chain });
                }
                [] => bail!(no_compiler(None)),
            };
        }
    }

    /// Takes in the options of another splitcc, and returns the words that follow them.
    fn merge_splitcc<'a>(&mut self, words: &'a [OsString]) -> Result<&'a [OsString]> {
        let (options, rest) = Options::read(words)?;
        self.options.merge(options);
        self.cache_in_front = self.cache();
        Ok(after_dashes(rest))
    }

    /// Whether `word` belongs to a launcher, given the words after it.
    fn is_launcher(&self, word: &OsStr, rest: &[OsString]) -> bool {
        let is_before_compiler = |compiler: &OsString| word != compiler && rest.contains(compiler);
        let is_known = Cache::from_program(word).is_some() || LAUNCHERS.contains(&file_name(word));
        self.options.compiler.as_ref().is_some_and(is_before_compiler)
            || (is_known && rest.first().is_some_and(|next| !is_argument(next)))
    }

    pub fn cache(&self) -> Option<Cache> {
        self.launchers.iter().find_map(|word| Cache::from_program(word))
    }
}

/// `--` may end splitcc's options.
fn after_dashes(words: &[OsString]) -> &[OsString] {
    words.strip_prefix(&["--".into()]).unwrap_or(words)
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
    let definition = Options::definition();
    let names = || definition.get_arguments().filter_map(clap::Arg::get_long);
    let problem = match (&first, option.and_then(|typed| text::nearest(typed, names()))) {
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
