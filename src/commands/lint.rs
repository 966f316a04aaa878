//! `lint`: walks source trees and prints findings as compilers do.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::output::{self, BOLD, NOTICE, paint};
use super::{OK, report, say};
use crate::arch::{Target, amd};
use crate::commands::progress::Progress;
use crate::lint::{self, Finding, Generic};
use crate::options::PolicyOptions;
use crate::text::{self, count, list};
use crate::{launch, os};

/// What a folder's files must end in to be read. A file that is named is always read.
const ENDINGS: [&str; 21] = [
    "c", "cc", "cpp", "cxx", "c++", "cppm", "h", "hh", "hpp", "hxx", "h++", "hip", "cu", "cuh", "cl", "inc",
    "inl", "ipp", "tpp", "tcc", "in",
];
const MAX_BYTES: usize = 256 << 20;

pub fn run(paths: &[PathBuf], options: &PolicyOptions) -> Result<u8> {
    let policy = super::here(|site| launch::load_policy(options, site))?;
    let named: Vec<String> =
        policy.arch.targets.value.iter().filter_map(Target::amd).map(|target| target.processor).collect();
    let is_wanted =
        |generic: &&str| policy.arch.targets.value.is_empty() || named.iter().any(|name| name == generic);
    let generics: Vec<Generic> = amd::generics().into_iter().filter(is_wanted).map(Generic::new).collect();
    if let Some(unknown) =
        named.iter().find(|name| name.ends_with("-generic") && amd::members(name).next().is_none())
    {
        anyhow::bail!(
            "{}: splitcc does not know the members of {unknown}; choose from: {}",
            policy.arch.targets.origin,
            list(amd::generics())
        );
    }
    if generics.is_empty() {
        say(format!(
            "nothing to lint: {} names no generic target; name one with --arch",
            policy.arch.targets.origin
        ));
        return Ok(OK);
    }

    let (mut has_errors, mut has_findings) = (false, false);
    let mut progress = Progress::start();
    for (index, source) in paths.iter().flat_map(|path| sources(path)).enumerate() {
        progress.show(|| format!("{} read", count(index, "file")));
        match source.and_then(|path| check(&path, &generics).with_context(|| path.display().to_string())) {
            Ok(text) if text.is_empty() => {}
            Ok(text) => {
                progress.clear();
                output::print(&text)?;
                has_findings = true;
            }
            Err(error) => {
                progress.clear();
                report(&error);
                has_errors = true;
            }
        }
    }
    Ok(super::status(has_errors, has_findings))
}

fn sources(root: &Path) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    let is_source = |entry: &ignore::DirEntry| {
        let has_ending = || {
            entry
                .path()
                .extension()
                .is_some_and(|end| ENDINGS.iter().any(|known| end.eq_ignore_ascii_case(known)))
        };
        if entry.depth() == 0 { !entry.path().is_dir() } else { has_ending() && entry.path().is_file() }
    };
    let walk = ignore::WalkBuilder::new(root).require_git(false).sort_by_file_name(Ord::cmp).build();
    walk.filter_map(move |entry| match entry {
        Ok(entry) => is_source(&entry).then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(anyhow::anyhow!("{error}"))),
    })
}

fn check(path: &Path, generics: &[Generic]) -> Result<String> {
    let bytes = os::map(path)?;
    ensure!(
        bytes.len() <= MAX_BYTES,
        "a source file may be at most {} MiB; list it in .gitignore or .ignore",
        MAX_BYTES >> 20
    );
    let line = |Finding { line, generic, tested }: &Finding| {
        format!(
            "{} {} this test of {} misses {}, which defines no chip's macro; add {} to it, or mark it `// {}`\n",
            paint(BOLD, format!("{}:{line}:", path.display())),
            paint(NOTICE, "warning:"),
            list(tested),
            generic.name,
            generic.own,
            lint::MARK,
        )
    };
    Ok(lint::check(text::decode(&bytes).as_bytes(), generics)?.iter().map(line).collect())
}
