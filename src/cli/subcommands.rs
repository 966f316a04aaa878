//! Hands a subcommand's words to clap, and clap's reading to the subcommand.

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ArgMatches;
use clap_complete::Shell;

use super::definition;
use crate::chain::Chain;
use crate::commands::{OK, audit, explain, init, inspect, lint, setup};
use crate::options::{Name, Options};

/// `words` starts with the subcommand's name.
pub fn dispatch(mut words: Vec<OsString>) -> Result<u8> {
    let compiler_command = if words[0] == "explain" { split_off_command(&mut words) } else { Vec::new() };
    let matches =
        match definition::command().try_get_matches_from(["splitcc".into()].into_iter().chain(words)) {
            Ok(matches) => matches,
            Err(error) if error.use_stderr() => {
                bail!("{}", error.to_string().trim_start_matches("error: ").trim_end())
            }
            Err(help) => return Ok(help.print().map(|()| OK)?),
        };
    let Some((name, matches)) = matches.subcommand() else {
        bail!("no command is named; run `splitcc --help`");
    };
    let paths = |id| matches.get_many::<PathBuf>(id).into_iter().flatten().cloned().collect::<Vec<_>>();
    match name {
        "explain" => {
            let chain = Chain::new(options(matches), compiler_command)?;
            explain::run(chain, matches.get_flag("json"), matches.get_flag("verify"))
        }
        "audit" => audit::run(&paths("PATH")[0], &options(matches), matches.get_flag("json")),
        "inspect" => {
            let required = matches
                .get_many::<String>("require")
                .map(|lists| lists.cloned().collect::<Vec<_>>().join(","));
            inspect::run(&paths("FILE"), required.as_deref(), matches.get_flag("json"))
        }
        "lint" => lint::run(&paths("PATH"), &options(matches)),
        "init" => init::run(),
        "setup" => setup::run(&paths("DIR")[0]),
        _ => print_generated(matches.try_get_one::<Shell>("SHELL").ok().flatten()),
    }
}

/// Takes the compiler's command off the end, so that clap never sees it.
fn split_off_command(words: &mut Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = words.get(at).filter(|word| word.as_encoded_bytes().starts_with(b"-")) {
        let takes_value =
            Name::ALL.map(Name::spec).iter().any(|spec| spec.value.is_some() && word == spec.flag);
        at += 1 + usize::from(takes_value);
        if word == "--" {
            break;
        }
    }
    words.split_off(at.min(words.len()))
}

fn options(matches: &ArgMatches) -> Options {
    let mut options = Options::default();
    for name in Name::ALL {
        for value in matches.try_get_many::<OsString>(name.long()).ok().flatten().into_iter().flatten() {
            options.set(name, value.clone());
        }
    }
    options
}

/// Completions for a shell, or with none the manual page.
fn print_generated(shell: Option<&Shell>) -> Result<u8> {
    let mut command = definition::command();
    let mut text = Vec::new();
    match shell {
        Some(&shell) => clap_complete::generate(shell, &mut command, "splitcc", &mut text),
        None => {
            // One page holds all, so each subcommand's own help goes at its end.
            command.build();
            let mut rest = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            for subcommand in
                command.get_subcommands_mut().filter(|subcommand| subcommand.get_name() != "help")
            {
                rest += &format!("\n\n{}", subcommand.render_help());
            }
            clap_mangen::Man::new(command.after_long_help(rest)).render(&mut text)?;
        }
    }
    stdout().write_all(&text)?;
    Ok(OK)
}
