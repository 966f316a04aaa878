//! The list of one store's paused compilers, and the rule for which of them may stay.
//!
//! Each has a small file, whose modification time is its last use. A paused compiler whose file is gone leaves
//! by itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::base::os::{self, FileFacts, Process, Signal};

/// How many sources stay paused although nobody has edited them.
const UNEDITED_SOURCES: usize = 4;
/// How many compilers stay paused at most. They also take no more than a quarter of the user's limit on processes.
const MOST_PAUSED: u64 = 64;

/// How likely a source is to be built again soon. The least likely leave first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    Unedited,
    HeaderEdited,
    Edited,
}

/// A process, told apart from any later one with its id.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ProcessName {
    pub pid: u32,
    start_time: i64,
}

impl ProcessName {
    pub fn of(pid: u32) -> Option<Self> {
        Some(Self { pid, start_time: Process::with_id(pid).start_time()? })
    }

    pub fn running(self) -> Option<Process> {
        (Self::of(self.pid) == Some(self)).then(|| Process::with_id(self.pid))
    }

    pub fn kill(self) {
        if let Some(process) = self.running() {
            Signal::KILL.send(process);
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PausedCompiler {
    pub process: ProcessName,
    /// An absolute path.
    pub source: String,
    pub target: String,
    pub activity: Activity,
}

impl PausedCompiler {
    pub fn bytes(&self) -> u64 {
        Process::with_id(self.process.pid).memory()
    }
}

pub struct PausedList {
    folder: PathBuf,
    /// Each file's name starts with this, since other machines and containers may share the folder.
    machine: String,
}

impl PausedList {
    pub fn in_cache(cache: &Path) -> Result<Self> {
        let space = os::process_space().context("this sandbox does not show its processes under /proc")?;
        let machine = format!("{}-", &Key::new("splitcc machine").word(space).finish()[..16]);
        Ok(Self { folder: cache.join(format!("paused-{}", os::user())), machine })
    }

    /// A paused compiler's file has this path, with its id added.
    pub fn path_start(&self) -> PathBuf {
        self.folder.join(&self.machine)
    }

    fn path(&self, process: ProcessName) -> PathBuf {
        self.folder.join(format!("{}{}", self.machine, process.pid))
    }

    fn is_own(&self) -> bool {
        self.folder.metadata().is_ok_and(|folder| !FileFacts::from(folder).is_another_users)
    }

    /// Lists a compiler, or notes that it has been used again.
    pub fn add(&self, compiler: &PausedCompiler) -> Result<()> {
        os::make_own_folder(&self.folder)?;
        ensure!(self.is_own(), "{} belongs to another user", self.folder.display());
        Ok(os::replace_file(&self.path(compiler.process), &serde_json::to_vec(compiler)?)?)
    }

    pub fn end(&self, process: ProcessName) {
        if process.running().is_some() {
            process.kill();
            let _ = fs::remove_file(self.path(process));
        }
    }

    /// Those on this machine, with the most recently used first. This also forgets those that have left.
    pub fn all(&self) -> Vec<PausedCompiler> {
        let mut found: Vec<(SystemTime, PausedCompiler)> = Vec::new();
        for file in fs::read_dir(&self.folder).into_iter().filter(|_| self.is_own()).flatten().flatten() {
            let Ok(last_use) = file.metadata().and_then(|file| file.modified()) else { continue };
            let is_here = file.file_name().as_encoded_bytes().starts_with(self.machine.as_bytes());
            let read = || serde_json::from_slice::<PausedCompiler>(&os::map(&file.path()).ok()?).ok();
            match is_here.then(read).flatten().filter(|compiler| compiler.process.running().is_some()) {
                Some(compiler) => found.push((last_use, compiler)),
                None if is_here || last_use.elapsed().is_ok_and(|age| age > Duration::from_hours(7 * 24)) => {
                    let _ = fs::remove_file(file.path());
                }
                None => {}
            }
        }
        found.sort_by_key(|(last_use, _)| std::cmp::Reverse(*last_use));
        found.into_iter().map(|(_, compiler)| compiler).collect()
    }

    /// Ends all but the last few unedited sources, and returns the compilers that stay. `next` is one that is about
    /// to be built: it counts as the latest, so that its job gets the memory of the one that it pushes out.
    pub fn thin_out(&self, next: Option<&str>) -> Vec<PausedCompiler> {
        let mut all = self.all();
        let mut latest = Vec::from_iter(next.map(str::to_owned));
        all.retain(|compiler| {
            if compiler.activity != Activity::Unedited || latest.contains(&compiler.source) {
                true
            } else if latest.len() < UNEDITED_SOURCES {
                latest.push(compiler.source.clone());
                true
            } else {
                self.end(compiler.process);
                false
            }
        });
        all
    }

    /// Thins them out, then ends those that are too many or do not fit in `memory`, the policy's `cache.memory`.
    /// Returns these.
    pub fn trim(&self, memory: Option<u64>) -> Vec<ProcessName> {
        let mut free_bytes = memory.unwrap_or_else(|| (os::total_memory() / 8).min(4 << 30));
        let mut free_places = MOST_PAUSED.min(os::process_limit() / 4);
        let mut all = self.thin_out(None);
        all.sort_by_key(|compiler| std::cmp::Reverse(compiler.activity));
        let mut ended = Vec::new();
        for compiler in &all {
            let bytes = compiler.bytes();
            if free_places > 0 && bytes <= free_bytes {
                free_places -= 1;
                free_bytes -= bytes;
            } else {
                self.end(compiler.process);
                ended.push(compiler.process);
            }
        }
        ended
    }

    /// Ends them all, and waits a moment until they have gone.
    pub fn stop(&self) {
        let all = self.all();
        let start = Instant::now();
        all.iter().for_each(|compiler| self.end(compiler.process));
        while all.iter().any(|compiler| compiler.process.running().is_some()) && start.elapsed().as_secs() < 2
        {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
