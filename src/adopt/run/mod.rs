//! `run`: a whole build, with its compiles going through splitcc. It changes only the build's variables.

pub mod cmake;
mod links;
pub mod tally;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::base::cache;
use crate::base::console::say;
use crate::base::os::{self, Signal};
use crate::base::text::count;
use crate::base::variables::Variables;
use crate::cli::ccache;
use crate::fast::store::paused::PausedList;
use crate::rewrite::launch::{self, CannotStart, locate, whole_build};
use crate::rewrite::machine::Site;
use crate::rewrite::options::PolicyOptions;
use crate::rewrite::policy::RUN_FOLDER;
pub use links::LINKED;
use links::Links;
use tally::{Line, Totals};

pub fn run(options: PolicyOptions, words: &[OsString]) -> Result<u8> {
    let words = words.strip_prefix(&["--".into()]).unwrap_or(words);
    let (program, args) =
        words.split_first().context("no command is named; write it as `splitcc run -- make`")?;
    let tally =
        tempfile::Builder::new().prefix("splitcc-run-").tempfile().context("cannot make a temporary file")?;
    let for_ccache = tempfile::Builder::new()
        .prefix(ccache::RUNS_FILE)
        .tempfile()
        .context("cannot make a temporary file")?;
    let (mut command, found) = crate::rewrite::machine::here(|site| -> Result<_> {
        let variables =
            build_variables(options, &site.path(tally.path()), &site.path(for_ccache.path()), site)?;
        let found = locate::program(program, Site { variables: &variables, ..site });
        let found = found.ok_or_else(|| CannotStart::NotOnPath(program.clone()))?;
        let mut command = Command::new(&found);
        command
            .args(args)
            .env_clear()
            .envs(variables.iter())
            .env(whole_build::TALLY, site.path(tally.path()));
        Ok((command, found))
    })?;
    let status =
        os::run_passing_signals(&mut command).map_err(|cause| CannotStart::refused(&found, &cause))?;

    let totals = tally::read(&std::fs::read_to_string(tally.path())?);
    crate::rewrite::machine::here(|site| report(&totals, args, site));
    drop((tally, for_ccache));
    Ok(Signal::that_ended(status).map_or(status.code().unwrap_or(1) as u8, Signal::end_this_process))
}

/// Gives the build's warnings, and then one line about the whole of it.
fn report(totals: &Totals, args: &[OsString], site: Site) {
    // Under another `run`, these compiles are that one's too.
    tally::add(
        (0..totals.compiles).map(|_| Line::Compile).chain([Line::Saved(totals.saved)]),
        site.variables,
    );
    totals.messages.iter().for_each(say);
    let mut line = match totals.compiles {
        0 => "saw no compile".to_owned(),
        compiles => format!("saw {}", count(compiles, "compile")),
    };
    if totals.saved >= 0.05 {
        line += &format!(", and reuse saved {:.1} s", totals.saved);
    } else if let Some(folder) = cmake::unreached_folder(args, site).filter(|_| totals.compiles == 0) {
        line += &format!(
            "; the CMake folder {} was made without splitcc, so configure it afresh under `splitcc run`",
            folder.display()
        );
    }
    let paused = cache::location(site.variables).and_then(|cache| PausedList::in_cache(&cache));
    match paused.map_or(0, |list| list.all().len()) {
        0 => {}
        1 => line += "; 1 compiler stays paused (`splitcc cache --stop` ends it)",
        number => line += &format!("; {number} compilers stay paused (`splitcc cache --stop` ends them)"),
    }
    say(line);
}

fn build_variables(given: PolicyOptions, tally: &Path, for_ccache: &Path, site: Site) -> Result<Variables> {
    let mut variables = site.variables.clone();
    let mut options = whole_build::options(&variables)?;
    options.merge(given);
    // The build's commands run in folders of their own.
    options.policy = options.policy.map(|path| site.path(path));
    options.source_dir = options.source_dir.map(|path| site.path(path));
    if let Some(path) = site.variables.get("SPLITCC_POLICY") {
        variables.set("SPLITCC_POLICY", site.path(path));
    }
    if let Some(path) = site.variables.get("SPLITCC_CACHE_DIR") {
        variables.set("SPLITCC_CACHE_DIR", site.path(path));
    }
    if variables.is_on("SPLITCC_DISABLE") {
        return Ok(variables);
    }
    let policy = launch::load_policy(&options, site)?;
    let words = options.words();
    ensure!(
        !words.iter().any(|word| word.as_encoded_bytes().contains(&b'\n')),
        "an option of `run` holds a line break; remove it"
    );
    variables.set(whole_build::OPTIONS, words.join(OsStr::new("\n")));
    variables.set(RUN_FOLDER, site.folder);

    let names = [whole_build::OPTIONS].into_iter().chain(policy.file.is_some().then_some(RUN_FOLDER));
    let kept: Vec<(&str, &OsStr)> = names.filter_map(|name| Some((name, variables.get(name)?))).collect();
    let links = Links::make(&policy, &kept, site)?;
    links.lead_to_tally(tally);
    variables.set("PATH", std::env::join_paths([links.on_path()].into_iter().chain(site.variables.path()))?);
    variables.set(whole_build::CLANG_FOLDER, links.below_hipcc());
    ccache::keep_runs_objects_apart(for_ccache, &policy, &mut variables)?;
    cmake::set_launchers(&mut variables, &links.program(), &words);
    help_tools_past_links(&mut variables, site);
    Ok(variables)
}

/// Some tools find an installation from the real path of its compiler, which a link from `setup` hides.
fn help_tools_past_links(variables: &mut Variables, site: Site) {
    let mut suggest = |name: &str, value: &OsStr| {
        if variables.get(name).is_none() {
            variables.set(name, value);
        }
    };
    if let Some(prefix) = prefix_of("icpx", site) {
        suggest("SYCL_INCLUDE_DIR_HINT", prefix.as_ref());
        suggest("SYCL_LIBRARY_DIR_HINT", prefix.as_ref());
    }
    // `run` makes no link named hipcc, but one from `setup` may be on PATH.
    let is_hidden =
        locate::program("hipcc".as_ref(), site).is_some_and(|hipcc| locate::is_splitcc(&hipcc, site));
    if let Some(prefix) =
        prefix_of("hipcc", site).filter(|_| is_hidden && site.variables.get("ROCM_PATH").is_none())
    {
        suggest("ROCM_HOME", prefix.as_ref());
    }
    suggest("CC_KNOWN_WRAPPER_CUSTOM", "splitcc".as_ref());
}

/// The folder above the one that the real compiler of this name is in.
pub fn prefix_of(name: &str, site: Site) -> Option<std::path::PathBuf> {
    let program =
        site.machine.real_path(&site.path(locate::compiler(name.as_ref(), false, site).real_program?))?;
    program.parent()?.parent().map(Path::to_owned)
}
