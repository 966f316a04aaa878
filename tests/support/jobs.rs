//! Reads a driver's `-###` output. It shares no code with splitcc's own reader, which it has to judge.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    pub is_device: bool,
    /// The level and debug info, as in "O2 lines".
    pub settings: String,
    pub target: String,
    pub words: Vec<String>,
}

/// Each front-end job.
pub fn read(listing: &str) -> Vec<Job> {
    listing.lines().filter(|line| line.contains("\"-cc1\"")).map(job).collect()
}

fn job(line: &str) -> Job {
    let words = shell_words::split(line).unwrap();
    let after = |flag: &'static str| {
        words.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].as_str())
    };
    let flags = words
        .windows(2)
        .filter(|pair| !["-o", "-MT", "-I"].contains(&pair[0].as_str()))
        .map(|pair| pair[1].as_str());
    let level = flags
        .rev()
        .find(|word| word.starts_with("-O") && !word.contains('.'))
        .map_or("O0", |word| &word[1..]);
    let debug = match words.iter().rev().find_map(|word| word.strip_prefix("-debug-info-kind=")) {
        None => "none",
        Some("line-tables-only" | "line-directives-only") => "lines",
        Some(_) => "full",
    };
    let triple = after("-triple").next().unwrap();
    let is_device = !triple.starts_with("x86_64");
    let mut target = after("-target-cpu").next().unwrap_or(triple.split('-').next().unwrap()).to_owned();
    // LLVM 24 writes gfx1100 as amdgpu11.00, and a mode as a flag of its own.
    if let Some(version) = target.strip_prefix("amdgpu") {
        target = format!("gfx{}", version.replace('.', "").replace('s', "-strict"));
    }
    for mode in ["sramecc", "xnack"] {
        for (flag, sign) in [(format!("-m{mode}"), '+'), (format!("-mno-{mode}"), '-')] {
            target += &if words.contains(&flag) { format!(":{mode}{sign}") } else { String::new() };
        }
        if let Some(feature) = after("-target-feature").find(|feature| &feature[1..] == mode) {
            target += &format!(":{mode}{}", &feature[..1]);
        }
    }
    let lacks_frame = !is_device && level == "O0" && !words.iter().any(|word| word == "-mframe-pointer=all");
    let settings = format!("{level} {debug}{}", if lacks_frame { " (no frame pointer)" } else { "" });
    Job { is_device, settings, target, words }
}

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    items.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// One side's settings, joined by " | " where its jobs differ, or "none".
pub fn settings(jobs: &[Job], is_device: bool) -> String {
    let all = distinct(jobs.iter().filter(|job| job.is_device == is_device).map(|job| job.settings.clone()));
    if all.is_empty() { "none".to_owned() } else { all.join(" | ") }
}

pub fn targets(jobs: &[Job]) -> Vec<String> {
    distinct(jobs.iter().filter(|job| job.is_device).map(|job| job.target.clone()))
}
