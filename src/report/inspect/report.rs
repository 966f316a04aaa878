//! What `inspect` says about one built file.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::settings::DebugInfo;
use crate::base::text::{count, list};
use crate::report::binary::{Contents, Image, State, UnitGroup, coverage};
use crate::report::output::{BAD, BOLD, GOOD, NOTICE, PLAIN, Table, paint, size, some_of};
use crate::rewrite::arch::{self, AmdTarget, Target};

/// One element of the JSON report. Its keys are stable.
#[derive(Default, Serialize)]
pub struct FileReport {
    file: String,
    targets: Vec<String>,
    units: usize,
    code: Vec<TargetReport>,
    debug_info: Vec<DebugReport>,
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

/// The units in which one target has one amount of debug info.
#[derive(Serialize)]
struct DebugReport {
    target: String,
    /// `None` where the image's format does not show it.
    debug: Option<DebugInfo>,
    units: usize,
    /// The first few archive members that they are in.
    members: Vec<String>,
}

#[derive(Serialize)]
struct Failure {
    gpu: Target,
    message: String,
}

impl FileReport {
    pub fn new(file: String, contents: &Contents, required: &[Target]) -> Self {
        let mut report = Self { file, units: contents.units(), ..Self::default() };
        for (target, &bytes) in &contents.sizes {
            report.add_target(target, bytes, contents);
        }
        report.add_failures(contents, required);
        report
    }

    pub fn unreadable(file: String, error: String) -> Self {
        Self { file, error: Some(error), ..Self::default() }
    }

    pub fn has_error(&self) -> bool {
        self.error.is_some()
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn has_code(&self) -> bool {
        self.units > 0
    }

    /// "2 of 5 units (a.o, b.o)".
    fn some_units(&self, group: &UnitGroup) -> String {
        let units = if self.units == 1 {
            "the one unit".to_owned()
        } else {
            format!("{} of {} units", group.units, self.units)
        };
        if group.members.is_empty() {
            units
        } else {
            format!("{units} ({})", some_of(&group.members, group.units))
        }
    }

    fn add_target(&mut self, target: &str, bytes: u64, contents: &Contents) {
        let units_where = |test: &dyn Fn(Option<&Image>) -> bool| {
            contents.units_where(|images| test(images.iter().find(|image| image.target == target)))
        };
        let in_state = |state| units_where(&|image| image.is_some_and(|image| image.state == state));
        let (lacking, empty) = (units_where(&|image| image.is_none()), in_state(State::Empty));
        for (group, start, end) in [
            (&lacking, format!("only some units have {target}; it is missing from"), ""),
            (
                &empty,
                format!("the {target} image is empty in"),
                ", as after a link for a target that the objects were not compiled for; give the link and the compiles the same targets",
            ),
            (
                &in_state(State::Unknown),
                format!("the {target} image is in an unknown format in"),
                ", so it cannot be checked",
            ),
            (
                &in_state(State::External),
                "the GPU code is external for".to_owned(),
                ": it is in a ROCm kpack archive, which splitcc does not read",
            ),
        ] {
            self.notes.extend((group.units > 0).then(|| format!("{start} {}{end}", self.some_units(group))));
        }
        let images = contents.groups.keys().flatten().filter(|image| image.target == target);
        for debug in images.map(|image| image.debug).collect::<BTreeSet<_>>() {
            let UnitGroup { units, members } =
                units_where(&|image| image.is_some_and(|image| image.debug == debug));
            self.debug_info.push(DebugReport { target: target.to_owned(), debug, units, members });
        }
        self.targets.push(target.to_owned());
        self.code.push(TargetReport {
            target: target.to_owned(),
            units: self.units - lacking.units,
            empty_units: empty.units,
            bytes,
        });
    }

    fn add_failures(&mut self, contents: &Contents, required: &[Target]) {
        let unable = |gpu| contents.units_where(|images| !coverage::runs_on(images, gpu));
        let unmet: Vec<(&Target, UnitGroup)> =
            required.iter().map(|gpu| (gpu, unable(gpu))).filter(|(_, group)| group.units > 0).collect();
        let fix = self.targets_to_rebuild_with(unmet.iter().map(|(gpu, _)| *gpu));
        let holds = list(self.code.iter().map(|code| match code.empty_units == code.units {
            true => format!("{} (empty)", code.target),
            false => code.target.clone(),
        }));
        let is_unread = contents
            .groups
            .keys()
            .flatten()
            .any(|image| matches!(image.state, State::Unknown | State::External));
        for (gpu, group) in unmet {
            let units = self.some_units(&group);
            let message = match is_unread {
                true => {
                    format!("nothing shows that {gpu} can run {units}, since some of the code cannot be read")
                }
                false => {
                    format!("{gpu} cannot run {units}; the file holds {holds}; rebuild with --arch {fix}")
                }
            };
            self.failures.push(Failure { gpu: gpu.clone(), message });
        }
    }

    /// The targets that the file holds and those that it lacks, as a value for `--arch`.
    fn targets_to_rebuild_with<'a>(&self, unmet: impl Iterator<Item = &'a Target>) -> String {
        let held = self.code.iter().filter(|code| code.units > code.empty_units);
        let mut all: Vec<Target> = held.filter_map(|code| Target::parse(&code.target).ok()).collect();
        // `--arch` gives a SYCL command only SYCL's names.
        let is_sycl = self.targets.iter().all(|name| matches!(Target::parse(name), Ok(Target::Sycl(_))));
        for gpu in unmet {
            let wanted = match gpu {
                Target::Amd(AmdTarget { processor: chip, .. }) | Target::Cuda(chip) if is_sycl => {
                    Target::sycl_from_chip(chip)
                }
                _ => gpu.clone(),
            };
            if !all.contains(&wanted) {
                all.push(wanted);
            }
        }
        list(arch::without_clashes(all.clone()).unwrap_or(all)).replace(' ', "")
    }

    /// "line tables", or "line tables in 2 of 3 units (a.o, b.o); full debug info in 1 of 3 units (c.o)".
    fn debug_text(&self, target: &str) -> String {
        let kinds: Vec<&DebugReport> = self.debug_info.iter().filter(|kind| kind.target == target).collect();
        let describe = |kind: &&DebugReport| {
            let name = kind.debug.map_or("unknown".to_owned(), |debug| debug.to_string());
            let group = UnitGroup { units: kind.units, members: kind.members.clone() };
            if kinds.len() == 1 { name } else { format!("{name} in {}", self.some_units(&group)) }
        };
        kinds.iter().map(describe).collect::<Vec<_>>().join("; ")
    }

    pub fn to_text(&self, required: &[Target]) -> String {
        let name = paint(BOLD, &self.file);
        if self.units == 0 {
            return format!("{name}: no GPU code\n");
        }
        let mut table = Table::with_heading(["target", "units", "size", "debug info"]);
        for code in &self.code {
            let cells = [
                code.target.clone(),
                code.units.to_string(),
                size(code.bytes),
                self.debug_text(&code.target),
            ];
            table.row(cells.map(|cell| (PLAIN, cell)));
        }
        let mut text = format!("{name}: {} with GPU code\n{}", count(self.units, "unit"), table.render("  "));
        text.extend(self.notes.iter().map(|note| format!("  {} {note}\n", paint(NOTICE, "note:"))));
        text.extend(
            self.failures.iter().map(|failure| format!("  {} {}\n", paint(BAD, "fails:"), failure.message)),
        );
        if self.failures.is_empty() && !required.is_empty() {
            text += &format!("  {} {}\n", paint(GOOD, "runs on:"), list(required));
        }
        text
    }
}
