//! `explain --json`.

use std::borrow::Cow;

use serde::Serialize;

use super::{Explanation, Verdict, edits, origin, targets_origin};
use crate::base::settings::Settings;
use crate::rewrite::arch::Target;
use crate::rewrite::argument::Reach;
use crate::rewrite::invocation::Offload;
use crate::rewrite::plan::{Action, Item, Outline, Warning};
use crate::rewrite::policy::SideRules;

/// The JSON report. Its keys are stable, and what does not apply is `null`.
#[derive(Default, Serialize)]
pub struct Json<'a> {
    command: Vec<String>,
    policy: Option<String>,
    profile: Option<&'a str>,
    driver: Option<&'static str>,
    job: Option<Reach>,
    offload: Option<Offload>,
    host: Option<Settings>,
    device: Option<Settings>,
    targets: &'a [Target],
    before: Option<Outline>,
    origins: Option<Origins>,
    changes: Vec<Change<'a>>,
    warnings: &'a [Warning],
    averted: Vec<Warning>,
    notes: &'a [String],
    method: Option<&'a str>,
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

pub fn report<'a>(explanation: &'a Explanation) -> Json<'a> {
    let Explanation { execution, method, notes, verdict } = explanation;
    let policy_file = execution.policy.as_ref().and_then(|policy| policy.file.as_ref());
    let json = Json {
        command: execution.command.spelled_out().iter().map(|word| word.display().to_string()).collect(),
        policy: policy_file.map(|path| path.display().to_string()),
        notes,
        method: method.as_deref(),
        verify: verdict.as_ref(),
        ..Json::default()
    };
    let Some(plan) = &execution.plan else {
        return json;
    };
    let side_origins = |side: &SideRules| SideOrigins { opt: origin(&side.opt), debug: origin(&side.debug) };
    let change = |(action, item, reason): (Action, &'a Item, &'a str)| Change {
        action,
        words: item.arg.words.iter().map(|word| word.text.to_string_lossy()).collect(),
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
