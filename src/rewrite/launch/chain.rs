//! The words in front of the compiler's arguments: caches, other launchers, and the compiler.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, bail};

use crate::base::os::os_string;
use crate::base::text::{self, cite, file_name};
use crate::base::variables::Variables;
use crate::rewrite::driver::{self, Identity};
use crate::rewrite::options::Options;
use crate::rewrite::plan::Cache;

/// Programs besides the caches that take a compiler command as their arguments.
const LAUNCHERS: [&str; 4] = ["distcc", "icecc", "buildcache", "gomacc"];

/// Programs that run any command after options of their own, as `timeout -k 1 60 COMMAND` does.
const RUNNERS: [&str; 8] = ["nice", "ionice", "time", "timeout", "nohup", "stdbuf", "taskset", "chrt"];

/// How far past a launcher splitcc looks for the command that it runs.
const MOST_OWN_WORDS: usize = 12;

pub fn is_splitcc(program: &OsStr) -> bool {
    let is_suffix = |rest: &str| rest.is_empty() || (rest.starts_with(['-', '.', '_']) && rest != ".toml");
    file_name(program).strip_prefix("splitcc").is_some_and(is_suffix) && assignment(program).is_none()
}

#[derive(Debug, Default)]
pub struct Chain {
    pub options: Options,
    pub launchers: Vec<OsString>,
    pub compiler: OsString,
    pub args: Vec<OsString>,
    /// The variables as the compiler gets them, after any `env` among the launchers.
    pub variables: Variables,
    /// A cache that the words put in front of a splitcc.
    pub cache_in_front: Option<Cache>,
    /// The words themselves name a splitcc.
    pub has_splitcc: bool,
}

impl Chain {
    /// Through a link, the first word is the link's path and every other is the compiler's.
    pub fn linked(words: &[OsString], variables: Variables) -> Self {
        Self {
            compiler: file_name(&words[0]).into(),
            args: words[1..].to_vec(),
            variables,
            ..Self::default()
        }
    }

    /// Reads the words after splitcc's options. A second splitcc among them is merged into this one.
    pub fn read(options: Options, words: &[OsString], variables: Variables) -> Result<Self> {
        let mut chain = Self { options, variables, ..Self::default() };
        let mut words = after_dashes(words);
        while let Some(rest) = chain.take_launcher(words)? {
            words = rest;
        }
        match words {
            [word, ..] if chain.launchers.is_empty() && is_argument(word) => {
                match compiler_in_variables(&chain.variables)
                    .filter(|_| words.iter().any(|word| word == "-E"))
                {
                    Some(start) => Self::read(chain.options, &[&start, words].concat(), chain.variables),
                    None => bail!(no_compiler(Some(word))),
                }
            }
            [compiler, args @ ..] => Ok(Self { compiler: compiler.clone(), args: args.to_vec(), ..chain }),
            [] => bail!(no_compiler(None)),
        }
    }

    /// If `words` start with a launcher, takes it in and returns the words after it.
    fn take_launcher<'a>(&mut self, words: &'a [OsString]) -> Result<Option<&'a [OsString]>> {
        let [first, rest @ ..] = words else {
            return Ok(None);
        };
        if is_splitcc(first) && !rest.is_empty() {
            let (options, rest) = Options::read(rest)?;
            self.options.merge(options);
            (self.cache_in_front, self.has_splitcc) = (self.cache(), true);
            return Ok(Some(after_dashes(rest)));
        }
        let length = match self.take_environment(words) {
            0 => self.launcher_length(first, rest),
            length => length,
        };
        self.launchers.extend_from_slice(&words[..length]);
        Ok((length > 0).then(|| &words[length..]))
    }

    /// Follows `env`, `cmake -E env`, or the bare assignments that a CMake launcher may start with.
    /// Returns the number of words that they take, which is 0 unless a command comes after them.
    fn take_environment(&mut self, words: &[OsString]) -> usize {
        let start = match words {
            [env, ..] if file_name(env) == "env" => 1,
            [cmake, tool, env, ..] if file_name(cmake) == "cmake" && tool == "-E" && env == "env" => 3,
            // After ccache, KEY=VALUE is one of its settings.
            _ if self.launchers.is_empty() && assignment(&words[0]).is_some() => 0,
            _ => return 0,
        };
        let mut variables = self.variables.clone();
        let mut rest = &words[start..];
        while let [word, after @ ..] = rest {
            rest = match (word.to_str().unwrap_or_default(), assignment(word), after) {
                (_, Some((name, value)), _) => {
                    variables.set(name, value);
                    after
                }
                ("-i" | "-" | "--ignore-environment", ..) => {
                    variables = Variables::default();
                    after
                }
                ("-u" | "--unset", _, [name, after @ ..]) => {
                    variables.remove(name);
                    after
                }
                (option, ..) if option.starts_with("--unset=") => {
                    variables.remove(&option["--unset=".len()..]);
                    after
                }
                (option, ..) if option.starts_with("-u") => {
                    variables.remove(&option["-u".len()..]);
                    after
                }
                ("--", ..) => after,
                // Any other option, such as -C, changes more than splitcc can follow.
                (option, ..) if option.starts_with('-') => return 0,
                _ => {
                    // Only a shell reads bare assignments, and none is involved.
                    self.launchers.extend((start == 0).then(|| "env".into()));
                    self.variables = variables;
                    return words.len() - rest.len();
                }
            };
        }
        0
    }

    /// How many words belong to the launcher that starts with `first`; 0 if it is none.
    fn launcher_length(&self, first: &OsStr, rest: &[OsString]) -> usize {
        let is_cache = |word: &OsString| cache_named_by(word).is_some();
        let name = file_name(first);
        let is_known =
            Cache::from_program(first).is_some() || LAUNCHERS.contains(&name) || assignment(first).is_some();
        let is_unknown = matches!(driver::identify(name), Identity::Unknown) && !is_argument(first);
        let wraps_a_cache = is_unknown && rest.first().is_some_and(is_cache);
        let is_before_compiler = |compiler: &OsString| first != compiler && rest.contains(compiler);
        if self.options.compiler.as_ref().is_some_and(is_before_compiler)
            || (is_known && rest.first().is_some_and(|next| !is_argument(next)))
            || (wraps_a_cache && rest.len() > 1)
        {
            return 1;
        }
        let starts_command = |word: &OsString| {
            !is_argument(word)
                && (is_compiler(word) || is_cache(word) || is_splitcc(word) || file_name(word) == "env")
        };
        let starts_cached_compile = |(index, word): (usize, &OsString)| {
            let next = rest[index + 1..].iter().find(|word| assignment(word).is_none());
            is_cache(word) && next.is_some_and(|next| is_compiler(next) || is_splitcc(next))
        };
        let own_words = match RUNNERS.contains(&name) {
            _ if name == "srun" => srun_options(rest),
            true => rest.iter().take(MOST_OWN_WORDS).position(starts_command),
            false if is_unknown => {
                rest.iter().take(MOST_OWN_WORDS).enumerate().position(starts_cached_compile)
            }
            false => None,
        };
        own_words.map_or(0, |count| count + 1)
    }

    pub fn cache(&self) -> Option<Cache> {
        self.launchers.iter().find_map(|word| cache_named_by(word))
    }
}

