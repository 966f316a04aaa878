//! `cache`: shows or clears the store of device code.

use anyhow::{Context, Result};
use serde::Serialize;

use super::OK;
use super::output::{self, BOLD, PLAIN, Table, size};
use crate::cache::store::{self, Store};
use crate::options::PolicyOptions;
use crate::{cache, launch};

/// The JSON report. Its keys are stable.
#[derive(Serialize)]
struct Report {
    folder: String,
    hits: u64,
    misses: u64,
    entries: usize,
    bytes: u64,
    limit: u64,
}

pub fn run(options: &PolicyOptions, as_json: bool, must_clear: bool) -> Result<u8> {
    let (folder, limit) = super::here(|site| -> Result<_> {
        Ok((cache::location(site.variables)?, launch::load_policy(options, site)?.cache_size))
    })?;
    let store = Store { folder: folder.join(store::FOLDER), limit };
    if must_clear {
        store.clear().with_context(|| format!("cannot clear {}", store.folder.display()))?;
    }
    let (totals, entries) = (store.totals().unwrap_or_default(), store.entries());
    let report = Report {
        folder: folder.display().to_string(),
        hits: totals.hits,
        misses: totals.misses,
        entries: entries.len(),
        bytes: entries.iter().map(|entry| entry.bytes).sum(),
        limit,
    };
    if as_json {
        return output::print_json(&report).map(|()| OK);
    }
    let mut table = Table::default();
    for (name, value) in [
        ("folder", report.folder),
        ("hits", report.hits.to_string()),
        ("misses", report.misses.to_string()),
        ("size", format!("{} of {}", size(report.bytes), size(limit))),
    ] {
        table.row([(BOLD, name.to_owned()), (PLAIN, value)]);
    }
    output::print(&table.render(""))?;
    Ok(OK)
}
