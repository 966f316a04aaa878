//! What the test suites and the benchmark share: a clean folder to work in, and commands to run there.

// Each suite is a crate of its own, and uses its own part of this.
#![allow(dead_code)]

pub mod bundles;
pub mod jobs;
pub mod tools;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

pub const SPLITCC: &str = env!("CARGO_BIN_EXE_splitcc");

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A temporary folder that is also the home, with `bin` first on PATH and no other variable set.
pub struct Sandbox {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let sandbox = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox.link("bin/splitcc", SPLITCC);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn new_path(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.new_path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.bytes(name)).into_owned()
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.new_path(name)).unwrap();
        self
    }

    /// Copies a file or folder of the project in.
    pub fn copy(&self, from: &str, name: &str) -> &Self {
        self.command("cp").arg("-r").arg(project(from)).arg(self.new_path(name)).ok();
        self
    }

    /// Writes a shell script. A child process makes it, so that no other test's fork can hold it open
    /// for writing when it is run.
    pub fn script(&self, name: &str, body: &str) -> &Self {
        self.write("tmp/script", format!("#!/bin/sh\n{body}\n"));
        self.command("cp").arg("tmp/script").arg(self.new_path(name)).ok();
        fs::remove_file(self.path("tmp/script")).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// A stand-in compiler that prints its own path and each argument, with a NUL after each.
    pub fn recorder(&self, name: &str) -> &Self {
        self.script(name, r#"printf '%s\0' "$0" "$@""#)
    }

    /// A made-up KFD topology: a CPU, then a GPU for each (gfx_target_version, capability).
    pub fn gpus(&self, gpus: &[(u32, u32)]) -> &Self {
        for (node, (version, capability)) in [(0, 0)].iter().chain(gpus).enumerate() {
            let properties = format!("simd_count 4\ngfx_target_version {version}\ncapability {capability}\n");
            self.write(&format!("kfd/nodes/{node}/properties"), properties);
        }
        self
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command
            .env("HOME", &self.root)
            .env("TMPDIR", self.path("tmp"))
            .env("SPLITCC_KFD_TOPOLOGY", self.path("kfd"));
        command
    }

    /// A command line, split as a shell would. Leading NAME=value words set variables.
    pub fn run(&self, line: &str) -> Command {
        let words = shell_words::split(line).unwrap();
        let program = words.iter().position(|word| !word.contains('=')).unwrap();
        let mut command = self.command(&words[program]);
        command
            .envs(words[..program].iter().map(|word| word.split_once('=').unwrap()))
            .args(&words[program + 1..]);
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("bash");
        command.args(["-euo", "pipefail", "-c", script]);
        command
    }

    /// The command that splitcc's dry run prints for `line`, which must be quiet.
    pub fn dry(&self, line: &str) -> String {
        self.run(&line.replacen("splitcc", "splitcc --dry-run", 1)).quiet().stdout.trim_end().to_owned()
    }
}

/// The compilers that a test has left paused end with it.
impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.path(".cache/splitcc").exists() {
            let _ = self.command(SPLITCC).args(["cache", "--stop"]).current_dir("/").output();
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub raw: Vec<u8>,
}

impl Outcome {
    /// What a recorder printed.
    pub fn words(&self) -> Vec<&str> {
        self.stdout.split_terminator('\0').collect()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The ids of splitcc's warnings.
    pub fn warnings(&self) -> Vec<&str> {
        let lines = self.stderr.lines().filter(|line| line.starts_with("splitcc: warning:"));
        lines.map(|line| line.rsplit_once('[').unwrap().1.trim_end_matches(']')).collect()
    }
}

pub trait Run {
    fn outcome(&mut self) -> Outcome;

    #[track_caller]
    fn exits(&mut self, code: i32) -> Outcome;

    #[track_caller]
    fn ok(&mut self) -> Outcome {
        self.exits(0)
    }

    #[track_caller]
    fn quiet(&mut self) -> Outcome {
        let outcome = self.ok();
        assert_eq!(outcome.stderr, "");
        outcome
    }

    /// splitcc stops with its own error, whose text matches `pattern`, and prints nothing else.
    #[track_caller]
    fn refused(&mut self, pattern: &str) {
        let outcome = self.exits(2);
        assert_matches(&outcome.stderr, &format!("^splitcc: error: .*{pattern}"));
        assert_eq!(outcome.stdout, "");
    }
}

impl Run for Command {
    fn outcome(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            status: output.status,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            raw: output.stdout,
        }
    }

    #[track_caller]
    fn exits(&mut self, code: i32) -> Outcome {
        let outcome = self.outcome();
        let line: Vec<_> = [self.get_program()].into_iter().chain(self.get_args().take(60)).collect();
        assert!(
            outcome.status.code() == Some(code),
            "{line:?}: {}\n{}{}",
            outcome.status,
            outcome.stdout,
            outcome.stderr
        );
        outcome
    }
}

/// In `pattern`, a dot matches a newline too.
#[track_caller]
pub fn assert_matches(text: &str, pattern: &str) {
    assert!(
        regex::Regex::new(&format!("(?s){pattern}")).unwrap().is_match(text),
        "/{pattern}/ is not in:\n{text}"
    );
}

/// A small seeded generator (xorshift), so that a failure can be run again.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 11) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}
