//! `cache`: shows or clears the store and its paused compilers, and what they have saved.

use anyhow::{Context, Result};
use serde_json::json;

use super::output::{BOLD, PLAIN, Table, size};
use crate::base::cache;
use crate::base::console::{self, OK};
use crate::base::text::count;
use crate::fast::store::paused::{PausedCompiler, PausedList};
use crate::fast::store::records::Records;
use crate::fast::store::{Shelf, Store};
use crate::rewrite::launch;
use crate::rewrite::machine::{self};
use crate::rewrite::options::PolicyOptions;

pub fn run(options: &PolicyOptions, as_json: bool, must_clear: bool, must_stop: bool) -> Result<u8> {
    let store = machine::here(|site| -> Result<_> {
        Ok(Store {
            folder: cache::location(site.variables)?,
            limit: launch::load_policy(options, site)?.cache.size,
        })
    })?;
    let records = Records::in_cache(&store.folder);
    let list = PausedList::in_cache(&store.folder).ok();
    list.iter().filter(|_| must_stop || must_clear).for_each(PausedList::stop);
    let paused =
        Vec::from_iter(list.iter().flat_map(PausedList::all).map(|compiler| (compiler.bytes(), compiler)));
    if must_clear {
        store
            .clear()
            .and_then(|()| records.clear())
            .with_context(|| format!("cannot clear {}", store.folder.display()))?;
    }
    let (totals, entries) = (records.totals(), store.entries());
    let folder = store.folder.display().to_string();
    let bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
    let memory: u64 = paused.iter().map(|(bytes, _)| bytes).sum();
    if as_json {
        let paused = paused.iter().map(|(bytes, PausedCompiler { process, source, target, .. })| {
            json!({ "pid": process.pid, "source": source, "target": target, "bytes": bytes })
        });
        // These keys are stable.
        let report = json!({
            "folder": folder,
            "hits": totals.hits,
            "misses": totals.misses,
            "saved": totals.saved,
            "entries": entries.iter().filter(|entry| entry.shelf != Shelf::Notes).count(),
            "bytes": bytes,
            "limit": store.limit,
            "reasons": totals.reasons,
            "paused": Vec::from_iter(paused),
            "memory": memory,
        });
        return console::print_json(&report).map(|()| OK);
    }
    let mut table = Table::default();
    for (name, value) in [
        ("folder", folder),
        ("hits", totals.hits.to_string()),
        ("misses", totals.misses.to_string()),
        ("saved", format!("{:.1} s", totals.saved)),
        ("size", format!("{} of {}", size(bytes), size(store.limit))),
        ("paused", format!("{}, holding {}", count(paused.len(), "compiler"), size(memory))),
    ] {
        table.row([(BOLD, name.to_owned()), (PLAIN, value)]);
    }
    console::print(&table.render(""))?;
    if !totals.reasons.is_empty() {
        let mut reasons = Table::with_heading(["times", "why something was not reused"]);
        for (reason, times) in totals.commonest_reasons().into_iter().take(10) {
            reasons.row([(PLAIN, times.to_string()), (PLAIN, reason)]);
        }
        console::print(&format!("\n{}", reasons.render("")))?;
    }
    Ok(OK)
}

/// For `run`'s last line.
pub fn count_paused() -> usize {
    let cache = machine::here(|site| cache::location(site.variables));
    cache.and_then(|cache| PausedList::in_cache(&cache)).map_or(0, |list| list.all().len())
}
