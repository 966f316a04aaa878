//! A line of progress on a terminal, once work has taken a second.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

pub struct Progress {
    /// When to draw next. `None` off a terminal.
    due: Option<Instant>,
    is_drawn: bool,
}

impl Progress {
    pub fn start() -> Self {
        Self { due: stderr().is_terminal().then(|| Instant::now() + Duration::from_secs(1)), is_drawn: false }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.due.is_some_and(|due| Instant::now() >= due) {
            let _ = write!(stderr(), "\r\x1b[K{}", text());
            self.due = Some(Instant::now() + Duration::from_millis(100));
            self.is_drawn = true;
        }
    }

    /// Takes the line away, before other output.
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
