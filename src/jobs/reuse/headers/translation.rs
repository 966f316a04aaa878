//! Turns the messages of the two jobs that make and use a precompiled header into the one job's.
//!
//! The headers were included from a made-up file, and clang has made their names absolute.

use memchr::memmem;

use super::preamble::Preamble;
use super::{MADE_UP_NAME, Names};
use crate::jobs::children::Output;
use crate::jobs::message_count::MessageCount;
use crate::jobs::reuse::messages::position;

/// A message with one of these may come from the precompiled header itself.
const DOUBTFUL: [&str; 11] = [
    "after instantiation",
    "redefinition",
    "precompiled",
    "PCH",
    "AST file",
    "unterminated",
    "could not pop",
    "visibility pop",
    "attribute pop",
    "was already",
    MADE_UP_NAME,
];
const INCLUDED_FROM: &str = "In file included from ";

pub struct Translation<'a> {
    names: &'a Names,
    preamble: &'a Preamble,
    /// All so far, but for the count.
    text: Vec<u8>,
    count: Option<MessageCount>,
    /// The "In file included from" lines of a message that is still to come.
    includers: Vec<Vec<u8>>,
    /// The file of the latest message, which the next one does not say again how it reached.
    last_file: String,
    is_first_of_job: bool,
    /// The old and new number of the made-up file's line that a message is quoting.
    quoted_line: Option<(usize, usize)>,
    /// Only the plain job can tell what the messages are.
    pub is_in_doubt: bool,
}

impl<'a> Translation<'a> {
    pub fn new(names: &'a Names, preamble: &'a Preamble) -> Self {
        let (text, includers, last_file) = Default::default();
        Self {
            names,
            preamble,
            text,
            count: None,
            includers,
            last_file,
            is_first_of_job: false,
            quoted_line: None,
            is_in_doubt: false,
        }
    }

    /// Takes one line, and returns the text that is now ready to be shown.
    pub fn add(&mut self, line: &[u8]) -> &[u8] {
        let start = self.text.len();
        match MessageCount::split_off(line) {
            (escapes, Some(count)) => {
                self.text.extend(escapes);
                self.count = Some(count.plus(self.count.take()));
                self.is_first_of_job = true;
            }
            (_, None) => self.add_text(line),
        }
        if self.is_in_doubt { &[] } else { &self.text[start..] }
    }

    fn add_text(&mut self, line: &[u8]) {
        let plain = String::from_utf8_lossy(&anstream::adapter::strip_bytes(line).into_vec()).into_owned();
        let is_message =
            ["error: ", "warning: ", "note: ", "remark: "].iter().any(|kind| plain.contains(kind));
        let place = position(&plain).filter(|_| is_message || plain.starts_with(INCLUDED_FROM));
        let in_preamble = place.filter(|(file, _)| file.ends_with(MADE_UP_NAME));
        let moved = in_preamble
            .and_then(|(file, old)| Some((file, old, *self.preamble.lines.get(old.checked_sub(1)?)?)));
        let mut line = match (moved, self.quoted_line.filter(|_| place.is_none())) {
            (Some((file, old, new)), _) => {
                replace(line, &format!("{file}:{old}:"), &format!("{}:{new}:", self.names.source))
            }
            (None, Some((old, new))) => replace(line, &format!("{old:5} | "), &format!("{new:5} | ")),
            (None, None) => line.to_vec(),
        };
        for (absolute, spelled) in &self.names.headers {
            line = replace(&line, absolute, spelled);
        }

        if plain.starts_with(INCLUDED_FROM) {
            // clang takes the precompiled header to be included from the source's first line.
            let is_outermost = in_preamble.is_some() || place.is_some_and(|(file, _)| file == "<built-in>");
            let escapes = self.includers.pop_if(|_| is_outermost).map(|line| leading_escapes(&line).to_vec());
            self.includers.push([escapes.unwrap_or_default(), line].concat());
            return;
        }
        let file = String::from_utf8_lossy(&anstream::adapter::strip_bytes(&line).into_vec()).into_owned();
        let file = position(&file).filter(|_| is_message).map(|(file, _)| file.to_owned());
        let is_reached_again =
            std::mem::take(&mut self.is_first_of_job) && file.as_ref() == Some(&self.last_file);
        for includer in std::mem::take(&mut self.includers) {
            self.text.extend(if is_reached_again || in_preamble.is_some() {
                leading_escapes(&includer)
            } else {
                &includer
            });
        }
        if let Some(file) = file {
            (self.last_file, self.quoted_line) = (file, moved.map(|(_, old, new)| (old, new)));
        }
        self.is_in_doubt |=
            is_message && DOUBTFUL.iter().any(|word| memmem::find(&line, word.as_bytes()).is_some());
        self.text.extend(line);
    }

    /// `output` with all the messages, and one count for them.
    pub fn finish(mut self, output: Output) -> Output {
        self.text.extend(self.includers.concat());
        self.text.extend(self.count.map(|count| count.to_string()).unwrap_or_default().bytes());
        Output { stderr: self.text, ..output }
    }
}

fn leading_escapes(line: &[u8]) -> &[u8] {
    &line[..memmem::find(line, INCLUDED_FROM.as_bytes()).unwrap_or(0)]
}

fn replace(text: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (mut result, mut done) = (Vec::new(), 0);
    for start in memmem::find_iter(text, old.as_bytes()) {
        result.extend(text[done..start].iter().chain(new.as_bytes()));
        done = start + old.len();
    }
    [result, text[done..].to_vec()].concat()
}
