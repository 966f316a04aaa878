//! The compile path and its dry run. Unless splitcc runs the jobs itself, it ends in exec.

use std::ffi::OsString;
use std::io::{ErrorKind, Write, stdout};
use std::process::Command;

use anyhow::Result;

use super::{BAD_INPUT, OK, records, say};
use crate::cache::Untrusted;
use crate::jobs::{self, Ending};
use crate::launch::{self, CannotStart, CommandLine, Execution, JobSettings, Method, ON_MISS, Request};
use crate::machine::{Site, ThisMachine};
use crate::os;
use crate::plan::apply::Piece;
use crate::variables::Variables;

/// `typed` is all that splitcc was given, its options included.
pub fn run(request: Request, typed: &[OsString]) -> Result<u8> {
    let (folder, variables) = (request.folder.clone(), request.variables.clone());
    let site = Site { machine: &ThisMachine, folder: &folder, variables: &variables };
    let mut execution = launch::resolve(request, &ThisMachine)?;
    execution.warnings().iter().for_each(|warning| say(warning.to_string()));
    if execution.is_refused() {
        return Ok(BAD_INPUT);
    }
    if execution.options.dry_run {
        stdout().write_all(&[&execution.command.for_shell()[..], b"\n"].concat())?;
        return Ok(OK);
    }
    if let Some(answer) = &execution.answer {
        stdout().write_all(answer.as_bytes())?;
        return Ok(OK);
    }
    if variables.is_on("SPLITCC_VERBOSE") {
        say(execution.command.for_shell());
    }
    records::write(&execution, typed, site)?;
    super::run::tally(&execution, &variables);
    match &execution.method {
        Method::Driver | Method::DriverBecause(_) => {}
        Method::Jobs(settings) => match jobs::run(&execution.command, settings, &variables) {
            Ending::Exited(status) => return Ok(status),
            Ending::Signalled(signal) => return Ok(signal.end_this_process()),
            Ending::LeftToDriver(reason)
                if reason.is::<Untrusted>() || variables.is_on("SPLITCC_VERBOSE") =>
            {
                say(format!("note: the driver runs this command, because {reason:#}"));
            }
            Ending::LeftToDriver(_) => {}
        },
        Method::JobsOnMiss(settings) => {
            let marks = come_back_on_a_miss(&execution, settings, &variables);
            execution.command.marks.extend(marks.unwrap_or_default());
        }
    }
    Err(exec(&execution)?.into())
}

/// The variables that make ccache run the compiler through this splitcc when it has no object to serve.
fn come_back_on_a_miss(
    execution: &Execution,
    settings: &JobSettings,
    variables: &Variables,
) -> Option<Vec<(&'static str, OsString)>> {
    if has_prefix_command(execution) {
        return None;
    }
    // ccache splits its prefix command at spaces, so a path that has one must be found through PATH.
    let program = std::env::current_exe().ok()?;
    let mut marks = vec![(ON_MISS, serde_json::to_string(settings).ok()?.into())];
    if program.to_str().is_some_and(|path| !path.contains(char::is_whitespace)) {
        marks.push(("CCACHE_PREFIX", program.into()));
    } else {
        marks.push((
            "PATH",
            std::env::join_paths(variables.path().into_iter().chain([program.parent()?.to_owned()])).ok()?,
        ));
        marks.push(("CCACHE_PREFIX", program.file_name()?.to_owned()));
    }
    Some(marks)
}

/// Whether ccache's own settings name a program, such as distcc, to run compilers through.
pub fn has_prefix_command(execution: &Execution) -> bool {
    let setting = execution
        .cache_program()
        .and_then(|ccache| Command::new(ccache).args(["-k", "prefix_command"]).output().ok());
    setting.is_some_and(|setting| !setting.stdout.trim_ascii().is_empty())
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
