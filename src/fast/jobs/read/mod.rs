//! Turns a driver's jobs into steps. A job list that is not fully understood is an error.
//!
//! Each toolchain has a reader that says what its jobs are. The files that jobs hand on are all in the
//! scratch folder, so one rule finds them: the first job to name such a file writes it.

mod hip;
mod sycl;
pub mod unit_id;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::compile::{Compile, DEPFILE};
use super::flags::{self, Effect};
use super::listing::Listing;
use super::schedule::Step;
use super::scratch;
use super::session::Session;
use super::work::Work;
use crate::base::os::os_str;
use crate::rewrite::argument::job::{Job, after};

pub fn steps(listing: Listing, session: &Session) -> Result<Vec<Step<Work>>> {
    let mut steps = Steps { session, list: Vec::new(), written: HashSet::new() };
    match session.settings.is_sycl {
        true => sycl::read(listing, &mut steps)?,
        false => hip::read(listing, &mut steps)?,
    }
    Ok(steps.list)
}

struct Steps<'a> {
    session: &'a Session,
    list: Vec<Step<Work>>,
    /// The temporary files of the jobs so far.
    written: HashSet<PathBuf>,
}

impl Steps<'_> {
    /// A step with the inputs and outputs of `job`. This also makes the folders that the job expects.
    fn step_for(&mut self, job: &Job, work: Work) -> Result<Step<Work>> {
        let mut step = Step::new(work);
        for path in temporary_files(job, &self.session.scratch) {
            // The driver has removed the folders that it made for the listing.
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            if self.written.insert(path.clone()) { &mut step.outputs } else { &mut step.inputs }.push(path);
        }
        let outputs = job.args().iter().filter_map(|word| after(word, "-output=")).chain(job.value("-o"));
        let users_outputs: Vec<&Path> = outputs
            .map(Path::new)
            .filter(|path| scratch::file_in(path.as_ref(), &self.session.scratch).is_none())
            .collect();
        step.waits_for_all = !users_outputs.is_empty();
        for path in users_outputs.into_iter().chain(job.value(DEPFILE).map(Path::new)) {
            let is_special =
                path == Path::new("-") || path.symlink_metadata().is_ok_and(|file| !file.is_file());
            ensure!(!is_special, "it writes to {}, which is no ordinary file", path.display());
        }
        Ok(step)
    }

    fn add(&mut self, job: &Job, work: Work) -> Result<&mut Step<Work>> {
        let step = self.step_for(job, work)?;
        Ok(self.list.push_mut(step))
    }

    fn new_compile(&self, job: &Job) -> Result<Arc<Compile>> {
        let [.., flag, _, source] = job.args() else { bail!("a compile job has no source") };
        ensure!(flag == "-x" && job.value("-o").is_some(), "a compile job is not as splitcc expects");
        // splitcc may read a source more often than the driver does.
        let forced =
            flags::of(job).filter(|flag| flag.effect == Effect::ForcedInclude).map(|flag| flag.value);
        for path in forced.chain([source.as_os_str()]).map(Path::new).filter(|&path| path != "/dev/null") {
            let is_stream =
                path == "-" || ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
            let is_special = path.metadata().is_ok_and(|file| !file.is_file());
            ensure!(!is_stream && !is_special, "{} can be read only once", path.display());
        }
        let earlier = self.list.iter().filter_map(|step| Some(&**step.work.compile()?));
        Ok(Arc::new(Compile::new(job.clone(), self.session.context(0).new_folder()?, earlier)))
    }
}

/// A temporary file's path runs to the end of its word, or to a comma.
fn temporary_files(job: &Job, scratch: &Path) -> Vec<PathBuf> {
    let parts = job.args().iter().flat_map(|word| word.as_encoded_bytes().split(|&byte| byte == b','));
    let files = parts.filter_map(|part| scratch::file_in(os_str(part), scratch));
    // A folder has no ending.
    files.filter(|path| *path != scratch && path.extension().is_some()).map(Path::to_owned).collect()
}

/// Whether a job's program has this name, with any prefix or version, as `x86_64-linux-gnu-ld.bfd` has `ld`.
fn is_tool(job: &Job, name: &str) -> bool {
    job.tool().starts_with(name) || job.tool().contains(&format!("-{name}"))
}

fn is_host_linker(job: &Job) -> bool {
    is_tool(job, "ld") || job.tool() == "mold"
}
