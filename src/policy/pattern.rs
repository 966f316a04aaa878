//! Globs for flags and for source paths. Neither compiles a regular expression.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use glob::{MatchOptions, Pattern};

use crate::text::cite;

/// Matching backtracks at each wildcard, so their number is bounded.
const MAX_WILDCARDS: usize = 16;

fn compile(text: &str) -> Result<Pattern> {
    ensure!(
        text.matches('*').count() <= MAX_WILDCARDS,
        "the pattern {} has more than {MAX_WILDCARDS} `*`; use a simpler one",
        cite(text)
    );
    let braces = text.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    ensure!(
        !braces.is_some_and(|(inside, _)| inside.contains(',')),
        "the pattern {} has `{{a,b}}`, which is not supported; list each choice as its own pattern",
        cite(text)
    );
    Pattern::new(text).map_err(|error| anyhow!("the pattern {} is malformed: {}", cite(text), error.msg))
}

#[derive(Clone, Debug)]
pub struct FlagPattern(Pattern);

impl FlagPattern {
    pub fn new(text: &str) -> Result<Self> {
        ensure!(
            text.starts_with(['-', '*', '?', '[']),
            "the pattern {} can match no flag; start it with `-`",
            cite(text)
        );
        compile(text).map(Self)
    }

    pub fn matches(&self, flag: &std::ffi::OsStr) -> bool {
        self.0.matches(&flag.to_string_lossy())
    }
}

/// `*` stays inside one folder and `**` crosses any number. A folder stands for all that is in it.
#[derive(Clone, Debug)]
pub struct SourcePattern(Pattern);

impl SourcePattern {
    pub fn new(text: &str) -> Result<Self> {
        ensure!(
            !text.contains('\\'),
            "the pattern {} has a backslash; separate folders with `/`",
            cite(text)
        );
        let tidy = normalise(Path::new(text));
        let tidy = tidy.to_string_lossy();
        compile(if tidy.is_empty() { "**" } else { &tidy }).map(Self)
    }

    /// Both paths are absolute.
    pub fn matches(&self, source: &Path, policy_folder: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let pattern = self.0.as_str();
        let path = if pattern.starts_with('/') { normalise(source) } else { relative(source, policy_folder) };
        // A wildcard does not reach outside the policy's folder; only a written `..` does.
        let ups = |path: &Path| path.components().take_while(|part| *part == Component::ParentDir).count();
        ups(&path) == ups(Path::new(pattern))
            && path.ancestors().any(|path| self.0.matches_with(&path.to_string_lossy(), options))
    }
}

/// Resolves `.` and `..` without looking at the disk.
fn normalise(path: &Path) -> PathBuf {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_patterns_are_relative_to_the_policy() {
        for (pattern, source, wanted) in [
            ("hot/*.hip", "/p/hot/x.hip", true),
            ("./hot/*.hip", "/p/build/../hot/x.hip", true),
            ("hot/*.hip", "/p/hot/deep/x.hip", false),
            ("hot/*.hip", "/p/sub/hot/x.hip", false),
            ("hot/**/*.hip", "/p/hot/x.hip", true),
            ("hot/", "/p/hot/deep/x.hip", true),
            ("**/*.hip", "/other/x.hip", false),
            ("../other/*.hip", "/other/x.hip", true),
            ("/other/*.hip", "/other/x.hip", true),
        ] {
            let matches = SourcePattern::new(pattern).unwrap().matches(Path::new(source), Path::new("/p"));
            assert_eq!(matches, wanted, "{pattern} on {source}");
        }
    }
}
