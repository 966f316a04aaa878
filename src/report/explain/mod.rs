//! `explain`: one command's settings before and after, and the reason for each change.

mod explanation;
mod for_people;
mod json;
mod verify;

use explanation::Explanation;

use std::path::Path;

use anyhow::{Result, anyhow};

use super::database::Database;
use crate::base::console::{self, FOUND, OK};
use crate::base::text::{file_name, list};
use crate::base::variables::Variables;
use crate::fast::method::{self, Method};
use crate::fast::{jobs, on_miss};
use crate::rewrite::argument::{Reach, Role, Switch};
use crate::rewrite::driver::{self, Identity};
use crate::rewrite::launch::{self, Execution, Request};
use crate::rewrite::machine::{self, ThisMachine};
use crate::rewrite::options::PolicyOptions;
use crate::rewrite::plan::{Plan, hazards};

/// `notes` are about where the request came from.
pub fn run(request: Request, mut notes: Vec<String>, as_json: bool, must_verify: bool) -> Result<u8> {
    let execution = launch::resolve(request, &ThisMachine)?;
    notes.extend(self::notes(&execution));
    let verdict = must_verify.then(|| verify::verify(&execution)).transpose()?;
    let explanation = Explanation { method: method(&execution), execution, notes, verdict };
    if as_json {
        console::print_json(&json::report(&explanation))?;
    } else {
        console::print(&for_people::report(&explanation)?)?;
    }
    Ok(if explanation.verdict.is_some_and(|verdict| !verdict.disagreements.is_empty()) { FOUND } else { OK })
}

/// A file's command in a build, and notes about it. This moves to the folder that the command runs in.
pub fn from_database(build: &Path, file: &Path, options: PolicyOptions) -> Result<(Request, Vec<String>)> {
    let database = Database::read(build, options)?;
    let entries = database.entries_for(file)?;
    let request = database.request(&entries[0])?;
    let mut notes = Vec::new();
    if entries.len() > 1 {
        notes.push(format!(
            "the build has {} commands for this file, and this is the first; name an object to see another",
            entries.len()
        ));
    }
    if !launch::resolve(request.clone(), &ThisMachine)?.reaches_splitcc {
        notes.push(
            "the build does not run this command through splitcc, so this is what splitcc would do"
                .to_owned(),
        );
    }
    // A folder that is gone matters only to --verify, which then says so.
    let _ = std::env::set_current_dir(&request.folder);
    Ok((request, notes))
}

/// Who runs the command's jobs and why, if a speed setting is on.
fn method(execution: &Execution) -> Option<String> {
    let survey = |settings: &_| {
        let command = execution.without_cache();
        command.program()?;
        jobs::survey(&command, settings, &Variables::of_this_process())
    };
    let result = match &machine::here(|site| method::choose(execution, site)) {
        Method::Driver => return None,
        Method::DriverBecause(_, reason) => Err(anyhow!("{reason}")),
        Method::Jobs(settings) => survey(settings),
        Method::JobsOnMiss(settings) if on_miss::variables(execution, settings).is_none() => {
            Err(anyhow!(method::HAS_PREFIX))
        }
        Method::JobsOnMiss(settings) => survey(settings).map(|text| format!("when ccache misses, {text}")),
    };
    Some(result.unwrap_or_else(|reason| format!("the plain driver runs it, because {reason:#}")))
}

fn notes(execution: &Execution) -> Vec<String> {
    let missing = execution.missing.iter();
    let mut notes: Vec<String> =
        missing.map(|path| format!("the response file {} does not exist", path.display())).collect();
    notes.extend(execution.plan.iter().flat_map(|plan| plan.notes.clone()));
    notes.extend(execution.plan.iter().flat_map(hazards::find));
    notes.extend(execution.plan.as_ref().filter(|plan| is_rdc_compile(plan)).map(|_| {
        "under -fgpu-rdc the link generates the device code, so the link's level is the device's final one; run the \
         link through splitcc too, and note that an override for one file does not reach it"
            .to_owned()
    }));
    let name = file_name(&execution.command.compiler);
    if execution.policy.is_some()
        && execution.plan.is_none()
        && matches!(driver::identify(name), Identity::Unknown)
    {
        notes.push(format!(
            "if {name} is a compiler or wraps one, say which under [compilers] in splitcc.toml, as in \
             {name:?} = {{ driver = \"hipcc\" }}"
        ));
    }
    let targets = execution.plan.iter().flat_map(|plan| &plan.after.targets);
    let generics = list(targets.filter(|target| target.is_generic()));
    if !generics.is_empty() {
        notes.push(format!("per-chip macros are not defined under {generics}; `splitcc lint` finds the #if tests that this breaks"));
    }
    notes
}

fn is_rdc_compile(plan: &Plan) -> bool {
    let last =
        plan.args().filter(|arg| matches!(arg.role, Role::On(Switch::Rdc) | Role::Off(Switch::Rdc))).last();
    plan.after.device.is_some()
        && plan.after.job == Reach::Compile
        && last.is_some_and(|arg| arg.role == Role::On(Switch::Rdc))
}
