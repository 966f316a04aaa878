//! Picks the mode, prints the one error, and sets the exit status.

mod compile_path;
mod definition;
mod speed;
mod subcommands;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;
use clap::CommandFactory;

use crate::adopt::run::intercepted;
use crate::base::console::{self, BAD_INPUT};
use crate::base::text::{self, file_name};
use crate::fast::jobs::linker_wrapper;
use crate::rewrite::driver::{self, Identity};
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
    if argv.first().is_some_and(|own| !file_name(own).is_empty() && !launch::is_splitcc(own)) {
        return compile_path::run(
            Request { is_linked: true, ..Request::here(Options::default(), argv) },
            &[],
        );
    }
    let words = argv.get(1..).unwrap_or_default();
    if let Some(request) = intercepted::request(words) {
        return compile_path::run(request?, &[]);
    }
    let (options, rest) = Options::read(words)?;
    match rest.first().and_then(|word| word.to_str()).filter(|word| Command::is_named_by(word)) {
        // Options may stand on either side of a command's name.
        Some(name) => subcommands::dispatch(name, &[&words[..words.len() - rest.len()], &rest[1..]].concat()),
        None => compile_path::run(Request::here(options, rest.to_vec()), words)
            .map_err(|error| point_to_commands(error, rest)),
    }
}

/// A word that is no program, and has none of a compiler's arguments after it, was meant to be a command.
fn point_to_commands(error: anyhow::Error, words: &[OsString]) -> anyhow::Error {
    let is_compilers =
        |word: &OsString| matches!(word.as_encoded_bytes(), [b'-', letter, ..] if *letter != b'-');
    match error.downcast_ref() {
        Some(CannotStart::NotOnPath(name))
            if words.first() == Some(name)
                && matches!(driver::identify(file_name(name)), Identity::Unknown)
                && !words.iter().any(is_compilers) =>
        {
            let definition = definition::CommandLine::command();
            let commands = definition.get_subcommands().filter(|command| !command.is_hide_set());
            let names: Vec<&str> = commands.map(clap::Command::get_name).collect();
            let message = text::unknown("command", &name.to_string_lossy(), &names);
            error.context(message)
        }
        _ => error,
    }
}
