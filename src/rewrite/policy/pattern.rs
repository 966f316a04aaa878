//! Globs for flags and for source paths.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use globset::{Glob, GlobBuilder, GlobSet};

use crate::base::text::cite;

/// With `is_path`, `*` stays inside one folder.
fn glob(text: &str, is_path: bool) -> Result<Glob> {
    // Braces hold choices only around a comma, as in a shell. `-DA={}` means itself.
    let has_choices = text.split('{').skip(1).any(|rest| rest.contains('}')) && text.contains(',');
    let pattern = if has_choices { text.to_owned() } else { text.replace('{', "[{]").replace('}', "[}]") };
    let built = GlobBuilder::new(&pattern)
        .literal_separator(is_path)
        .backslash_escape(false)
        .empty_alternates(true)
        .build();
    built.map_err(|error| anyhow!("the pattern {} is malformed: {}", cite(text), error.kind()))
}

fn set(globs: impl IntoIterator<Item = Glob>) -> Result<GlobSet> {
    GlobSet::new(globs).map_err(|_| anyhow!("these patterns are too complex; use fewer or simpler ones"))
}

#[derive(Clone, Debug)]
pub struct FlagPatterns(GlobSet);

impl FlagPatterns {
    pub fn new(patterns: &[&str]) -> Result<Self> {
        let read = |text: &&str| {
            let can_match = text.starts_with(['-', '*', '?', '[', '{']);
            ensure!(can_match, "the pattern {} can match no flag; start it with `-`", cite(text));
            glob(text, false)
        };
        set(patterns.iter().map(read).collect::<Result<Vec<_>>>()?).map(Self)
    }

    pub fn matches(&self, flag: &OsStr) -> bool {
        self.0.is_match(flag)
    }
}

/// `*` stays inside one folder and `**` crosses any number. A folder stands for all that is in it.
#[derive(Debug)]
pub struct SourcePatterns(Vec<(Start, GlobSet)>);

/// Where a pattern starts. A wildcard does not reach outside the policy's folder; only a written `..` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    Root,
    FoldersAbovePolicy(usize),
}

fn start(path: &Path) -> Start {
    match path.is_absolute() {
        true => Start::Root,
        false => Start::FoldersAbovePolicy(
            path.components().take_while(|part| *part == Component::ParentDir).count(),
        ),
    }
}

impl SourcePatterns {
    pub fn new(patterns: &[&str]) -> Result<Self> {
        let read = |text: &&str| {
            ensure!(
                !text.contains('\\'),
                "the pattern {} has a backslash; separate folders with `/`",
                cite(text)
            );
            let tidy = normalise(Path::new(text));
            let pattern = tidy.to_str().filter(|tidy| !tidy.is_empty()).unwrap_or("**");
            Ok((start(&tidy), set([glob(pattern, true)?])?))
        };
        patterns.iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// Both paths are absolute.
    pub fn matches(&self, source: &Path, policy_folder: &Path) -> bool {
        [relative(source, policy_folder), normalise(source)].iter().any(|path| {
            let mut globs = self.0.iter().filter(|(own_start, _)| *own_start == start(path));
            globs.any(|(_, glob)| path.ancestors().any(|path| glob.is_match(path)))
        })
    }
}

/// Resolves `.` and `..` without looking at the disk.
pub fn normalise(path: &Path) -> PathBuf {
    let mut parts: Vec<Component> = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.iter().collect()
}

/// The way from the folder `from` to `path`. Both are absolute.
pub fn relative(path: &Path, from: &Path) -> PathBuf {
    let (path, from) = (normalise(path), normalise(from));
    let shared = path.components().zip(from.components()).take_while(|(left, right)| left == right).count();
    let ups = from.components().skip(shared).map(|_| Component::ParentDir);
    ups.chain(path.components().skip(shared)).collect()
}
