//! Permission to run one more job at a time. A command's first job needs none.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use crate::settings::Jobs;
use crate::variables::Variables;
use crate::{cache, os};

pub struct Tokens {
    /// The most jobs that this command may run at once.
    pub limit: usize,
    source: Source,
}

enum Source {
    /// The user named a number, and nothing else governs the build.
    Free,
    /// Make's or Ninja's jobserver: a pipe that holds one byte for each free token.
    Jobserver(File),
    /// One lock file for each core, shared by every splitcc that uses this cache folder. With as many
    /// compiles running as there are cores, none gets a second job.
    Cores { folder: std::path::PathBuf, _own: Option<File> },
    /// There is a limit, and no way to learn it.
    Empty,
}

/// It is given back when it is dropped.
pub enum Token<'a> {
    Free,
    Jobserver(&'a File, u8),
    Core { _lock: File },
}

impl Drop for Token<'_> {
    fn drop(&mut self) {
        if let Self::Jobserver(pipe, byte) = self {
            let _ = pipe.write_all(&[*byte]);
        }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Tokens {
    pub fn new(jobs: Jobs, variables: &Variables) -> Self {
        let source = match (jobserver_name(variables), jobs) {
            (_, Jobs::Count(1)) => Source::Empty,
            (Some(name), _) => open_jobserver(&name).map_or(Source::Empty, Source::Jobserver),
            (None, Jobs::Count(_)) => Source::Free,
            (None, Jobs::Auto) => {
                match cache::open(variables).and_then(|cache| cache::open_at(cache.join("cores"))) {
                    Ok(folder) => Source::Cores { _own: lock_a_core(&folder), folder },
                    Err(_) => Source::Empty,
                }
            }
        };
        let limit = match jobs {
            Jobs::Count(count) => count,
            Jobs::Auto => cores(),
        };
        Self { limit, source }
    }

    /// Never waits.
    pub fn try_take(&self) -> Option<Token<'_>> {
        match &self.source {
            Source::Free => Some(Token::Free),
            Source::Jobserver(pipe) => {
                let mut byte = [0];
                (&*pipe).read_exact(&mut byte).ok().map(|()| Token::Jobserver(pipe, byte[0]))
            }
            Source::Cores { folder, .. } => lock_a_core(folder).map(|lock| Token::Core { _lock: lock }),
            Source::Empty => None,
        }
    }
}

fn lock_a_core(folder: &Path) -> Option<File> {
    (0..cores())
        .filter_map(|core| File::create(folder.join(core.to_string())).ok())
        .find(|file| file.try_lock().is_ok())
}

/// `fifo:PATH`, or the numbers of a pipe's two ends, as in `3,4`.
fn jobserver_name(variables: &Variables) -> Option<String> {
    ["MAKEFLAGS", "MFLAGS", "CARGO_MAKEFLAGS"].iter().find_map(|name| {
        let flags = variables.text(name)?;
        let value = |flag: &str| {
            ["--jobserver-auth=", "--jobserver-fds="]
                .iter()
                .find_map(|start| flag.strip_prefix(start).map(str::to_owned))
        };
        flags.split(' ').rev().find_map(value)
    })
}

/// Make up to 4.3 closes the pipe for every recipe that does not start with `+`, which is nearly every
/// compile. The jobserver crate gives up there, so this opens the pipe of the nearest caller that has it.
fn open_jobserver(name: &str) -> Option<File> {
    if let Some(path) = name.strip_prefix("fifo:") {
        return os::open_pipe(path.as_ref());
    }
    let (reader, writer) = name.split_once(',')?;
    let ends = [reader.parse().ok()?, writer.parse().ok()?];
    [os::Process::this()].into_iter().chain(os::callers()).find_map(|process| {
        let [reader, writer] = ends.map(|end| process.open_file(end));
        let id = |path: &Path| Some(os::FileFacts::from(path.metadata().ok()?).id);
        (id(&reader)? == id(&writer)?).then(|| os::open_pipe(&reader))?
    })
}
