//! The two macros that say whether an optimising level is meant.

use super::{Invocation, Pass};
use crate::argument::{Arg, Role};

const NDEBUG: &[u8] = b"NDEBUG";
const FORTIFY: &[u8] = b"_FORTIFY_SOURCE";

/// Each macro that an argument sets, with its value, or `None` where it undefines it.
fn settings(arg: &Arg) -> Vec<(&[u8], Option<&[u8]>)> {
    fn setting(is_define: bool, text: &[u8]) -> (&[u8], Option<&[u8]>) {
        let mut parts = text.splitn(2, |&byte| byte == b'=');
        (parts.next().unwrap_or_default(), is_define.then(|| parts.next().unwrap_or(b"1")))
    }
    match arg.flag().strip_prefix(b"-Wp,") {
        // Fedora writes -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3.
        Some(list) => {
            let flags =
                list.split(|&byte| byte == b',').filter(|flag| matches!(flag, [b'-', b'D' | b'U', ..]));
            flags.map(|flag| setting(flag[1] == b'D', &flag[2..])).collect()
        }
        None => vec![setting(arg.role == Role::Define, arg.value())],
    }
}

pub fn is_watched(arg: &Arg) -> bool {
    let may_be = arg.value().starts_with(NDEBUG)
        || arg.value().starts_with(FORTIFY)
        || arg.flag().starts_with(b"-Wp,");
    may_be && settings(arg).iter().any(|(name, _)| [NDEBUG, FORTIFY].contains(name))
}

/// Whether this is one word that sets or unsets a macro which no rule reads.
pub fn is_plain_macro(arg: &Arg) -> bool {
    matches!(arg.role, Role::Define | Role::Undefine) && arg.words.len() == 1 && !is_watched(arg)
}

impl<'a> Invocation<'a> {
    /// The last argument to set a macro, with the value. What `-Wp` holds comes after all others.
    fn last_setting(&self, name: &[u8], pass: Pass) -> Option<(&'a Arg, Option<&'a [u8]>)> {
        let args = self
            .known
            .iter()
            .copied()
            .filter(|arg| matches!(arg.role, Role::Define | Role::Undefine) && pass.sees(arg));
        let all = args.flat_map(|arg| {
            settings(arg).into_iter().filter(|set| set.0 == name).map(move |set| (arg, set.1))
        });
        all.max_by_key(|(arg, _)| arg.flag().starts_with(b"-Wp,"))
    }

    /// Whether the host's flags define (`true`) or undefine NDEBUG last.
    pub fn ndebug(&self) -> Option<bool> {
        self.last_setting(NDEBUG, Pass::Host).map(|(_, value)| value.is_some())
    }

    /// The argument that turns on glibc's hardening for a pass.
    pub fn fortifies(&self, pass: Pass) -> Option<&'a Arg> {
        self.last_setting(FORTIFY, pass)
            .filter(|(_, value)| value.is_some_and(|level| level != b"0"))
            .map(|(arg, _)| arg)
    }
}
