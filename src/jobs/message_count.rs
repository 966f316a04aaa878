//! The line that ends a job's messages, such as `1 warning and 2 errors generated when compiling for host.`

use crate::argument::job::Job;
use crate::text::{count, sentence_list};

#[derive(Default)]
pub struct MessageCount {
    pub warnings: usize,
    pub errors: usize,
    /// All after `generated`.
    ending: String,
}

impl MessageCount {
    /// The messages before the count, and the count if there is one.
    pub fn split_off(messages: &[u8]) -> (&[u8], Option<Self>) {
        let mut start = memchr::memrchr(b'\n', messages.trim_ascii_end()).map_or(0, |end| end + 1);
        // The escape that ends the last message's colour comes after its line break.
        while messages[start..].starts_with(b"\x1b[0m") {
            start += 4;
        }
        match str::from_utf8(&messages[start..]).ok().and_then(Self::read) {
            Some(count) => (&messages[..start], Some(count)),
            None => (messages, None),
        }
    }

    /// Counts messages such as `k.hip:3:5: warning: ...`, as `job` would have.
    pub fn of(messages: &[u8], job: &Job) -> Self {
        let plain = anstream::adapter::strip_bytes(messages).into_vec();
        let plain = String::from_utf8_lossy(&plain);
        let kind = |line: &'_ str| {
            let mut parts = line.split(": ");
            let first = parts.next()?;
            let has_position =
                first.rsplit_once(':').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
            Some(if has_position && !line.starts_with(' ') { parts.next()? } else { first }.to_owned())
        };
        let number = |kinds: &[&str]| {
            plain.lines().filter_map(kind).filter(|kind| kinds.contains(&kind.as_str())).count()
        };
        let side =
            job.value("-target-cpu").filter(|_| job.has("-fcuda-is-device")).unwrap_or("host".as_ref());
        let ending = match job.value("-x").is_some_and(|language| language == "hip") {
            true => format!(" when compiling for {}.\n", side.display()),
            false => ".\n".to_owned(),
        };
        Self { warnings: number(&["warning"]), errors: number(&["error", "fatal error"]), ending }
    }

    pub fn plus(self, other: Option<Self>) -> Self {
        let other = other.unwrap_or_default();
        Self { warnings: self.warnings + other.warnings, errors: self.errors + other.errors, ..self }
    }

    fn read(line: &str) -> Option<Self> {
        let (numbers, ending) = line.split_once(" generated")?;
        let mut count =
            ending.ends_with(".\n").then(|| Self { ending: ending.to_owned(), ..Self::default() })?;
        for part in numbers.split(" and ") {
            match part.split_once(' ')? {
                (number, "warning" | "warnings") => count.warnings = number.parse().ok()?,
                (number, "error" | "errors") => count.errors = number.parse().ok()?,
                _ => return None,
            }
        }
        Some(count)
    }
}

impl std::fmt::Display for MessageCount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts =
            [(self.warnings, "warning"), (self.errors, "error")].into_iter().filter(|part| part.0 > 0);
        write!(
            f,
            "{} generated{}",
            sentence_list(parts.map(|(number, noun)| count(number, noun))),
            self.ending
        )
    }
}
