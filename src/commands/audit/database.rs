//! Reads a compilation database.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use crate::options::Options;
use crate::system::files;
use crate::text;

const FILE_NAME: &str = "compile_commands.json";
const MAX_BYTES: usize = 2 << 30;
/// Where `splitcc.cmake` records its launcher's options, one on each line. CMake leaves launchers out
/// of the database.
const MODULE_OPTIONS: &str = "CMakeFiles/splitcc/options.txt";

#[derive(Deserialize)]
#[serde(expecting = "an entry with `directory`, `file`, and `command` or `arguments`")]
pub struct Entry {
    pub directory: PathBuf,
    pub file: String,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

impl Entry {
    pub fn words(&self) -> Result<Vec<OsString>> {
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
    pub module_options: Options,
}

pub fn read(path: &Path) -> Result<Database> {
    let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
    let name = path.display();
    let file = File::open(&path).with_context(|| {
        format!("{name}: cannot open it (CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)")
    })?;
    let size = file.metadata()?.len();
    let too_large =
        || format!("{name}: a compilation database may be at most {} GiB; split it", MAX_BYTES >> 30);
    ensure!(size <= MAX_BYTES as u64, too_large());
    let bytes =
        files::read_bounded(file, size, MAX_BYTES).with_context(|| format!("{name}: cannot read it"))?;
    ensure!(bytes.len() <= MAX_BYTES, too_large());
    let entries = serde_json::from_str(&text::decode(&bytes)).map_err(|error| {
        anyhow!(
            "{name}:{}: not a compilation database, which is a JSON array of commands: {error}",
            error.line()
        )
    })?;

    let folder = std::path::absolute(&path)?.parent().map(Path::to_owned).unwrap_or_default();
    let recorded = fs::read(folder.join(MODULE_OPTIONS)).unwrap_or_default();
    let words: Vec<OsString> =
        recorded.split(|&byte| byte == b'\n').map(|line| crate::os::os_string(line.to_vec())).collect();
    Ok(Database { folder, entries, module_options: Options::read(&words)?.0, path })
}
