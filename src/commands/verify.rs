//! `explain --verify`: asks the real compiler for its jobs, and compares them with the plan.

use anyhow::Result;
use serde::Serialize;

use super::output::{BAD, GOOD, paint};
use crate::arch::Target;
use crate::argument::Job;
use crate::invocation::Offload;
use crate::invocation::listing::{self, DriverJob, Stage};
use crate::launch::{CannotStart, Execution};
use crate::plan::Summary;
use crate::plan::apply::Piece;
use crate::settings::Opt;
use crate::text::{count, list};

#[derive(Serialize)]
pub struct Verdict {
    /// How many of the compiler's jobs were compared.
    pub jobs: usize,
    pub disagreements: Vec<String>,
}

impl Verdict {
    pub fn to_text(&self) -> String {
        match (self.disagreements.is_empty(), self.jobs) {
            (true, 0) => "nothing to verify: splitcc sets nothing in this command\n".to_owned(),
            (true, jobs) => {
                format!("{} the compiler agrees on {}\n", paint(GOOD, "verified:"), count(jobs, "job"))
            }
            (false, _) => {
                let lines: String = self.disagreements.iter().map(|line| format!("  {line}\n")).collect();
                let hint = "Look for flags in the environment or in the compiler's configuration file.";
                format!("{}\n{lines}{hint}\n", paint(BAD, "the compiler disagrees:"))
            }
        }
    }
}

pub fn verify(execution: &Execution) -> Result<Verdict> {
    let Some(intended) =
        execution.plan.as_ref().map(|plan| &plan.after).filter(|after| after.generates.is_some())
    else {
        return Ok(Verdict { jobs: 0, disagreements: Vec::new() });
    };
    let mut command = execution.without_cache();
    command.args.insert(0, Piece::Word("-###".into()));
    let program = command.program()?;
    let output = command.child()?.output().map_err(|cause| CannotStart::refused(program, &cause))?;

    let listing = String::from_utf8_lossy(&output.stderr);
    let errors = listing.lines().filter(|line| !line.starts_with(' ') && line.contains("error:"));
    let mut disagreements: Vec<String> =
        errors.map(|line| format!("it refuses the command: {line}")).collect();
    if disagreements.is_empty() && !output.status.success() {
        disagreements.push(format!(
            "it failed ({}): {}",
            output.status,
            listing.lines().last().unwrap_or_default()
        ));
    }
    let jobs = listing::read(&listing);
    if disagreements.is_empty() {
        disagreements = compare(intended, &jobs);
    }
    Ok(Verdict { jobs: jobs.len(), disagreements })
}

fn compare(intended: &Summary, jobs: &[DriverJob]) -> Vec<String> {
    let mut found = Vec::new();
    for job in jobs {
        let difference = compare_job(intended, job);
        found.extend(difference.filter(|line| !found.contains(line)));
    }

    // hipcc scans dependencies on the host alone, and some links leave their targets to the objects.
    let must_have_device = intended.device.is_some() && intended.job >= Job::Compile && intended.has_sources;
    for (is_device, must_have, side) in
        [(false, intended.builds_host(), "host"), (true, must_have_device, "device")]
    {
        if must_have && !jobs.iter().any(|job| job.is_device == is_device) {
            found.push(format!("it shows no {side} job"));
        }
    }

    let mut wanted: Vec<String> = intended.targets.iter().map(job_target).collect();
    let mut got: Vec<String> = jobs.iter().filter_map(|job| job.target.clone()).collect();
    for targets in [&mut wanted, &mut got] {
        targets.sort();
        targets.dedup();
    }
    if !wanted.is_empty() && !got.is_empty() && wanted != got && !intended.targets.contains(&Target::Native) {
        found.push(format!(
            "targets: splitcc intended {}, and the compiler builds {}",
            list(wanted),
            list(got)
        ));
    }
    found
}

fn compare_job(intended: &Summary, job: &DriverJob) -> Option<String> {
    let name = match (&job.target, job.is_device) {
        (Some(target), _) => format!("device ({target})"),
        (None, true) => "device".to_owned(),
        (None, false) => "host".to_owned(),
    };
    let chip = intended.chips.iter().find(|chip| Some(job_target(&chip.0)) == job.target);
    let wanted = match chip.map(|chip| chip.1).or(intended.device) {
        _ if !job.is_device => intended.host,
        Some(settings) => settings,
        None => return Some(format!("{name}: splitcc intended no device job")),
    };
    // Drivers hand on -Ofast as -O3, and linkers know only the numbered levels.
    let numbered = |opt| match opt {
        Opt::Og => Opt::O1,
        Opt::Os | Opt::Oz => Opt::O2,
        Opt::Ofast => Opt::O3,
        other => other,
    };
    let (agrees, wanted, got) = match job.stage {
        Stage::Compile(got) => {
            let is_same_level = got.opt == wanted.opt || (wanted.opt, got.opt) == (Opt::Ofast, Opt::O3);
            (is_same_level && got.debug == wanted.debug, wanted.to_string(), got.to_string())
        }
        Stage::Link(got) => {
            // Beside a compile, or for SYCL, all that the link's level decides is whether it optimises.
            let is_coarse = intended.has_sources || intended.offload == Some(Offload::Sycl);
            let agrees = numbered(got) == numbered(wanted.opt)
                || (is_coarse && (got != Opt::O0 || wanted.opt == Opt::O0));
            (agrees, wanted.opt.to_string(), format!("{got} in the link"))
        }
    };
    (!agrees).then(|| format!("{name}: splitcc intended {wanted}, and the compiler has {got}"))
}

/// A target as a job shows it. SYCL jobs show only their triple's first part.
fn job_target(target: &Target) -> String {
    let Target::Sycl(name) = target else {
        return target.to_string();
    };
    let triples = [
        ("intel_gpu_", "spir64_gen"),
        ("amd_gpu_", "amdgcn"),
        ("nvidia_gpu_", "nvptx64"),
        ("native_cpu", "x86_64"),
    ];
    let triple =
        triples.iter().find(|(start, _)| name.starts_with(start)).map_or(name.as_str(), |entry| entry.1);
    triple.split('-').next().unwrap_or(triple).to_owned()
}
