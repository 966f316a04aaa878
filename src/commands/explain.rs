//! `explain`: one command's settings before and after, and the reason for each change.

use std::fmt::Write;

use super::compile::has_prefix_command;
use crate::arch::Target;
use crate::driver::{self, Identity};
use crate::invocation::Offload;
use crate::jobs;
use crate::launch::{self, Execution, Method, Request};
use crate::plan::{Action, Outline, Plan, Step, Summary, Warning, hazards};
use crate::text::{file_name, list, shown};
use crate::variables::Variables;
use anyhow::{Result, anyhow};
use serde::Serialize;
use std::borrow::Cow;

use super::output::{self, BAD, BOLD, DIM, GOOD, NOTICE, PLAIN, Table, paint, target_list};
use super::verify::{self, Verdict};
use super::{FOUND, OK};
use crate::argument::{Generates, Job};
use crate::machine::ThisMachine;
use crate::policy::{Key, SideRules};
use crate::settings::Settings;

pub fn run(request: Request, as_json: bool, must_verify: bool) -> Result<u8> {
    let execution = launch::resolve(request, &ThisMachine)?;
    let method = method(&execution);
    let verdict = must_verify.then(|| verify::verify(&execution)).transpose()?;
    if as_json {
        output::print_json(&to_json(&execution, method, verdict.as_ref()))?;
    } else {
        output::print(&to_text(&execution, method, verdict.as_ref())?)?;
    }
    Ok(if verdict.is_some_and(|verdict| !verdict.disagreements.is_empty()) { FOUND } else { OK })
}

/// Who runs the command's jobs and why, if `jobs` or `incremental` is on.
fn method(execution: &Execution) -> Option<String> {
    let survey = |settings| {
        let command = execution.without_cache();
        command.program()?;
        jobs::survey(&command, settings, &Variables::of_this_process())
    };
    let result = match &execution.method {
        Method::Driver => return None,
        Method::DriverBecause(reason) => Err(anyhow!("{reason}")),
        Method::Jobs(settings) => survey(settings),
        Method::JobsOnMiss(_) if has_prefix_command(execution) => {
            Err(anyhow!("ccache has a prefix command already"))
        }
        Method::JobsOnMiss(settings) => survey(settings).map(|text| format!("when ccache misses, {text}")),
    };
    Some(result.unwrap_or_else(|reason| format!("the plain driver runs it, because {reason:#}")))
}

fn edits(plan: &Plan) -> impl Iterator<Item = (Action, &Step, &str)> {
    plan.steps.iter().filter_map(|step| step.edit.as_ref().map(|(action, why)| (*action, step, &**why)))
}

/// Where a key's value came from. `keep` and a missing key both leave it to the command.
fn origin<T>(key: &Key<Option<T>>) -> String {
    key.as_ref().filter(|key| key.value.is_some()).map_or("command".to_owned(), |key| key.origin.to_string())
}

fn targets_origin(plan: &Plan) -> String {
    plan.targets_origin.as_ref().map_or("command".to_owned(), ToString::to_string)
}

fn notes(execution: &Execution) -> Vec<String> {
    let missing = execution.missing.iter();
    let mut notes: Vec<String> =
        missing.map(|path| format!("the response file {} does not exist", path.display())).collect();
    notes.extend(execution.plan.iter().flat_map(|plan| plan.notes.clone()));
    notes.extend(execution.plan.iter().flat_map(hazards::find));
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

/// The JSON report. Its keys are stable, and what does not apply is `null`.
#[derive(Default, Serialize)]
struct Json<'a> {
    command: Vec<String>,
    policy: Option<String>,
    profile: Option<&'a str>,
    driver: Option<&'static str>,
    job: Option<Job>,
    offload: Option<Offload>,
    host: Option<Settings>,
    device: Option<Settings>,
    targets: &'a [Target],
    before: Option<Outline>,
    origins: Option<Origins>,
    changes: Vec<Change<'a>>,
    warnings: &'a [Warning],
    averted: Vec<Warning>,
    notes: Vec<String>,
    method: Option<String>,
    verify: Option<&'a Verdict>,
}

#[derive(Serialize)]
struct Origins {
    profile: String,
    host: SideOrigins,
    device: SideOrigins,
    targets: String,
}

#[derive(Serialize)]
struct SideOrigins {
    opt: String,
    debug: String,
}

#[derive(Serialize)]
struct Change<'a> {
    action: Action,
    words: Vec<Cow<'a, str>>,
    reason: &'a str,
}

fn to_json<'a>(execution: &'a Execution, method: Option<String>, verify: Option<&'a Verdict>) -> Json<'a> {
    let policy_file = execution.policy.as_ref().and_then(|policy| policy.file.as_ref());
    let json = Json {
        command: execution.command.spelled_out().iter().map(|word| word.display().to_string()).collect(),
        policy: policy_file.map(|path| path.display().to_string()),
        notes: notes(execution),
        method,
        verify,
        ..Json::default()
    };
    let Some(plan) = &execution.plan else {
        return json;
    };
    let side_origins = |side: &SideRules| SideOrigins { opt: origin(&side.opt), debug: origin(&side.debug) };
    let change = |(action, step, reason): (Action, &'a Step, &'a str)| Change {
        action,
        words: step.arg.words.iter().map(|word| word.text.to_string_lossy()).collect(),
        reason,
    };
    Json {
        profile: Some(&plan.choice.profile),
        driver: Some(plan.compiler.driver.name()),
        job: Some(plan.after.job),
        offload: plan.after.offload,
        host: Some(plan.after.host),
        device: plan.after.device,
        targets: &plan.after.targets,
        before: Some(plan.before.outline()),
        origins: Some(Origins {
            profile: plan.choice.why.to_string(),
            host: side_origins(&plan.choice.rules.host),
            device: side_origins(&plan.choice.rules.device),
            targets: targets_origin(plan),
        }),
        changes: edits(plan).map(change).collect(),
        warnings: &plan.warnings,
        averted: plan.averted(),
        ..json
    }
}