/// How many words at the start are the options of Slurm's `srun`, if a command follows them.
fn srun_options(words: &[OsString]) -> Option<usize> {
    const LETTERS_WITH_VALUE: &str = "AbBcCdDeFGiJLmMnNopqrStTwWx";
    /// Any other long option takes a value, which may be the next word.
    const SWITCHES: &str = "bcast compress contiguous disable-status exact exclusive external-launcher get-user-env hold \
        immediate kill-on-bad-exit label multi-prog nice no-allocate no-kill overcommit overlap oversubscribe \
        preserve-env propagate pty quiet quit-on-interrupt reboot resv-ports send-libs spread-job test-only unbuffered \
        use-min-nodes verbose whole x11";
    let mut count = 0;
    while let Some(option) = words.get(count)?.to_string_lossy().strip_prefix('-') {
        let takes_next_word = match option.strip_prefix('-') {
            Some("") => return Some(count + 1).filter(|&count| count < words.len()),
            Some(long) => !long.contains('=') && !text::is_among(long, SWITCHES),
            None => option
                .find(|letter| LETTERS_WITH_VALUE.contains(letter))
                .is_some_and(|at| at + 1 == option.len()),
        };
        count += 1 + usize::from(takes_next_word);
    }
    Some(count).filter(|_| !is_argument(&words[count]))
}

/// The cache that a launcher's word runs. `CCACHE_DIR=/tmp/ccache` runs none.
pub fn cache_named_by(word: &OsStr) -> Option<Cache> {
    Cache::from_program(word).filter(|_| assignment(word).is_none())
}

/// Given `CXX="splitcc hipcc"`, Rust's cc crate runs `splitcc -E FILE` to learn the compiler's family.
/// This finds the words that it left out.
fn compiler_in_variables(variables: &Variables) -> Option<Vec<OsString>> {
    ["CXX", "TARGET_CXX", "HOST_CXX", "CC", "TARGET_CC", "HOST_CC"].iter().find_map(|name| {
        let words: Vec<OsString> = variables.text(name)?.split_whitespace().map(Into::into).collect();
        let compiler = Options::read(words.get(1..)?).ok()?.1.first()?;
        (is_splitcc(&words[0]) && !is_argument(compiler) && !is_splitcc(compiler)).then(|| words.clone())
    })
}

/// The two halves of `NAME=value`.
fn assignment(word: &OsStr) -> Option<(OsString, OsString)> {
    let bytes = word.as_encoded_bytes();
    let (name, value) = bytes.split_at(bytes.iter().position(|&byte| byte == b'=')?);
    let is_name = !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then(|| (os_string(name.to_vec()), os_string(value[1..].to_vec())))
}

/// `--` may end splitcc's options.
fn after_dashes(words: &[OsString]) -> &[OsString] {
    words.strip_prefix(&["--".into()]).unwrap_or(words)
}

fn is_compiler(word: &OsStr) -> bool {
    !is_argument(word)
        && matches!(driver::identify(file_name(word)), Identity::Known(_) | Identity::SystemCompiler)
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
