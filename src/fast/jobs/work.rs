//! The kinds of step, and who performs each.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::children::Output;
use super::compile::Compile;
use super::reuse::image::ImageBatch;
use super::session::{Session, StepContext};
use super::{early_host, linker_wrapper, pause, reuse};
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::Job;

pub enum Work {
    /// A job that runs as it is.
    Tool(Job),
    HostLink(Job),
    /// SYCL's separate host compiler, and the compiles before it, whose depfile it may write again.
    HostCompiler(Job, Vec<Arc<Compile>>),
    /// A compile whose code is not reused.
    Compile(Arc<Compile>),
    /// One target's compile. Each target counts once in the record, at the last step that generates its code.
    Device {
        compile: Arc<Compile>,
        is_counted: bool,
    },
    /// The host's compile, with a placeholder for the device code.
    EarlyHost(Arc<Compile>),
    /// Puts the device code in the early host's object.
    Splice(Arc<Compile>),
    /// One target's linker, which generates the code when its inputs are bitcode.
    DeviceLink(Job),
    /// The new driver's one job for all device links.
    LinkerWrapper(Job),
    /// A SYCL target's ahead-of-time images.
    Images(ImageBatch),
}

impl Work {
    pub fn perform(&self, cx: &StepContext) -> Result<Output> {
        let is_incremental = cx.session.settings.speed.incremental;
        match self {
            Self::Device { compile, is_counted } if is_incremental => {
                reuse::device::compile(compile, *is_counted, cx)
            }
            Self::DeviceLink(job) if is_incremental => reuse::link::link(job, cx),
            Self::Tool(job) | Self::HostLink(job) | Self::DeviceLink(job) => cx.run(job),
            Self::Compile(compile) | Self::Device { compile, .. } => {
                Ok(compile.run(cx, &compile.job)?.output)
            }
            Self::HostCompiler(job, earlier) => {
                earlier.iter().try_for_each(|compile| compile.publish_depfile())?;
                if cx.session.settings.speed.precompile {
                    cx.note(
                        Kind::Headers,
                        "host",
                        Err(format!("{} compiles it, and only clang can be paused", job.tool())),
                    );
                }
                cx.run(job)
            }
            Self::EarlyHost(compile) => early_host::compile(compile, cx),
            Self::Splice(compile) => early_host::splice(compile, cx),
            Self::LinkerWrapper(job) => linker_wrapper::run(job, cx),
            Self::Images(batch) => batch.build(cx),
        }
    }

    fn job(&self) -> &Job {
        match self {
            Self::Tool(job)
            | Self::HostLink(job)
            | Self::HostCompiler(job, _)
            | Self::DeviceLink(job)
            | Self::LinkerWrapper(job) => job,
            Self::Images(batch) => &batch.job,
            Self::Compile(compile)
            | Self::Device { compile, .. }
            | Self::EarlyHost(compile)
            | Self::Splice(compile) => &compile.job,
        }
    }

    /// The compile whose source this step reads.
    pub fn compile(&self) -> Option<&Arc<Compile>> {
        match self {
            Self::Compile(compile) | Self::Device { compile, .. } | Self::EarlyHost(compile) => Some(compile),
            _ => None,
        }
    }

    pub fn tool(&self) -> &str {
        self.job().tool()
    }

    /// The file that the driver's job writes.
    pub fn output(&self) -> Option<&Path> {
        self.job().value("-o").map(Path::new)
    }
}

/// For `explain`: the end of a sentence about what these steps can reuse.
pub fn describe_reuse(works: &[&Work], session: &Session) -> String {
    let (mut text, cx) = (String::new(), &session.context(0));
    if session.settings.speed.incremental {
        let verdicts = works.iter().filter_map(|work| match work {
            Work::Device { compile, is_counted: true } => Some(reuse::device::inputs(compile, cx).map(drop)),
            Work::DeviceLink(job) => Some(reuse::link::inputs(job, cx).map(drop)),
            Work::LinkerWrapper(job) => Some(linker_wrapper::real_linker(job).map(drop))
                .filter(|verdict| verdict.is_ok() || session.settings.sources.is_empty()),
            Work::Images(batch) => Some(batch.inputs(cx).map(drop)),
            _ => None,
        });
        text += &match verdicts
            .reduce(Result::and)
            .unwrap_or_else(|| Err(anyhow!("it generates no ahead-of-time image")))
        {
            Ok(()) => ", and reuses unchanged device code".to_owned(),
            Err(obstacle) => format!(", but reuses no device code, because {obstacle}"),
        };
    }
    let passes = works.iter().filter_map(|work| work.compile()).filter(|compile| compile.is_offload_pass());
    let verdicts =
        passes.filter(|_| session.settings.speed.precompile).map(|compile| pause::check(&compile.job, cx));
    text + &match verdicts.reduce(Result::and) {
        Some(Ok(())) => "; it pauses each pass after its headers, and resumes it for a rebuild".to_owned(),
        Some(Err(obstacle)) => format!("; it reads the headers each time, because {obstacle}"),
        None => String::new(),
    }
}
