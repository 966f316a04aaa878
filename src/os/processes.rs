//! Other processes, as Linux shows them under /proc.

use std::fs;
use std::path::PathBuf;

#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub fn program(self) -> Option<PathBuf> {
        fs::read_link(self.path("exe")).ok()
    }

    fn parent(self) -> Option<Self> {
        let status = fs::read(self.path("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).map(Self)
    }
}

/// The process that started this one, then the one that started that, and so on.
pub fn callers() -> impl Iterator<Item = Process> {
    // `successors` would look up each parent a step ahead, and most callers need only the first.
    let mut last: Option<Process> = None;
    std::iter::from_fn(move || {
        last = Some(last.map_or(Some(Process(std::os::unix::process::parent_id())), Process::parent)?);
        last
    })
}
