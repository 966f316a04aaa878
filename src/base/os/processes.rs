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

    /// The value that a variable had when it started.
    pub fn variable(self, name: &str) -> Option<OsString> {
        let text = fs::read(self.path("environ")).ok()?;
        let value = |entry: &[u8]| Some(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec());
        text.split(|&byte| byte == 0).find_map(value).map(super::unix::os_string)
    }

    fn parent(self) -> Option<Self> {
        self.statistic(4).map(|id| Self(id as u32))
    }

    /// A field of its `stat` file, by the number that the manual gives it.
    fn statistic(self, field: usize) -> Option<i64> {
        let text = fs::read(self.path("stat")).ok()?;
        let after_name = &text[memchr::memrchr(b')', &text)? + 1..];
        str::from_utf8(after_name).ok()?.split_whitespace().nth(field - 3)?.parse().ok()
    }

    /// When it started, which tells it from a later process with its id. `None` once it has ended.
    pub fn start_time(self) -> Option<i64> {
        self.program().and(self.statistic(22))
    }

    /// The processor time that it has had, in ticks of the clock.
    pub fn ticks(self) -> Option<i64> {
        Some(self.statistic(14)? + self.statistic(15)?)
    }

    pub fn niceness(self) -> Option<i64> {
        self.statistic(19)
    }

    /// The bytes of memory that only its end would free, counting in full what it shares with its copies.
    pub fn memory(self) -> u64 {
        let field = |name: &&str| super::load::field(&self.path("status"), name);
        ["RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:"].iter().filter_map(field).sum::<u64>() << 10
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

/// A text that is the same for exactly those processes that can name each other by their ids.
pub fn process_space() -> Option<String> {
    (fs::read_link("/proc/self").ok()? == std::process::id().to_string()).then_some(())?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{boot}{}", fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

/// All that a child inherits from this process and keeps: its user, rights, limits and view of the files.
pub fn inheritance() -> String {
    const KEPT: [&str; 8] =
        ["Umask", "Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp", "Cpus_allowed"];
    let read = |name| fs::read_to_string(Process::this().path(name)).unwrap_or_default();
    let status: String =
        read("status").lines().filter(|line| KEPT.iter().any(|name| line.starts_with(name))).collect();
    let links = ["ns/mnt", "ns/user", "root"].map(|name| fs::read_link(Process::this().path(name)).ok());
    format!("{status}{}{}{}{links:?}", read("limits"), read("cgroup"), read("attr/current"))
}

/// Whether a program such as strace follows this process, and so would wait for all that it leaves behind.
pub fn is_traced() -> bool {
    super::load::field(&Process::this().path("status"), "TracerPid:") > Some(0)
}
