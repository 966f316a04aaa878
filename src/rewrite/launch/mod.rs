//! The one way from a typed command to what will run.
//!
//! [`resolve`] turns a [`Request`] into an [`Execution`]. The real run, the dry run, `SPLITCC_VERBOSE`,
//! `explain` and `audit` all read that one value, so they cannot disagree. Nothing here reads a variable,
//! a folder or a file of its own: all of that comes from the request and the [`Machine`].

mod chain;
mod execution;
mod identity;
pub mod locate;
pub mod marks;
mod rewrite;
mod script;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, anyhow};

pub use chain::{cache_named_by, is_splitcc};
pub use execution::{CannotStart, CommandLine, Execution};
pub use marks::PLANNED;

use super::machine::{Installed, Machine, Site};
use super::options::{Options, PolicyOptions};
use super::plan::{self, Cache, Context};
use super::policy::{self, Policy};
use crate::base::os;
use crate::base::variables::Variables;
use chain::Chain;
use locate::Route;
use marks::ON_MISS;
use rewrite::Rewrite;

#[derive(Clone, Default)]
pub struct Request {
    /// The options before `words`. Those of another splitcc among the words outrank them.
    pub options: Options,
    /// Options that outrank all others, as those given to `audit` do.
    pub overriding_options: PolicyOptions,
    /// Any launchers, the compiler, and its arguments.
    pub words: Vec<OsString>,
    /// splitcc was started through a link, whose path is the first word.
    pub is_linked: bool,
    /// The `argv[0]` that a build gave the program whose path is the first word, if `run` has intercepted that.
    pub first_word: Option<OsString>,
    /// The working folder: absolute, with its links resolved.
    pub folder: PathBuf,
    pub variables: Variables,
}

impl Request {
    /// A command in this process's folder, with its variables.
    pub fn here(options: Options, words: Vec<OsString>) -> Self {
        Self {
            options,
            words,
            folder: os::working_folder(),
            variables: Variables::of_this_process(),
            ..Self::default()
        }
    }
}

pub fn resolve(request: Request, machine: &dyn Machine) -> Result<Execution> {
    Resolver::new(machine).resolve(request)
}

const MOST_FOLDERS: usize = 2000;

/// Resolves many requests, and looks for each folder's policy and compilers only once.
pub struct Resolver<'a> {
    machine: &'a dyn Machine,
    calling_cache: Option<Cache>,
    findings: HashMap<(PathBuf, Variables), Findings>,
}

/// What has been found from one folder, with one set of variables.
#[derive(Default)]
struct Findings {
    policies: HashMap<PolicyOptions, Result<Rc<Policy>, String>>,
    routes: HashMap<(OsString, bool), Route>,
}

/// A request whose words have been read.
struct Reading {
    chain: Chain,
    first_word: Option<OsString>,
    /// The compiler's name is that of a link to splitcc.
    is_linked: bool,
    is_disabled: bool,
    is_already_planned: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(machine: &'a dyn Machine) -> Self {
        Self { machine, calling_cache: calling_cache(machine), findings: HashMap::new() }
    }

    pub fn resolve(&mut self, mut request: Request) -> Result<Execution> {
        let is_cache_miss = request.variables.get(ON_MISS).is_some();
        if is_cache_miss {
            // The splitcc above handed the compiler to ccache, so it has not been visited yet.
            request.variables.remove(marks::VISITED);
        }
        let (folder, variables) = (request.folder.clone(), request.variables.clone());
        let first_program = request.words.first().cloned();
        let own_site = Site { machine: self.machine, folder: &folder, variables: &variables };
        let reading = Reading::new(request)?;
        let chain = &reading.chain;
        let site = Site { variables: &chain.variables, ..own_site };
        // A database may have a folder for each entry.
        if self.findings.len() > MOST_FOLDERS {
            self.findings.clear();
        }
        let findings = self.findings.entry((folder.clone(), chain.variables.clone())).or_default();

        let policy = findings.policy_for(&reading, site)?;
        let route = findings.route_for(&reading, policy.as_deref(), site);
        let mut marks = Vec::from_iter(route.visit.clone());
        marks.extend(is_cache_miss.then(|| (ON_MISS, OsString::new())));
        let rewrite = match &policy {
            Some(policy) => findings.rewrite(&reading, policy, &route, &marks, self.calling_cache, site)?,
            None => Rewrite::untouched(chain),
        };
        marks.extend(rewrite.plan.is_some().then(|| (marks::PLANNED, OsString::from("1"))));
        marks.extend(rewrite.plan.as_ref().and_then(|plan| plan.cache_use.variable.clone()));
        let mut execution = Execution::new(chain, route, policy, rewrite, marks, own_site);
        let is_same_program = execution
            .command
            .program()
            .is_ok_and(|program| Some(program.as_os_str()) == first_program.as_deref());
        execution.command.first_word = reading.first_word.filter(|_| is_same_program);
        Ok(execution)
    }
}

