//! One module for each thing that splitcc can be asked to do, with its output.

pub mod audit;
pub mod cache;
pub mod ccache;
pub mod compile;
pub mod database;
pub mod explain;
pub mod init;
pub mod inspect;
pub mod lint;
mod output;
mod progress;
pub mod records;
pub mod run;
pub mod setup;
pub mod why;

use std::io::{Write, stderr};

use crate::machine::{Site, ThisMachine};
use crate::os;
use crate::variables::Variables;

pub const OK: u8 = 0;
/// A check ran, and found a fault.
pub const FOUND: u8 = 1;
pub const BAD_INPUT: u8 = 2;

/// Writes a line in one call, so that parallel jobs do not mix theirs. A closed stream is no error.
pub fn say(message: impl AsRef<[u8]>) {
    let _ = stderr().write_all(&[b"splitcc: ", message.as_ref(), b"\n"].concat());
}

pub fn report(error: &anyhow::Error) {
    say(format!("error: {error:#}"));
}

/// The status of a check over many inputs. One that could not be read outranks a finding.
pub fn status(has_errors: bool, has_findings: bool) -> u8 {
    match (has_errors, has_findings) {
        (true, _) => BAD_INPUT,
        (false, true) => FOUND,
        (false, false) => OK,
    }
}

/// Does some work in this process's own folder, with its own variables.
fn here<T>(work: impl FnOnce(Site) -> T) -> T {
    work(Site {
        machine: &ThisMachine,
        folder: &os::working_folder(),
        variables: &Variables::of_this_process(),
    })
}
