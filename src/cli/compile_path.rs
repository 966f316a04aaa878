//! The compile path and its dry run. Unless splitcc runs the jobs itself, it ends in exec.

use std::ffi::OsString;
use std::io::{ErrorKind, Write, stdout};

use anyhow::Result;

use super::speed;
use crate::adopt::refresh;
use crate::adopt::run::tally::{self, Line};
use crate::adopt::run::{self, intercepted};
use crate::base::console::{BAD_INPUT, OK, say};
use crate::base::os;
use crate::rewrite::argument::Reach;
use crate::rewrite::launch::{self, CannotStart, CommandLine, Execution, Request};
use crate::rewrite::machine::{Site, ThisMachine};
use crate::rewrite::plan::apply::Piece;

/// `typed` is all that splitcc was given, its options included.
pub fn run(mut request: Request, typed: &[OsString]) -> Result<u8> {
    run::join(&mut request.variables);
    let (folder, variables) = (request.folder.clone(), request.variables.clone());
    let site = Site { machine: &ThisMachine, folder: &folder, variables: &variables };
    let mut execution = launch::resolve(request, &ThisMachine)?;
    // Under `run`, each warning is given once, at the end.
    let may_wait = !execution.is_refused() && !execution.options.dry_run;
    let warnings = || execution.warnings().iter().map(ToString::to_string);
    if !(may_wait && tally::add(warnings().map(Line::Warning), &variables)) {
        warnings().for_each(say);
    }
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
    refresh::write(&execution, typed, site)?;
    let is_compile = execution
        .plan
        .as_ref()
        .is_some_and(|plan| plan.after.has_source_files && plan.after.job >= Reach::Compile);
    tally::add((is_compile && !variables.is_on(launch::PLANNED)).then_some(Line::Compile), &variables);
    intercepted::prepare(&mut execution, site);
    if let Some(status) = speed::run(&mut execution, site) {
        return Ok(status);
    }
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
