//! Picks the mode, prints the one error, and sets the exit status.

mod definition;
mod subcommands;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;

use crate::chain::{self, Chain};
use crate::commands::launch::CannotStart;
use crate::commands::{self, BAD_INPUT, run};
use crate::options::Options;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

pub fn main(argv: Vec<OsString>) -> u8 {
    let result = dispatch(argv).and_then(|status| Ok(io::stdout().flush().map(|()| status)?));
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return CLOSED_PIPE;
        }
        commands::report(&error);
        error.downcast_ref::<CannotStart>().map_or(BAD_INPUT, CannotStart::status)
    })
}

fn dispatch(mut argv: Vec<OsString>) -> Result<u8> {
    let own_name = if argv.is_empty() { OsString::new() } else { argv.remove(0) };
    let linked_name = crate::text::file_name(&own_name);
    if !linked_name.is_empty() && !chain::is_splitcc(&own_name) {
        let chain = Chain {
            options: Options::default(),
            launchers: Vec::new(),
            compiler: linked_name.into(),
            args: argv,
        };
        return run::run(chain, true);
    }
    let (options, used) = Options::read(&argv)?;
    let ended_by_dashes = used > 0 && argv[used - 1] == "--";
    if !ended_by_dashes && argv.get(used).is_some_and(|word| definition::is_for_clap(word)) {
        // Options may stand on either side of a command's name.
        argv[..=used].rotate_right(1);
        return subcommands::dispatch(argv);
    }
    argv.drain(..used);
    run::run(Chain::new(options, argv)?, false)
}
