//! Groups a project's files by what they get, and prints the groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;

use crate::base::console::{self};
use crate::base::settings::Settings;
use crate::base::text::count;
use crate::base::variables::Variables;
use crate::report::output::{BOLD, DIM, GOOD, NOTICE, PLAIN, Table, paint, some_of, target_list};
use crate::rewrite::arch::Target;
use crate::rewrite::invocation::Offload;
use crate::rewrite::launch::Execution;
use crate::rewrite::machine::{Site, ThisMachine};
use crate::rewrite::plan::{Outline, Warning, hazards, unity};
use crate::rewrite::policy::Policy;

/// A source's name, as its entry has it.
pub type File = Rc<str>;
type Files<Group> = BTreeMap<Group, Vec<File>>;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Group {
    profile: String,
    offload: Option<Offload>,
    before: Outline,
    after: Outline,
}

#[derive(Default)]
pub struct Report {
    entries: usize,
    /// Roughly what the names and messages take.
    bytes: usize,
    groups: Files<Group>,
    untouched: Vec<File>,
    warnings: Files<Warning>,
    notes: Files<String>,
    /// Files with a response file that does not exist, so that some flags could not be seen.
    incomplete: Vec<File>,
    errors: Files<String>,
    /// How many of the commands that the policy concerns go through splitcc.
    reached: usize,
    /// Files whose commands splitcc would change, and that do not go through it.
    bypassed: Vec<File>,
    /// Whether each override has matched a file, by its origin in the policy.
    overrides: BTreeMap<String, bool>,
}

/// The JSON report. Its keys are stable.
#[derive(Serialize)]
pub struct Json<'a> {
    entries: usize,
    runs_splitcc: bool,
    bypassed: &'a [File],
    unmatched_overrides: Vec<&'a str>,
    groups: Vec<WithFiles<'a, &'a Group>>,
    untouched: &'a [File],
    odd_targets: Vec<OddTargets<'a>>,
    warnings: Vec<WithFiles<'a, &'a Warning>>,
    notes: Vec<WithFiles<'a, Message<'a>>>,
    incomplete: &'a [File],
    errors: Vec<WithFiles<'a, Message<'a>>>,
}

#[derive(Serialize)]
struct WithFiles<'a, About> {
    #[serde(flatten)]
    about: About,
    files: &'a [File],
}

#[derive(Serialize)]
struct Message<'a> {
    message: &'a str,
}

fn with_messages<'a>(messages: &'a Files<String>) -> Vec<WithFiles<'a, Message<'a>>> {
    messages.iter().map(|(message, files)| WithFiles { about: Message { message }, files }).collect()
}

/// A file whose targets are not those of most files in its language.
#[derive(Serialize)]
struct OddTargets<'a> {
    file: &'a str,
    targets: &'a [Target],
    usual: &'a [Target],
}

impl Report {
    pub fn add(&mut self, file: &File, execution: &Execution) {
        self.count(file.len() * (1 + execution.warnings().len()));
        if !execution.missing.is_empty() {
            self.incomplete.push(file.clone());
        }
        let Some(plan) = execution.plan.as_ref().filter(|plan| plan.after.generates.is_some()) else {
            return self.untouched.push(file.clone());
        };
        self.reached += usize::from(execution.reaches_splitcc);
        self.bypassed.extend((!execution.reaches_splitcc && plan.is_edited()).then(|| file.clone()));
        let (mut before, mut after) = (plan.before.outline(), plan.after.outline());
        before.targets.sort();
        after.targets.sort();
        let group =
            Group { profile: plan.choice.profile.clone(), offload: plan.after.offload, before, after };
        self.groups.entry(group).or_default().push(file.clone());
        hazards::other_wavefront(plan)
            .into_iter()
            .for_each(|note| self.notes.entry(note).or_default().push(file.clone()));
        for warning in &plan.warnings {
            self.warnings.entry(warning.clone()).or_default().push(file.clone());
        }
    }

    pub fn add_error(&mut self, file: &File, message: String) {
        self.count(file.len() + message.len());
        self.errors.entry(message).or_default().push(file.clone());
    }

