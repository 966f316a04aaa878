//! Decides which driver a command is for, and plans its arguments.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::chain::Chain;
use crate::argument::response::{self, Contents};
use crate::driver::{self, CLANG, Compiler, GCC, Identity};
use crate::invocation::{guess_compiler, parse};
use crate::machine::Site;
use crate::plan::apply::{Piece, apply};
use crate::plan::{Context, Plan};
use crate::text::file_name;

pub struct Rewrite {
    /// `None` for a program that splitcc does not rewrite.
    pub plan: Option<Plan>,
    pub args: Vec<Piece>,
    /// Response files that the command names and that do not exist.
    pub missing: Vec<PathBuf>,
}

impl Rewrite {
    pub fn untouched(chain: &Chain) -> Self {
        Self { plan: None, args: chain.args.iter().cloned().map(Piece::Word).collect(), missing: Vec::new() }
    }

    pub fn new(chain: &Chain, cx: &Context) -> Result<Self> {
        let set_up = |compiler: Compiler| {
            Some(Compiler { driver: compiler.driver.under(cx.site.variables)?, ..compiler })
        };
        let identity = identify(chain, cx);
        let known = match identity {
            Identity::Known(compiler) if set_up(compiler).is_some() => Some(compiler),
            Identity::SystemCompiler => Some(Compiler::new(GCC)),
            Identity::Unknown => None,
            Identity::Known(_) | Identity::Foreign => return Ok(Self::untouched(chain)),
        };

        // An unknown program's `@words` may be anything, so its pipes are left unread and nothing in
        // them is an error.
        let read = |path: &Path| response_file(path, known.is_some(), cx.site);
        let keep_empty = known.is_some_and(|compiler| compiler.driver.keeps_empty_words());
        let expansion = match response::expand(&chain.args, keep_empty, &read) {
            Err(_) if known.is_none() => return Ok(Self::untouched(chain)),
            result => result?,
        };

        let guessed = match identity {
            Identity::Known(_) => None,
            _ => guess_compiler(&parse::parse(expansion.words.clone(), CLANG)),
        };
        let Some(compiler) = guessed.or(known).and_then(set_up) else {
            return Ok(Self::untouched(chain));
        };
        let plan = Plan::new(compiler, parse::parse(expansion.words, compiler.driver), cx)?;
        let args = apply(&plan.steps, &chain.args, &expansion.pipes, compiler.driver);
        Ok(Self { plan: Some(plan), args, missing: expansion.missing })
    }
}

/// `None` where there is no such file, or it is a pipe and `read_pipes` is off.
fn response_file(path: &Path, read_pipes: bool, site: Site) -> Result<Option<Contents>> {
    let path = site.path(path);
    let file = match site.machine.file(&path) {
        Ok(file) if file.is_regular || (read_pipes && !file.is_folder) => file,
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return Err(error.into()),
        _ => return Ok(None),
    };
    Ok(Some(Contents { bytes: site.machine.read(&path, response::MAX_BYTES)?, is_pipe: !file.is_regular }))
}

/// By the policy's `driver`, else the name of the program that will run, else the name as typed.
fn identify(chain: &Chain, cx: &Context) -> Identity {
    let name = file_name(&chain.compiler);
    let entry = cx.policy.compiler(name);
    let configured = cx.policy.compiler_path(&chain.compiler);
    let by_path = configured.map(|path| driver::identify(file_name(path.value.as_os_str())));
    let by_path = by_path.filter(|identity| !matches!(identity, Identity::Unknown));
    let by_name = by_path.unwrap_or_else(|| driver::identify(name));
    match (entry.and_then(|entry| entry.driver), by_name) {
        (Some(driver), Identity::Known(compiler)) if compiler.driver.name() == driver.name() => by_name,
        (Some(driver), _) => Identity::Known(Compiler::new(driver)),
        (None, _) => by_name,
    }
}
