//! The compile path, which ends in exec, and its dry run.

use std::io::{ErrorKind, Write, stdout};

use anyhow::Result;

use super::{BAD_INPUT, OK, say};
use crate::launch::{self, CannotStart, CommandLine, Execution, Request};
use crate::machine::ThisMachine;
use crate::os;
use crate::plan::apply::Piece;
use crate::policy::Severity;

pub fn run(request: Request) -> Result<u8> {
    let is_verbose = request.variables.is_on("SPLITCC_VERBOSE");
    let execution = launch::resolve(request, &ThisMachine)?;
    execution.warnings().iter().for_each(|warning| say(warning.to_string()));
    if execution.warnings().iter().any(|warning| warning.severity == Severity::Error) {
        return Ok(BAD_INPUT);
    }
    if execution.options.dry_run {
        stdout().write_all(&[&execution.command.for_shell()[..], b"\n"].concat())?;
        return Ok(OK);
    }
    if is_verbose {
        say(execution.command.for_shell());
    }
    Err(exec(&execution)?.into())
}

/// Returns only if the compiler cannot be started.
fn exec(execution: &Execution) -> Result<CannotStart> {
    let attempt = |command: &CommandLine| -> Result<CannotStart> {
        let program = command.program()?;
        Ok(CannotStart::refused(program, &os::exec(program, &command.words_to_run()?)))
    };
    match attempt(&execution.command)? {
        // The command was at the system's limit before splitcc added to it.
        CannotStart::Refused { kind: ErrorKind::ArgumentListTooLong, .. } if execution.plan.is_some() => {
            let mut command = execution.without_cache();
            command.args = vec![Piece::File(command.args.into_iter().flat_map(Piece::into_words).collect())];
            attempt(&command)
        }
        failure => Ok(failure),
    }
}
