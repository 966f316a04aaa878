//! `lint`: walks source trees and prints findings as compilers do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::conditionals::{self, Generic, Missed, Taken};
use super::output::{BOLD, NOTICE, paint};
use super::progress::Progress;
use crate::base::console::{self, report, say};
use crate::base::os;
use crate::base::text::{self, count, list};
use crate::rewrite::arch::{Target, amd};
use crate::rewrite::launch;
use crate::rewrite::machine::{self};
use crate::rewrite::options::PolicyOptions;

/// What a folder's files must end in to be read. A file that is named is always read.
const ENDINGS: [&str; 21] = [
    "c", "cc", "cpp", "cxx", "c++", "cppm", "h", "hh", "hpp", "hxx", "h++", "hip", "cu", "cuh", "cl", "inc",
    "inl", "ipp", "tpp", "tcc", "in",
];
const MAX_BYTES: usize = 256 << 20;

pub fn run(paths: &[PathBuf], options: &PolicyOptions) -> Result<u8> {
    let policy = machine::here(|site| launch::load_policy(options, site))?;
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
    }

    let (mut has_errors, mut has_findings) = (false, false);
    let mut progress = Progress::start();
    for (index, source) in paths.iter().flat_map(|path| sources(path)).enumerate() {
        progress.show(|| format!("{} read", count(index, "file")));
        match source.and_then(|path| check(&path, &generics).with_context(|| path.display().to_string())) {
            Ok(text) if text.is_empty() => {}
            Ok(text) => {
                progress.clear();
                console::print(&text)?;
                has_findings = true;
            }
            Err(error) => {
                progress.clear();
                report(&error);
                has_errors = true;
            }
        }
    }
    Ok(console::status(has_errors, has_findings))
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
    let findings = conditionals::check(text::decode(&bytes).as_bytes(), generics)?;
    let missed = findings.chunk_by(|left, right| left.line == right.line);
    let chains = missed.map(|missed| (missed[0].line, describe(missed, true), describe(missed, false)));

    // Findings that differ only in their line numbers are shown once.
    let mut folded: BTreeMap<String, (String, Vec<usize>)> = BTreeMap::new();
    for (line, message, kind) in chains {
        folded.entry(kind).or_insert((message, Vec::new())).1.push(line);
    }
    let mut folded: Vec<(String, Vec<usize>)> = folded.into_values().collect();
    folded.sort_by_key(|(_, lines)| lines[0]);
    let show = |(message, lines): &(String, Vec<usize>)| {
        let position = paint(BOLD, format!("{}:{}:", path.display(), lines[0]));
        let others = match &lines[1..] {
            [] => String::new(),
            [one] => format!(" (likewise on line {one})"),
            more => format!(" (likewise on lines {})", list(more)),
        };
        format!(
            "{position} {} {message}, or mark it `// {}`{others}\n",
            paint(NOTICE, "warning:"),
            conditionals::MARK
        )
    };
    Ok(folded.iter().map(show).collect())
}

/// One message for all the generic targets that miss a chain.
fn describe(all: &[Missed], with_lines: bool) -> String {
    let (whole, partial): (Vec<&Missed>, Vec<&Missed>) = all.iter().partition(|missed| missed.covers_family);
    let mut advice = Vec::new();
    if !whole.is_empty() {
        advice.push(format!("add {} to it", list(whole.iter().map(|missed| &missed.generic.own))));
    }
    // Code for some of a family may use instructions that the other members lack.
    for same in partial.chunk_by(|left, right| left.taken == right.taken) {
        let names = list(same.iter().map(|missed| missed.generic.name));
        let number = |line: usize| if with_lines { line } else { 0 };
        advice.push(match same[0].taken {
            Taken::None => format!("it names only part of the family, and {names} takes none of its branches"),
            Taken::Line(line) => format!("it names only part of the family, and {names} takes the branch on line {}", number(line)),
            Taken::PerhapsLine(line) => {
                format!("it names only part of the family, and {names} takes the branch on line {} or a later one", number(line))
            }
        });
    }
    advice.extend((!partial.is_empty()).then(|| "check that this is right for every member".to_owned()));
    format!(
        "this test of {} misses {}, where no chip's macro is defined; {}",
        list(all.iter().flat_map(|missed| &missed.tested)),
        list(all.iter().map(|missed| missed.generic.name)),
        advice.join("; ")
    )
}
