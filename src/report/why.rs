//! `why`: what recent commands reused, and why they did not reuse the rest.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::console::{self, OK};
use crate::base::text::{count, list, sentence_list};
use crate::base::{cache, os};
use crate::fast::store::records::{CCACHE_HIT, Kind, Record, Records, Reuse};
use crate::rewrite::machine::{self};
use crate::rewrite::policy;

/// How many commands the text shows when no file is named, and when one is.
const SHOWN: usize = 10;
const SHOWN_OF_A_FILE: usize = 3;

pub fn run(file: Option<&Path>, as_json: bool) -> Result<u8> {
    let records = Records::in_cache(&machine::here(|site| cache::location(site.variables))?);
    let mut found: Vec<Record> = records.newest_first().collect();
    if let Some(file) = file {
        found = of_file(found, file);
    }
    if as_json {
        return console::print_json(&found).map(|()| OK);
    }
    let shown = if file.is_some() { SHOWN_OF_A_FILE } else { SHOWN };
    let mut text: Vec<String> = found.iter().take(shown).map(describe).collect();
    if found.is_empty() {
        let of = file.map(|file| format!(" of {}", file.display())).unwrap_or_default();
        text.push(format!("No recent compile or link{of} had a speed setting on.\n"));
    }
    console::print(&text.join("\n"))?;
    Ok(OK)
}

/// Those whose source or output is `file`. Failing that, those where one ends in it.
fn of_file(records: Vec<Record>, file: &Path) -> Vec<Record> {
    let real = |path: PathBuf| path.canonicalize().unwrap_or_else(|_| policy::normalise(&path));
    let paths = |record: &Record| -> Vec<PathBuf> {
        record
            .sources
            .iter()
            .chain(&record.output)
            .map(|name| real(Path::new(&record.folder).join(name)))
            .collect()
    };
    let wanted = real(os::working_folder().join(file));
    let (exact, mut others): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| paths(record).contains(&wanted));
    others.retain(|record| paths(record).iter().any(|path| path.ends_with(file)));
    if exact.is_empty() { others } else { exact }
}

/// A line for the command, and one for each of its steps.
pub fn describe(record: &Record) -> String {
    let inputs = if record.sources.is_empty() { "link".to_owned() } else { list(&record.sources) };
    let title = record.output.as_ref().map_or(inputs.clone(), |output| format!("{inputs} -> {output}"));
    if let Some(reason) = &record.plain {
        let who = if reason == CCACHE_HIT { "nothing was compiled" } else { "the plain driver ran it" };
        return format!("{title}\n  {who}, because {reason}\n");
    }
    let mut rows = [header_rows(&record.steps), code_rows(&record.steps)].concat();
    if record.checked {
        rows.push((
            "check".to_owned(),
            record.check_failure.clone().unwrap_or("the plain build gave the same".to_owned()),
        ));
    }
    let width = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
    let rows: String = rows.iter().map(|(name, text)| format!("  {name:width$}  {text}\n")).collect();
    format!("{title}, {:.1} s (saved {:.1} s)\n{rows}", record.seconds, record.saved)
}

/// Gathers the values that have equal keys, in the order of each key's first use.
fn grouped<Group: PartialEq, Value>(pairs: impl Iterator<Item = (Group, Value)>) -> Vec<(Group, Vec<Value>)> {
    let mut groups: Vec<(Group, Vec<Value>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|group| group.0 == key) {
            Some(group) => group.1.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

fn header_rows(steps: &[Reuse]) -> Vec<(String, String)> {
    let headers = steps.iter().filter(|step| step.kind == Kind::Headers);
    let row = |((reason, limit), mut targets): ((&Option<String>, &Option<String>), Vec<&str>)| {
        targets.sort_by_key(|&target| (target != "host", target));
        targets.dedup();
        let targets =
            sentence_list(targets.iter().map(|&target| if target == "host" { "the host" } else { target }));
        let text = match (reason, limit) {
            (Some(reason), _) => format!("read again for {targets}: {reason}"),
            (None, Some(limit)) => format!("reused {limit} (for {targets})"),
            (None, None) => format!("reused for {targets}"),
        };
        ("headers".to_owned(), text)
    };
    grouped(headers.map(|step| ((&step.reason, &step.limit), step.target.as_str())))
        .into_iter()
        .map(row)
        .collect()
}

fn code_rows(steps: &[Reuse]) -> Vec<(String, String)> {
    let code = steps.iter().filter(|step| step.kind != Kind::Headers);
    let row = |((kind, target, reason), all): ((Kind, &String, &Option<String>), Vec<()>)| {
        let what = match (kind, all.len()) {
            (Kind::Image, number) => count(number, "image") + " ",
            (_, 1) => String::new(),
            (_, number) => count(number, "source") + " ",
        };
        (
            target.clone(),
            reason.as_ref().map_or(format!("{what}reused"), |reason| format!("{what}rebuilt: {reason}")),
        )
    };
    grouped(code.map(|step| ((step.kind, &step.target, &step.reason), ()))).into_iter().map(row).collect()
}
