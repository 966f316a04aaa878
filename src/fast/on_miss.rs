//! Has ccache run the compiler through splitcc when it has no object to serve, so that a miss is fast too.

use std::ffi::OsString;
use std::process::Command;

use super::method::JobSettings;
use crate::rewrite::launch::{Execution, marks};

/// The variables for that. `None` if ccache's own settings name a program, such as distcc, to run compilers through.
pub fn variables(execution: &Execution, settings: &JobSettings) -> Option<Vec<(&'static str, OsString)>> {
    let prefix = Command::new(execution.cache_program()?).args(["-k", "prefix_command"]).output();
    if prefix.is_ok_and(|prefix| !prefix.stdout.trim_ascii().is_empty()) {
        return None;
    }
    let program = std::env::current_exe().ok()?;
    let mut variables = vec![(marks::ON_MISS, serde_json::to_string(&settings.speed).ok()?.into())];
    // ccache splits its prefix command at spaces, so a path that has one must be found through PATH.
    if program.to_str().is_some_and(|path| !path.contains(char::is_whitespace)) {
        variables.push(("CCACHE_PREFIX", program.into()));
    } else {
        let path = execution.variables.path().into_iter().chain([program.parent()?.to_owned()]);
        variables.push(("PATH", std::env::join_paths(path).ok()?));
        variables.push(("CCACHE_PREFIX", program.file_name()?.to_owned()));
    }
    Some(variables)
}
