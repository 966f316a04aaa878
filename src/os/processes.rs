//! Other processes, as Linux shows them under /proc.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    pub fn this() -> Self {
        Self(std::process::id())
    }

    pub fn with_id(id: u32) -> Self {
        Self(id)
    }

    pub fn id(self) -> u32 {
        self.0
    }

    /// A path to the file that it has open under this number.
    pub fn open_file(self, descriptor: u32) -> PathBuf {
        self.path(&format!("fd/{descriptor}"))
    }

    /// This process, those that it started, and so on.
    pub fn with_descendants(self) -> Vec<Self> {
        let ids = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: Vec<(Self, Option<Self>)> = ids.map(|id| (Self(id), Self(id).parent())).collect();
        let mut family = vec![self];
        for index in 0.. {
            let Some(&member) = family.get(index) else { break };
            family.extend(all.iter().filter(|(_, parent)| *parent == Some(member)).map(|(child, _)| child));
        }
        family
    }

    fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub fn program(self) -> Option<PathBuf> {
        fs::read_link(self.path("exe")).ok()
    }

    /// Its command line.
    pub fn words(self) -> Option<Vec<OsString>> {
        let text = fs::read(self.path("cmdline")).ok()?;
        Some(text.split(|&byte| byte == 0).map(|word| super::os_string(word.to_vec())).collect())
    }

    /// The value that a variable had when it started.
    pub fn variable(self, name: &str) -> Option<OsString> {
        let text = fs::read(self.path("environ")).ok()?;
        let value = |entry: &[u8]| Some(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec());
        text.split(|&byte| byte == 0).find_map(value).map(super::os_string)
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
