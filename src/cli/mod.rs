//! Picks the mode, prints the one error, and sets the exit status.

pub mod ccache;
mod definition;
pub mod speed;
mod subcommands;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;

use crate::adopt::run;
use crate::base::console::{self, BAD_INPUT};
use crate::base::text::file_name;
use crate::fast::jobs::linker_wrapper;
use crate::rewrite::launch::{self, CannotStart, Request};
use crate::rewrite::options::Options;
use definition::Command;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

pub fn main(argv: Vec<OsString>) -> u8 {
    let result = dispatch(argv).and_then(|status| Ok(io::stdout().flush().map(|()| status)?));
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return CLOSED_PIPE;
        }
        console::report(&error);
        error.downcast_ref::<CannotStart>().map_or(BAD_INPUT, CannotStart::status)
    })
}

fn dispatch(argv: Vec<OsString>) -> Result<u8> {
    if let ([own, args @ ..], Ok(order)) = (&argv[..], std::env::var(linker_wrapper::VARIABLE))
        && file_name(own) == linker_wrapper::LINKER
    {
        return linker_wrapper::link(&order, args);
    }
    if argv.first().is_some_and(|own| run::cmake::is_link(own)) {
        return run::cmake::exec(&argv[1..]);
    }
    if argv.first().is_some_and(|own| ccache::is_link(own)) {
        return speed::run(Request::here(Options::default(), ccache::in_front_of_real(&argv[1..])?), &[]);
    }
    if argv.first().is_some_and(|own| !file_name(own).is_empty() && !launch::is_splitcc(own)) {
        return speed::run(Request { is_linked: true, ..Request::here(Options::default(), argv) }, &[]);
    }
    let words = argv.get(1..).unwrap_or_default();
    if let [flag, linked @ ..] = words
        && flag == run::LINKED
        && !linked.is_empty()
    {
        return speed::run(
            Request { is_linked: true, ..Request::here(Options::default(), linked.to_vec()) },
            &[],
        );
    }
    let (options, rest) = Options::read(words)?;
    match rest.first().and_then(|word| word.to_str()).filter(|word| Command::is_named_by(word)) {
        // Options may stand on either side of a command's name.
        Some(name) => subcommands::dispatch(name, &[&words[..words.len() - rest.len()], &rest[1..]].concat()),
        None => speed::run(Request::here(options, rest.to_vec()), words),
    }
}
