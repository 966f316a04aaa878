//! The kinds of step, and who performs each.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::children::Output;
use super::compile::Compile;
use super::session::{Session, StepContext};
use super::{early_host, linker_wrapper};
use crate::fast::reuse;
use crate::fast::reuse::image::ImageBatch;
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::Job;

pub struct Work {
    /// The driver's job that it stands for.
    pub job: Job,
    pub task: Task,
}

pub enum Task {
    /// A job that runs as it is.
    Tool,
    HostLink,
    /// SYCL's separate host compiler, and the compiles before it, whose depfile it may write again.
    HostCompiler(Vec<Arc<Compile>>),
    /// A compile whose code is not reused.
    Compile(Arc<Compile>),
    /// One target's compile.
    Device(Arc<Compile>),
    /// The host's compile, with a placeholder for the device code.
    EarlyHost(Arc<Compile>),
    /// Puts the device code in the early host's object.
    Splice(Arc<Compile>),
    /// One target's linker, which generates the code when its inputs are bitcode.
    DeviceLink,
    /// The new driver's one job for all device links.
    LinkerWrapper,
    /// A SYCL target's ahead-of-time images.
    Images(ImageBatch),
}

impl Work {
    pub fn perform(&self, cx: &StepContext) -> Result<Output> {
        let speed = cx.session.settings.speed;
        match &self.task {
            Task::Device(compile) if speed.incremental => reuse::device::compile(compile, cx),
            Task::DeviceLink if speed.incremental => reuse::link::link(&self.job, cx),
            Task::Tool | Task::HostLink | Task::DeviceLink => cx.run(&self.job),
            Task::Compile(compile) | Task::Device(compile) => compile.run(&compile.job, cx),
            Task::HostCompiler(earlier) => {
                earlier.iter().try_for_each(|compile| compile.publish_depfile())?;
                if speed.precompile {
                    let reason = format!("{} compiles it, and only clang can be paused", self.job.tool());
                    cx.note(Kind::Headers, "host", Err(reason));
                }
                cx.run(&self.job)
            }
            Task::EarlyHost(compile) => early_host::compile(compile, cx),
            Task::Splice(compile) => early_host::splice(compile, cx),
            Task::LinkerWrapper => linker_wrapper::run(&self.job, cx),
            Task::Images(batch) => batch.build(cx),
        }
    }

    /// The compile whose source this step reads.
    pub fn compile(&self) -> Option<&Arc<Compile>> {
        match &self.task {
            Task::Compile(compile) | Task::Device(compile) | Task::EarlyHost(compile) => Some(compile),
            _ => None,
        }
    }
}

/// For `explain`: the end of a sentence about what these steps can reuse.
pub fn describe_reuse(works: &[&Work], session: &Session) -> String {
    let mut text = String::new();
    let cx = &session.context(0);
    if session.settings.speed.incremental {
        let verdicts = works.iter().filter_map(|Work { job, task }| match task {
            Task::Device(compile) if !compile.is_linked_next => {
                Some(reuse::device::inputs(compile, cx).map(drop))
            }
            Task::DeviceLink => Some(reuse::link::inputs(job, cx).map(drop)),
            Task::LinkerWrapper => Some(linker_wrapper::real_linker(job).map(drop))
                .filter(|verdict| verdict.is_ok() || session.settings.sources.is_empty()),
            Task::Images(batch) => Some(batch.inputs(cx).map(drop)),
            _ => None,
        });
        let verdict = verdicts.reduce(Result::and);
        text += &match verdict.unwrap_or_else(|| Err(anyhow!("it generates no ahead-of-time image"))) {
            Ok(()) => ", and reuses unchanged device code".to_owned(),
            Err(obstacle) => format!(", but reuses no device code, because {obstacle}"),
        };
    }
    let passes = works.iter().filter_map(|work| work.compile()).filter(|compile| compile.is_offload_pass());
    let verdicts =
        passes.filter(|_| session.settings.speed.precompile).map(|compile| compile.check_pausing(cx));
    text + &match verdicts.reduce(Result::and) {
        Some(Ok(())) => "; it pauses each pass after its headers, and resumes it for a rebuild".to_owned(),
        Some(Err(obstacle)) => format!("; it reads the headers each time, because {obstacle}"),
        None => String::new(),
    }
}
