//! Turns a plan's steps back into words, leaving alone each response file that has no edit in it.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::{Action, Step};
use crate::argument::Role;
use crate::driver::{Driver, Inputs};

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
pub fn apply(steps: &[Step], typed: &[OsString], pipes: &[usize], driver: &dyn Driver) -> Vec<Piece> {
    if pipes.is_empty() && steps.iter().all(|step| step.edit.is_none()) {
        return typed.iter().cloned().map(Piece::Word).collect();
    }
    let mut is_edited: BTreeMap<usize, bool> = pipes.iter().map(|&file| (file, true)).collect();
    let is_single = steps.iter().filter(|step| step.arg.role == Role::Input).count() == 1;
    let mut inputs = Inputs { is_single, language_is_stated: false };
    let mut runs: Vec<Run> = Vec::new();
    for step in steps {
        inputs.language_is_stated |= step.arg.role == Role::Language && step.arg.value() != b"none";
        for word in &step.arg.words {
            if let (Some(file), Some(_)) = (word.file, step.action()) {
                is_edited.insert(file, true);
            }
            if step.action() == Some(Action::Remove) {
                continue;
            }
            if runs.last().is_none_or(|run| run.file != word.file) {
                // A file that comes back has had words put into its middle.
                if let Some(file) = word.file {
                    is_edited.entry(file).and_modify(|edited| *edited = true).or_insert(false);
                }
                runs.push(Run { file: word.file, words: Vec::new(), must_hide: false });
            }
            if let Some(run) = runs.last_mut() {
                run.words.push(&word.text);
                run.must_hide |=
                    word.file.is_some() && !driver.reads_inline_alike(&step.arg, word.bytes(), inputs);
            }
        }
    }

    let kept_file = |run: &Run| run.file.filter(|file| !is_edited[file]);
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
