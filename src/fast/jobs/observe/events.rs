//! What a job has logged, and whether each question that it asked would get the same answer now.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::protocol::event::{CHANGING, LIST, LOOK, LOOK_AT_LINK, READ, VARIABLE, WRITE};
use super::protocol::{self, Answer, EVENT_WORDS, FOLDER, PIECE};
use crate::base::os::{self, os_string};
use crate::fast::jobs::children::Children;
use crate::fast::jobs::scratch;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub kind: u64,
    pub number: u64,
    pub nanoseconds: u64,
    pub answer: Answer,
    pub name: OsString,
}

/// The events in a log, up to the first that is cut short.
pub fn decode(mut log: &[u8]) -> impl Iterator<Item = Event> {
    std::iter::from_fn(move || {
        let words = log.split_off(..EVENT_WORDS * 8)?.as_chunks().0;
        let [kind, number, nanoseconds, answer @ .., length]: [u64; EVENT_WORDS] =
            std::array::from_fn(|index| u64::from_le_bytes(words[index]));
        let name = os_string(log.split_off(..usize::try_from(length).ok()?)?.to_vec());
        Some(Event { kind, number, nanoseconds, answer, name })
    })
}

pub fn encode(events: &[Event]) -> Vec<u8> {
    let mut log = Vec::new();
    for Event { kind, number, nanoseconds, answer, name } in events {
        let words = [*kind, *number, *nanoseconds].into_iter().chain(*answer).chain([name.len() as u64]);
        log.extend(words.flat_map(u64::to_le_bytes).chain(name.as_encoded_bytes().iter().copied()));
    }
    log
}

impl Event {
    /// As a job would log its reading of a file that has these `facts` and `contents`.
    pub fn reading(path: &Path, facts: &Metadata, contents: &[u8]) -> Self {
        let mut answer = answer(READ, facts);
        answer[5] = contents.chunks(PIECE).fold(0, protocol::digest);
        Self { kind: READ, answer, name: path.into(), ..Self::default() }
    }

    pub fn path(&self) -> &Path {
        self.name.as_ref()
    }

    pub fn seconds(&self) -> f64 {
        self.nanoseconds as f64 / 1e9
    }

    pub fn is_about_a_file(&self) -> bool {
        matches!(self.kind, LOOK | LOOK_AT_LINK | READ | LIST | CHANGING)
    }

    pub fn is_temporary(&self) -> bool {
        self.path().starts_with(FOLDER)
    }

    /// The device and inode of the file that it found.
    pub fn file(&self) -> Option<[u64; 2]> {
        (self.answer[0] != 0).then_some([self.answer[4], self.answer[1]])
    }

    /// Whether it names one of the build's open files, which a resumed job does not have.
    pub fn names_a_descriptor(&self) -> bool {
        let is_below = |start: &&str| self.name.as_encoded_bytes().starts_with(start.as_bytes());
        ["/proc/self/fd/", "/dev/fd/", "/dev/std"].iter().any(is_below) && !self.is_temporary()
    }

    pub(super) fn can_matter(&self, scratch: &Path) -> bool {
        let is_the_machines = ["/proc", "/sys", "/dev/urandom", "/dev/null", "/dev/tty"]
            .iter()
            .any(|start| self.path().starts_with(start));
        let is_left_out = scratch::is_temporary(self.path(), scratch)
            || (is_the_machines && !self.is_temporary() && !self.names_a_descriptor());
        !((self.is_about_a_file() || self.kind == WRITE) && is_left_out)
    }

    /// `folder` holds the temporary files now. Those are new in each run, so only their contents count.
    fn change(&self, folder: &Path, children: &Children) -> Option<String> {
        let name = self.name.display();
        if self.kind == VARIABLE {
            let now = children
                .variable(&self.name)
                .map_or(0, |value| protocol::digest(0, value.as_encoded_bytes()));
            return (now != self.answer[5]).then(|| format!("the variable {name} changed"));
        }
        let path =
            self.path().strip_prefix(FOLDER).map_or(PathBuf::from(&self.name), |rest| folder.join(rest));
        let now = match self.kind {
            CHANGING => return Some(format!("{name} changed while it was being read")),
            READ => os::read_with_facts(&path)
                .map(|(facts, contents)| Self::reading(&path, &facts, &contents).answer),
            LOOK | LIST => path.metadata().map(|facts| answer(self.kind, &facts)),
            LOOK_AT_LINK => path.symlink_metadata().map(|facts| answer(self.kind, &facts)),
            _ => return None,
        };
        let (now, then) = (now.unwrap_or_default(), self.answer);
        match (then[0], now[0]) {
            _ if self.is_temporary() && (now[0], now[5]) == (then[0], then[5]) => None,
            _ if self.is_temporary() => {
                Some("a header that the device pass writes for the host changed".to_owned())
            }
            _ if now == then => None,
            (0, _) => Some(format!("{name} now exists")),
            (_, 0) => Some(format!("{name} is gone")),
            _ => Some(format!("{name} changed")),
        }
    }
}

fn answer(kind: u64, facts: &Metadata) -> Answer {
    let os::Status { mode, device, inode, size, modified, changed } = os::Status::of(facts);
    protocol::answer(kind, mode, (device, inode), size, [modified, changed])
}

/// The first question that would get another answer now: its place among the events, and what has changed.
pub fn first_change<'a>(
    events: impl IntoIterator<Item = &'a Event>,
    folder: &Path,
    children: &Children,
) -> Option<(usize, String)> {
    let mut asked = HashSet::new();
    let mut new = events
        .into_iter()
        .enumerate()
        .filter(|(_, event)| asked.insert((event.kind, &event.name, event.answer)));
    new.find_map(|(index, event)| Some((index, event.change(folder, children)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_shows_even_if_the_files_size_and_times_hide_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("h.h");
        std::fs::write(&path, "int two;").unwrap();
        let change_since = |text: &str| {
            let event = Event::reading(&path, &path.metadata().unwrap(), text.as_bytes());
            first_change([&event], folder.path(), &Children::default()).map(|change| change.1)
        };
        assert_eq!(change_since("int two;"), None);
        assert_eq!(change_since("int one;"), Some(format!("{} changed", path.display())));
    }
}
