//! The only place that decides. From a command's arguments and the policy it makes a [`Plan`].
//!
//! It opens no file and starts no process; what it needs to know comes through its [`Context`].

pub mod apply;
mod caches;
mod draft;
mod flags;
mod levels;
mod profile;
mod side_effects;
mod summary;
mod target_flags;
mod targets;
mod warnings;

use anyhow::Result;

pub use caches::Cache;
pub use draft::{Action, Step};
pub use profile::Choice;
pub use summary::{Outline, Summary};
pub use warnings::{Warning, ids as warning_ids};

use crate::argument::{Arg, Generates, Role, response};
use crate::driver::{Compiler, GCC};
use crate::invocation::Offload;
use crate::machine::{Installed, Site};
use crate::os::os_string;
use crate::policy::{Origin, Policy};
use draft::Draft;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub site: Site<'a>,
    pub installed: Installed<'a>,
    /// The cache between splitcc and the compiler.
    pub cache: Option<Cache>,
    /// The cache that started splitcc.
    pub cache_in_front: Option<Cache>,
}

pub struct Plan {
    pub compiler: Compiler,
    pub choice: Choice,
    /// The command's arguments and the new ones, in order, each with its edit.
    pub steps: Vec<Step>,
    pub before: Summary,
    pub after: Summary,
    /// `None` when the targets are the command's own.
    pub targets_origin: Option<Origin>,
    pub warnings: Vec<Warning>,
}

impl Plan {
    pub fn new(compiler: Compiler, args: Vec<Arg>, cx: &Context) -> Result<Self> {
        let mut draft = Draft::new(compiler, args);
        caches::prepare(&mut draft, cx);
        let choice = profile::choose(&draft.view(), cx);
        if draft.view().offload == Some(Offload::OpenMp)
            && (choice.rules.sets_opt() || choice.rules.sets_debug())
        {
            // Whether the sides can differ depends on the release.
            draft.compiler.llvm = cx.installed.llvm(compiler);
        }
        let original = draft.view();
        let before = Summary::of(&original)?;
        let is_concerned = original.generates().is_some();

        if is_concerned {
            flags::plan(&mut draft, &choice.rules)?;
        }
        let decision = target_flags::plan(&mut draft, &choice.arch, cx)?;
        if is_concerned {
            levels::plan(&mut draft, &choice);
            levels::keep_range_rounding(&mut draft, cx);
            side_effects::plan(&mut draft, &before);
            plan_separate_host(&mut draft, &choice)?;
            caches::plan(&mut draft, &choice.rules, cx);
        }

        let result = draft.view();
        let after = Summary::of(&result)?;
        let warnings = warnings::find(&warnings::Facts {
            view: &result,
            after: &after,
            choice: &choice,
            decision: &decision,
            cx,
        });
        let targets_origin = decision.origin;
        Ok(Self { compiler, choice, steps: draft.into_steps(), before, after, targets_origin, warnings })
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
fn plan_separate_host(draft: &mut Draft, choice: &Choice) -> Result<()> {
    let view = draft.view();
    let Some(args) = view.separate_host_args().filter(|_| view.generates() == Some(Generates::Both)) else {
        return Ok(());
    };
    let mut host = Draft::host_flags(Compiler::new(GCC), args);
    let before = Summary::of(&host.view())?;
    flags::plan(&mut host, &choice.rules)?;
    levels::plan(&mut host, choice);
    side_effects::plan(&mut host, &before);
    if host.is_edited() {
        let why = "the separate host compiler gets the host's settings only through this option";
        let value = response::join(host.args().flat_map(Arg::texts));
        draft.remove(why, |arg| arg.role == Role::HostCompilerOptions);
        draft.append(why, [os_string([b"-fsycl-host-compiler-options=", value.trim_ascii_end()].concat())]);
    }
    Ok(())
}
