//! Messages, output and exit statuses.

use std::io::{self, Write, stderr};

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

pub fn print(text: &str) -> io::Result<()> {
    anstream::stdout().write_all(text.as_bytes())
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout());
    serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from)?;
    Ok(out.write_all(b"\n").and_then(|()| out.flush())?)
}
