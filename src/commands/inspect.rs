//! `inspect`: the GPU code that built files hold, and whether given GPUs could run it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::output::{self, BAD, BOLD, GOOD, NOTICE, PLAIN, Table, paint, size, some_of};
use crate::arch::{self, AmdTarget, Target};
use crate::binary::{self, Contents, Image, UnitGroup, coverage};
use crate::commands::progress::Progress;
use crate::machine::gpus;
use crate::os;
use crate::text::{count, list};

#[derive(Default, Serialize)]
struct FileReport {
    file: String,
    targets: Vec<String>,
    units: usize,
    code: Vec<TargetReport>,
    notes: Vec<String>,
    /// One for each required GPU that could not run it.
    failures: Vec<Failure>,
    error: Option<String>,
}

#[derive(Serialize)]
struct TargetReport {
    target: String,
    units: usize,
    empty_units: usize,
    bytes: u64,
}

#[derive(Serialize)]
struct Failure {
    gpu: Target,
    message: String,
}

pub fn run(paths: &[PathBuf], required: &[String], as_json: bool) -> Result<u8> {
    let required = match required {
        [] => Vec::new(),
        lists => required_gpus(&lists.join(",")).context("--require")?,
    };
    let mut progress = Progress::start();
    let mut reports = Vec::new();
    for path in paths {
        let file = path.display().to_string();
        let result = read(path, &mut progress);
        progress.clear();
        let report = match result {
            Ok(contents) => describe(file, &contents, &required),
            Err(error) => {
                let message = format!("{error:#}");
                super::report(&error.context(file.clone()));
                FileReport { file, error: Some(message), ..FileReport::default() }
            }
        };
        if !as_json && report.error.is_none() {
            output::print(&to_text(&report, &required))?;
        }
        reports.push(report);
    }
    if as_json {
        output::print_json(&reports)?;
    }
    let any = |test: fn(&FileReport) -> bool| reports.iter().any(test);
    Ok(super::status(any(|report| report.error.is_some()), any(|report| !report.failures.is_empty())))
}

fn required_gpus(names: &str) -> Result<Vec<Target>> {
    let mut required = arch::parse_list(names)?;
    ensure!(!required.is_empty(), "the list is empty; name a GPU, or `native`");
    if required.contains(&Target::Native) {
        let local = super::here(gpus::find);
        ensure!(!local.is_empty(), "`native` needs an AMD GPU, and this machine shows none; name the GPUs");
        required.retain(|gpu| *gpu != Target::Native);
        arch::extend_unique(&mut required, local)?;
    }
    Ok(required)
}

fn read(path: &Path, progress: &mut Progress) -> Result<Contents> {
    /// Pages that were read are given back this often, so that a huge file does not stay resident.
    const RELEASE_EVERY: usize = 32 << 20;
    let map = os::map(path)?;
    let open = |member: &Path, read: &mut dyn FnMut(&[u8]) -> Result<()>| {
        read(&os::map(&path.with_file_name("").join(member))?)
    };
    let mut passed = 0;
    binary::read(&map, &open, &mut |bytes| {
        if (passed + bytes) / RELEASE_EVERY != passed / RELEASE_EVERY {
            os::release_pages(&map);
        }
        passed += bytes;
        progress.show(|| format!("{}: {} read", path.display(), size(passed as u64)));
    })
}

fn describe(file: String, contents: &Contents, required: &[Target]) -> FileReport {
    let total = contents.units();
    let some_units = |group: &UnitGroup| {
        let units =
            if total == 1 { "the one unit".to_owned() } else { format!("{} of {total} units", group.units) };
        if group.members.is_empty() {
            units
        } else {
            format!("{units} ({})", some_of(&group.members, group.units))
        }
    };
    let mut report = FileReport { file, units: total, ..FileReport::default() };
    for (target, &bytes) in &contents.sizes {
        let image = |images: &[Image]| {
            images.iter().find(|image| image.target == *target).map(|image| image.is_empty)
        };
        let lacking = contents.units_where(|images| image(images).is_none());
        let empty = contents.units_where(|images| image(images) == Some(true));
        if lacking.units > 0 {
            report
                .notes
                .push(format!("only some units have {target}; it is missing from {}", some_units(&lacking)));
        }
        if empty.units > 0 {
            report.notes.push(format!(
                "the {target} image is empty in {}, as after a link for a target that the objects were not compiled for; \
                 give the link and the compiles the same targets",
                some_units(&empty)
            ));
        }
        report.targets.push(target.clone());
        report.code.push(TargetReport {
            target: target.clone(),
            units: total - lacking.units,
            empty_units: empty.units,
            bytes,
        });
    }

    let unable = |gpu| contents.units_where(|images| !coverage::runs_on(images, gpu));
    let unmet: Vec<(&Target, UnitGroup)> =
        required.iter().map(|gpu| (gpu, unable(gpu))).filter(|(_, group)| group.units > 0).collect();
    let held = report.code.iter().filter(|code| code.units > code.empty_units).map(|code| &code.target);
    let mut fix: Vec<Target> = held.filter_map(|name| Target::parse(name).ok()).collect();
    // `--arch` gives a SYCL command only SYCL's names.
    let is_sycl = report.targets.iter().all(|name| matches!(Target::parse(name), Ok(Target::Sycl(_))));
    for (gpu, _) in &unmet {
        let wanted = match gpu {
            Target::Amd(AmdTarget { processor: chip, .. }) | Target::Cuda(chip) if is_sycl => {
                Target::sycl_from_chip(chip)
            }
            _ => (*gpu).clone(),
        };
        if !fix.contains(&wanted) {
            fix.push(wanted);
        }
    }
    let fix = list(arch::without_clashes(fix.clone()).unwrap_or(fix)).replace(' ', "");
    let holds = list(report.code.iter().map(|code| match code.empty_units == code.units {
        true => format!("{} (empty)", code.target),
        false => code.target.clone(),
    }));
    for (gpu, group) in unmet {
        let message = format!(
            "{gpu} cannot run {}; the file holds {holds}; rebuild with --arch {fix}",
            some_units(&group)
        );
        report.failures.push(Failure { gpu: gpu.clone(), message });
    }
    report
}

fn to_text(report: &FileReport, required: &[Target]) -> String {
    let name = paint(BOLD, &report.file);
    if report.units == 0 {
        return format!("{name}: no GPU code\n");
    }
    let mut table = Table::with_heading(["target", "units", "size"]);
    for code in &report.code {
        table.row([code.target.clone(), code.units.to_string(), size(code.bytes)].map(|cell| (PLAIN, cell)));
    }
    let mut text = format!("{name}: {} with GPU code\n{}", count(report.units, "unit"), table.render("  "));
    text.extend(report.notes.iter().map(|note| format!("  {} {note}\n", paint(NOTICE, "note:"))));
    text.extend(
        report.failures.iter().map(|failure| format!("  {} {}\n", paint(BAD, "fails:"), failure.message)),
    );
    if report.failures.is_empty() && !required.is_empty() {
        text += &format!("  {} {}\n", paint(GOOD, "runs on:"), list(required));
    }
    text
}
