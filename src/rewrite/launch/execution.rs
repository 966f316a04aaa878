//! The one description of what will run.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::{error, fmt};

use anyhow::{Context, Result};

use super::chain::{Chain, cache_named_by};
use super::locate::{self, Route};
use super::marks;
use super::rewrite::Rewrite;
use crate::base::variables::Variables;
use crate::base::{os, text};
use crate::rewrite::argument::CCACHE_SKIP;
use crate::rewrite::argument::response::Quoting;
use crate::rewrite::driver::{self, Identity};
use crate::rewrite::machine::Site;
use crate::rewrite::options::Options;
use crate::rewrite::plan::apply::Piece;
use crate::rewrite::plan::{Cache, Plan, Warning};
use crate::rewrite::policy::{Policy, Severity};

pub struct Execution {
    /// The options of every splitcc in the command, merged.
    pub options: Options,
    /// `None` under `SPLITCC_DISABLE`.
    pub policy: Option<Rc<Policy>>,
    /// `None` for a command that splitcc does not rewrite.
    pub plan: Option<Plan>,
    /// Response files that the command names and that do not exist.
    pub missing: Vec<PathBuf>,
    pub command: CommandLine,
    /// The variables as the compiler gets them.
    pub variables: Variables,
    /// The cache between splitcc and the compiler.
    pub cache: Option<Cache>,
    /// The compiler as the command names it, and the program that this is.
    compiler: (OsString, Option<PathBuf>),
    /// The request's words would reach splitcc by themselves: they name it, or a link to it.
    pub reaches_splitcc: bool,
    /// The file that runs when the cache is left out.
    program_without_cache: Result<PathBuf, CannotStart>,
    compiler_without_cache: OsString,
    /// The cache that the compiler's name is a link to.
    linked_cache: Option<PathBuf>,
}

#[derive(Clone)]
pub struct CommandLine {
    /// The file that the first word names. A dry run needs none.
    program: Result<PathBuf, CannotStart>,
    /// Its `argv[0]`, where that is not the first of the words.
    pub first_word: Option<OsString>,
    pub launchers: Vec<OsString>,
    pub compiler: OsString,
    pub args: Vec<Piece>,
    /// Variables to set, for any splitcc or ccache further down.
    pub marks: Vec<(&'static str, OsString)>,
}

impl Execution {
    pub(super) fn new(
        chain: &Chain,
        route: Route,
        policy: Option<Rc<Policy>>,
        rewrite: Rewrite,
        marks: Vec<(&'static str, OsString)>,
        site: Site,
    ) -> Self {
        let mut launchers = chain.launchers.clone();
        launchers.extend(
            route
                .cache_program
                .clone()
                .filter(|_| route.led_to_splitcc && chain.cache().is_none())
                .map(Into::into),
        );
        // `env` cannot stand between a cache and its compiler.
        let index = before_cache(&launchers).len();
        launchers.splice(index..index, rewrite.launchers);

        // Without its cache, a name that is a link to the cache must give way to the real compiler.
        let real = route.real_program.clone().filter(|_| route.cache.is_some());
        let bare = real.map_or(route.clone(), |real| Route {
            word: real.clone().into(),
            program: Some(real),
            ..route.clone()
        });
        let program = first_program(&launchers, &route, site);
        let real_program = route.real_program.clone();
        let mut execution = Self {
            options: chain.options.clone(),
            policy,
            plan: rewrite.plan,
            missing: rewrite.missing,
            variables: chain.variables.clone(),
            cache: route.cache,
            compiler: (chain.compiler.clone(), real_program),
            reaches_splitcc: chain.has_splitcc || route.led_to_splitcc,
            program_without_cache: first_program(before_cache(&launchers), &bare, site),
            compiler_without_cache: bare.word,
            linked_cache: route.cache_program,
            command: CommandLine {
                program,
                first_word: None,
                launchers,
                compiler: route.word,
                args: rewrite.args,
                marks,
            },
        };
        if execution.plan.as_ref().is_some_and(|plan| plan.skips_cache()) {
            execution.command = execution.without_cache();
            execution.cache = None;
        }
        execution.cache =
            execution.command.launchers.iter().find_map(|word| cache_named_by(word)).or(execution.cache);
        execution
    }

    pub fn unvouched_script(&self, site: Site) -> Option<PathBuf> {
        unvouched_script(&self.compiler.0, self.compiler.1.as_deref()?, self.policy.as_ref()?, site)
    }

    /// The cache's own program, where the command names it or a link to it.
    pub fn cache_program(&self) -> Option<&OsStr> {
        let named = self.command.launchers.iter().find(|word| cache_named_by(word).is_some());
        named.map(OsString::as_os_str).or(self.linked_cache.as_deref().map(Path::as_os_str))
    }

    /// Whether the policy makes one of the warnings an error, so that nothing will run.
    pub fn is_refused(&self) -> bool {
        self.warnings().iter().any(|warning| warning.severity == Severity::Error)
    }

    pub fn warnings(&self) -> &[Warning] {
        self.plan.as_ref().map_or(&[], |plan| &plan.warnings)
    }

    /// The same command, for the compiler itself: with no cache, and none of the words meant for one.
    pub fn without_cache(&self) -> CommandLine {
        let args = self.command.args.iter().filter(|piece| **piece != Piece::Word(CCACHE_SKIP.into()));
        CommandLine {
            program: self.program_without_cache.clone(),
            first_word: None,
            launchers: before_cache(&self.command.launchers).to_vec(),
            compiler: self.compiler_without_cache.clone(),
            marks: self.command.marks.clone(),
            args: args.cloned().collect(),
        }
    }
}

/// A script that the command would run as its compiler, or that hipcc would run as its clang.
fn unvouched_script(typed: &OsStr, program: &Path, policy: &Policy, site: Site) -> Option<PathBuf> {
    let is_hipcc = matches!(driver::identify(text::file_name(program.as_os_str())), Identity::Known(found) if found.driver.runs_a_separate_clang());
    let script = match is_hipcc {
        true => Path::new(site.variables.get("HIP_CLANG_PATH")?).join("clang++"),
        false => program.to_owned(),
    };
    let is_vouched_for =
        [typed, script.as_os_str()].iter().any(|name| policy.compiler(text::file_name(name)).is_some());
    (marks::is_script(&script, site) && !is_vouched_for).then_some(script)
}

fn before_cache(launchers: &[OsString]) -> &[OsString] {
    launchers.split(|word| cache_named_by(word).is_some()).next().unwrap_or_default()
}

/// A launcher finds the compiler by itself, unless the compiler's name would lead it back to splitcc.
fn first_program(launchers: &[OsString], route: &Route, site: Site) -> Result<PathBuf, CannotStart> {
    match (launchers.first(), &route.program) {
        (_, None) if route.led_to_splitcc => Err(CannotStart::OnlySplitcc(route.word.clone())),
        (Some(launcher), _) => {
            locate::program(launcher, site).ok_or(CannotStart::NotOnPath(launcher.clone()))
        }
        (None, program) => program.clone().ok_or(CannotStart::NotOnPath(route.word.clone())),
    }
}

impl CommandLine {
    pub fn program(&self) -> Result<&Path, CannotStart> {
        self.program.as_deref().map_err(Clone::clone)
    }

