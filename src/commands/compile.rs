//! The compile path, which ends in exec, and its dry run.

use std::ffi::OsString;
use std::io::{ErrorKind, Write, stdout};

use anyhow::Result;

use super::{BAD_INPUT, OK, records, say};
use crate::launch::{self, CannotStart, CommandLine, Execution, Request};
use crate::machine::{Site, ThisMachine};
use crate::os;
use crate::plan::apply::Piece;

/// `typed` is all that splitcc was given, its options included.
pub fn run(request: Request, typed: &[OsString]) -> Result<u8> {
    let (folder, variables) = (request.folder.clone(), request.variables.clone());
    let site = Site { machine: &ThisMachine, folder: &folder, variables: &variables };
    let execution = launch::resolve(request, &ThisMachine)?;
    execution.warnings().iter().for_each(|warning| say(warning.to_string()));
    if execution.is_refused() {
        return Ok(BAD_INPUT);
    }
    if execution.options.dry_run {
        stdout().write_all(&[&execution.command.for_shell()[..], b"\n"].concat())?;
        return Ok(OK);
    }
    if variables.is_on("SPLITCC_VERBOSE") {
        say(execution.command.for_shell());
    }
    records::write(&execution, typed, site)?;
    Err(exec(&execution)?.into())
}

/// Returns only if the compiler cannot be started.
fn exec(execution: &Execution) -> Result<CannotStart> {
    let attempt = |command: &CommandLine| -> Result<CannotStart> {
        let program = command.program()?;
        Ok(CannotStart::refused(program, &os::exec(program, &command.words_to_run()?, &command.marks)))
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
