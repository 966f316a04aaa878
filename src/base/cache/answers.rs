//! Asks a compiler about itself, and remembers what it said for as long as its file stays the same.

use std::fs;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Key;
use crate::base::os;
use crate::base::variables::Variables;

/// A program that takes longer than this has no answer.
const PATIENCE: Duration = Duration::from_secs(20);
const FOLDER: &str = "compilers";
const MAX_BYTES: u64 = 1 << 20;

/// The asker can put a digest of anything else that an answer depends on in this variable.
pub const CIRCUMSTANCES: &str = "SPLITCC_ASKED_UNDER";

/// Variables that choose the compiler behind hipcc, or behind an MPI or Cray wrapper.
const STEERING: [&str; 12] = [
    CIRCUMSTANCES,
    "HIP_CLANG_PATH",
    "HIP_PATH",
    "HIP_PLATFORM",
    "ROCM_PATH",
    "OMPI_CC",
    "OMPI_CXX",
    "MPICH_CC",
    "MPICH_CXX",
    "I_MPI_CC",
    "I_MPI_CXX",
    "PE_ENV",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub succeeded: bool,
    /// Standard output and standard error together.
    pub text: String,
    /// The stamp of [`Self::installed_dir`]. It changes when the clang behind a script is upgraded.
    installed_stamp: Option<String>,
}

impl Answer {
    /// The folder that clang says it is in.
    fn installed_dir(&self) -> Option<&Path> {
        self.text.lines().find_map(|line| line.strip_prefix("InstalledDir: ")).map(Path::new)
    }
}

/// `None` if the program cannot be run, or does not end as a compiler would.
pub fn ask(program: &Path, args: &[&str], variables: &Variables) -> Option<Answer> {
    let Some(path) = entry(program, args, variables) else {
        return run(program, args, variables);
    };
    recall_answer(&path).or_else(|| {
        // The first compiles of a build start together. One asks, and the others wait for its answer.
        let _lock = os::lock(&path.with_extension("lock"), PATIENCE);
        recall_answer(&path).or_else(|| {
            let answer = run(program, args, variables)?;
            let _ = os::replace_file(&path, &serde_json::to_vec(&answer).ok()?);
            Some(answer)
        })
    })
}

/// A fact about an installed program that takes time to find out. `key` must change whenever it could.
pub fn remember<Fact: Serialize + DeserializeOwned>(
    cache: &Path,
    key: &Key,
    find_out: impl FnOnce() -> Option<Fact>,
) -> Option<Fact> {
    recall(cache, key).or_else(|| {
        let fact = find_out()?;
        if let Some((folder, text)) = folder(cache).zip(serde_json::to_vec(&fact).ok()) {
            let _ = os::replace_file(&folder.join(key.finish()), &text);
        }
        Some(fact)
    })
}

pub fn recall<Fact: DeserializeOwned>(cache: &Path, key: &Key) -> Option<Fact> {
    serde_json::from_slice(&fs::read(cache.join(FOLDER).join(key.finish())).ok()?).ok()
}

/// Waits until nobody else is finding this fact out. `None` if somebody still is.
pub fn wait_for_turn(cache: &Path, key: &Key, patience: Duration) -> Option<os::Lock> {
    os::lock(&folder(cache).unwrap_or(cache.join(FOLDER)).join(key.finish()).with_extension("lock"), patience)
}

fn folder(cache: &Path) -> Option<PathBuf> {
    Some(cache.join(FOLDER)).filter(|folder| os::make_private_folders(folder).is_ok())
}

fn entry(program: &Path, args: &[&str], variables: &Variables) -> Option<PathBuf> {
    let folder = folder(&super::open(variables).ok()?)?;
    let mut key = Key::new("splitcc answer");
    key.stamp(program).words(args).words(STEERING.map(|name| variables.get(name).unwrap_or_default()));
    Some(folder.join(key.finish()))
}

fn recall_answer(path: &Path) -> Option<Answer> {
    let answer: Answer = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (answer.installed_dir().and_then(os::stamp) == answer.installed_stamp).then_some(answer)
}

fn run(program: &Path, args: &[&str], variables: &Variables) -> Option<Answer> {
    let mut output = os::memory_file().ok()?;
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(variables.iter()).env("LC_ALL", "C").stdin(Stdio::null());
    let mut child = command.stdout(output.try_clone().ok()?).stderr(output.try_clone().ok()?).spawn().ok()?;
    let start = Instant::now();
    while child.try_wait().ok()?.is_none() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(2));
    }
    let _ = child.kill();
    // Any other ending, such as a missing library's 127, may be different next time.
    let status = child.wait().ok()?.code().filter(|code| matches!(code, 0 | 1))?;
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.take(MAX_BYTES).read_to_end(&mut bytes)).ok()?;
    let answer = Answer {
        succeeded: status == 0,
        text: String::from_utf8_lossy(&bytes).into_owned(),
        installed_stamp: None,
    };
    Some(Answer { installed_stamp: answer.installed_dir().and_then(os::stamp), ..answer })
}