    fn count(&mut self, text_bytes: usize) {
        const BYTES_FOR_AN_ENTRY: usize = 100;
        self.entries += 1;
        self.bytes += text_bytes + BYTES_FOR_AN_ENTRY;
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn errors(&self) -> &Files<String> {
        &self.errors
    }

    pub fn match_overrides(&mut self, policy: &Policy, source: &Path) {
        for sources in policy.override_sources() {
            let has_matched = self.overrides.entry(sources.origin.to_string()).or_default();
            let is_matched = |path: &Path| policy.matches(&sources.value, path, &ThisMachine);
            let members = || {
                unity::members(
                    source,
                    Site { machine: &ThisMachine, folder: "/".as_ref(), variables: &Variables::default() },
                )
            };
            *has_matched =
                *has_matched || is_matched(source) || members().iter().any(|member| is_matched(member));
        }
    }

    fn unmatched_overrides(&self) -> Vec<&str> {
        self.overrides
            .iter()
            .filter(|(_, has_matched)| !**has_matched)
            .map(|(origin, _)| origin.as_str())
            .collect()
    }

    fn runs_splitcc(&self) -> bool {
        self.reached > 0 && self.bypassed.is_empty()
    }

    pub fn status(&self, is_strict: bool) -> u8 {
        let is_untrue = !self.runs_splitcc() || !self.unmatched_overrides().is_empty();
        console::status(!self.errors.is_empty(), !self.warnings.is_empty() || (is_strict && is_untrue))
    }

    fn reach_text(&self) -> String {
        let fix = "load splitcc.cmake, or configure under `splitcc run`";
        match (self.reached, &self.bypassed[..]) {
            (0, _) => paint(
                NOTICE,
                format!("This build does not run splitcc, so what follows is what it would do; {fix}."),
            ),
            (_, []) => "This build runs splitcc.".to_owned(),
            (_, files) => paint(
                NOTICE,
                format!("This build does not run splitcc for {}; {fix}.", some_of(files, files.len())),
            ),
        }
    }

    fn largest_first(&self) -> Vec<(&Group, &Vec<File>)> {
        let mut groups: Vec<_> = self.groups.iter().collect();
        groups.sort_by_key(|(_, files)| Reverse(files.len()));
        groups
    }

    fn odd_targets(&self) -> Vec<OddTargets<'_>> {
        let mut sizes: BTreeMap<Offload, BTreeMap<&[Target], usize>> = BTreeMap::new();
        for (group, files) in &self.groups {
            if let Some(offload) = group.offload {
                *sizes.entry(offload).or_default().entry(&group.after.targets).or_default() += files.len();
            }
        }
        let commonest =
            |sizes: BTreeMap<_, usize>| sizes.into_iter().max_by_key(|entry| entry.1).map(|entry| entry.0);
        let usual: BTreeMap<_, _> =
            sizes.into_iter().map(|(offload, sizes)| (offload, commonest(sizes))).collect();
        let mut odd = Vec::new();
        for (group, files) in &self.groups {
            let targets = &group.after.targets[..];
            if let Some(usual) =
                group.offload.and_then(|offload| usual[&offload]).filter(|usual| *usual != targets)
            {
                odd.extend(files.iter().map(|file| OddTargets { file, targets, usual }));
            }
        }
        odd
    }

    pub fn to_json(&self) -> Json<'_> {
        Json {
            entries: self.entries,
            runs_splitcc: self.runs_splitcc(),
            bypassed: &self.bypassed,
            unmatched_overrides: self.unmatched_overrides(),
            groups: self
                .largest_first()
                .into_iter()
                .map(|(about, files)| WithFiles { about, files })
                .collect(),
            untouched: &self.untouched,
            odd_targets: self.odd_targets(),
            warnings: self.warnings.iter().map(|(about, files)| WithFiles { about, files }).collect(),
            incomplete: &self.incomplete,
            notes: with_messages(&self.notes),
            errors: with_messages(&self.errors),
        }
    }

    pub fn to_text(&self, database: &Path) -> Result<String> {
        let mut text =
            format!("{} in {}\n{}\n", count(self.entries, "command"), database.display(), self.reach_text());
        for (group, files) in self.largest_first() {
            let Group { profile, offload, before, after } = group;
            let language = offload.map_or("host-only".to_owned(), |offload| offload.to_string());
            let title =
                paint(BOLD, format!("{}, {language}, profile {profile}:", count(files.len(), "file")));
            let mut table = Table::default();
            let mut row = |name: &str, before: String, after: String| {
                let change = if before == after {
                    (DIM, "unchanged".to_owned())
                } else {
                    (GOOD, format!("-> {after}"))
                };
                table.row([(PLAIN, name.to_owned()), (PLAIN, before), change]);
            };
            let cell = |settings: Option<Settings>| {
                settings.map_or("none".to_owned(), |settings| settings.to_string())
            };
            row("host", before.host.to_string(), after.host.to_string());
            if offload.is_some() {
                row("device", cell(before.device), cell(after.device));
                row("targets", target_list(&before.targets), target_list(&after.targets));
            }
            write!(text, "\n{title} {}\n{}", some_of(files, files.len()), table.render("  "))?;
        }
        for (files, what) in [
            (&self.untouched, "not rewritten"),
            (&self.incomplete, "with a missing response file, whose flags are not counted"),
        ] {
            if !files.is_empty() {
                let title = paint(BOLD, format!("{} {what}:", count(files.len(), "file")));
                writeln!(text, "\n{title} {}", some_of(files, files.len()))?;
            }
        }
        let odd = self.odd_targets();
        if !odd.is_empty() {
            writeln!(text, "\n{}", paint(NOTICE, "targets that differ from the rest:"))?;
        }
        for OddTargets { file, targets, usual } in odd {
            writeln!(text, "  {file}: {} (most have {})", target_list(targets), target_list(usual))?;
        }
        for origin in self.unmatched_overrides() {
            let causes = "look for a typo; a header is never compiled by itself";
            writeln!(
                text,
                "\n{} {causes}",
                paint(NOTICE, format!("{origin}: this override matches no file;"))
            )?;
        }
        for (note, files) in &self.notes {
            writeln!(text, "\n{} {note}\n  in {}", paint(BOLD, "note:"), some_of(files, files.len()))?;
        }
        for (warning, files) in &self.warnings {
            writeln!(text, "\n{}\n  in {}", paint(NOTICE, warning), some_of(files, files.len()))?;
        }
        Ok(text)
    }
}
