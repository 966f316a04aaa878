//! Draws the README's picture from the figures of this run.

use std::fmt::Write;

use crate::support::project;

const FILE: &str = "docs/rebuilds.svg";
const GROUPS: usize = 3;
const BARS: [(&str, &str); 3] = [("-O2 -g", "#9aa3ad"), ("ccache", "#6b7580"), ("splitcc --fast", "#1a7f37")];
const WIDTH: f64 = 720.0;
/// Where the bars start, and the length of the longest.
const LEFT: f64 = 130.0;
const LONGEST: f64 = 520.0;

/// For each kind of build: its name, and the seconds for each of [`BARS`].
#[derive(Default)]
pub struct Chart(Vec<(&'static str, [f64; 3])>);

impl Chart {
    pub fn add(&mut self, name: &'static str, seconds: [f64; 3]) {
        self.0.push((name, seconds));
    }

    /// A run that measured only some of the builds leaves the picture as it is.
    pub fn draw(&self) {
        if self.0.len() < GROUPS {
            return;
        }
        let slowest = self.0.iter().flat_map(|(_, seconds)| *seconds).fold(0.0, f64::max);
        let mut body = String::new();
        let mut y = 30;
        let mut add = |element: String| writeln!(body, "{element}").unwrap();
        add(format!(
            r#"<text x="16" y="{y}" font-size="17" font-weight="bold">Rebuild time after a host edit</text>"#
        ));
        for (name, seconds) in &self.0 {
            y += 34;
            add(format!(r#"<text x="16" y="{y}" font-weight="bold">{name}</text>"#));
            for ((label, colour), time) in BARS.iter().zip(seconds) {
                y += 22;
                let (length, top) = (LONGEST * time / slowest, y - 13);
                add(format!(r#"<text x="{}" y="{y}" text-anchor="end">{label}</text>"#, LEFT - 8.0));
                add(format!(
                    r#"<rect x="{LEFT}" y="{top}" width="{length:.1}" height="17" fill="{colour}"/>"#
                ));
                add(format!(r#"<text x="{:.1}" y="{y}">{time:.1} s</text>"#, LEFT + length + 6.0));
            }
        }
        let height = y + 20;
        let picture = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" font-family=\"sans-serif\" \
             font-size=\"14\" fill=\"#1f2328\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
        );
        std::fs::write(project(FILE), picture).unwrap();
        println!("drew {FILE}");
    }
}
