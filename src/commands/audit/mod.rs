//! `audit`: the dry run for a whole project.

mod database;
mod report;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::output;
use crate::chain::{self, Cache, Chain};
use crate::commands::progress::Progress;
use crate::options::{Name, Options};
use crate::plan::Context;
use crate::policy::Policy;
use crate::prepare::Prepared;
use crate::system::{self, ThisMachine, discover};
use database::{Database, Entry};
use report::Report;

pub fn run(path: &Path, options: &Options, as_json: bool) -> Result<u8> {
    let database = database::read(path)?;
    let mut all_options = database.module_options.clone();
    all_options.merge(options.clone());
    // Paths given to audit start where audit runs, and not in each entry's directory.
    for name in [Name::Policy, Name::SourceDir] {
        if let Some(path) = discover::setting(&all_options, name) {
            all_options.set(name, system::working_folder().join(path.value).into());
        }
    }
    let mut auditor = Auditor {
        database: &database,
        options: all_options,
        machine: ThisMachine::default(),
        policies: HashMap::new(),
    };

    let mut report = Report::default();
    let mut progress = Progress::start();
    for (index, entry) in database.entries.iter().enumerate() {
        progress.show(|| format!("{index} of {} commands", database.entries.len()));
        match auditor.prepare(entry) {
            Ok(prepared) => report.add(&entry.file, &prepared),
            Err(error) => report.add_error(&entry.file, format!("{error:#}")),
        }
    }
    progress.clear();

    if as_json {
        output::print_json(&report.to_json())?;
    } else {
        output::print(&report.to_text(&database.path)?)?;
    }
    for (message, files) in report.errors() {
        super::report(&anyhow!(
            "{}: for {}: {message}",
            database.path.display(),
            output::some_of(files, files.len())
        ));
    }
    Ok(report.status())
}

struct Auditor<'a> {
    database: &'a Database,
    options: Options,
    machine: ThisMachine,
    /// The real folder and its policy, for each directory and set of options.
    policies: HashMap<(PathBuf, Options), (PathBuf, Result<Policy, String>)>,
}

impl Auditor<'_> {
    fn prepare(&mut self, entry: &Entry) -> Result<Prepared> {
        let words = entry.words()?;
        let cache_in_front = Cache::from_program(&words[0])
            .filter(|_| words.get(1).is_some_and(|word| chain::is_splitcc(word)));
        // An entry that already runs through splitcc keeps its options, below those given to audit.
        let mut chain = Chain::new(Options::default(), words)?;
        chain.options.merge(self.options.clone());

        let key = (self.database.folder.join(&entry.directory), chain.options.clone());
        let (folder, policy) = self.policies.entry(key).or_insert_with_key(|(folder, options)| {
            let folder = folder.canonicalize().unwrap_or_else(|_| folder.clone());
            let policy = discover::policy(options, &folder).map_err(|error| format!("{error:#}"));
            (folder, policy)
        });
        let policy = policy.as_ref().map_err(|message| anyhow!("{message}"))?;
        Prepared::new(
            &chain,
            &Context { policy, machine: &self.machine, folder, cache: chain.cache(), cache_in_front },
        )
    }
}
