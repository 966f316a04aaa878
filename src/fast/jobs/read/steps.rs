//! The list of steps that a reader fills, and what both readers know about jobs.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::base::os::os_str;
use crate::fast::jobs::compile::{Compile, DEPFILE};
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::jobs::schedule::Step;
use crate::fast::jobs::scratch;
use crate::fast::jobs::session::Session;
use crate::fast::jobs::threads::lock;
use crate::fast::jobs::work::{Task, Work};
use crate::rewrite::argument::job::{Job, after};

pub struct Steps<'a> {
    pub session: &'a Session,
    pub list: Vec<Step<Work>>,
    /// The temporary files of the jobs so far.
    written: HashSet<PathBuf>,
}

impl<'a> Steps<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, list: Vec::new(), written: HashSet::new() }
    }

    /// Adds a step with the inputs and outputs of `job`. This also makes the folders that the job expects.
    pub fn add(&mut self, job: &Job, task: Task) -> Result<&mut Step<Work>> {
        let mut step = Step::new(Work { job: job.clone(), task });
        for path in temporary_files(job, &self.session.scratch) {
            // The driver has removed the folders that it made for the listing.
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            if self.written.insert(path.clone()) { &mut step.outputs } else { &mut step.inputs }.push(path);
        }
        let outputs = job.args().iter().filter_map(|word| after(word, "-output=")).chain(job.value("-o"));
        let is_users = |path: &&OsStr| scratch::file_in(path, &self.session.scratch).is_none();
        step.waits_for_all = outputs.clone().any(|path| is_users(&path));
        let others = [DEPFILE, "-split-dwarf-output"].into_iter().filter_map(|flag| job.value(flag));
        for path in outputs.chain(others).filter(is_users).map(Path::new) {
            let is_special =
                path == Path::new("-") || path.symlink_metadata().is_ok_and(|file| !file.is_file());
            ensure!(!is_special, "it writes to {}, which is no ordinary file", path.display());
            lock(&self.session.users_files).insert(path.to_owned());
        }
        Ok(self.list.push_mut(step))
    }

    pub fn new_compile(&self, job: &Job) -> Result<Compile> {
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
        Ok(Compile::new(job.clone(), self.session.context(0).new_folder()?, earlier))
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
pub fn is_tool(job: &Job, name: &str) -> bool {
    job.tool().starts_with(name) || job.tool().contains(&format!("-{name}"))
}

pub fn is_host_linker(job: &Job) -> bool {
    is_tool(job, "ld") || job.tool() == "mold"
}
