//! Turns a plan's items back into words, leaving alone each response file that has no edit in it.

use std::collections::BTreeSet;
use std::ffi::OsString;

use super::draft::Item;
use crate::rewrite::argument::Role;
use crate::rewrite::driver::{Driver, Inputs};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Word(OsString),
    /// Words that must reach the compiler in a new response file.
    File(Vec<OsString>),
}

impl Piece {
    pub fn into_words(self) -> Vec<OsString> {
        match self {
            Self::Word(word) => vec![word],
            Self::File(words) => words,
        }
    }
}

/// Neighbouring words from one place: the command line, or the `@file` at one position on it.
struct Run<'a> {
    file: Option<usize>,
    words: Vec<&'a OsString>,
    /// The driver would treat these words differently on the command line.
    must_hide: bool,
}

/// `typed` is the arguments as given, and `pipes` the positions of `@file` words that were pipes.
///
/// Before: `g++ @kept.rsp @edited.rsp`, where the second holds `-Ib -O2`. After: `g++ @kept.rsp -Ib -O0`.
pub fn apply(items: &[Item], typed: &[OsString], pipes: &[usize], driver: &dyn Driver) -> Vec<Piece> {
    if pipes.is_empty() && items.iter().all(|item| item.edit.is_none()) {
        return typed.iter().cloned().map(Piece::Word).collect();
    }
    let runs = runs(items, driver);
    let changed = changed_files(items, &runs, pipes);
    let kept_file = |run: &Run| run.file.filter(|file| !changed.contains(file));
    let spelled_out = runs.iter().filter(|run| kept_file(run).is_none()).flat_map(|run| &run.words);
    let is_too_long = spelled_out.map(|word| word.len() + 1).sum::<usize>() > driver.longest_inline_command();

    let mut pieces = Vec::new();
    for run in &runs {
        let words = run.words.iter().map(|&word| word.clone());
        match kept_file(run) {
            Some(file) => pieces.push(Piece::Word(typed[file].clone())),
            None if run.file.is_some() && (is_too_long || run.must_hide) => {
                pieces.push(Piece::File(words.collect()))
            }
            None => pieces.extend(words.map(Piece::Word)),
        }
    }
    pieces
}

/// Groups the words that stay by the place that they came from.
fn runs<'a>(items: &'a [Item], driver: &dyn Driver) -> Vec<Run<'a>> {
    let is_single = items.iter().filter(|item| item.arg.role == Role::Input).count() == 1;
    let mut inputs = Inputs { is_single, language_is_stated: false };
    let mut runs: Vec<Run> = Vec::new();
    for Item { arg, .. } in items.iter().filter(|item| item.is_live()) {
        inputs.language_is_stated |= arg.role == Role::Language && arg.value() != b"none";
        for word in &arg.words {
            let must_hide = word.file.is_some() && !driver.reads_inline_alike(arg, word.bytes(), inputs);
            match runs.last_mut().filter(|run| run.file == word.file) {
                Some(run) => {
                    run.words.push(&word.text);
                    run.must_hide |= must_hide;
                }
                None => runs.push(Run { file: word.file, words: vec![&word.text], must_hide }),
            }
        }
    }
    runs
}

/// The response files that cannot be passed on: pipes, those with an edit, and those that have had
/// words put into their middle, and so make more than one run.
fn changed_files(items: &[Item], runs: &[Run], pipes: &[usize]) -> BTreeSet<usize> {
    let edited = items.iter().filter(|item| item.edit.is_some()).flat_map(|item| &item.arg.words);
    let mut seen = BTreeSet::new();
    let interrupted = runs.iter().filter_map(|run| run.file).filter(|file| !seen.insert(*file));
    edited.filter_map(|word| word.file).chain(interrupted).chain(pipes.iter().copied()).collect()
}
