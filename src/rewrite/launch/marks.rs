//! The variables by which one splitcc speaks to another further down the same command.

use std::ffi::OsString;
use std::path::Path;

use crate::rewrite::machine::Site;

/// Set once a command has been planned. A splitcc below hipcc, or inside a script, then decides nothing.
pub const PLANNED: &str = "SPLITCC_PLANNED";

/// The scripts that splitcc has started on the way here. One that leads back to splitcc, as
/// `exec splitcc g++ "$@"` does under the name `g++`, is passed over the second time.
pub const VISITED: &str = "SPLITCC_VISITED";

/// Holds the speed settings, for the splitcc that ccache starts on a miss.
pub const ON_MISS: &str = "SPLITCC_ON_MISS";

/// Holds the options of a `run` that is going on, one on each line.
pub const RUN_OPTIONS: &str = "SPLITCC_RUN_OPTIONS";

fn id(path: &Path, site: Site) -> Option<String> {
    let (device, inode) = site.machine.file(&site.path(path)).ok()?.id;
    Some(format!("{device}:{inode}"))
}

pub fn was_visited(path: &Path, site: Site) -> bool {
    let holds_it = |list: String| id(path, site).is_some_and(|id| list.split(' ').any(|other| other == id));
    site.variables.text(VISITED).is_some_and(holds_it)
}

pub fn is_script(program: &Path, site: Site) -> bool {
    let path = site.path(program);
    site.machine.file(&path).is_ok_and(|file| file.is_regular)
        && site.machine.read(&path, 1).is_ok_and(|start| start.starts_with(b"#!"))
}

/// The variable to set before starting `program`, if that is a script.
pub fn visit(program: &Path, site: Site) -> Option<(&'static str, OsString)> {
    is_script(program, site).then_some(())?;
    let list: Vec<String> = site.variables.text(VISITED).into_iter().chain(id(program, site)).collect();
    Some((VISITED, list.join(" ").into()))
}
