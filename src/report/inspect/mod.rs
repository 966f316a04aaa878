//! `inspect`: the GPU code that built files hold, and whether given GPUs could run it.

mod report;

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::binary::{self, Budget, Contents, wheel};
use super::output::size;
use super::progress::Progress;
use crate::base::console::{self};
use crate::base::os::{self, FileFacts};
use crate::base::text::{count, file_name};
use crate::rewrite::arch::{self, Target};
use crate::rewrite::machine::{self, gpus};
use report::FileReport;

/// A built file's name, and what is in it.
type Found = (String, Result<Contents>);

pub fn run(paths: &[PathBuf], required: &[String], as_json: bool) -> Result<u8> {
    let required = match required {
        [] => Vec::new(),
        lists => required_gpus(&lists.join(",")).context("--require")?,
    };
    let mut progress = Progress::start();
    let mut reports = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        let mut found =
            if path.is_dir() { read_folder(path, &mut progress) } else { read_file(path, &mut progress) };
        progress.clear();
        if found.is_empty() {
            found.push((name.clone(), Err(anyhow!("it holds no object, library or program"))));
        }
        let mut without_code = 0;
        for (file, contents) in found {
            let is_inside = file != name;
            let report = match contents {
                Ok(contents) => FileReport::new(file, &contents, &required),
                Err(error) => {
                    crate::base::console::say(format!("error: {file}: {error:#}"));
                    FileReport::unreadable(file, format!("{error:#}"))
                }
            };
            match (as_json || report.has_error(), is_inside && !report.has_code()) {
                (true, _) => {}
                (false, true) => without_code += 1,
                (false, false) => console::print(&report.to_text(&required))?,
            }
            reports.push(report);
        }
        if without_code > 0 {
            console::print(&format!("{name}: {} with no GPU code\n", count(without_code, "built file")))?;
        }
    }
    if as_json {
        console::print_json(&reports)?;
    }
    Ok(console::status(
        reports.iter().any(FileReport::has_error),
        reports.iter().any(FileReport::has_failures),
    ))
}

fn required_gpus(names: &str) -> Result<Vec<Target>> {
    let mut required = arch::parse_list(names)?;
    ensure!(!required.is_empty(), "the list is empty; name a GPU, or `native`");
    if required.contains(&Target::Native) {
        let local = machine::here(gpus::find);
        ensure!(!local.is_empty(), "`native` needs an AMD GPU, and this machine shows none; name the GPUs");
        required.retain(|gpu| *gpu != Target::Native);
        arch::extend_unique(&mut required, local)?;
    }
    Ok(required)
}

/// Every built file and wheel under a folder, each once however many names it has.
fn read_folder(folder: &Path, progress: &mut Progress) -> Vec<Found> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for entry in ignore::WalkBuilder::new(folder).standard_filters(false).sort_by_file_name(Ord::cmp).build()
    {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(error) => {
                found.push((folder.display().to_string(), Err(anyhow!("{error}"))));
                continue;
            }
        };
        if !path.metadata().map(FileFacts::from).is_ok_and(|file| file.is_regular && seen.insert(file.id)) {
            continue;
        }
        let (name, mut start) = (file_name(path.as_os_str()), Vec::new());
        let is_readable =
            os::open_without_waiting(&path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok();
        if !is_readable || name.ends_with(".whl") || binary::is_built_file(name, &start) {
            found.extend(read_file(&path, progress));
        }
    }
    found
}

/// The file itself or, for a wheel, each built file in it.
fn read_file(path: &Path, progress: &mut Progress) -> Vec<Found> {
    let name = path.display().to_string();
    let mut read = || -> Result<Vec<Found>> {
        let map = os::map(path)?;
        if wheel::starts(&map) {
            return Ok(wheel::read(&map)?
                .into_iter()
                .map(|(member, contents)| (format!("{name}/{member}"), contents))
                .collect());
        }
        let open = |member: &Path, read: &mut dyn FnMut(&[u8]) -> Result<()>| {
            read(&os::map(&path.with_file_name("").join(member))?)
        };
        let mut pages = os::PageReleaser::new(&map);
        let contents = binary::read(&map, &mut Budget::for_file(map.len()), &open, &mut |bytes| {
            let passed = pages.pass(bytes);
            progress.show(|| format!("{name}: {} read", size(passed as u64)));
        });
        Ok(vec![(name.clone(), contents)])
    };
    read().unwrap_or_else(|error| vec![(name.clone(), Err(error))])
}
