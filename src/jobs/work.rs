//! The kinds of step, and who performs each.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::children::Output;
use super::compile::Compile;
use super::reuse::image::ImageBatch;
use super::session::{Session, Turn};
use super::{early_host, linker_wrapper, reuse};
use crate::argument::job::Job;

pub enum Work {
    /// A job that runs as it is.
    Tool(Job),
    /// A compile whose code is not reused.
    Compile(Arc<Compile>),
    /// One target's compile. Each target counts once in the record, at the last step that generates its code.
    Device { compile: Arc<Compile>, is_counted: bool },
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
    pub fn perform(&self, turn: &Turn) -> Result<Output> {
        let is_incremental = turn.session.settings.speed.incremental;
        match self {
            Self::Device { compile, is_counted } if is_incremental => {
                reuse::device::compile(compile, *is_counted, turn)
            }
            Self::DeviceLink(job) if is_incremental => reuse::link::link(job, turn),
            Self::Tool(job) | Self::DeviceLink(job) => turn.run(job),
            Self::Compile(compile) | Self::Device { compile, .. } => compile.run(turn, &compile.job),
            Self::EarlyHost(compile) => early_host::compile(compile, turn),
            Self::Splice(compile) => early_host::splice(compile, turn),
            Self::LinkerWrapper(job) => linker_wrapper::run(job, turn),
            Self::Images(batch) => batch.build(turn),
        }
    }

    fn job(&self) -> &Job {
        match self {
            Self::Tool(job) | Self::DeviceLink(job) | Self::LinkerWrapper(job) => job,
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

    pub fn is_host_link(&self) -> bool {
        matches!(self, Self::Tool(job) if super::read::is_host_linker(job))
    }
}

/// For `explain`: the end of a sentence about what these steps can reuse.
pub fn describe_reuse(works: &[&Work], session: &Session) -> String {
    let mut text = String::new();
    if session.settings.speed.incremental {
        let turn = &session.turn(0);
        let verdicts = works.iter().filter_map(|work| match work {
            Work::Device { compile, is_counted: true } => Some(reuse::device::foresee(compile, turn)),
            Work::DeviceLink(job) => Some(reuse::link::foresee(job, turn)),
            Work::LinkerWrapper(job) => Some(linker_wrapper::real_linker(job).map(drop))
                .filter(|verdict| verdict.is_ok() || session.settings.sources.is_empty()),
            Work::Images(batch) => Some(batch.foresee(turn)),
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
    text
}
