//! Opens a command's response files, and plans its arguments.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::chain::{Chain, cache_named_by};
use super::identity;
use super::locate::Route;
use crate::rewrite::argument::Word;
use crate::rewrite::argument::response::{self, Contents, Expansion, Quoting};
use crate::rewrite::driver::{Compiler, Driver, Identity};
use crate::rewrite::invocation::parse;
use crate::rewrite::machine::Site;
use crate::rewrite::plan::apply::{Piece, apply};
use crate::rewrite::plan::{Cache, Context, Plan};

pub struct Rewrite {
    /// `None` for a program that splitcc does not rewrite.
    pub plan: Option<Plan>,
    pub args: Vec<Piece>,
    /// Response files that the command names and that do not exist.
    pub missing: Vec<PathBuf>,
    /// Words to put right before the compiler.
    pub launchers: Vec<OsString>,
}

impl Rewrite {
    pub fn untouched(chain: &Chain) -> Self {
        Self {
            plan: None,
            args: chain.args.iter().cloned().map(Piece::Word).collect(),
            missing: Vec::new(),
            launchers: Vec::new(),
        }
    }

    pub fn new(chain: &Chain, route: &Route, cx: &Context) -> Result<Self> {
        let named = identity::by_name(chain, route, cx.policy);
        let is_set_up = |Compiler { driver, .. }| {
            driver.under(cx.site.variables).is_some()
                && !(driver.runs_a_separate_clang() && cx.installed.picks_nvcc())
        };
        let is_compiler = match named {
            Identity::Known(compiler) if is_set_up(compiler) => true,
            Identity::SystemCompiler => true,
            Identity::Unknown => false,
            Identity::Known(_) | Identity::Foreign => return Ok(Self::untouched(chain)),
        };
        // An unknown program's `@words` may be anything, so its pipes are left unread and nothing in
        // them is an error.
        let quoting = Quoting::of(&chain.args);
        let expansion =
            match response::expand(&chain.args, quoting, &|path| response_file(path, is_compiler, cx.site)) {
                Err(_) if !is_compiler => return Ok(Self::untouched(chain)),
                result => result?,
            };
        let rewrite = |compiler, cx: &Context| Self::for_compiler(compiler, chain, &expansion, cx);
        let args_for = |compiler, cx: &Context| rewrite(compiler, cx).ok().map(|rewrite| rewrite.args);
        match identity::settle(named, &expansion.words, cx, args_for) {
            Some(compiler) => rewrite(compiler, cx),
            None => Ok(Self::untouched(chain)),
        }
    }

    fn for_compiler(
        mut compiler: Compiler,
        chain: &Chain,
        expansion: &Expansion,
        cx: &Context,
    ) -> Result<Self> {
        let Some(driver) = compiler.driver.under(cx.site.variables) else {
            return Ok(Self::untouched(chain));
        };
        compiler.driver = driver;
        let mut words = expansion.words.clone();
        let is_empty_in_file = |word: &Word| word.file.is_some() && word.text.is_empty();
        if expansion.quoting == Quoting::Gnu && words.iter().any(is_empty_in_file) {
            compiler.llvm = cx.installed.llvm(compiler);
            words.retain(|word| compiler.keeps_empty_words() || !is_empty_in_file(word));
        }
        let (hidden_cache, mut launchers) = take_hidden_cache(driver, cx).unzip();
        let plan = Plan::new(
            compiler,
            parse::parse(words, driver),
            &Context { cache: cx.cache.or(hidden_cache), ..*cx },
        )?;
        launchers.take_if(|_| !plan.is_edited());
        let args = apply(&plan.items, &chain.args, &expansion.pipes, driver);
        Ok(Self {
            plan: Some(plan),
            args,
            missing: expansion.missing.clone(),
            launchers: launchers.unwrap_or_default(),
        })
    }
}

/// Newer releases of hipcc run clang behind a cache that a variable names, and older ones ignore it. Words
/// meant for that cache are safe only if it surely runs, so it moves in front of hipcc.
///
/// Before: `HIP_CLANG_LAUNCHER=ccache hipcc`. After: `env -u HIP_CLANG_LAUNCHER ccache hipcc`.
fn take_hidden_cache(driver: &dyn Driver, cx: &Context) -> Option<(Cache, Vec<OsString>)> {
    let name = driver.launcher_variable()?;
    let value = cx.site.variables.get(name)?;
    let is_a_path = cx.site.machine.file(&cx.site.path(value)).is_ok();
    let launcher =
        if is_a_path { vec![value.to_owned()] } else { response::split(value.as_encoded_bytes(), false) };
    let cache = launcher.iter().find_map(|word| cache_named_by(word))?;
    let unset = ["env", "-u", name].map(OsString::from).into_iter();
    Some((cache, unset.chain(launcher.into_iter().filter(|_| cx.cache.is_none())).collect()))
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
