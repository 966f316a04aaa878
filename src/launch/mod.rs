//! The one way from a typed command to what will run.
//!
//! [`resolve`] turns a [`Request`] into an [`Execution`]. The real run, the dry run, `SPLITCC_VERBOSE`,
//! `explain` and `audit` all read that one value, so they cannot disagree. Nothing here reads a variable,
//! a folder or a file of its own: all of that comes from the request and the [`Machine`].

mod chain;
mod execution;
mod identity;
#[cfg(test)]
mod laws;
pub mod locate;
mod marks;
mod method;
mod rewrite;
mod script;
pub mod whole_build;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, anyhow};

pub use chain::is_splitcc;
pub use execution::{CannotStart, CommandLine, Execution};
pub use marks::PLANNED;
pub use method::{JobSettings, Method, ON_MISS};

use crate::machine::{Installed, Machine, Site};
use crate::options::{Options, PolicyOptions};
use crate::os;
use crate::plan::{self, Cache, Context};
use crate::policy::{self, Policy};
use crate::variables::Variables;
use chain::Chain;
use locate::Route;
use rewrite::Rewrite;
use whole_build::Above;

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
    /// The working folder: absolute, with its links resolved.
    pub folder: PathBuf,
    pub variables: Variables,
}

impl Request {
    /// A command in this process's folder, with its variables.
    pub fn here(options: Options, words: Vec<OsString>) -> Self {
        let (folder, variables) = (os::working_folder(), Variables::of_this_process());
        Self { options, words, folder, variables, ..Self::default() }
    }
}

pub fn resolve(request: Request, machine: &dyn Machine) -> Result<Execution> {
    Resolver::new(machine).resolve(request)
}

/// Resolves many requests, and looks for each folder's policy and compilers only once.
pub struct Resolver<'a> {
    machine: &'a dyn Machine,
    calling_cache: Option<Cache>,
    places: HashMap<(PathBuf, Variables), Place>,
}

/// What has been found from one folder, with one set of variables.
#[derive(Default)]
struct Place {
    policies: HashMap<PolicyOptions, Result<Rc<Policy>, String>>,
    routes: HashMap<(OsString, bool), Route>,
}

impl<'a> Resolver<'a> {
    pub fn new(machine: &'a dyn Machine) -> Self {
        Self { machine, calling_cache: calling_cache(machine), places: HashMap::new() }
    }

    pub fn resolve(&mut self, request: Request) -> Result<Execution> {
        let Request { options, overriding_options, words, is_linked, folder, mut variables } = request;
        let is_cache_miss = variables.get(ON_MISS).is_some();
        if is_cache_miss {
            // The splitcc above handed the compiler to ccache, so it has not been visited yet.
            variables.remove(marks::VISITED);
        }
        let mut chain = match is_linked {
            true => Chain::linked(&words, variables.clone()),
            false => Chain::read(options, &words, variables.clone())?,
        };
        chain.options.policy.merge(whole_build::options(&variables)?);
        chain.options.policy.merge(overriding_options);
        let link = PathBuf::from(if is_linked { &words[0] } else { &chain.compiler });
        let above = whole_build::follow_link(
            &link,
            &mut chain,
            Site { machine: self.machine, folder: &folder, variables: &variables },
        );
        let is_linked = is_linked && above.is_none();
        let site = Site { machine: self.machine, folder: &folder, variables: &chain.variables };
        let place = self.places.entry((folder.clone(), chain.variables.clone())).or_default();

        let is_already_planned = variables.is_on(marks::PLANNED);
        let is_disabled = variables.is_on("SPLITCC_DISABLE") || chain.variables.is_on("SPLITCC_DISABLE");
        let question = above.as_ref().and_then(|above| above.question).filter(|_| !is_disabled);
        let policy = match is_disabled || question.is_some() {
            true => None,
            // Only its [compilers] are of use then, and the splitcc further up may have read another file.
            false if is_already_planned => {
                Some(place.policy(&chain.options.policy, site).unwrap_or_default())
            }
            false => Some(place.policy(&chain.options.policy, site)?),
        };
        let route = match policy.as_ref().and_then(|policy| policy.compiler_path(&chain.compiler)) {
            Some(configured) => place.route(configured.value.clone().into(), false, site),
            None => place.route(chain.compiler.clone(), is_linked, site),
        };
        let mut marks = Vec::from_iter(route.visit.clone());
        marks.extend(is_cache_miss.then(|| (ON_MISS, OsString::new())));
        let planned = (marks::PLANNED, OsString::from("1"));
        let rewrite = match &policy {
            None => Rewrite::untouched(&chain),
            Some(policy) => {
                // A question for the compiler goes down the same way that the command will.
                let mut asking = chain.variables.clone();
                marks.iter().chain([&planned]).for_each(|(name, value)| asking.set(name, value));
                let installed = Installed {
                    program: route.real_program.as_deref(),
                    site: Site { variables: &asking, ..site },
                };
                let cache = chain.cache().or(route.cache);
                let mut scripted_caches = route.scripted_caches.clone();
                for word in chain.launchers.iter().filter(|_| cache.is_none()) {
                    scripted_caches.extend(place.route(word.clone(), false, site).scripted_caches);
                }
                let cache_in_front = chain.cache_in_front.or(self.calling_cache);
                let Above { added_the_level: level_is_implied, cache: cache_above, .. } =
                    above.unwrap_or_default();
                let cache_in_front = cache_in_front.or(cache_above);
                Rewrite::new(
                    &chain,
                    &route,
                    &Context {
                        policy,
                        site,
                        installed,
                        cache,
                        cache_in_front,
                        scripted_caches: &scripted_caches,
                        is_already_planned,
                        level_is_implied,
                    },
                )?
            }
        };
        marks.extend(rewrite.plan.is_some().then_some(planned));
        let answer = question
            .and_then(|question| Installed { program: route.real_program.as_deref(), site }.says(question));
        Ok(Execution::new(
            &chain,
            route,
            policy,
            rewrite,
            marks,
            answer,
            Site { variables: &variables, ..site },
        ))
    }
}

impl Place {
    fn policy(&mut self, options: &PolicyOptions, site: Site) -> Result<Rc<Policy>> {
        let load = || load_policy(options, site).map(Rc::new).map_err(|error| format!("{error:#}"));
        self.policies.entry(options.clone()).or_insert_with(load).clone().map_err(|message| anyhow!(message))
    }

    fn route(&mut self, word: OsString, is_linked: bool, site: Site) -> Route {
        let entry = self.routes.entry((word, is_linked));
        entry.or_insert_with_key(|(word, _)| locate::compiler(word, is_linked, site)).clone()
    }
}

pub fn load_policy(options: &PolicyOptions, site: Site) -> Result<Policy> {
    policy::load(options, site, &plan::warning_ids())
}

/// The cache that started splitcc, if one did.
fn calling_cache(machine: &dyn Machine) -> Option<Cache> {
    Cache::from_program(machine.callers().next()?.program()?.as_os_str())
}
