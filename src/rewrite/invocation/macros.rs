//! The macros that say whether an optimising level is meant, or that follow the level.

use crate::rewrite::argument::{Arg, Role};

pub const NDEBUG: &[u8] = b"NDEBUG";
pub const FORTIFY: &[u8] = b"_FORTIFY_SOURCE";
const WATCHED: [&[u8]; 6] =
    [NDEBUG, FORTIFY, b"__OPTIMIZE__", b"__OPTIMIZE_SIZE__", b"__NO_INLINE__", b"_GLIBCXX_NO_ASSERTIONS"];

/// How an argument reaches the preprocessor, which reads these in order wherever they stand in the command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    /// GCC's `-fhardened`.
    Implied,
    Plain,
    /// Behind `-Wp,` or `-Xpreprocessor`.
    PassedOn,
    /// Behind `-Xclang`.
    Direct,
}

impl Way {
    pub fn of(arg: &Arg) -> Self {
        match arg.flag() {
            _ if arg.is_direct() => Self::Direct,
            b"-fhardened" => Self::Implied,
            [b'-', b'W', b'p', b',', ..] | b"-Xpreprocessor" => Self::PassedOn,
            _ => Self::Plain,
        }
    }
}

/// Each macro that an argument sets, with its value, or `None` where it undefines it.
pub fn settings(arg: &Arg) -> Vec<(&[u8], Option<&[u8]>)> {
    fn setting(is_define: bool, text: &[u8]) -> (&[u8], Option<&[u8]>) {
        let mut parts = text.splitn(2, |&byte| byte == b'=');
        (parts.next().unwrap_or_default(), is_define.then(|| parts.next().unwrap_or(b"1")))
    }
    match Way::of(arg) {
        Way::Implied => vec![(FORTIFY, Some(b"3"))],
        Way::Plain | Way::Direct => vec![setting(arg.role == Role::Define, arg.value())],
        // Fedora writes -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3.
        Way::PassedOn => {
            let mut words = arg.value().split(|&byte| byte == b',');
            let mut all = Vec::new();
            while let Some(word) = words.next() {
                if let [b'-', letter @ (b'D' | b'U'), text @ ..] = word {
                    let text = if text.is_empty() { words.next().unwrap_or_default() } else { text };
                    all.push(setting(*letter == b'D', text));
                }
            }
            all
        }
    }
}

pub fn is_watched(arg: &Arg) -> bool {
    let may_be = WATCHED.iter().any(|name| arg.value().starts_with(name)) || Way::of(arg) != Way::Plain;
    may_be && settings(arg).iter().any(|(name, _)| WATCHED.contains(name))
}

/// Whether this is one word that sets or unsets a macro which no rule reads.
pub fn is_plain_macro(arg: &Arg) -> bool {
    matches!(arg.role, Role::Define | Role::Undefine) && arg.words.len() == 1 && !is_watched(arg)
}
