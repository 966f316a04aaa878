//! What splitcc does with a program that `run`'s library has handed to it.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::protocol::{INTERCEPTED, PASSED, RUN};
use super::{cmake, folder};
use crate::base::os::{self, os_str};
use crate::base::program_name;
use crate::base::text::{file_name, is_among};
use crate::rewrite::launch::{CannotStart, Execution, PLANNED, Request};
use crate::rewrite::machine::Site;
use crate::rewrite::options::Options;

/// The compile that `words` stand for, if they come from the library. Any other program replaces this process.
pub fn request(words: &[OsString]) -> Option<Result<Request>> {
    let [flag, program, argv @ ..] = words else { return None };
    let (first_word, args) =
        argv.split_first().filter(|_| flag.as_encoded_bytes() == INTERCEPTED.to_bytes())?;
    let mut request = Request::here(Options::default(), [std::slice::from_ref(program), args].concat());
    let mut argv = argv.to_vec();
    match (folder::join(&mut request.variables), program_name::split_version(file_name(program)).0) {
        (None, _) => {}
        (Some(folder), "cmake") => argv.extend(cmake::arguments(args, &folder)),
        // Bazel's server may be older than the run, and would outlive it.
        (Some(_), "bazel" | "bazelisk") => {
            let builds = args.iter().any(|word| is_among(word, "build test run coverage"));
            if builds && !args.contains(&"--batch".into()) {
                argv.insert(1, "--batch".into());
            }
        }
        (Some(_), _) => return Some(Ok(Request { first_word: Some(first_word.clone()), ..request })),
    }
    let program = Path::new(program);
    Some(Err(CannotStart::refused(program, &os::exec(program, &argv, &[passed(program)])).into()))
}

fn passed(program: &Path) -> (&'static str, OsString) {
    let mut value = OsString::from(format!("{}:", std::process::id()));
    value.push(program);
    (PASSED.to_str().unwrap_or_default(), value)
}

/// Under `run`, keeps the library from handing the command to splitcc again. Nothing below a planned command
/// needs the library, and a farm's nodes may not have it. Below any other, it goes on looking for a compiler.
pub fn prepare(execution: &mut Execution, site: Site) {
    let variables = site.variables;
    let Some(folder) = variables.get(RUN.to_str().unwrap_or_default()) else { return };
    if execution.plan.is_some() {
        // The library is inside this process too, and must leave all of its children alone.
        os::set_variable(PLANNED, "1".as_ref());
        return os::set_variable("LD_PRELOAD", &folder::without_library(variables));
    }
    let passed = execution.command.program().ok().map(passed);
    execution.command.marks.extend(passed);

    // This cache is in front of a wrapper that splitcc does not know, so it sees the bare build's command.
    if let Some(cache) = execution.cache_program().filter(|_| Path::new(folder).exists()) {
        let settings =
            folder::write_settings(folder.as_ref(), &execution.options.policy, site).into_os_string();
        let is_sccache = file_name(cache).starts_with("sccache");
        let name = if is_sccache { "SCCACHE_EXTRAFILES" } else { "CCACHE_EXTRAFILES" };
        let configured =
            || Command::new(cache).args(["-k", "extra_files_to_hash"]).env_remove("LD_PRELOAD").output().ok();
        let own = match is_sccache {
            true => variables.get(name).unwrap_or_default().to_owned(),
            false => {
                os_str(configured().map(|output| output.stdout).unwrap_or_default().trim_ascii()).to_owned()
            }
        };
        execution
            .command
            .marks
            .push((name, if own.is_empty() { settings } else { [own, settings].join(OsStr::new(":")) }));
    }
}
