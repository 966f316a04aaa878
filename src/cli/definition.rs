//! The command line as clap sees it, for help, the manual page, completions and the subcommands.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, ValueHint, value_parser};
use clap_complete::Shell;

use crate::options::Name;

const SUBCOMMANDS: [&str; 9] =
    ["explain", "audit", "inspect", "lint", "init", "setup", "completions", "man", "help"];

/// The options that choose and change the policy.
const POLICY_OPTIONS: [Name; 6] =
    [Name::Policy, Name::Profile, Name::Arch, Name::BuildType, Name::BuildArch, Name::SourceDir];

const USAGE: &str = "\
splitcc [OPTIONS] [CACHE] COMPILER ARGS...
       splitcc --dry-run [OPTIONS] COMPILER ARGS...
       splitcc COMMAND ...";

const AFTER_HELP: &str = "\
Variables:
  SPLITCC_POLICY, SPLITCC_PROFILE, SPLITCC_ARCH  As the options, which outrank them
  SPLITCC_DISABLE=1                              Run the command untouched, reading no policy
  SPLITCC_VERBOSE=1                              Print the final command on stderr

Examples:
  splitcc explain hipcc -g --offload-arch=gfx1100 -c kernel.hip
  make CXX=\"splitcc hipcc\"
  splitcc setup ~/.splitcc
  cmake -B build -DCMAKE_PROJECT_TOP_LEVEL_INCLUDES=$HOME/.splitcc/splitcc.cmake

Exit status:
  The compiler's own. splitcc's errors are 2, a missing compiler 127, and one that cannot run 126.
  audit, inspect, lint and explain --verify exit 1 when they find a fault.";

pub fn is_for_clap(word: &OsStr) -> bool {
    SUBCOMMANDS.iter().chain(&["--help", "-h", "--version", "-V"]).any(|name| word == *name)
}

fn option(name: Name) -> Arg {
    let spec = name.spec();
    let arg = Arg::new(name.long()).long(name.long()).help(spec.help);
    match spec.value {
        None => arg.action(ArgAction::SetTrue),
        Some(value) => {
            arg.value_name(value).value_parser(value_parser!(OsString)).action(ArgAction::Append).value_hint(
                match value {
                    "FILE" => ValueHint::FilePath,
                    "DIR" => ValueHint::DirPath,
                    _ => ValueHint::Other,
                },
            )
        }
    }
}

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

fn path(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).help(help).required(true).value_parser(value_parser!(PathBuf))
}

pub fn command() -> Command {
    let json = || switch("json", "Print JSON");
    Command::new("splitcc")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage(USAGE)
        .after_help(AFTER_HELP)
        .args(Name::ALL.map(option))
        .subcommands([
            Command::new("explain")
                .about("Show what splitcc does to one command, and why")
                .override_usage("splitcc explain [--json] [--verify] [OPTIONS] COMPILER ARGS...")
                .arg(json())
                .arg(switch("verify", "Also ask the real compiler (-###), and exit 1 if it disagrees"))
                .args(POLICY_OPTIONS.map(option))
                .arg(option(Name::Compiler)),
            Command::new("audit")
                .about("Show what splitcc does to a whole project; exit 1 if a warning remains")
                .arg(json())
                .args(POLICY_OPTIONS.map(option))
                .arg(path("PATH", "A compile_commands.json, or its folder")),
            Command::new("inspect")
                .about("Show the GPU code in built files")
                .arg(json())
                .arg(
                    Arg::new("require")
                        .long("require")
                        .value_name("LIST")
                        .action(ArgAction::Append)
                        .help("Exit 1 unless all of the code can run on each of these GPUs, or `native`"),
                )
                .arg(path("FILE", "Objects, libraries or programs").num_args(1..)),
            Command::new("lint")
                .about("Find per-chip #if tests that a generic target silently misses")
                .args([Name::Arch, Name::Policy].map(option))
                .arg(path("PATH", "Source files or folders").num_args(1..)),
            Command::new("init").about("Write a commented splitcc.toml here"),
            Command::new("setup")
                .about("Write compiler links and a CMake module")
                .arg(path("DIR", "The folder for bin/ and splitcc.cmake")),
            Command::new("completions")
                .about("Print shell completions")
                .arg(Arg::new("SHELL").required(true).ignore_case(true).value_parser(value_parser!(Shell))),
            Command::new("man").about("Print the manual page"),
        ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compile_path_knows_every_subcommand() {
        let mut command = command();
        command.build();
        assert_eq!(command.get_subcommands().map(Command::get_name).collect::<Vec<_>>(), SUBCOMMANDS);
    }
}
