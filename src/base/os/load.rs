//! The machine's processor, and how much room it has for more work, as Linux shows it under /proc and /sys.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// Whether fewer other threads are ready to run than the machine has cores.
pub fn has_an_idle_core() -> bool {
    // The fourth field is `running/all`, and this thread is among the running.
    let text = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let running = text.split([' ', '/']).nth(3).and_then(|count| count.parse::<libc::c_long>().ok());
    // SAFETY: it takes only a number.
    running.is_none_or(|running| running <= unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) })
}

/// The bytes that programs can still take, on the machine and under each of this process's control groups.
pub fn free_memory() -> u64 {
    memory("MemAvailable:", true)
}

/// The most bytes that this user's programs could take there.
pub fn total_memory() -> u64 {
    memory("MemTotal:", false)
}

fn memory(name: &str, counts_use: bool) -> u64 {
    let of_machine = field(Path::new("/proc/meminfo"), name).map(|kibibytes| kibibytes << 10);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // Versions 2 and 1 of control groups have their own names for the limit, the use, and the file cache.
    let versions = [
        ("0::/", "/sys/fs/cgroup", ["memory.max", "memory.current", "inactive_file "]),
        (
            ":memory:/",
            "/sys/fs/cgroup/memory",
            ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "],
        ),
    ];
    let mut free = of_machine.unwrap_or(u64::MAX);
    for (mark, root, [limit, used, cache]) in versions {
        let group = groups.lines().find_map(|line| Some(Path::new(line.split_once(mark)?.1)));
        for folder in group.into_iter().flat_map(Path::ancestors).map(|group| Path::new(root).join(group)) {
            if let Some((limit, used)) = field(&folder.join(limit), "").zip(field(&folder.join(used), "")) {
                let cache = field(&folder.join("memory.stat"), cache).unwrap_or(0);
                free = free.min(limit.saturating_sub(used.saturating_sub(cache) * u64::from(counts_use)));
            }
        }
    }
    free
}

/// The number after `name`, on the first line that starts with it.
pub(super) fn field(path: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// The first processor's model and features.
pub fn processor_model() -> String {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let lines = text.lines().take_while(|line| !line.is_empty());
    lines.filter(|line| ["model", "cpu family", "flags"].iter().any(|name| line.starts_with(name))).collect()
}

/// The size of the largest file that this process and its children may write.
pub fn file_size_limit() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

/// How many processes this user may have.
pub fn process_limit() -> u64 {
    getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX)
}
