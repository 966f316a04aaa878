//! Permission to run one more job at a time. A command's first job always has it.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use super::threads::lock;
use crate::base::os::Process;
use crate::base::settings::Jobs;
use crate::base::text::file_name;
use crate::base::variables::Variables;
use crate::base::{cache, os};

/// What `auto` wants free for each job, since those that have just started are still to grow.
const MEMORY_FOR_A_JOB: u64 = 1 << 30;

pub struct Slots {
    jobs: Jobs,
    source: Source,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    count: usize,
    /// One for each slot after the first.
    tokens: Vec<Token>,
}

enum Source {
    /// The user named a number, and nothing else governs the build.
    Free,
    /// A jobserver: a pipe that holds one byte for each free token.
    Jobserver(Arc<File>),
    /// One lock file for each core, shared by every splitcc that uses this cache folder. With as many
    /// compiles running as there are cores, none gets a second job.
    Cores { folder: PathBuf, _own: Option<File> },
    /// There is a limit, and no way to learn it.
    Empty,
}

enum Token {
    Free,
    Byte { byte: u8, pipe: Arc<File> },
    Core { _lock: File },
}

impl Drop for Token {
    fn drop(&mut self) {
        if let Self::Byte { byte, pipe } = self {
            let _ = pipe.write_all(&[*byte]);
        }
    }
}

/// It is given back when it is dropped.
pub struct Slot<'a>(&'a Slots);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut taken = lock(&self.0.taken);
        taken.count -= 1;
        taken.tokens.pop();
    }
}

fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

impl Slots {
    pub fn new(jobs: Jobs, variables: &Variables) -> Self {
        let source = match (jobserver(variables), jobs) {
            (_, Jobs::Count(1)) => Source::Empty,
            (Some(pipe), _) => pipe.map(Arc::new).map_or(Source::Empty, Source::Jobserver),
            (None, Jobs::Count(_)) => Source::Free,
            (None, Jobs::Auto) => {
                match cache::open(variables).and_then(|cache| cache::open_at(cache.join("cores"))) {
                    Ok(folder) => Source::Cores { _own: lock_a_core(&folder), folder },
                    Err(_) => Source::Empty,
                }
            }
        };
        Self { jobs, source, taken: Mutex::default() }
    }

    /// Never waits.
    pub fn try_take(&self) -> Option<Slot<'_>> {
        let mut taken = lock(&self.taken);
        if taken.count > 0 {
            let limit = if let Jobs::Count(limit) = self.jobs { limit } else { cores() };
            // A busy build asks this many times a second, and the free memory is slow to read, so that comes last.
            let token = (taken.count < limit).then(|| self.take_token())??;
            if self.jobs == Jobs::Auto && os::free_memory() < MEMORY_FOR_A_JOB * (taken.count as u64 + 1) {
                return None;
            }
            taken.tokens.push(token);
        }
        taken.count += 1;
        Some(Slot(self))
    }

    fn take_token(&self) -> Option<Token> {
        match &self.source {
            Source::Free => Some(Token::Free),
            Source::Jobserver(pipe) => {
                let mut byte = [0];
                (&**pipe)
                    .read_exact(&mut byte)
                    .ok()
                    .map(|()| Token::Byte { byte: byte[0], pipe: pipe.clone() })
            }
            Source::Cores { folder, .. } if os::has_an_idle_core() => {
                lock_a_core(folder).map(|lock| Token::Core { _lock: lock })
            }
            Source::Cores { .. } | Source::Empty => None,
        }
    }

    /// For a process that a signal is ending: a token that it kept would be lost to the whole build.
    pub fn give_back_all(&self) {
        lock(&self.taken).tokens.clear();
    }
}

fn lock_a_core(folder: &Path) -> Option<File> {
    (0..cores())
        .filter_map(|core| File::create(folder.join(core.to_string())).ok())
        .find(|file| file.try_lock().is_ok())
}

/// `None` if no jobserver is named, and `Some(None)` if the one that is cannot be reached.
fn jobserver(variables: &Variables) -> Option<Option<File>> {
    ["MAKEFLAGS", "MFLAGS", "CARGO_MAKEFLAGS"].iter().find_map(|variable| {
        let flags = variables.text(variable)?;
        let name = jobserver_name(&flags)?;
        Some(match name.strip_prefix("fifo:") {
            Some(path) => os::open_pipe(path.as_ref()),
            None => open_unnamed_pipe(variable, name),
        })
    })
}

/// `fifo:PATH`, or the numbers of a pipe's two ends, as in `3,4`.
fn jobserver_name(flags: &str) -> Option<&str> {
    let mut flags = flags.split(' ').rev();
    flags.find_map(|flag| flag.strip_prefix("--jobserver-auth=").or(flag.strip_prefix("--jobserver-fds=")))
}

/// Make up to 4.3 closes the pipe for every recipe that does not start with `+`, which is nearly every
/// compile. The jobserver crate gives up there, so this opens the pipe through Make's own process. A
/// program in between, such as `cmake -E env`, may have another pipe under the same numbers.
fn open_unnamed_pipe(variable: &str, name: &str) -> Option<File> {
    let (reader, writer) = name.split_once(',')?;
    let ends = [reader.parse().ok()?, writer.parse().ok()?];
    let is_the_server = |process: &Process| {
        let is_make =
            process.program().is_some_and(|path| matches!(file_name(path.as_os_str()), "make" | "gmake"));
        // Whoever did not inherit the name has made it up.
        let inherited = process.variable(variable).unwrap_or_default();
        is_make || jobserver_name(&inherited.to_string_lossy()) != Some(name)
    };
    os::callers().find(is_the_server).into_iter().chain([Process::this()]).find_map(|process| {
        let [reader, writer] = ends.map(|end| process.open_file(end));
        let id = |path: &Path| Some(os::FileFacts::from(path.metadata().ok()?).id);
        (id(&reader)? == id(&writer)?).then(|| os::open_pipe(&reader))?
    })
}
