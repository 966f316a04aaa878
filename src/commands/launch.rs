//! One command on this machine: its policy, its plan, and the program that will run it.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::{error, fmt};

use anyhow::{Context as _, Result};

use crate::argument::response;
use crate::chain::{Cache, Chain};
use crate::os;
use crate::plan::Context;
use crate::plan::apply::Piece;
use crate::policy::Policy;
use crate::prepare::Prepared;
use crate::system::locate::{self, Route};
use crate::system::{self, ThisMachine, discover};
use crate::text;

pub struct Launch {
    pub chain: Chain,
    /// `None` under `SPLITCC_DISABLE`.
    pub policy: Option<Policy>,
    pub prepared: Prepared,
    /// The compiler as typed, or as `[compilers]` has it.
    compiler: OsString,
    route: Route,
}

/// A command that is ready for exec.
pub struct Ready {
    pub program: PathBuf,
    pub words: Vec<OsString>,
}

impl Launch {
    /// `is_linked` says that splitcc was started under the compiler's name.
    pub fn new(chain: Chain, is_linked: bool) -> Result<Self> {
        let folder = system::working_folder();
        let policy = (!system::is_on("SPLITCC_DISABLE"))
            .then(|| discover::policy(&chain.options, &folder))
            .transpose()?;
        let configured = policy.as_ref().and_then(|policy| policy.compiler_path(&chain.compiler));
        let compiler = configured.map_or_else(|| chain.compiler.clone(), |path| path.value.clone().into());
        let route = locate::compiler(&compiler, is_linked && configured.is_none());
        let prepared = match &policy {
            None => Prepared::UNTOUCHED,
            Some(policy) => {
                let cache_in_front =
                    os::parent_program().and_then(|parent| Cache::from_program(parent.as_os_str()));
                let cache = chain.cache().or(route.cache);
                Prepared::new(
                    &chain,
                    &Context {
                        policy,
                        machine: &ThisMachine::default(),
                        folder: &folder,
                        cache,
                        cache_in_front,
                    },
                )?
            }
        };
        Ok(Self { chain, policy, prepared, compiler, route })
    }

    pub fn pieces(&self) -> Vec<Piece> {
        self.prepared.pieces(&self.chain)
    }

    /// The launchers and the compiler, as typed.
    pub fn head(&self) -> impl Iterator<Item = &OsString> {
        self.chain.launchers.iter().chain([&self.compiler])
    }

    /// A command for a shell. A response file that splitcc would write is a here-document.
    pub fn shell_command(&self) -> Vec<u8> {
        let mut words: Vec<OsString> = self.head().cloned().collect();
        let mut redirections = Vec::new();
        let mut documents = Vec::new();
        let mut descriptor = 2;
        for piece in self.pieces() {
            match piece {
                Piece::Word(word) => words.push(word),
                Piece::File(inside) => {
                    let body = response::join(inside);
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

    /// Finds the program and writes any response files. `launchers` may leave some out.
    pub fn ready(&self, launchers: &[OsString], pieces: Vec<Piece>) -> Result<Ready> {
        let Route { program, led_to_splitcc, explicit_cache, .. } = &self.route;
        let mut words = launchers.to_vec();
        words.extend(explicit_cache.iter().filter(|_| self.chain.cache().is_none()).map(Into::into));
        let missing =
            |name: &OsString, led_to_splitcc| CannotStart { name: name.clone(), cause: None, led_to_splitcc };
        let program = match (words.first(), program) {
            (_, None) if *led_to_splitcc || words.is_empty() => {
                return Err(missing(&self.compiler, *led_to_splitcc).into());
            }
            (Some(first), _) => locate::program(first).ok_or_else(|| missing(first, false))?,
            (None, found) => found.clone().unwrap_or_default(),
        };
        // A compiler finds its own files through its first word, so that must not lead to splitcc.
        words.push(
            self.route
                .program
                .as_ref()
                .filter(|_| *led_to_splitcc)
                .map_or_else(|| self.compiler.clone(), Into::into),
        );
        for piece in pieces {
            words.push(match piece {
                Piece::Word(word) => word,
                Piece::File(inside) => {
                    let path =
                        os::nameless_file(&response::join(inside)).context("cannot write a response file")?;
                    format!("@{}", path.display()).into()
                }
            });
        }
        Ok(Ready { program, words })
    }
}

impl Ready {
    pub fn failed(&self, cause: io::Error) -> CannotStart {
        CannotStart { name: self.program.clone().into(), cause: Some(cause), led_to_splitcc: false }
    }
}

#[derive(Debug)]
pub struct CannotStart {
    name: OsString,
    /// `None` when the search on PATH found nothing.
    cause: Option<io::Error>,
    led_to_splitcc: bool,
}

impl CannotStart {
    /// As a shell has them.
    pub fn status(&self) -> u8 {
        match self.cause.as_ref().map(io::Error::kind) {
            None | Some(ErrorKind::NotFound | ErrorKind::NotADirectory) => 127,
            Some(_) => 126,
        }
    }
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.display();
        let fix = "put the real one on PATH, or give its path under [compilers] in splitcc.toml";
        match &self.cause {
            Some(cause) => write!(f, "cannot run {name}: {cause}"),
            None if self.led_to_splitcc => {
                write!(f, "cannot find a {name} that is not splitcc itself; {fix}")
            }
            None => write!(
                f,
                "cannot find {name} on PATH; install it or give its path (`splitcc --help` lists the commands)"
            ),
        }
    }
}

impl error::Error for CannotStart {}
