//! What a job has logged, and whether each question that it asked would get the same answer now.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};

use super::protocol::{self, Answer, EventHeader, EventKind, FOLDER, Message, PIECE};
use crate::base::os::{self, os_string};
use crate::base::text::is_among;
use crate::fast::jobs::children::Children;
use crate::fast::jobs::scratch;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub kind: EventKind,
    pub number: u64,
    pub nanoseconds: u64,
    pub answer: Answer,
    pub name: OsString,
}

/// The events in a log, up to the first that is cut short.
pub fn decode(mut log: &[u8]) -> impl Iterator<Item = Event> {
    std::iter::from_fn(move || {
        let header = EventHeader::from_start_of(log.split_off(..size_of::<EventHeader>())?)?;
        let EventHeader { kind, number, nanoseconds, answer, name_length } = header;
        let name = os_string(log.split_off(..name_length)?.to_vec());
        Some(Event { kind: EventKind::from_code(kind)?, number, nanoseconds, answer, name })
    })
}

pub fn encode(events: &[Event]) -> Vec<u8> {
    let mut log = Vec::new();
    for &Event { kind, number, nanoseconds, answer, ref name } in events {
        let header = EventHeader { kind: kind as u64, number, nanoseconds, answer, name_length: name.len() };
        log.extend(header.as_bytes());
        log.extend(name.as_encoded_bytes());
    }
    log
}

impl Event {
    /// As a job would log its reading of a file that has this `status` and these `contents`.
    pub fn reading(path: &Path, status: &Metadata, contents: &[u8]) -> Self {
        let contents = contents.chunks(PIECE).fold(0, protocol::digest);
        let answer = Answer { contents, ..answer(EventKind::Read, status) };
        Self { kind: EventKind::Read, answer, name: path.into(), ..Self::default() }
    }

    pub fn path(&self) -> &Path {
        self.name.as_ref()
    }

    pub fn seconds(&self) -> f64 {
        self.nanoseconds as f64 / 1e9
    }

    pub fn is_about_a_file(&self) -> bool {
        use EventKind::*;
        matches!(self.kind, Stat | Lstat | Read | ListFolder | Changing)
    }

    pub fn is_temporary(&self) -> bool {
        self.path().starts_with(FOLDER)
    }

    /// Whether it is the reading of a file that outlasts the run.
    pub fn reads_a_lasting_file(&self) -> bool {
        self.kind == EventKind::Read && !self.is_temporary()
    }

    /// The device and inode of the file that it found.
    pub fn file(&self) -> Option<(u64, u64)> {
        self.answer.exists().then_some((self.answer.device, self.answer.inode))
    }

    /// The `cwd` in `/proc/self/cwd/a.h`, and so on.
    fn process_entry(&self) -> Option<Component<'_>> {
        let mut parts = self.path().strip_prefix("/proc").ok()?.components();
        // The folder of descriptors itself is only the machine's.
        parts.nth(1).filter(|entry| entry.as_os_str() != "fd" || parts.next().is_some())
    }

    /// Whether it names one of the build's open files, which a resumed job does not have.
    pub fn names_a_descriptor(&self) -> bool {
        let is_in_proc = self.process_entry().is_some_and(|entry| entry.as_os_str() == "fd");
        (is_in_proc || is_among(&self.name, "/dev/fd/* /dev/std*")) && !self.is_temporary()
    }

    /// False for what concerns only the machine, or this run's temporary files.
    pub fn can_matter(&self, scratch: &Path) -> bool {
        const THE_MACHINES: [&str; 5] = ["/proc", "/sys", "/dev/urandom", "/dev/null", "/dev/tty"];
        let leads_to_files = self.process_entry().is_some_and(|entry| is_among(entry, "cwd root fd"));
        let is_the_machines =
            THE_MACHINES.iter().any(|start| self.path().starts_with(start)) && !leads_to_files;
        let has_path = self.is_about_a_file() || self.kind == EventKind::Write;
        !(has_path && (is_the_machines || scratch::is_temporary(self.path(), scratch)))
    }

    /// `folder` holds the temporary files now. Those are new in each run, so only their contents count.
    fn change(&self, folder: &Path, children: &Children) -> Option<String> {
        let name = self.name.display();
        let path =
            self.path().strip_prefix(FOLDER).map_or(PathBuf::from(&self.name), |rest| folder.join(rest));
        let now = match self.kind {
            EventKind::Variable => {
                let value = children.variable(&self.name);
                let now = value.map_or(0, |value| protocol::digest(0, value.as_encoded_bytes()));
                return (now != self.answer.contents).then(|| format!("the variable {name} changed"));
            }
            EventKind::Changing => return Some(format!("{name} changed while it was being read")),
            EventKind::Read => os::read_with_facts(&path)
                .map(|(status, contents)| Self::reading(&path, &status, &contents).answer),
            EventKind::Stat | EventKind::ListFolder => {
                path.metadata().map(|status| answer(self.kind, &status))
            }
            EventKind::Lstat => path.symlink_metadata().map(|status| answer(self.kind, &status)),
            _ => return None,
        };
        let now = now.unwrap_or_default();
        let then = self.answer;
        if self.is_temporary() {
            let is_same = now.file_type == then.file_type && now.contents == then.contents;
            return (!is_same)
                .then(|| "a header that the device pass writes for the host changed".to_owned());
        }
        match (then.exists(), now.exists()) {
            _ if now == then => None,
            (false, _) => Some(format!("{name} now exists")),
            (_, false) => Some(format!("{name} is gone")),
            _ => Some(format!("{name} changed")),
        }
    }
}

fn answer(kind: EventKind, status: &Metadata) -> Answer {
    let os::Status { mode, device, inode, size, modified, changed } = os::Status::of(status);
    Answer::new(kind, mode, (device, inode), size, [modified, changed])
}

/// The first question that would get another answer now: its place among the events, and what has changed.
pub fn first_change<'a>(
    events: impl IntoIterator<Item = &'a Event>,
    folder: &Path,
    children: &Children,
) -> Option<(usize, String)> {
    let mut asked = HashSet::new();
    let numbered = events.into_iter().enumerate();
    let mut new = numbered.filter(|(_, event)| asked.insert((event.kind, &event.name, event.answer)));
    new.find_map(|(index, event)| Some((index, event.change(folder, children)?)))
}