    fn quoting(&self) -> Quoting {
        let on_command_line = self.args.iter().filter_map(|piece| match piece {
            Piece::Word(word) => Some(word),
            Piece::File(_) => None,
        });
        Quoting::of(&on_command_line.collect::<Vec<_>>())
    }

    fn head(&self) -> Vec<OsString> {
        self.launchers.iter().chain([&self.compiler]).cloned().collect()
    }

    /// Every word, with any response file that splitcc would write spelled out.
    pub fn spelled_out(&self) -> Vec<OsString> {
        self.head().into_iter().chain(self.args.iter().cloned().flat_map(Piece::into_words)).collect()
    }

    /// A command for a shell. A response file that splitcc would write is a here-document.
    pub fn for_shell(&self) -> Vec<u8> {
        let mut words = self.head();
        let mut redirections = Vec::new();
        let mut documents = Vec::new();
        let mut descriptor = 2;
        for piece in &self.args {
            match piece {
                Piece::Word(word) => words.push(word.clone()),
                Piece::File(inside) => {
                    let body = self.quoting().join(inside);
                    let mut end = String::from("END");
                    while body.split(|&byte| byte == b'\n').any(|line| line == end.as_bytes()) {
                        end.push('_');
                    }
                    descriptor += 1;
                    words.push(format!("@/dev/fd/{descriptor}").into());
                    redirections.extend(format!(" {descriptor}<<'{end}'").bytes());
                    documents.extend([b"\n", &body[..], b"\n", end.as_bytes()].concat());
                }
            }
        }
        [text::shell_line(words), redirections, documents].concat()
    }

    /// The command with more flags, in front of its own.
    pub fn with_flags_first(&self, flags: &[&str]) -> Self {
        let mut command = self.clone();
        // FindHIP's helper takes its first argument for clang's folder.
        let start =
            usize::from(text::file_name(&self.compiler) == "hipcc_cmake_linker_helper").min(self.args.len());
        command.args.splice(start..start, flags.iter().map(|flag| Piece::Word(flag.into())));
        command
    }

    /// The command as a child process.
    pub fn child(&self) -> Result<Command> {
        let mut command = Command::new(self.program()?);
        if let Some(word) = &self.first_word {
            os::set_first_word(&mut command, word);
        }
        command.args(&self.words_to_run()?[1..]).envs(self.marks.iter().cloned()).stdin(Stdio::null());
        Ok(command)
    }

    /// The words for exec. This writes the response files, in memory.
    pub fn words_to_run(&self) -> Result<Vec<OsString>> {
        let mut words = self.head();
        words[0] = self.first_word.as_ref().unwrap_or(&words[0]).clone();
        for piece in &self.args {
            words.push(match piece {
                Piece::Word(word) => word.clone(),
                Piece::File(inside) => {
                    let path = os::nameless_file(&self.quoting().join(inside))
                        .context("cannot write a response file")?;
                    format!("@{}", path.display()).into()
                }
            });
        }
        Ok(words)
    }
}

#[derive(Clone, Debug)]
pub enum CannotStart {
    NotOnPath(OsString),
    /// Every program of this name is splitcc itself.
    OnlySplitcc(OsString),
    Refused {
        program: PathBuf,
        kind: ErrorKind,
        cause: String,
    },
}

impl CannotStart {
    pub fn refused(program: &Path, cause: &io::Error) -> Self {
        Self::Refused { program: program.to_owned(), kind: cause.kind(), cause: cause.to_string() }
    }

    /// As a shell has them.
    pub fn status(&self) -> u8 {
        match self {
            Self::Refused { kind, .. } if !matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                126
            }
            _ => 127,
        }
    }
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { program, cause, .. } => write!(f, "cannot run {}: {cause}", program.display()),
            Self::OnlySplitcc(name) => write!(
                f,
                "cannot find a {} that is not splitcc itself; put the real one on PATH, or give its path \
                 under [compilers] in splitcc.toml",
                name.display()
            ),
            Self::NotOnPath(name) => write!(
                f,
                "cannot find {} on PATH; install it or give its path (`splitcc --help` lists the commands)",
                name.display()
            ),
        }
    }
}

impl error::Error for CannotStart {}
