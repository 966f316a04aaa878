//! What became of each recent command that had a speed setting on.
//!
//! Each record is a file of its own, named by its time, so that writing one needs no lock. Now and then
//! the oldest are added to the totals and removed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::os;

const FOLDER: &str = "records";
const TOTALS: &str = "totals";
/// How many records outlive a clean-up.
pub const KEPT: usize = 1000;
/// A reason may name a file, so there is no end to them. The totals keep the commonest.
const MOST_REASONS: usize = 100;

/// Its keys are those of `why --json`, and are stable.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The first of the sources. A link has none.
    pub source: Option<String>,
    pub sources: Vec<String>,
    pub output: Option<String>,
    /// The working folder.
    pub folder: String,
    pub seconds: f64,
    pub saved: f64,
    /// Why the plain driver ran it.
    pub plain: Option<String>,
    pub steps: Vec<Reuse>,
    /// Why a result could not be stored, with the cure. Only `run` needs it, since each step has its reason.
    #[serde(skip)]
    pub cannot_keep: Option<String>,
    /// `--check` has built it both ways.
    pub checked: bool,
    /// How the two results differed.
    pub check_failure: Option<String>,
}

/// Stands in `plain` for a command that ccache has served.
pub const CCACHE_HIT: &str = "ccache had its object";

/// Whether one result was reused.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reuse {
    pub kind: Kind,
    pub target: String,
    pub reused: bool,
    /// Why not.
    pub reason: Option<String>,
    /// Where only some of the headers were reused: up to which, and why no further.
    pub limit: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Headers,
    Device,
    Image,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    /// Of device code and images.
    pub hits: u64,
    pub misses: u64,
    pub saved: f64,
    pub reasons: BTreeMap<String, u64>,
    /// The name of the last record that they include.
    through: String,
}

impl Totals {
    fn add(&mut self, record: Record) {
        self.saved += record.saved;
        for step in record.steps.iter().filter(|step| step.kind != Kind::Headers) {
            *if step.reused { &mut self.hits } else { &mut self.misses } += 1;
        }
        let plain = record.plain.filter(|reason| reason != CCACHE_HIT);
        for reason in record.steps.into_iter().filter_map(|step| step.reason).chain(plain) {
            *self.reasons.entry(reason).or_default() += 1;
        }
    }

    pub fn commonest_reasons(&self) -> Vec<(String, u64)> {
        let mut reasons = Vec::from_iter(self.reasons.clone());
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.1));
        reasons
    }
}

pub struct Records(PathBuf);

impl Records {
    pub fn in_cache(cache: &Path) -> Self {
        Self(cache.join(FOLDER))
    }

    /// Returns the record's name.
    pub fn add(&self, record: &Record) -> io::Result<String> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        os::make_private_folders(&self.0)?;
        let name = format!("{now:020}-{}", std::process::id());
        os::replace_file(&self.0.join(&name), &serde_json::to_vec(record)?)?;
        // Listing the folder after every command would cost more than the record does.
        if now.is_multiple_of(61) {
            let _ = self.remove_oldest();
        }
        Ok(name)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        os::remove_if_there(&self.0.join(crate::base::text::file_name(name.as_ref())))
    }

    /// Oldest first.
    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        names.sort();
        names
    }

    fn read<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&os::map(&self.0.join(name)).ok()?).ok()
    }

    pub fn newest_first(&self) -> impl Iterator<Item = Record> {
        self.names().into_iter().rev().filter_map(|name| self.read(&name))
    }

    pub fn totals(&self) -> Totals {
        self.totals_with(&self.names())
    }

    fn totals_with(&self, names: &[String]) -> Totals {
        let mut totals: Totals = self.read(TOTALS).unwrap_or_default();
        for name in &names[names.partition_point(|name| *name <= totals.through)..] {
            totals.add(self.read(name).unwrap_or_default());
            totals.through.clone_from(name);
        }
        totals
    }

    pub fn remove_oldest(&self) -> io::Result<()> {
        // If another splitcc is at it, this one need not wait.
        let lock = File::create(self.0.join("lock"))?;
        lock.try_lock()?;
        let mut names = self.names();
        names.truncate(names.len().saturating_sub(KEPT));
        let mut totals = self.totals_with(&names);
        totals.reasons = totals.commonest_reasons().into_iter().take(MOST_REASONS).collect();
        os::replace_file(&self.0.join(TOTALS), &serde_json::to_vec(&totals)?)?;
        names.iter().try_for_each(|name| os::remove_if_there(&self.0.join(name)))
    }

    pub fn clear(&self) -> io::Result<()> {
        let mut names = self.names().into_iter().chain([TOTALS.to_owned()]);
        names.try_for_each(|name| os::remove_if_there(&self.0.join(name)))
    }
}
