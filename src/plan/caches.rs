//! Keeps ccache and sccache from losing the split, or serving a stale object.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Context;
use super::draft::Draft;
use crate::argument::{Arg, CCACHE_SKIP, Carrier, Role, Word};
use crate::cache::Key;
use crate::machine::Installed;
use crate::os::os_string;
use crate::text::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Ccache,
    Sccache,
}

impl Cache {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ccache => "ccache",
            Self::Sccache => "sccache",
        }
    }

    /// The name may end in a version, as `ccache-4.11` does.
    pub fn from_program(program: &OsStr) -> Option<Self> {
        let name =
            file_name(program).trim_end_matches(|last: char| last.is_ascii_digit() || "-._".contains(last));
        [Self::Ccache, Self::Sccache].into_iter().find(|cache| name == cache.name())
    }
}

/// A cache that a wrapper script names.
#[derive(Clone)]
pub struct ScriptedCache {
    pub script: PathBuf,
    pub cache: Cache,
    pub program: PathBuf,
}

/// What becomes of a command's cache. Each text says how the cache would spoil the command.
pub enum CacheUse {
    AsGiven,
    LeftOut(String),
    /// It is inside a script, where only its own variable can stop it.
    CcacheTurnedOff(String),
    /// It is inside a script, and nothing can stop it.
    AtRisk(String),
}

/// Guarding a flag takes it out of its response file, where hipcc would not have seen it. So the command's
/// own flags are guarded before anything is decided.
pub fn prepare(draft: &mut Draft, cx: &Context) {
    let sets_a_side = |arg: &Arg| is_scoped(arg) && matches!(arg.role, Role::Level(_) | Role::Debug(_));
    if cx.cache == Some(Cache::Ccache) && draft.args().any(sets_a_side) && draft.view().generates().is_some()
    {
        guard_from_ccache(draft);
    }
}

pub fn plan(draft: &mut Draft, cx: &Context) -> CacheUse {
    if cx.cache.is_none() && cx.scripted_caches.is_empty() {
        return CacheUse::AsGiven;
    }
    show_flag_variables(draft, cx);
    // A splitcc further up may have added such flags.
    let has_ours = draft.added().any(is_scoped) || (cx.is_already_planned && draft.args().any(is_scoped));
    match cx.cache {
        _ if !has_ours => CacheUse::AsGiven,
        Some(Cache::Ccache) => {
            guard_from_ccache(draft);
            CacheUse::AsGiven
        }
        Some(Cache::Sccache) => guard_from_sccache(draft).map_or(CacheUse::AsGiven, |harm| {
            CacheUse::LeftOut(format!("sccache is left out, since it {harm}"))
        }),
        None => guard_from_scripts(draft, cx),
    }
}

/// A script may not run the cache that it names, so the command can have no word that only a cache takes.
fn guard_from_scripts(draft: &mut Draft, cx: &Context) -> CacheUse {
    let named = |cache| cx.scripted_caches.iter().filter(move |scripted| scripted.cache == cache);
    let sccache_harm = named(Cache::Sccache).next().and_then(|scripted| {
        Some(format!("{} may run sccache, which {}", scripted.script.display(), guard_from_sccache(draft)?))
    });
    match named(Cache::Ccache).find(|scripted| drops_scoped_flags(&scripted.program, cx)) {
        Some(scripted) => CacheUse::CcacheTurnedOff(format!(
            "{} may run a version of ccache that drops the host's flags, so ccache is off for this command",
            scripted.script.display()
        )),
        None => sccache_harm.map_or(CacheUse::AsGiven, CacheUse::AtRisk),
    }
}

fn drops_scoped_flags(ccache: &Path, cx: &Context) -> bool {
    let text = Installed { program: Some(ccache), ..cx.installed }.says("--version").unwrap_or_default();
    let version = text.strip_prefix("ccache version ").and_then(|rest| rest.split_whitespace().next());
    let numbers: Vec<u32> =
        version.unwrap_or_default().split('.').map_while(|part| part.parse().ok()).collect();
    (vec![4, 9, 1]..=vec![4, 12, 0]).contains(&numbers)
}

