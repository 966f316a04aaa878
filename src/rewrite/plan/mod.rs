//! The only place that decides. From a command's arguments and the policy it makes a [`Plan`].
//!
//! It opens no file and starts no process; what it needs to know comes through its [`Context`].

pub mod apply;
mod caches;
mod context;
mod depfile;
mod draft;
mod fast_math;
pub mod hazards;
mod levels;
mod meaning;
mod profile;
mod profile_flags;
mod release;
mod side_effects;
mod summary;
mod target_flags;
mod targets;
pub mod unity;
mod warnings;

pub use context::Context;

use anyhow::Result;

pub use caches::CacheUse;
pub use context::{Cache, Script};
pub use draft::{Action, Item};
pub use profile::Choice;
pub use summary::{Outline, Summary};
pub use warnings::{CHANGED_OPTIONS, CHECK_FAILED, Warning, ids as warning_ids};

use super::argument::{Arg, Generates, Role, response};
use super::driver::{Compiler, GCC};
use super::policy::Origin;
use crate::base::os::os_string;
use crate::base::text::list;
use draft::Draft;
use targets::Decision;

pub struct Plan {
    pub compiler: Compiler,
    pub choice: Choice,
    /// The command's arguments and the new ones, in order, each with its edit.
    pub items: Vec<Item>,
    pub before: Summary,
    pub after: Summary,
    /// `None` when the targets are the command's own.
    pub targets_origin: Option<Origin>,
    pub warnings: Vec<Warning>,
    /// What `explain` should mention.
    pub notes: Vec<String>,
    pub cache_use: CacheUse,
}

impl Plan {
    pub fn new(compiler: Compiler, args: Vec<Arg>, cx: &Context) -> Result<Self> {
        let mut draft = Draft::new(compiler, args);
        caches::prepare(&mut draft, cx);
        let mut choice = profile::choose(&draft.view(), cx);
        draft.compiler = release::learn(&draft.view(), &choice, cx);
        let before = Summary::of(&draft.view())?;
        let is_concerned = before.generates.is_some();

        let mut decision = Decision::default();
        let mut notes = Vec::new();
        if !cx.is_already_planned {
            if is_concerned {
                profile_flags::plan(&mut draft, &choice.rules)?;
            }
            decision = target_flags::plan(&mut draft, &choice.arch, cx)?;
            if is_concerned {
                let lowered = levels::keep_sycl_variables(&mut choice, &draft.view());
                levels::plan(&mut draft, &choice, cx);
                levels::keep_range_rounding(&mut draft, lowered.is_some(), cx);
                notes.extend(lowered);
                meaning::plan(&mut draft, &before, &choice, cx);
                side_effects::plan(&mut draft, &before);
                plan_separate_host(&mut draft, &choice, cx)?;
                notes.extend(depfile::plan(&mut draft, cx));
            }
        }
        let cache_use = if is_concerned { caches::plan(&mut draft, cx) } else { CacheUse::default() };
        notes.extend(cache_use.left_out.clone());
        if !decision.left_to_driver.is_empty() {
            notes.push(format!(
                "no target is named, so hipcc picks its own: {}",
                list(&decision.left_to_driver)
            ));
        }

        let view = draft.view();
        let after = Summary::of(&view)?;
        let facts = warnings::Facts {
            view: &view,
            after: &after,
            choice: &choice,
            decision: &decision,
            cache_use: &cache_use,
            cx,
        };
        let warnings = if cx.is_already_planned { Vec::new() } else { warnings::find(&facts) };
        let (compiler, targets_origin) = (draft.compiler, decision.origin);
        Ok(Self {
            compiler,
            choice,
            items: draft.into_items(),
            before,
            after,
            targets_origin,
            warnings,
            notes,
            cache_use,
        })
    }

    /// The arguments that the compiler gets.
    pub fn args(&self) -> impl Iterator<Item = &Arg> {
        self.items.iter().filter(|item| item.is_live()).map(|item| &item.arg)
    }

    pub fn skips_cache(&self) -> bool {
        self.cache_use.left_out.is_some()
    }

    pub fn is_edited(&self) -> bool {
        self.items.iter().any(|item| item.edit.is_some())
    }

    /// The faults that the command had, and no longer has.
    pub fn averted(&self) -> Vec<Warning> {
        warnings::averted(&self.before, &self.after)
    }
}

/// `-fsycl-host-compiler` gets only the flags inside one option's value, so that value is planned as a
/// host-only command of its own.
///
/// Before: `-fsycl-host-compiler-options=-O2`. After: `-fsycl-host-compiler-options=-O0 -g`, in one word.
fn plan_separate_host(draft: &mut Draft, choice: &Choice, cx: &Context) -> Result<()> {
    let view = draft.view();
    let Some(args) = view.separate_host_args().filter(|_| view.generates() == Some(Generates::Both)) else {
        return Ok(());
    };
    let mut host = Draft::host_flags(Compiler::new(GCC), args);
    let before = Summary::of(&host.view())?;
    profile_flags::plan(&mut host, &choice.rules)?;
    levels::plan(&mut host, choice, cx);
    side_effects::plan(&mut host, &before);
    if host.is_edited() {
        let why = "the separate host compiler gets the host's settings only through this option";
        let value = response::join(host.args().flat_map(Arg::texts));
        draft.remove(why, |arg| arg.role == Role::HostCompilerOptions);
        draft.append(why, [os_string([b"-fsycl-host-compiler-options=", value.trim_ascii_end()].concat())]);
    }
    Ok(())
}
