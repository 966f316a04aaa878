//! Reads a compilation database.

pub mod command;
mod entries;
mod launchers;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::base::os;
use crate::base::variables::Variables;
use crate::rewrite::launch::Request;
use crate::rewrite::options::PolicyOptions;
use crate::rewrite::policy;
use crate::rewrite::policy::build::{self, MODULE_FOLDER, MODULE_OPTIONS};

use launchers::BuildFiles;

const FILE_NAME: &str = "compile_commands.json";
const MAX_WORDS: usize = 1 << 20;

#[derive(Clone, Deserialize)]
#[serde(expecting = "an entry with `directory`, `file`, and `command` or `arguments`")]
pub struct Entry {
    pub directory: PathBuf,
    pub file: String,
    output: Option<String>,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

impl Entry {
    /// CMake hands its commands to a shell, with any quotes that the user put in the flags.
    fn words(&self, is_cmakes: bool) -> Result<Vec<String>> {
        let words = match (&self.arguments, &self.command) {
            (Some(words), _) => words.clone(),
            (None, Some(line)) => match is_cmakes.then(|| shell_words::split(line)) {
                Some(Ok(words)) => words,
                _ => command::split(line)?,
            },
            (None, None) => Vec::new(),
        };
        ensure!(!words.is_empty(), "the entry needs a `command` or `arguments`");
        ensure!(words.len() <= MAX_WORDS, "a command may have at most {MAX_WORDS} words; shorten it");
        ensure!(
            !words[0].contains('\u{a0}'),
            "the command has a no-break space, which separates no words; use a plain space"
        );
        Ok(words)
    }
}

pub struct Database {
    pub path: PathBuf,
    /// Absolute; entries' relative directories start here.
    pub folder: PathBuf,
    /// They outrank an entry's own.
    options: PolicyOptions,
    variables: Variables,
    build_files: Option<BuildFiles>,
    has_module: bool,
}

impl Database {
    pub fn read(path: &Path, mut given: PolicyOptions) -> Result<Self> {
        let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let folder = std::path::absolute(&path)?.parent().map(Path::to_owned).unwrap_or_default();

        // Paths that the user gives start where splitcc runs, and not in each entry's directory.
        let variables = Variables::of_this_process();
        let policy = given
            .policy
            .filter(|path| *path != Path::new(""))
            .or_else(|| Some(variables.get("SPLITCC_POLICY")?.into()));
        given.policy = policy.map(|path| os::working_folder().join(path));
        given.source_dir = given.source_dir.map(|path| os::working_folder().join(path));

        let has_module = folder.join(MODULE_FOLDER).join(MODULE_OPTIONS).exists();
        Ok(Self {
            has_module,
            build_files: BuildFiles::read(&folder),
            path,
            folder,
            options: given,
            variables,
        })
    }

    pub fn for_each_entry(&self, take: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        entries::read(&self.path, take)
    }

    pub fn source(&self, entry: &Entry) -> PathBuf {
        self.folder.join(&entry.directory).join(&entry.file)
    }

    /// The entries for a source or an object: by its path from here, or else by the end of its path.
    pub fn entries_for(&self, file: &Path) -> Result<Vec<Entry>> {
        let paths = |entry: &Entry| {
            let object =
                || Some(entry.words(false).ok()?.windows(2).rfind(|pair| pair[0] == "-o")?[1].clone());
            let object = entry
                .output
                .clone()
                .or_else(object)
                .map(|name| self.folder.join(&entry.directory).join(name));
            [self.source(entry)].into_iter().chain(object)
        };
        let mut namesakes = Vec::new();
        self.for_each_entry(|entry| {
            let is_namesake = paths(&entry).any(|path| path.file_name() == file.file_name());
            namesakes.extend(is_namesake.then_some(entry));
            Ok(())
        })?;
        let matching = |test: &dyn Fn(&Path) -> bool| -> Vec<Entry> {
            let is_meant =
                |entry: &&Entry| paths(entry).any(|path| path.file_name() == file.file_name() && test(&path));
            namesakes.iter().filter(is_meant).cloned().collect()
        };
        let real = |path: &Path| {
            path.canonicalize().unwrap_or_else(|_| policy::normalise(&os::working_folder().join(path)))
        };
        let mut found = matching(&|path| real(path) == real(file));
        if found.is_empty() && !file.exists() {
            found = matching(&|path| path.ends_with(file));
        }
        let (name, database) = (file.display(), self.path.display());
        let first = found.first().with_context(|| {
            format!("{database}: no entry is for {name}; a header, or a file of a unity build, has none of its own")
        })?;
        match found.iter().find(|entry| self.source(entry) != self.source(first)) {
            Some(other) => {
                bail!("{database}: {name} may be {} or {}; give more of its path", first.file, other.file)
            }
            None => Ok(found),
        }
    }

    /// The entry's command, as splitcc would get it in the build.
    pub fn request(&self, entry: &Entry) -> Result<Request> {
        let folder = self.folder.join(&entry.directory);
        let words = entry.words(self.build_files.is_some())?;
        let launcher = self.build_files.as_ref().and_then(|files| files.launcher(&folder, &words));
        let mut options = self.options.clone();
        // Where the build files do not say, the module's own folder shows what it would pass.
        if launcher.is_none() && self.has_module {
            options.cmake_dir = Some(build::encode_folder(&self.folder));
        }
        Ok(Request {
            overriding_options: options,
            words: launcher.into_iter().flatten().chain(words).map(Into::into).collect(),
            folder: folder.canonicalize().unwrap_or(folder),
            variables: self.variables.clone(),
            ..Request::default()
        })
    }
}
