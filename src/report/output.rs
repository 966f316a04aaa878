//! Styles and tables for people. Colour reaches only a terminal.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::base::text::list;
use crate::rewrite::arch::Target;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Left-aligned columns. A row's last cell may be of any width.
#[derive(Default)]
pub struct Table(Vec<Vec<(Style, String)>>);

impl Table {
    pub fn with_heading<const N: usize>(heading: [&str; N]) -> Self {
        Self(vec![heading.iter().map(|title| (BOLD, (*title).to_owned())).collect()])
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = (Style, String)>) {
        self.0.push(cells.into_iter().collect());
    }

    pub fn render(&self, indent: &str) -> String {
        /// A longer cell pushes its own row along, and leaves the others alone.
        const WIDEST: usize = 56;
        let mut widths = Vec::new();
        for row in &self.0 {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, (_, text)) in widths.iter_mut().zip(row).take(row.len().saturating_sub(1)) {
                *width =
                    Some(text.chars().count()).filter(|&length| length <= WIDEST).unwrap_or(0).max(*width);
            }
        }
        let mut text = String::new();
        for row in &self.0 {
            let mut line = indent.to_owned();
            for ((style, cell), width) in row.iter().zip(&widths) {
                if !cell.is_empty() {
                    line += &paint(*style, cell);
                }
                line += &" ".repeat(width.saturating_sub(cell.chars().count()) + 2);
            }
            text += line.trim_end();
            text.push('\n');
        }
        text
    }
}

/// The first few names, and how many of `total` that leaves.
pub fn some_of<T: Display>(names: impl IntoIterator<Item = T>, total: usize) -> String {
    let shown: Vec<T> = names.into_iter().take(3).collect();
    match total - shown.len() {
        0 => list(shown),
        more => format!("{} and {more} more", list(shown)),
    }
}

pub fn target_list(targets: &[Target]) -> String {
    if targets.is_empty() { "none named".to_owned() } else { list(targets) }
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