fn is_scoped(arg: &Arg) -> bool {
    arg.carrier == Carrier::Xarch
}

/// ccache 4.9.1 to 4.12.0 drop `-Xarch_host` and its value without a word, and no version caches a
/// command with `-Xarch_device` beside it. Neither happens to words that ccache is told to skip.
///
/// Before: `-Xarch_host -O0`. After: `--ccache-skip -Xarch_host --ccache-skip -O0`.
fn guard_from_ccache(draft: &mut Draft) {
    // The guards stay out of response files: when ccache gives up, it takes them out of the command line only.
    draft.replace("some versions of ccache would drop it", |arg| {
        let guarded = arg.texts().flat_map(|text| [Word::new(CCACHE_SKIP), Word::new(text)]);
        (is_scoped(arg) && !arg.is_guarded()).then(|| guarded.collect())
    });
}

/// sccache sorts the flags that it knows, which leaves `-Xarch_host` to swallow another. It leaves the
/// long spellings in place. This returns the harm that it could still do.
///
/// Before: `-Xarch_host -Iinc`. After: `-Xarch_host --include-directory=inc`.
fn guard_from_sccache(draft: &mut Draft) -> Option<String> {
    draft.replace("sccache would move the short spelling away from its -Xarch_*", |arg| {
        let long = long_spelling(arg.flag()).filter(|_| is_scoped(arg))?;
        Some(vec![arg.words[0].clone(), Word { text: long, file: arg.words[0].file }])
    });
    let stays_in_place = |arg: &Arg| {
        const KNOWN_TO_IT: [&[u8]; 6] =
            [b"-Wp,", b"-fplugin", b"-fprofile", b"-fmodule", b"-fdiagnostics", b"-fdebug"];
        const UNKNOWN_TO_IT: [&[u8]; 7] = [
            b"-f",
            b"-m",
            b"-W",
            b"-gdwarf",
            b"--include-directory=",
            b"--define-macro=",
            b"--undefine-macro=",
        ];
        let starts = |start: &&[u8]| arg.flag().starts_with(start);
        matches!(arg.role, Role::Level(_) | Role::Debug(_))
            || (UNKNOWN_TO_IT.iter().any(starts) && !KNOWN_TO_IT.iter().any(starts))
    };
    let torn = draft.args().find(|arg| is_scoped(arg) && !stays_in_place(arg))?;
    Some(format!("could part {} from the side that it is for", torn.flag().escape_ascii()))
}

/// The long spelling of `-Iinc`, `-DA` or `-UA`.
pub fn long_spelling(flag: &[u8]) -> Option<OsString> {
    let (long, value): (&[u8], _) = match flag {
        [b'-', b'I', value @ ..] => (b"--include-directory=", value),
        [b'-', b'D', value @ ..] => (b"--define-macro=", value),
        [b'-', b'U', value @ ..] => (b"--undefine-macro=", value),
        _ => return None,
    };
    Some(os_string([long, value].concat()))
}

/// A cache does not know the variables that add flags, so it would serve an object built under other
/// values. Their digest goes in a flag that caches hash and clang ignores.
///
/// Under `HIPCC_COMPILE_FLAGS_APPEND=-DA`. Before: `hipcc -c k.hip`. After: `hipcc -frandom-seed=splitcc-1f0c... -c k.hip`.
fn show_flag_variables(draft: &mut Draft, cx: &Context) {
    let driver = draft.compiler.driver;
    let names =
        driver.flag_variables().iter().filter(|variable| variable.on_compiles).map(|variable| variable.name);
    let names = names.chain(driver.other_code_variables().iter().copied());
    let settings: Vec<&OsStr> =
        names.filter_map(|name| Some([name.as_ref(), cx.site.variables.get(name)?])).flatten().collect();
    if settings.is_empty() || draft.view().sources.is_empty() {
        return;
    }
    let flag = format!("-frandom-seed=splitcc-{}", Key::new("splitcc variables").words(settings).finish());
    if !draft.args().any(|arg| arg.flag() == flag.as_bytes()) {
        draft.insert("lets the cache see the variables that add flags", [flag], |_| true);
    }
}
