//! What happens after a step fails: splitcc says what the driver would have, or lets the driver say it.

use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::children::Output;
use super::messages::before_count;
use super::session::Session;
use super::work::{Task, Work};
use crate::rewrite::launch::CommandLine;

/// No driver knows this flag, so each shows how it words and ends a failure.
const UNKNOWN_FLAG: &str = "-fsplitcc-unknown";

/// All that the driver prints when the last of the `done` steps fails. An error means that only the
/// driver can tell: it has more to say after a crash, and may not fail at all.
pub fn last_words(
    done: &[&Work],
    left_undone: &[&Work],
    output: &Output,
    command: &CommandLine,
    session: &Session,
) -> Result<Output> {
    let failed = done.last().context("no step failed")?;
    let says = |text: &str| memmem::find(&output.stderr, text.as_bytes()).is_some();
    let last_line = output.stderr.split_inclusive(|&byte| byte == b'\n').next_back().unwrap_or_default();
    let has_errors = memmem::find(&last_line[before_count(last_line).len()..], b"error").is_some();
    let is_compile_error = failed.compile().is_some() && has_errors && !says("unable to open output file");
    let is_link_error = left_undone.is_empty() && matches!(failed.task, Task::HostLink);
    ensure!(output.code == 1 && (is_compile_error || is_link_error), "{} failed", failed.job.tool());

    // After an error the driver skips all HIP code, and goes on with any other source.
    let source = failed.compile().map(|compile| compile.source());
    let mut later = left_undone.iter().filter_map(|work| work.compile());
    ensure!(
        later.all(|compile| compile.is_hip() || Some(compile.source()) == source),
        "one of its sources has an error"
    );

    let mut output = output.clone();
    if is_link_error || session.settings.is_hipcc {
        session.children.resume();
        let sample = session.context(0).run_command(command.with_flags_first(&[UNKNOWN_FLAG]).child()?)?;
        if is_link_error {
            output.stderr.extend(link_error(&sample.stderr).context("the link failed")?);
        }
        // hipcc 7 ends with the command that failed.
        let command =
            memmem::find(&sample.stderr, b"failed to execute:").map(|start| &sample.stderr[start..]);
        output.stderr.extend(
            command.and_then(|text| replace(text, &format!(" {UNKNOWN_FLAG}"), "")).unwrap_or_default(),
        );
    }
    Ok(output)
}

/// The driver's line about a failed link, with the name and colours that it has in `sample`.
fn link_error(sample: &[u8]) -> Option<Vec<u8>> {
    const RESET: &[u8] = b"\x1b[0m";
    let old = format!("unknown argument: '{UNKNOWN_FLAG}'");
    let new = "linker command failed with exit code 1 (use -v to see invocation)";
    sample
        .split_inclusive(|&byte| byte == b'\n')
        .find_map(|line| replace(line.strip_prefix(RESET).unwrap_or(line), &old, new))
}

fn replace(text: &[u8], old: &str, new: &str) -> Option<Vec<u8>> {
    let start = memmem::find(text, old.as_bytes())?;
    Some([&text[..start], new.as_bytes(), &text[start + old.len()..]].concat())
}

/// Has the driver run the command as a child, so that what the steps have printed is not printed twice.
pub fn hand_back(command: &CommandLine, session: &Session) -> Result<Output> {
    // A step may have failed for want of the room that these files take.
    let _ = std::fs::remove_dir_all(&session.scratch);
    session.children.resume();
    let mut driver = command.child()?;
    driver.env("TMPDIR", std::env::temp_dir());
    let output = session.context(0).run_watching(driver, &mut |line| {
        session.transcript.say(0, line);
        ControlFlow::Continue(())
    })?;
    session.transcript.finish(0, &output);
    Ok(output)
}
