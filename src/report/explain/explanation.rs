//! What the text and the JSON both show.

use super::verify::Verdict;
use crate::rewrite::launch::Execution;
use crate::rewrite::plan::{Action, Item, Plan};
use crate::rewrite::policy::Setting;

/// All that is shown, as text or as JSON.
pub struct Explanation {
    pub execution: Execution,
    pub method: Option<String>,
    pub notes: Vec<String>,
    pub verdict: Option<Verdict>,
}

pub fn edits(plan: &Plan) -> impl Iterator<Item = (Action, &Item, &str)> {
    plan.items.iter().filter_map(|item| item.edit.as_ref().map(|(action, why)| (*action, item, &**why)))
}

/// Where a key's value came from. `keep` and a missing key both leave it to the command.
pub fn origin<T>(key: &Setting<Option<T>>) -> String {
    key.as_ref().filter(|key| key.value.is_some()).map_or("command".to_owned(), |key| key.origin.to_string())
}

pub fn targets_origin(plan: &Plan) -> String {
    plan.targets_origin.as_ref().map_or("command".to_owned(), ToString::to_string)
}
