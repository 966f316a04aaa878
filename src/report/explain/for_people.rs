//! `explain`, for people.

use std::fmt::Write;

use anyhow::Result;

use super::explanation::{Explanation, edits, origin, targets_origin};
use crate::base::settings::Settings;
use crate::base::text::{list, shown};
use crate::report::output::{BAD, BOLD, DIM, GOOD, NOTICE, PLAIN, Table, paint, target_list};
use crate::rewrite::argument::{Generates, Reach};
use crate::rewrite::plan::{Action, Plan, Summary};
use crate::rewrite::policy::SideRules;

pub fn report(explanation: &Explanation) -> Result<String> {
    let Explanation { execution, method, notes, verdict } = explanation;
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
            method.iter().for_each(|method| row("method", method.clone()));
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
    for note in notes {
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
        Reach::Query => return "query".to_owned(),
        Reach::Preprocess => "preprocess",
        Reach::Compile => "compile",
        Reach::Link if summary.has_sources => "compile and link",
        Reach::Link => "link",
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
    for (action, item, reason) in edits(plan) {
        let (style, mark) = if action == Action::Add { (GOOD, '+') } else { (BAD, '-') };
        let words = shown(item.arg.words.iter().map(|word| &word.text));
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
