//! The file in which a build's commands tell `run` what they did, with a line of JSON for each thing.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::console::say;
use crate::base::os;
use crate::base::text::count;
use crate::base::variables::Variables;

/// Holds the file's path. Only splitcc sees it, since it comes from the run's folder.
pub const VARIABLE: &str = "SPLITCC_RUN_TALLY";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Line {
    Compile,
    /// `--check` has built a command both ways.
    Checked,
    /// In seconds.
    Saved(f64),
    /// It is given once, with the number of commands that had it.
    Warning(String),
    /// Of the notes that start with the same words up to a comma, only the first is given.
    Note(String),
}

/// Says whether there is a `run` that will read the lines.
pub fn add(lines: impl IntoIterator<Item = Line>, variables: &Variables) -> bool {
    let Some(path) = variables.get(VARIABLE) else { return false };
    let text: String =
        lines.into_iter().filter_map(|line| Some(serde_json::to_string(&line).ok()? + "\n")).collect();
    text.is_empty() || os::append(path.as_ref(), text.as_bytes()).is_ok()
}

pub fn read(path: &Path) -> Vec<Line> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Gives the build's warnings and notes, and then one line about the whole of it.
pub fn report(lines: Vec<Line>, paused: usize, variables: &Variables) {
    let times = |wanted: &Line| lines.iter().filter(|line| *line == wanted).count();
    let mut said: Vec<&str> = Vec::new();
    let mut saved = 0.0;
    for line in &lines {
        match line {
            Line::Saved(seconds) => saved += seconds,
            // A warning ends in its id, as in `[no-arch]`.
            Line::Warning(text) if !said.contains(&text.as_str()) => {
                said.push(text);
                match (text.rsplit_once(" ["), times(line)) {
                    (Some((start, id)), times @ 2..) => say(format!("{start} (in {times} commands) [{id}")),
                    _ => say(text),
                }
            }
            Line::Note(text)
                if !said.iter().any(|other| other.split(',').next() == text.split(',').next()) =>
            {
                said.push(text);
                say(format!("note: {text}"));
            }
            _ => {}
        }
    }
    let mut summary = match times(&Line::Compile) {
        0 => "saw no compile".to_owned(),
        compiles => format!("saw {}", count(compiles, "compile")),
    };
    match times(&Line::Checked) {
        0 if saved >= 0.05 => summary += &format!(", and saved {saved:.1} s"),
        0 => {}
        checked => summary += &format!(", and checked {}", count(checked, "command")),
    }
    match paused {
        0 => {}
        1 => summary += "; 1 compiler stays paused (`splitcc cache --stop` ends it)",
        number => summary += &format!("; {number} compilers stay paused (`splitcc cache --stop` ends them)"),
    }
    say(summary);
    // Under another `run`, these compiles are that one's too.
    add(lines.into_iter().filter(|line| !matches!(line, Line::Warning(_) | Line::Note(_))), variables);
}
