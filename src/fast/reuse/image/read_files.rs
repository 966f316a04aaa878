//! The files that an image depends on, where only making it shows which those are.
//!
//! `ocloc` and `opencl-aot` are small programs that load their compiler while they run, so the loader is asked
//! to log each run. A generator that is a script may read anything, so it is watched as a compiler is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::generator::{self, CPU_SETTINGS, files_in};
use crate::base::os;
use crate::fast::jobs::children::Output;
use crate::fast::jobs::session::StepContext;
use crate::fast::pause::events::{Event, first_change};
use crate::fast::pause::observe;
use crate::fast::pause::protocol::EventKind;
use crate::fast::store::contents;
use crate::rewrite::argument::job::Job;

/// What was at each path that the generator asked about.
#[derive(Serialize, Deserialize)]
pub struct ReadFiles(BTreeMap<PathBuf, Found>);

#[derive(PartialEq, Serialize, Deserialize)]
enum Found {
    Nothing,
    Folder,
    /// A digest of its contents, so that the same generator installed again is still the same.
    File(Option<String>),
}

impl Found {
    fn at(path: &Path, cache: &Path) -> Self {
        match path.metadata() {
            Ok(facts) if facts.is_dir() => Self::Folder,
            Ok(_) => Self::File(contents::of_file(path, cache)),
            Err(_) => Self::Nothing,
        }
    }
}

impl ReadFiles {
    /// Runs a generator. The inner error says why what it has read is not known.
    pub fn run(job: &Job, cx: &StepContext) -> Result<(Output, Result<Self>)> {
        // A file system's clock may be a tick behind.
        let start = SystemTime::UNIX_EPOCH.elapsed()?.saturating_sub(Duration::from_millis(20));
        let logs = cx.new_folder()?;
        let is_script = generator::is_script(job);
        let command = || {
            let mut command = job.command();
            for (name, _) in std::env::vars_os().filter(|(name, _)| is_script && generator::is_volatile(name))
            {
                command.env_remove(name);
            }
            command.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", logs.join("log"));
            command
        };
        let (output, events) = match is_script {
            true => observe::run(&command, cx, &mut |_| ControlFlow::Continue(()))
                .map(|run| (run.output, run.events))?,
            false => (cx.run_command(command())?, Some(Vec::new())),
        };
        let events = events.context("splitcc cannot see what the generator's script reads");
        Ok((output, events.and_then(|events| Self::new(&events, &logs, start, cx))))
    }

    fn new(events: &[Event], logs: &Path, start: Duration, cx: &StepContext) -> Result<Self> {
        for event in events {
            let name = event.name.display();
            ensure!(event.kind != EventKind::Write, "the generator's script writes {name}");
            ensure!(event.kind != EventKind::ListFolder, "the generator's script lists {name}");
        }
        let cache = &cx.session.store()?.folder;
        let libraries = loaded_files(logs)?;
        let asked = || events.iter().filter(|event| event.is_about_a_file());
        let paths = asked().map(Event::path).chain(libraries.iter().map(PathBuf::as_path));
        let found = Self(paths.map(|path| (path.to_owned(), Found::at(path, cache))).collect());

        let is_new = |path: &PathBuf| {
            path.metadata().is_ok_and(|facts| os::Status::of(&facts).changed >= start.as_nanos() as i64)
        };
        let has_changed =
            libraries.iter().any(is_new) || first_change(asked(), logs, &cx.session.children).is_some();
        ensure!(!has_changed, "the generator changed while it ran");
        Ok(found)
    }

    /// An error names the first difference between then and now.
    pub fn check(&self, cache: &Path) -> Result<()> {
        match self.0.iter().find(|(path, then)| Found::at(path, cache) != **then) {
            Some((path, Found::Nothing)) => bail!("{} now exists", path.display()),
            Some((path, _)) => bail!("{} changed", path.display()),
            None => Ok(()),
        }
    }
}

/// The files that the loader's `logs` say it loaded or looked for, and the data beside any CPU runtime among them.
fn loaded_files(logs: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for log in files_in(logs) {
        paths.extend(String::from_utf8_lossy(&fs::read(log)?).lines().filter_map(path_in_loader_log));
    }
    // The library that watches a script is under /proc.
    paths.retain(|path| !path.starts_with("/proc"));
    ensure!(!paths.is_empty(), "the loader does not say which libraries the generator uses");
    let folders: BTreeSet<&Path> =
        paths.iter().filter(|path| path.is_file()).filter_map(|path| path.parent()).collect();
    let is_data = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ["cfg", "rtl", "o"].iter().any(|known| ending == *known))
    };
    let runtimes = folders.into_iter().filter(|folder| folder.join(CPU_SETTINGS).exists());
    let data: Vec<PathBuf> = runtimes.flat_map(files_in).filter(is_data).collect();
    paths.extend(data);
    Ok(paths)
}

fn path_in_loader_log(line: &str) -> Option<PathBuf> {
    let starts = ["calling init: ", "initialize program: ", "search cache=", "trying file="];
    starts.iter().find_map(|start| Some(line.split_once(start)?.1.into()))
}
