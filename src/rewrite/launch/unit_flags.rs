//! The flags that count toward a compilation unit's id.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::base::os::os_str;
use crate::rewrite::argument::{AppliesTo, Arg, Role};
use crate::rewrite::invocation::Invocation;
use crate::rewrite::machine::Site;
use crate::rewrite::plan::Plan;

/// Digests of them. Two objects of one program may come from one source, and even be built under one
/// name and then moved, so flags must count.
#[derive(Clone, Serialize, Deserialize)]
pub struct UnitFlags {
    /// All but the targets, and those that only shape messages.
    pub all: String,
    /// The macros that the sources name. `None` unless the command names its output.
    pub sources_macros: Option<String>,
}

impl UnitFlags {
    /// `None` if the command picks its own id.
    pub fn of(plan: &Plan, view: &Invocation, site: Site) -> Option<Self> {
        let starts =
            |arg: &Arg, starts: &[&str]| starts.iter().any(|start| arg.flag().starts_with(start.as_bytes()));
        if plan.args().any(|arg| starts(arg, &["-cuid=", "-fuse-cuid="])) {
            return None;
        }
        let digest = |counts: &dyn Fn(&Arg) -> bool| {
            Key::new("splitcc unit flags 1")
                .words(plan.args().filter(|arg| counts(arg)).flat_map(Arg::texts))
                .finish()
        };
        let all = digest(&|arg| {
            let is_for_targets = matches!(arg.role, Role::Arch | Role::NoArch | Role::CodeObject)
                || matches!(arg.applies_to, AppliesTo::Target(_));
            let is_warning = starts(arg, &["-W"]) && !starts(arg, &["-Wp,"]);
            !is_for_targets
                && !is_warning
                && !starts(arg, &["-fcolor-diagnostics", "-fdiagnostics-color", "-fdepfile-entry="])
        });
        let sources_macros = view.last(Role::Output).map(|_| {
            let texts: Vec<Option<String>> =
                view.sources.iter().map(|source| site.read_text(os_str(source.path))).collect();
            digest(&|arg| {
                let name = arg.value().split(|byte| b"=(".contains(byte)).next().unwrap_or_default();
                let names_it = |text: &Option<String>| {
                    text.as_ref().is_none_or(|text| memmem::find(text.as_bytes(), name).is_some())
                };
                matches!(arg.role, Role::Define | Role::Undefine) && texts.iter().any(names_it)
            })
        });
        Some(Self { all, sources_macros })
    }
}
