//! The compile path and its dry run. Unless splitcc runs the jobs itself, it ends in exec.

use std::ffi::OsString;
use std::io::{ErrorKind, Write, stdout};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use crate::adopt::refresh as records;
use crate::adopt::run::tally::{self, Line};
use crate::base::cache;
use crate::base::cache::Untrusted;
use crate::base::console::{BAD_INPUT, OK, say};
use crate::base::os;
use crate::base::variables::Variables;
use crate::cli::ccache;
use crate::fast::jobs::{self, Ending};
use crate::fast::store::records::{CCACHE_HIT, Record, Records};
use crate::report::why;
use crate::rewrite::argument::Reach;
use crate::rewrite::launch::{
    self, BEHIND_SCRIPT, CannotStart, CommandLine, Execution, JobSettings, Method, ON_MISS, Request,
};
use crate::rewrite::machine::{Site, ThisMachine};
use crate::rewrite::plan::apply::Piece;

/// Names the record that a splitcc wrote before it handed the command to ccache or a script. If the command
/// reaches another splitcc, that one's record takes its place.
const EARLIER_RECORD: &str = "SPLITCC_EARLIER_RECORD";

/// `typed` is all that splitcc was given, its options included.
pub fn run(request: Request, typed: &[OsString]) -> Result<u8> {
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
    if let Some(answer) = &execution.answer {
        stdout().write_all(answer.as_bytes())?;
        return Ok(OK);
    }
    if variables.is_on("SPLITCC_VERBOSE") {
        say(execution.command.for_shell());
    }
    records::write(&execution, typed, site)?;
    let is_compile = execution
        .plan
        .as_ref()
        .is_some_and(|plan| plan.after.has_source_files && plan.after.job >= Reach::Compile);
    tally::add((is_compile && !variables.is_on(launch::PLANNED)).then_some(Line::Compile), &variables);
    let for_ccache = execution.cache_program().and_then(|_| ccache::without_runs_file(&variables));
    execution.command.marks.extend(for_ccache);
    if let Some(status) = use_speed_settings(&mut execution, site) {
        return Ok(status);
    }
    Err(exec(&execution)?.into())
}

/// Returns the exit status if splitcc has run the command's jobs. Otherwise the command is still to run.
fn use_speed_settings(execution: &mut Execution, site: Site) -> Option<u8> {
    let start = Instant::now();
    let (mut record, ending) = match &execution.method {
        Method::Driver => return None,
        Method::DriverBecause(settings, _) if !settings.builds_code => return None,
        Method::DriverBecause(settings, reason) if settings.is_behind_script => {
            let name = keep_record(&new_record(settings, Some(reason), site), false, site.variables);
            let speed = serde_json::to_string(&settings.speed).ok()?;
            execution
                .command
                .marks
                .extend([(BEHIND_SCRIPT, speed.into()), (EARLIER_RECORD, name.unwrap_or_default().into())]);
            return None;
        }
        Method::DriverBecause(settings, reason) => (new_record(settings, Some(reason), site), None),
        Method::JobsOnMiss(settings) => match come_back_on_a_miss(execution, settings, site.variables) {
            Some(marks) => {
                let name = keep_record(&new_record(settings, Some(CCACHE_HIT), site), false, site.variables);
                execution
                    .command
                    .marks
                    .extend(marks.into_iter().chain([(EARLIER_RECORD, name.unwrap_or_default().into())]));
                return None;
            }
            None => (new_record(settings, Some("ccache has a prefix command already"), site), None),
        },
        Method::Jobs(settings) => {
            let mut record = new_record(settings, None, site);
            let ending = jobs::run(&execution.command, settings, site.variables, &mut record);
            (record, Some(ending))
        }
    };
    record.seconds = start.elapsed().as_secs_f64();
    let is_untrusted = matches!(&ending, Some(Ending::LeftToDriver(reason)) if reason.is::<Untrusted>());
    keep_record(&record, is_untrusted, site.variables);
    match ending? {
        Ending::Exited(status) => Some(status),
        Ending::Signalled(signal) => Some(signal.end_this_process()),
        Ending::LeftToDriver(_) => None,
    }
}

fn new_record(settings: &JobSettings, plain: Option<&str>, site: Site) -> Record {
    // With no -o, a compile names its object after its source.
    let implied_output = || match &settings.sources[..] {
        _ if settings.is_link => Some("a.out".to_owned()),
        [source] => Some(format!("{}.o", Path::new(source).file_stem()?.display())),
        _ => None,
    };
    Record {
        source: settings.sources.first().cloned(),
        sources: settings.sources.clone(),
        output: settings.output.clone().or_else(implied_output),
        folder: site.folder.display().to_string(),
        plain: plain.map(str::to_owned),
        ..Record::default()
    }
}

/// A record that cannot be written is no reason to fail a compile. Returns its name.
fn keep_record(record: &Record, must_tell: bool, variables: &Variables) -> Option<String> {
    os::survive_the_file_size_limit();
    let name = cache::open(variables).ok().map(|cache| Records::in_cache(&cache)).and_then(|records| {
        let _ = variables.text(EARLIER_RECORD).map(|name| records.remove(&name));
        records.add(record).ok()
    });
    let notes = record
        .cannot_keep
        .iter()
        .map(|reason| Line::Once(format!("note: nothing is kept for the next build, because {reason}")));
    tally::add(notes.chain([Line::Saved(record.saved)]), variables);
    let is_verbose = variables.is_on("SPLITCC_VERBOSE");
    match &record.plain {
        Some(reason) if reason != CCACHE_HIT && (is_verbose || must_tell) => {
            say(format!("note: the driver runs this command, because {reason}"))
        }
        None if is_verbose => say(why::describe(record).trim_end()),
        _ => {}
    }
    name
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
    let mut marks = vec![(ON_MISS, serde_json::to_string(&settings.speed).ok()?.into())];
    // A command that splitcc has not edited has no flag to tell its object from one built on precompiled headers.
    if !settings.speed.is_edited {
        marks.push(ccache::also_hash(execution.cache_program()?, "/dev/null".as_ref()));
    }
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
    execution.cache_program().is_some_and(|program| !ccache::setting(program, "prefix_command").is_empty())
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
