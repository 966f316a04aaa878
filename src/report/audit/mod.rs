//! `audit`: the dry run for a whole project.

mod report;

use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::database::Database;
use super::output;
use super::progress::Progress;
use crate::base::console;
use crate::rewrite::launch::Resolver;
use crate::rewrite::machine::ThisMachine;
use crate::rewrite::options::PolicyOptions;
use report::{File, Report};

/// The report names every file, and is printed from memory.
const MAX_REPORT_BYTES: usize = 200 << 20;

pub fn run(path: &Path, options: PolicyOptions, as_json: bool, is_strict: bool) -> Result<u8> {
    let database = Database::read(path, options)?;
    let mut resolver = Resolver::new(&ThisMachine);
    let mut report = Report::default();
    let mut progress = Progress::start();
    let mut count = 0;
    let result = database.for_each_entry(|entry| {
        progress.show(|| format!("{count} commands"));
        count += 1;
        let file: File = entry.file.as_str().into();
        match database.request(&entry).and_then(|request| resolver.resolve(request)) {
            Ok(execution) => {
                report.add(&file, &execution);
                execution
                    .policy
                    .iter()
                    .for_each(|policy| report.match_overrides(policy, &database.source(&entry)));
            }
            Err(error) => report.add_error(&file, format!("{error:#}")),
        }
        let (name, limit) = (database.path.display(), MAX_REPORT_BYTES >> 20);
        ensure!(
            report.bytes() <= MAX_REPORT_BYTES,
            "{name}: the report on its first {count} entries would take over {limit} MiB; split it"
        );
        Ok(())
    });
    progress.clear();
    result?;

    if as_json {
        console::print_json(&report.to_json())?;
    } else {
        console::print(&report.to_text(&database.path)?)?;
    }
    for (message, files) in report.errors() {
        let files = output::some_of(files, files.len());
        crate::base::console::report(&anyhow!("{}: for {files}: {message}", database.path.display()));
    }
    Ok(report.status(is_strict))
}