impl Reading {
    fn new(request: Request) -> Result<Self> {
        let Request { options, overriding_options, words, is_linked, first_word, variables, .. } = request;
        let mut chain = match is_linked {
            true => Chain::linked(&words, variables.clone()),
            false => Chain::read(options, &words, variables.clone())?,
        };
        chain.options.policy.merge(options_of_run(&variables)?);
        chain.options.policy.merge(overriding_options);
        Ok(Self {
            is_linked,
            is_disabled: variables.is_on("SPLITCC_DISABLE") || chain.variables.is_on("SPLITCC_DISABLE"),
            is_already_planned: variables.is_on(marks::PLANNED),
            chain,
            first_word,
        })
    }
}

impl Findings {
    /// `None` for a command that no policy concerns.
    fn policy_for(&mut self, reading: &Reading, site: Site) -> Result<Option<Rc<Policy>>> {
        if reading.is_disabled {
            return Ok(None);
        }
        let options = &reading.chain.options.policy;
        let load = || load_policy(options, site).map(Rc::new).map_err(|error| format!("{error:#}"));
        match self.policies.entry(options.clone()).or_insert_with(load) {
            Ok(policy) => Ok(Some(policy.clone())),
            // Only its [compilers] are of use then, and the splitcc further up may have read another file.
            Err(_) if reading.is_already_planned => Ok(Some(Rc::default())),
            Err(message) => Err(anyhow!("{message}")),
        }
    }

    fn route_for(&mut self, reading: &Reading, policy: Option<&Policy>, site: Site) -> Route {
        // A build that has looked a name up on PATH passes that name as the first word.
        let typed = reading.first_word.as_ref().filter(|_| reading.chain.launchers.is_empty());
        match policy.and_then(|policy| policy.compiler_path(typed.unwrap_or(&reading.chain.compiler))) {
            Some(configured) => self.route(configured.value.clone().into(), false, site),
            None => self.route(reading.chain.compiler.clone(), reading.is_linked, site),
        }
    }

    fn route(&mut self, word: OsString, is_linked: bool, site: Site) -> Route {
        let entry = self.routes.entry((word, is_linked));
        entry.or_insert_with_key(|(word, _)| locate::compiler(word, is_linked, site)).clone()
    }

    fn rewrite(
        &mut self,
        reading: &Reading,
        policy: &Policy,
        route: &Route,
        marks: &[(&'static str, OsString)],
        calling_cache: Option<Cache>,
        site: Site,
    ) -> Result<Rewrite> {
        let chain = &reading.chain;
        // A question for the compiler goes down the same way that the command will.
        let mut asking = chain.variables.clone();
        marks.iter().for_each(|(name, value)| asking.set(name, value));
        asking.set(marks::PLANNED, "1");

        let cache = chain.cache().or(route.cache);
        let mut scripts = Vec::from_iter(route.script.clone());
        for word in chain.launchers.iter().filter(|_| cache.is_none()) {
            scripts.extend(self.route(word.clone(), false, site).script);
        }
        let cx = Context {
            policy,
            site,
            installed: Installed {
                program: route.real_program.as_deref(),
                site: Site { variables: &asking, ..site },
            },
            cache,
            cache_in_front: chain.cache_in_front.or(calling_cache),
            scripts: &scripts,
            is_already_planned: reading.is_already_planned,
        };
        Rewrite::new(chain, route, &cx)
    }
}

pub fn options_of_run(variables: &Variables) -> Result<PolicyOptions> {
    PolicyOptions::from_lines(variables.get(marks::RUN_OPTIONS).unwrap_or_default().as_encoded_bytes())
}

pub fn load_policy(options: &PolicyOptions, site: Site) -> Result<Policy> {
    policy::load(options, site, &plan::warning_ids())
}

/// The cache that started splitcc, if one did.
fn calling_cache(machine: &dyn Machine) -> Option<Cache> {
    Cache::from_program(machine.callers().next()?.program()?.as_os_str())
}
