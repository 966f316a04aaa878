//! Reads a compilation database.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use crate::launch::Request;
use crate::options::PolicyOptions;
use crate::policy::build::{self, MODULE_FOLDER, MODULE_OPTIONS};
use crate::variables::Variables;
use crate::{os, text};

const FILE_NAME: &str = "compile_commands.json";
const MAX_BYTES: usize = 2 << 30;

#[derive(Deserialize)]
#[serde(expecting = "an entry with `directory`, `file`, and `command` or `arguments`")]
pub struct Entry {
    pub directory: PathBuf,
    pub file: String,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

impl Entry {
    fn words(&self) -> Result<Vec<OsString>> {
        let words = match (&self.arguments, &self.command) {
            (Some(words), _) => words.clone(),
            (None, Some(line)) => {
                shell_words::split(line).map_err(|_| anyhow!("`command` has a quote that is never closed"))?
            }
            (None, None) => Vec::new(),
        };
        ensure!(!words.is_empty(), "the entry needs a `command` or `arguments`");
        ensure!(
            !words[0].contains('\u{a0}'),
            "the command has a no-break space, which separates no words; use a plain space"
        );
        Ok(words.into_iter().map(Into::into).collect())
    }
}

pub struct Database {
    pub path: PathBuf,
    /// Absolute; entries' relative directories start here.
    pub folder: PathBuf,
    pub entries: Vec<Entry>,
    /// They outrank an entry's own.
    options: PolicyOptions,
    variables: Variables,
}

impl Database {
    pub fn read(path: &Path, mut given: PolicyOptions) -> Result<Self> {
        let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let entries = read_entries(&path)?;
        let folder = std::path::absolute(&path)?.parent().map(Path::to_owned).unwrap_or_default();

        // Paths that the user gives start where splitcc runs, and not in each entry's directory.
        let variables = Variables::of_this_process();
        let policy = given
            .policy
            .filter(|path| *path != Path::new(""))
            .or_else(|| Some(variables.get("SPLITCC_POLICY")?.into()));
        given.policy = policy.map(|path| os::working_folder().join(path));
        given.source_dir = given.source_dir.map(|path| os::working_folder().join(path));

        // CMake leaves launchers out of the database, so the module's options come from its own folder.
        if folder.join(MODULE_FOLDER).join(MODULE_OPTIONS).exists() {
            given.cmake_dir = Some(build::encode_folder(&folder));
        }
        Ok(Self { path, folder, entries, options: given, variables })
    }

    /// The entry's command, as splitcc would get it in the build.
    pub fn request(&self, entry: &Entry) -> Result<Request> {
        let folder = self.folder.join(&entry.directory);
        Ok(Request {
            overriding_options: self.options.clone(),
            words: entry.words()?,
            folder: folder.canonicalize().unwrap_or(folder),
            variables: self.variables.clone(),
            ..Request::default()
        })
    }
}

fn read_entries(path: &Path) -> Result<Vec<Entry>> {
    let name = path.display();
    let file = File::open(path).with_context(|| {
        format!("{name}: cannot open it (CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)")
    })?;
    let size = file.metadata()?.len();
    let too_large =
        || format!("{name}: a compilation database may be at most {} GiB; split it", MAX_BYTES >> 30);
    ensure!(size <= MAX_BYTES as u64, too_large());
    let bytes = os::read_bounded(file, MAX_BYTES).with_context(|| format!("{name}: cannot read it"))?;
    ensure!(bytes.len() <= MAX_BYTES, too_large());
    serde_json::from_str(&text::decode(&bytes)).map_err(|error| {
        anyhow!(
            "{name}:{}: not a compilation database, which is a JSON array of commands: {error}",
            error.line()
        )
    })
}
