//! The file in which a build's commands tell `run` what they did, with a line of JSON for each thing.

use serde::{Deserialize, Serialize};

use crate::base::os;
use crate::base::variables::Variables;
use crate::rewrite::launch::whole_build::TALLY;

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Line {
    Compile,
    /// In seconds.
    Saved(f64),
    /// It is given once, with the number of commands that had it.
    Warning(String),
    /// Only the first of these is given.
    Once(String),
}

/// Says whether there is a `run` that will read the lines.
pub fn add(lines: impl IntoIterator<Item = Line>, variables: &Variables) -> bool {
    let Some(path) = variables.get(TALLY) else { return false };
    let text: String =
        lines.into_iter().filter_map(|line| Some(serde_json::to_string(&line).ok()? + "\n")).collect();
    text.is_empty() || os::append(path.as_ref(), text.as_bytes()).is_ok()
}

#[derive(Default)]
pub struct Totals {
    pub compiles: usize,
    pub saved: f64,
    /// All that is to be said, in the order in which it came.
    pub messages: Vec<String>,
}

pub fn read(text: &str) -> Totals {
    let (mut totals, mut warnings, mut once) = (Totals::default(), Vec::<(String, usize)>::new(), None);
    for line in text.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        match line {
            Line::Compile => totals.compiles += 1,
            Line::Saved(seconds) => totals.saved += seconds,
            Line::Warning(text) => match warnings.iter_mut().find(|known| known.0 == text) {
                Some(known) => known.1 += 1,
                None => warnings.push((text, 1)),
            },
            Line::Once(text) => once = once.or(Some(text)),
        }
    }
    // A warning ends in its id, as in `[no-arch]`.
    let counted = |(text, count): (String, usize)| match text.rsplit_once(" [") {
        Some((start, id)) if count > 1 => format!("{start} (in {count} commands) [{id}"),
        _ => text,
    };
    Totals { messages: warnings.into_iter().map(counted).chain(once).collect(), ..totals }
}
