//! The compile path, which ends in exec, and its dry run.

use std::io::{ErrorKind, Write, stdout};

use anyhow::Result;

use super::launch::Launch;
use super::{BAD_INPUT, OK, say};
use crate::argument::CCACHE_SKIP;
use crate::chain::Chain;
use crate::options::Name;
use crate::os;
use crate::plan::apply::Piece;
use crate::policy::Severity;
use crate::system::{self};

pub fn run(chain: Chain, is_linked: bool) -> Result<u8> {
    let launch = Launch::new(chain, is_linked)?;
    let warnings = launch.prepared.plan.iter().flat_map(|plan| &plan.warnings);
    warnings.clone().for_each(|warning| say(warning.to_string()));
    if warnings.clone().any(|warning| warning.severity == Severity::Error) {
        return Ok(BAD_INPUT);
    }
    if launch.chain.options.get(Name::DryRun).is_some() {
        stdout().write_all(&[&launch.shell_command()[..], b"\n"].concat())?;
        return Ok(OK);
    }
    if system::is_on("SPLITCC_VERBOSE") {
        say(launch.shell_command());
    }

    let mut ready = launch.ready(&launch.chain.launchers, launch.pieces())?;
    let mut error = os::exec(&ready.program, &ready.words);
    if error.kind() == ErrorKind::ArgumentListTooLong && launch.prepared.plan.is_some() {
        // The command was at the system's limit before splitcc added to it.
        let words =
            launch.pieces().into_iter().flat_map(Piece::into_words).filter(|word| word != CCACHE_SKIP);
        let launchers = if launch.chain.cache().is_some() { &[][..] } else { &launch.chain.launchers };
        ready = launch.ready(launchers, vec![Piece::File(words.collect())])?;
        error = os::exec(&ready.program, &ready.words);
    }
    Err(ready.failed(error).into())
}