fn to_text(execution: &Execution, method: Option<String>, verdict: Option<&Verdict>) -> Result<String> {
    let mut text = String::new();
    match (&execution.plan, &execution.policy) {
        (Some(plan), Some(policy)) => {
            let mut head = Table::default();
            let mut row = |name: &str, value: String| head.row([(BOLD, name.to_owned()), (PLAIN, value)]);
            row("job", format!("{}, by {}", describe(&plan.after), plan.compiler.driver.name()));
            row(
                "policy",
                policy.file.as_ref().map_or("built-in".to_owned(), |path| path.display().to_string()),
            );
            row("profile", format!("{} ({})", plan.choice.profile, plan.choice.why));
            if !plan.choice.overrides.is_empty() {
                row("overrides", list(&plan.choice.overrides));
            }
            method.into_iter().for_each(|method| row("method", method));
            writeln!(text, "{}", head.render(""))?;
            if plan.after.generates.is_some() {
                writeln!(text, "{}", settings_table(plan).render(""))?;
            }
            writeln!(text, "{}", changes(plan))?;
            for fault in plan.averted() {
                writeln!(text, "{} {} [{}]\n", paint(GOOD, "averted:"), fault.message, fault.id)?;
            }
            for warning in &plan.warnings {
                writeln!(text, "{}\n", paint(NOTICE, warning))?;
            }
        }
        (None, Some(_)) => writeln!(
            text,
            "This is not a compiler that splitcc rewrites, so the command passes unchanged.\n"
        )?,
        (_, None) => writeln!(text, "SPLITCC_DISABLE is set, so the command passes unchanged.\n")?,
    }
    for note in notes(execution) {
        writeln!(text, "{} {note}\n", paint(BOLD, "note:"))?;
    }
    writeln!(
        text,
        "{}\n  {}",
        paint(BOLD, "command"),
        String::from_utf8_lossy(&execution.command.for_shell())
    )?;
    if let Some(verdict) = verdict {
        write!(text, "\n{}", verdict.to_text())?;
    }
    Ok(text)
}

fn describe(summary: &Summary) -> String {
    let job = match summary.job {
        Job::Query => return "query".to_owned(),
        Job::Preprocess => "preprocess",
        Job::Compile => "compile",
        Job::Link if summary.has_sources => "compile and link",
        Job::Link => "link",
    };
    match (summary.offload, summary.generates) {
        (Some(offload), _) => format!("{offload} {job}"),
        (None, Some(Generates::HostOnly)) => format!("host-only {job}"),
        (None, _) => format!("{job} with no device code"),
    }
}

fn settings_table(plan: &Plan) -> Table {
    let Plan { before, after, .. } = plan;
    let mut table = Table::with_heading(["", "before", "after", "from"]);
    let mut row = |name: String, before: String, after: String, from: String| {
        let style = if before == after { PLAIN } else { GOOD };
        table.row([(BOLD, name), (PLAIN, before), (style, after), (DIM, from)]);
    };
    // A link takes debug info from its objects.
    let cell = |settings: Option<Settings>| match settings {
        Some(settings) if after.has_sources => settings.to_string(),
        Some(settings) => settings.opt.to_string(),
        None => "none".to_owned(),
    };
    let from = |side: &SideRules| match (origin(&side.opt), origin(&side.debug)) {
        (opt, debug) if opt == debug || !after.has_sources => opt,
        (opt, debug) => format!("{opt}, {debug}"),
    };
    let rules = &plan.choice.rules;
    if after.builds_host() {
        row("host".to_owned(), cell(Some(before.host)), cell(Some(after.host)), from(&rules.host));
    }
    if after.device.is_some() {
        row("device".to_owned(), cell(before.device), cell(after.device), from(&rules.device));
        for (target, settings) in &after.chips {
            let old = before.of_target(target);
            if old != before.device || Some(*settings) != after.device {
                row(format!("  {target}"), cell(old), cell(Some(*settings)), String::new());
            }
        }
    }
    if after.offload.is_some() {
        row(
            "targets".to_owned(),
            target_list(&before.targets),
            target_list(&after.targets),
            targets_origin(plan),
        );
    }
    table
}

fn changes(plan: &Plan) -> String {
    let mut table = Table::default();
    let mut last_reason = None;
    for (action, step, reason) in edits(plan) {
        let (style, mark) = if action == Action::Add { (GOOD, '+') } else { (BAD, '-') };
        let words = shown(step.arg.words.iter().map(|word| &word.text));
        let is_repeated = last_reason.replace(reason) == Some(reason);
        table.row([
            (style, format!("{mark} {words}")),
            (DIM, if is_repeated { "" } else { reason }.to_owned()),
        ]);
    }
    match last_reason {
        Some(_) => format!("{}\n{}", paint(BOLD, "changes"), table.render("  ")),
        None => "No changes: the command passes byte for byte.\n".to_owned(),
    }
}
