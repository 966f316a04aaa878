//! `audit`: the dry run for a whole project.

mod report;

use std::path::Path;

use anyhow::{Result, anyhow};

use super::database::Database;
use super::output;
use super::progress::Progress;
use crate::launch::Resolver;
use crate::machine::ThisMachine;
use crate::options::PolicyOptions;
use report::Report;

pub fn run(path: &Path, options: PolicyOptions, as_json: bool, is_strict: bool) -> Result<u8> {
    let database = Database::read(path, options)?;
    let mut resolver = Resolver::new(&ThisMachine);
    let mut report = Report::default();
    let mut progress = Progress::start();
    for (index, entry) in database.entries.iter().enumerate() {
        progress.show(|| format!("{index} of {} commands", database.entries.len()));
        match database.request(entry).and_then(|request| resolver.resolve(request)) {
            Ok(execution) => {
                report.add(&entry.file, &execution);
                execution
                    .policy
                    .iter()
                    .for_each(|policy| report.match_overrides(policy, &database.source(entry)));
            }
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
        let files = output::some_of(files, files.len());
        super::report(&anyhow!("{}: for {files}: {message}", database.path.display()));
    }
    Ok(report.status(is_strict))
}
