//! `explain --verify`: asks the real compiler for its jobs, and compares them with the plan.

use anyhow::Result;
use serde::Serialize;

use crate::base::settings::Opt;
use crate::base::text::{count, list};
use crate::report::output::{BAD, GOOD, paint};
use crate::rewrite::arch::Target;
use crate::rewrite::argument::Reach;
use crate::rewrite::invocation::Offload;
use crate::rewrite::invocation::listing::{self, JobSummary, Stage};
use crate::rewrite::launch::{CannotStart, CommandLine, Execution};
use crate::rewrite::plan::apply::Piece;
use crate::rewrite::plan::{Action, Summary};

#[derive(Serialize)]
pub struct Verdict {
    /// How many of the compiler's jobs were compared.
    pub jobs: usize,
    pub disagreements: Vec<String>,
    /// Where to look for the reason, if they disagree.
    cause: Option<&'static str>,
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
                format!(
                    "{}\n{lines}{}\n",
                    paint(BAD, "the compiler disagrees:"),
                    self.cause.unwrap_or_default()
                )
            }
        }
    }
}

pub fn verify(execution: &Execution) -> Result<Verdict> {
    let Some(plan) = execution.plan.as_ref().filter(|plan| plan.after.generates.is_some()) else {
        return Ok(Verdict { jobs: 0, disagreements: Vec::new(), cause: None });
    };
    let command = execution.without_cache();
    let (jobs, refusals) = list_jobs(&command)?;
    if refusals.is_empty() {
        let disagreements = compare(&plan.after, &jobs);
        let cause = "Look for flags in the environment or in the compiler's configuration file.";
        return Ok(Verdict {
            jobs: jobs.len(),
            cause: (!disagreements.is_empty()).then_some(cause),
            disagreements,
        });
    }
    let typed =
        plan.items.iter().filter(|item| item.action() != Some(Action::Add)).flat_map(|item| item.arg.texts());
    let mut alone = command;
    alone.args = typed.map(|word| Piece::Word(word.to_owned())).collect();
    let refusals_alone = list_jobs(&alone)?.1;
    let cause = match refusals.iter().all(|refusal| refusals_alone.contains(refusal)) {
        true => {
            "It refuses the command without splitcc too, so the cause is in the command or the installation."
        }
        false => {
            "It does not say this without splitcc, so the cause is one of the changes above: check the policy's flags and targets."
        }
    };
    Ok(Verdict { jobs: jobs.len(), disagreements: refusals, cause: Some(cause) })
}

/// The compiler's jobs for a command, and its reasons if it refuses it.
fn list_jobs(command: &CommandLine) -> Result<(Vec<JobSummary>, Vec<String>)> {
    let command = command.with_flags_first(&["-###"]);
    let program = command.program()?;
    let output = command.child()?.output().map_err(|cause| CannotStart::refused(program, &cause))?;
    let text = String::from_utf8_lossy(&output.stderr);
    let messages = || text.lines().filter(|line| !line.starts_with(' ') && !line.is_empty());
    let errors = messages().filter(|line| line.contains("error:") || line.contains("error #"));
    let mut refusals: Vec<String> = errors.map(|line| format!("it refuses the command: {line}")).collect();
    if refusals.is_empty() && !output.status.success() {
        refusals.push(format!("it failed ({}): {}", output.status, list(messages().take(5))));
    }
    Ok((listing::read(&text), refusals))
}

fn compare(intended: &Summary, jobs: &[JobSummary]) -> Vec<String> {
    let mut found = Vec::new();
    for job in jobs {
        let difference = compare_job(intended, job);
        found.extend(difference.filter(|line| !found.contains(line)));
    }

    // hipcc scans dependencies on the host alone, and some links leave their targets to the objects.
    let must_have_device =
        intended.device.is_some() && intended.job >= Reach::Compile && intended.has_sources;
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

fn compare_job(intended: &Summary, job: &JobSummary) -> Option<String> {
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
    let name = match target {
        Target::Sycl(name) => name,
        // icpx's short name for the CPU device.
        Target::Unknown(name) if name == "x86_64" => return "spir64_x86_64".to_owned(),
        _ => return target.to_string(),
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
