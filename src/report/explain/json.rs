//! `explain --json`. Its keys are stable, and what does not apply is `null`.

use serde_json::{Value, json};

use super::explanation::{Explanation, edits, origin, targets_origin};
use crate::rewrite::plan::Plan;
use crate::rewrite::policy::SideRules;

pub fn report(explanation: &Explanation) -> Value {
    let Explanation { execution, method, notes, verdict } = explanation;
    let policy_file = execution.policy.as_ref().and_then(|policy| policy.file.as_ref());
    let plan = execution.plan.as_ref();
    let changes = plan.into_iter().flat_map(edits).map(|(action, item, reason)| {
        let words = Vec::from_iter(item.arg.words.iter().map(|word| word.text.to_string_lossy()));
        json!({ "action": action, "words": words, "reason": reason })
    });
    json!({
        "command": Vec::from_iter(execution.command.spelled_out().iter().map(|word| word.to_string_lossy())),
        "policy": policy_file.map(|path| path.to_string_lossy()),
        "profile": plan.map(|plan| &plan.choice.profile),
        "driver": plan.map(|plan| plan.compiler.driver.name()),
        "job": plan.map(|plan| plan.after.job),
        "offload": plan.map(|plan| plan.after.offload),
        "host": plan.map(|plan| plan.after.host),
        "device": plan.map(|plan| plan.after.device),
        "targets": plan.map_or(&[][..], |plan| &plan.after.targets),
        "before": plan.map(|plan| plan.before.outline()),
        "origins": plan.map(origins),
        "changes": Vec::from_iter(changes),
        "warnings": execution.warnings(),
        "averted": plan.map(Plan::averted).unwrap_or_default(),
        "notes": notes,
        "method": method,
        "verify": verdict,
    })
}

fn origins(plan: &Plan) -> Value {
    let side = |side: &SideRules| json!({ "opt": origin(&side.opt), "debug": origin(&side.debug) });
    json!({
        "profile": plan.choice.why.to_string(),
        "host": side(&plan.choice.rules.host),
        "device": side(&plan.choice.rules.device),
        "targets": targets_origin(plan),
    })
}
