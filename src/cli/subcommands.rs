//! Hands a subcommand's words to clap, and clap's reading to the subcommand.

use std::ffi::OsString;
use std::io::{Write, stdout};

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser};

use super::definition::{Command, CommandLine};
use crate::adopt::{init, refresh, run, setup};
use crate::base::console::OK;
use crate::report::{audit, cache, explain, inspect, lint, why};
use crate::rewrite::launch::Request;
use crate::rewrite::options::{self, PolicyOptions};

/// `words` are all but the subcommand's `name`.
pub fn dispatch(name: &str, words: &[OsString]) -> Result<u8> {
    let (own, command) = split_off_command(name, words)?;
    let line = match CommandLine::try_parse_from(["splitcc".into(), name.into()].into_iter().chain(own)) {
        Ok(line) => line,
        Err(error) if error.use_stderr() => {
            bail!("{}", error.to_string().trim_start_matches("error: ").trim_end())
        }
        Err(help) => return Ok(help.print().map(|()| OK)?),
    };
    let Some(subcommand) = line.command else {
        bail!("no command is named; run `splitcc --help`");
    };
    match subcommand {
        Command::Run { options } => run::run(options, &command, cache::count_paused),
        Command::Explain { json, verify, options, database, file } => {
            let (mut request, notes) = match database.zip(file) {
                Some((database, file)) => explain::from_database(&database, &file, options.policy)?,
                None => (Request::here(options, command), Vec::new()),
            };
            run::join(&mut request.variables);
            explain::run(request, notes, json, verify)
        }
        Command::Audit { json, strict, options, path } => audit::run(&path, options, json, strict),
        Command::Inspect { json, require, paths } => inspect::run(&paths, &require, json),
        Command::Lint { arch, policy, paths } => {
            lint::run(&paths, &PolicyOptions { arch, policy, ..PolicyOptions::default() })
        }
        Command::Cache { json, clear, stop, policy } => {
            cache::run(&PolicyOptions { policy, ..PolicyOptions::default() }, json, clear, stop)
        }
        Command::Why { json, file } => why::run(file.as_deref(), json),
        Command::Init => init::run(),
        Command::Setup { dir } => setup::run(&dir),
        Command::Completions { shell } => {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "splitcc", &mut text);
            Ok(stdout().write_all(&text).map(|()| OK)?)
        }
        Command::CmakeRefresh { dir } => refresh::refresh(&dir),
        Command::Man => print_manual_page(),
    }
}

/// Separates a subcommand's own words from the command that follows them, if it takes one.
fn split_off_command(name: &str, words: &[OsString]) -> Result<(Vec<OsString>, Vec<OsString>)> {
    let definition = CommandLine::command();
    let Some(subcommand) = definition.find_subcommand(name).filter(|_| matches!(name, "explain" | "run"))
    else {
        return Ok((words.to_vec(), Vec::new()));
    };
    let (own, rest) = options::split(subcommand, words)?;
    let is_option = |word: &OsString| word != "--" && word.as_encoded_bytes().starts_with(b"-");
    let has_database = own.iter().any(|word| word.as_encoded_bytes().starts_with(b"--database="));
    // Any other option is left to clap, which reads -p, prints the help, or suggests a spelling.
    Ok(match !has_database && !rest.first().is_some_and(is_option) {
        true => (own, rest.to_vec()),
        false => ([&own, rest].concat(), Vec::new()),
    })
}

/// One page holds all, so each subcommand's own help goes at its end.
fn print_manual_page() -> Result<u8> {
    let mut command = CommandLine::command();
    command.build();
    let mut rest = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    for subcommand in command
        .get_subcommands_mut()
        .filter(|subcommand| subcommand.get_name() != "help" && !subcommand.is_hide_set())
    {
        rest += &format!("\n\n{}", subcommand.render_help());
    }
    clap_mangen::Man::new(command.after_long_help(rest)).render(&mut stdout())?;
    Ok(OK)
}
