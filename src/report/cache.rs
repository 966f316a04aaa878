//! `cache`: shows or clears the store and its paused compilers, and what they have saved.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::base::cache;
use crate::base::console::OK;
use crate::base::text::count;
use crate::fast::store::paused::{PausedCompiler, PausedList};
use crate::fast::store::records::Records;
use crate::fast::store::{Shelf, Store};
use crate::report::output::{BOLD, PLAIN, Table, size};
use crate::rewrite::launch;
use crate::rewrite::options::PolicyOptions;

/// The JSON report. Its keys are stable.
#[derive(Serialize)]
struct Report<'a> {
    folder: String,
    hits: u64,
    misses: u64,
    /// In seconds.
    saved: f64,
    entries: usize,
    bytes: u64,
    limit: u64,
    /// How often each reason kept something from being reused.
    reasons: &'a BTreeMap<String, u64>,
    paused: Vec<Paused>,
    /// The bytes that those hold together.
    memory: u64,
}

#[derive(Serialize)]
struct Paused {
    pid: u32,
    source: String,
    target: String,
    bytes: u64,
}

impl From<PausedCompiler> for Paused {
    fn from(compiler: PausedCompiler) -> Self {
        Self {
            pid: compiler.process.pid,
            bytes: compiler.bytes(),
            source: compiler.source,
            target: compiler.target,
        }
    }
}

pub fn run(options: &PolicyOptions, as_json: bool, must_clear: bool, must_stop: bool) -> Result<u8> {
    let store = crate::rewrite::machine::here(|site| -> Result<_> {
        Ok(Store {
            folder: cache::location(site.variables)?,
            limit: launch::load_policy(options, site)?.cache.size,
        })
    })?;
    let records = Records::in_cache(&store.folder);
    let list = PausedList::in_cache(&store.folder).ok();
    list.iter().filter(|_| must_stop || must_clear).for_each(PausedList::stop);
    let paused: Vec<Paused> = list.iter().flat_map(PausedList::all).map(Paused::from).collect();
    if must_clear {
        store
            .clear()
            .and_then(|()| records.clear())
            .with_context(|| format!("cannot clear {}", store.folder.display()))?;
    }
    let (totals, entries) = (records.totals(), store.entries());
    let report = Report {
        folder: store.folder.display().to_string(),
        hits: totals.hits,
        misses: totals.misses,
        saved: totals.saved,
        entries: entries.iter().filter(|entry| entry.shelf != Shelf::Notes).count(),
        bytes: entries.iter().map(|entry| entry.bytes).sum(),
        limit: store.limit,
        reasons: &totals.reasons,
        memory: paused.iter().map(|compiler| compiler.bytes).sum(),
        paused,
    };
    if as_json {
        return crate::base::console::print_json(&report).map(|()| OK);
    }
    let mut table = Table::default();
    for (name, value) in [
        ("folder", report.folder),
        ("hits", report.hits.to_string()),
        ("misses", report.misses.to_string()),
        ("saved", format!("{:.1} s", report.saved)),
        ("size", format!("{} of {}", size(report.bytes), size(store.limit))),
        ("paused", format!("{}, holding {}", count(report.paused.len(), "compiler"), size(report.memory))),
    ] {
        table.row([(BOLD, name.to_owned()), (PLAIN, value)]);
    }
    crate::base::console::print(&table.render(""))?;
    if !totals.reasons.is_empty() {
        let mut reasons = Table::with_heading(["times", "why something was not reused"]);
        for (reason, times) in totals.commonest_reasons().into_iter().take(10) {
            reasons.row([(PLAIN, times.to_string()), (PLAIN, reason)]);
        }
        crate::base::console::print(&format!("\n{}", reasons.render("")))?;
    }
    Ok(OK)
}

/// For `run`'s last line.
pub fn count_paused() -> usize {
    let cache = crate::rewrite::machine::here(|site| cache::location(site.variables));
    cache.and_then(|cache| PausedList::in_cache(&cache)).map_or(0, |list| list.all().len())
}
