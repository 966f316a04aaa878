//! Reads the jobs of a SYCL command, from icpx's usual offload driver.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::steps::{Steps, is_host_linker};
use crate::base::text::{file_name, is_among};
use crate::fast::jobs::ask_driver::Listing;
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::jobs::work::Task;
use crate::fast::reuse::image::ImageBatch;
use crate::rewrite::argument::job::{Job, after};

/// Each of these reads and writes only the files that it names, or that a list among those names.
const TOOLS: &str = "append-file clang clang-offload-bundler clang-offload-deps clang-offload-wrapper file-table-tform \
    llc llvm-foreach llvm-link llvm-spirv spirv-to-ir-wrapper sycl-post-link";

/// A device job describes its kernels to the host job in these two files.
const INTEGRATION_FILES: [&str; 2] = ["-fsycl-int-header=", "-fsycl-int-footer="];
const RECORDED_COMMAND: [&str; 2] = ["-dwarf-debug-flags", "-record-command-line"];

pub fn read(listing: Listing, steps: &mut Steps) -> Result<()> {
    let mut target = String::new();
    for (index, job) in listing.jobs.iter().enumerate() {
        if job.args()[0] == "-cc1" {
            add_compile(job, &listing.jobs[index + 1..], steps)?;
        } else if let Some(batch) = ImageBatch::of(job, &target)? {
            steps.add(job, Task::Images(batch))?.takes_own_slots = true;
        } else if is_host_compiler(job, steps) {
            let earlier = steps.list.iter().filter_map(|step| step.work.compile()).cloned().collect();
            // Its options may have it write any file.
            steps.add(job, Task::HostCompiler(earlier))?.waits_for_all = true;
        } else if is_host_linker(job) {
            steps.add(job, Task::HostLink)?;
        } else if is_among(job.tool(), TOOLS) {
            steps.add(job, Task::Tool)?;
        } else {
            bail!("splitcc does not know the job {}", job.tool());
        }
        // Only this job names the target, as in `-o intel_gpu_pvc,FILE`.
        if job.tool() == "sycl-post-link" {
            let named = job.value("-o").and_then(|value| value.to_str()?.split_once(','));
            target = named.map(|(name, _)| name.to_owned()).unwrap_or_default();
        }
    }
    Ok(())
}

fn is_host_compiler(job: &Job, steps: &Steps) -> bool {
    let mut named = steps.session.typed.iter().filter_map(|word| after(word, "-fsycl-host-compiler="));
    job.has("-include") && named.any(|name| file_name(name) == job.tool())
}

fn add_compile(listed: &Job, later: &[Job], steps: &mut Steps) -> Result<()> {
    let mut job = listed.clone();
    for flag in RECORDED_COMMAND {
        if let Some(command) = listed.value(flag).and_then(|command| command.to_str()) {
            job = job.with_value(flag, command.replacen(" -###", "", 1));
        }
    }
    let is_obstacle =
        |flag: &flags::Flag| flag.effect == Effect::DriverOnly && !flag.starts_with(&RECORDED_COMMAND);
    if let Some(flag) = flags::of(&job).find(is_obstacle) {
        bail!("its jobs have {}", flag.name().display());
    }

    if job.has("-fsycl-is-device") {
        job = with_own_integration_files(job, later, steps)?;
    } else if job.has("-Eonly") {
        // icpx 2024 lists the source's headers first, while the integration header is still empty.
        let forced = flags::of(&job)
            .filter(|flag| flag.effect == Effect::ForcedInclude)
            .map(|flag| Path::new(flag.value));
        for path in forced.filter(|path| path.starts_with(&steps.session.scratch)) {
            fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, ""))?;
        }
        steps.add(&job, Task::Tool)?.waits_for_all = true;
        return Ok(());
    }
    let step = steps.add(&job, Task::Compile(steps.new_compile(&job)?.into()))?;
    step.waits_for_all |= flags::first_with(&job, &[Effect::Writes, Effect::Opaque]).is_some();
    step.outputs.extend(INTEGRATION_FILES.iter().filter_map(|flag| job.joined(flag)).map(PathBuf::from));
    Ok(())
}

/// Every target's job writes the same two files. One whose files no host job reads gets its own, so that
/// the targets can build side by side.
fn with_own_integration_files(mut job: Job, later: &[Job], steps: &Steps) -> Result<Job> {
    let header = job.joined(INTEGRATION_FILES[0]).map(OsString::from).unwrap_or_default();
    let names_header =
        |job: &&Job| job.args().contains(&header) || job.joined(INTEGRATION_FILES[0]) == Some(&header);
    if later.iter().find(names_header).is_none_or(|next| next.has("-fsycl-is-device")) {
        let folder = steps.session.context(0).new_folder()?;
        job = job
            .with_joined(INTEGRATION_FILES[0], folder.join("header.h"))
            .with_joined(INTEGRATION_FILES[1], folder.join("footer.h"));
    }
    Ok(job)
}
