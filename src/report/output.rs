//! Styles and tables for people, and JSON for programs. Colour reaches only a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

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

pub fn print(text: &str) -> io::Result<()> {
    anstream::stdout().write_all(text.as_bytes())
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout());
    serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from)?;
    Ok(out.write_all(b"\n").and_then(|()| out.flush())?)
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
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    match units.into_iter().find(|unit| bytes >= unit.0) {
        Some((scale, name)) => format!("{:.1} {name}", bytes as f64 / scale as f64),
        None => format!("{bytes} B"),
    }
}
