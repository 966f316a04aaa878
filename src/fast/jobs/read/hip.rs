//! Reads the jobs of a HIP command, from clang's old or new offload driver.

use std::fs;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::steps::{Steps, is_host_linker, is_tool};
use crate::fast::jobs::ask_driver::{self, Listing};
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::jobs::schedule::Step;
use crate::fast::jobs::work::{Task, Work};
use crate::fast::jobs::{early_host, linker_wrapper};
use crate::rewrite::argument::job::Job;

const BUNDLERS: [&str; 3] = ["clang-offload-bundler", "clang-offload-packager", "llvm-offload-binary"];

pub fn read(listing: Listing, steps: &mut Steps) -> Result<()> {
    let reuses_links = listing.jobs.iter().any(|job| {
        is_device_link(job)
            || (is_tool(job, "clang-linker-wrapper") && linker_wrapper::real_linker(job).is_ok())
    });
    for job in &listing.jobs {
        if job.args()[0] == "-cc1" {
            add_compile(job, reuses_links, steps)?;
        } else if is_device_link(job) {
            steps.add(job, Task::DeviceLink)?;
        } else if is_tool(job, "clang-linker-wrapper") {
            steps.add(job, Task::LinkerWrapper)?;
        } else if let Some(script) = ask_driver::assembly_script(job) {
            ensure!(!listing.script.is_empty(), "the driver does not show how it embeds the device code");
            // Only the script names the device code.
            steps.add(job, Task::Tool)?.waits_for_all = true;
            fs::write(script, &listing.script)?;
        } else if is_host_linker(job) {
            steps.add(job, Task::HostLink)?;
        } else if BUNDLERS.iter().any(|name| is_tool(job, name)) {
            steps.add(job, Task::Tool)?;
        } else {
            bail!("splitcc does not know the job {}", job.program().display());
        }
    }
    Ok(())
}

fn is_device_link(job: &Job) -> bool {
    is_tool(job, "lld") && job.starting_with(&["-plugin-opt=mcpu=gfx"]).is_some()
}

fn add_compile(job: &Job, reuses_links: bool, steps: &mut Steps) -> Result<()> {
    let mut compile = steps.new_compile(job)?;
    compile.is_linked_next = reuses_links && job.has("-fcuda-is-device") && job.has("-emit-llvm-bc");
    let compile = Arc::new(compile);
    if job.has("-fcuda-is-device") {
        if let Some(flag) = flags::first_with(job, &[Effect::DriverOnly]) {
            bail!("its jobs have {}", flag.name().display());
        }
        ensure!(compile.is_hip(), "a device job does not compile HIP source");
        steps.add(job, Task::Device(compile))?;
    } else if early_host::awaited_bundle(job).is_some() {
        let object = early_host::early_object(&compile);
        let early = Work { job: job.clone(), task: Task::EarlyHost(compile.clone()) };
        steps.list.push(Step { outputs: vec![object.clone()], ..Step::new(early) });
        steps.add(job, Task::Splice(compile))?.inputs.push(object);
    } else {
        // The driver writes no file of the host's before the jobs ahead of it have succeeded.
        steps.add(job, Task::Compile(compile))?.waits_for_all |= flags::writes_more(job);
    }
    Ok(())
}
