//! `run`: a whole build, with its compiles going through splitcc.
//!
//! It has the build load the library in `library/`, which sees each program start. The build sees only real paths.

mod changes;
mod cmake;
mod folder;
pub mod intercepted;
#[path = "library/protocol.rs"]
mod protocol;
pub mod tally;

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

use crate::base::console::{BAD_INPUT, say};
use crate::base::os::{self, Signal, os_str};
use crate::base::text::file_name;
use crate::rewrite::launch::{self, CannotStart, locate};
use crate::rewrite::machine::{self, Site};
use crate::rewrite::options::PolicyOptions;
use crate::rewrite::policy::Severity;
use folder::RunFolder;

pub use folder::join;

/// `count_paused` tells how many compilers the speed settings have left paused.
pub fn run(options: PolicyOptions, words: &[OsString], count_paused: impl Fn() -> usize) -> Result<u8> {
    let words = words.strip_prefix(&["--".into()]).unwrap_or(words);
    let name = words.first().context("no command is named; write it as `splitcc run -- make`")?;
    machine::here(|site| {
        let mut variables = site.variables.clone();
        join(&mut variables);
        let site = Site { variables: &variables, ..site };
        let program = locate::program(name, site).ok_or_else(|| CannotStart::NotOnPath(name.clone()))?;
        let mut all_options = launch::options_of_run(&variables)?;
        all_options.merge(options);
        // The build's commands run in folders of their own.
        all_options.policy = all_options.policy.map(|path| site.path(path));
        all_options.source_dir = all_options.source_dir.map(|path| site.path(path));

        let mut command = Command::new(&program);
        os::set_first_word(command.args(&words[1..]), name);
        let mut folder = None;
        if !variables.is_on("SPLITCC_DISABLE") {
            let policy = launch::load_policy(&all_options, site)?;
            let folder = folder.insert(RunFolder::make(&all_options, site)?);
            if let Some(warning) = changes::check(&all_options, &policy, words, site) {
                say(warning.to_string());
                if warning.severity == Severity::Error {
                    return Ok(BAD_INPUT);
                }
            }
            let names: String = policy.compiler_names().map(|name| format!("{name}/")).collect();
            if protocol::is_intercepted(file_name(name), &names) {
                command = Command::new(folder.program());
                command.arg(os_str(protocol::INTERCEPTED.to_bytes())).arg(&program).args(words);
            }
            command.envs(folder.variables(names, site.variables));
        }
        let status =
            os::run_passing_signals(&mut command).map_err(|cause| CannotStart::refused(&program, &cause))?;

        let lines = folder.map(RunFolder::end).unwrap_or_default();
        tally::report(lines, count_paused(), site.variables);
        Ok(Signal::that_ended(status).map_or(status.code().unwrap_or(1) as u8, Signal::end_this_process))
    })
}
