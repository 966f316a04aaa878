//! The compile path with a speed setting on: who runs the command, and the record of what became of it.

use std::path::Path;
use std::time::Instant;

use crate::adopt::run::tally::{self, Line};
use crate::base::cache::{self, Untrusted};
use crate::base::console::{BAD_INPUT, say};
use crate::base::os;
use crate::base::variables::Variables;
use crate::fast::jobs::{self, Ending};
use crate::fast::method::{self, JobSettings, Method};
use crate::fast::on_miss;
use crate::fast::store::records::{CCACHE_HIT, Record, Records};
use crate::report::why;
use crate::rewrite::launch::Execution;
use crate::rewrite::machine::Site;
use crate::rewrite::plan::{CHECK_FAILED, Warning};
use crate::rewrite::policy::Severity;

/// Names the record that a splitcc wrote before it handed the command to ccache. If the command
/// reaches another splitcc, that one's record takes its place.
const EARLIER_RECORD: &str = "SPLITCC_EARLIER_RECORD";

/// Returns the exit status if splitcc has run the command's jobs. Otherwise the command is still to run.
pub fn run(execution: &mut Execution, site: Site) -> Option<u8> {
    let (settings, reason, handed_down) = match method::choose(execution, site) {
        Method::Driver => return None,
        Method::Jobs(settings) => return run_jobs(execution, &settings, site),
        Method::DriverBecause(settings, _) if !settings.builds_code => return None,
        Method::DriverBecause(settings, reason) => (settings, reason, None),
        Method::JobsOnMiss(settings) => match on_miss::variables(execution, &settings) {
            Some(variables) => (settings, CCACHE_HIT.to_owned(), Some(variables)),
            None => (settings, method::HAS_PREFIX.to_owned(), None),
        },
    };
    let is_lost = settings.is_gpu_command && reason != CCACHE_HIT;
    tally::add(
        is_lost.then(|| Line::Note(format!("the speed settings did not apply, because {reason}"))),
        site.variables,
    );
    let name = keep_record(&new_record(&settings, Some(&reason), site), false, site.variables);
    if let Some(variables) = handed_down {
        execution.command.marks.extend(variables);
        execution.command.marks.push((EARLIER_RECORD, name.unwrap_or_default().into()));
    }
    None
}

fn run_jobs(execution: &Execution, settings: &JobSettings, site: Site) -> Option<u8> {
    let start = Instant::now();
    let mut record = new_record(settings, None, site);
    let ending = jobs::run(&execution.command, settings, site.variables, &mut record);
    record.seconds = start.elapsed().as_secs_f64();
    let is_untrusted = matches!(&ending, Ending::LeftToDriver(reason) if reason.is::<Untrusted>());
    keep_record(&record, is_untrusted, site.variables);

    let severity = settings.speed.check.filter(|&severity| severity != Severity::Allow);
    if let Some((message, severity)) = record.check_failure.zip(severity) {
        let warning = Warning { id: CHECK_FAILED, message, severity }.to_string();
        if severity == Severity::Error {
            say(warning);
            return Some(BAD_INPUT);
        } else if !tally::add([Line::Warning(warning.clone())], site.variables) {
            say(warning);
        }
    }
    match ending {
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
        .map(|reason| Line::Note(format!("nothing is kept for the next build, because {reason}")));
    tally::add(
        notes.chain([Line::Saved(record.saved)]).chain(record.checked.then_some(Line::Checked)),
        variables,
    );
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
