//! The one way from a typed command to its plan. The real run, the dry run, `explain` and `audit` all
//! come through here, so they cannot disagree.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::argument::response;
use crate::chain::Chain;
use crate::driver::{self, CLANG, Compiler, GCC, Identity};
use crate::invocation::{guess_compiler, parse};
use crate::plan::apply::{Piece, apply};
use crate::plan::{Context, Plan};
use crate::system::files;
use crate::text::file_name;

pub struct Prepared {
    /// `None` for a program that splitcc does not rewrite.
    pub plan: Option<Plan>,
    pipes: Vec<usize>,
    /// Response files that the command names and that do not exist.
    pub missing: Vec<PathBuf>,
}

impl Prepared {
    pub const UNTOUCHED: Self = Self { plan: None, pipes: Vec::new(), missing: Vec::new() };

    pub fn new(chain: &Chain, cx: &Context) -> Result<Self> {
        let variables = crate::variables::Variables::of_this_process();
        let identity = identify(chain, cx);
        let known = match identity {
            Identity::Known(compiler) => Some(compiler),
            Identity::SystemCompiler => Some(Compiler::new(GCC)),
            Identity::Unknown => None,
            Identity::Foreign => return Ok(Self::UNTOUCHED),
        };

        // An unknown program's `@words` may be anything, so its pipes are left unread and nothing in
        // them is an error.
        let read = |path: &Path| files::response_file(&cx.folder.join(path), known.is_some());
        let keep_empty = known.is_some_and(|compiler| compiler.driver.keeps_empty_words());
        let expansion = match response::expand(&chain.args, keep_empty, &read) {
            Err(_) if known.is_none() => return Ok(Self::UNTOUCHED),
            result => result?,
        };

        let guessed = match identity {
            Identity::Known(_) => None,
            _ => guess_compiler(&parse::parse(expansion.words.clone(), CLANG)),
        };
        let set_up =
            |compiler: Compiler| Some(Compiler { driver: compiler.driver.under(&variables)?, ..compiler });
        let Some(compiler) = guessed.or(known).and_then(set_up) else {
            return Ok(Self::UNTOUCHED);
        };
        let plan = Plan::new(compiler, parse::parse(expansion.words, compiler.driver), cx)?;
        Ok(Self { plan: Some(plan), pipes: expansion.pipes, missing: expansion.missing })
    }

    /// The compiler's arguments.
    pub fn pieces(&self, chain: &Chain) -> Vec<Piece> {
        match &self.plan {
            Some(plan) => apply(&plan.steps, &chain.args, &self.pipes, plan.compiler.driver),
            None => chain.args.iter().cloned().map(Piece::Word).collect(),
        }
    }
}

/// By the policy's `driver`, else the name of the program that will run, else the name as typed.
fn identify(chain: &Chain, cx: &Context) -> Identity {
    let name = file_name(&chain.compiler);
    let entry = cx.policy.compiler(name);
    let configured = cx.policy.compiler_path(&chain.compiler);
    let by_path = configured.map(|path| driver::identify(file_name(path.value.as_os_str())));
    let by_name = by_path
        .filter(|identity| !matches!(identity, Identity::Unknown))
        .unwrap_or_else(|| driver::identify(name));
    match (entry.and_then(|entry| entry.driver), by_name) {
        (Some(driver), Identity::Known(compiler)) if compiler.driver.name() == driver.name() => by_name,
        (Some(driver), _) => Identity::Known(Compiler::new(driver)),
        (None, _) => by_name,
    }
}
