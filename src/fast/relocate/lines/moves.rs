//! Where lines go, and why they sometimes cannot go there exactly.

use std::collections::HashMap;

use anyhow::{Context, Result};

/// The new number of each line, by the last part of its file's name and its old number.
pub type Moves<'a> = HashMap<(&'a [u8], u64), u64>;

/// Line 0 means "no line", and stays.
pub fn new_line(moves: &Moves, file: Option<&[u8]>, line: u64) -> Result<u64> {
    if line == 0 {
        Ok(0)
    } else {
        file.and_then(|file| moves.get(&(file, line)).copied()).context("no such line")
    }
}

pub const LINES_MEET: &str =
    "the debug info would differ, since two files have code on lines of the same number";

/// Why lines that moved are a miss, where the user can tell it from a fault.
#[derive(Debug)]
pub struct Inexact(pub &'static str);

impl std::fmt::Display for Inexact {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}
