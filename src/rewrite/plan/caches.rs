//! Keeps ccache and sccache from losing the split, or serving a stale object.

use std::ffi::{OsStr, OsString};

use super::context::{Cache, Context};
use super::draft::Draft;
use crate::base::cache::Key;
use crate::base::os::os_string;
use crate::base::settings::DebugInfo;
use crate::rewrite::argument::{Arg, CCACHE_SKIP, Carrier, Reach, Role, Switch, Word};
use crate::rewrite::policy::relative;

/// What becomes of a command's cache. Each text says how the cache would spoil the command.
#[derive(Default)]
pub struct CacheUse {
    pub left_out: Option<String>,
    /// It is inside a script, and nothing can stop it.
    pub at_risk: Option<String>,
    /// A setting for any ccache that a script runs.
    pub variable: Option<(&'static str, OsString)>,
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
    if cx.cache.is_some() || cx.scripts.iter().any(|script| script.names_a_cache) {
        show_flag_variables(draft, cx);
    }
    // A splitcc further up may have added such flags.
    let has_ours = draft.added().any(is_scoped) || (cx.is_already_planned && draft.args().any(is_scoped));
    if cx.cache.is_some() && draft.is_edited() {
        show_rdc_output(draft, cx);
    }
    let left_out = match cx.cache {
        _ if !has_ours => None,
        Some(Cache::Ccache) => {
            guard_from_ccache(draft);
            show_hidden_flags(draft)
                .map(|flag| format!("ccache is left out, since it cannot see {flag} for one side"))
        }
        Some(Cache::Sccache) => {
            guard_from_sccache(draft).map(|harm| format!("sccache is left out, since it {harm}"))
        }
        None => return guard_from_scripts(draft, cx),
    };
    CacheUse { left_out, ..CacheUse::default() }
}

/// Nothing tells whether a script runs a cache, so the command can have no word that only a cache takes.
/// But ccache reads its settings from variables too. Told to ignore `-Xarch_host`, it leaves that word in
/// place, and reads a level or a debug flag after it as usual. It does not know the others that
/// splitcc adds by itself, so it leaves those in place too. It might move any other flag away.
fn guard_from_scripts(draft: &mut Draft, cx: &Context) -> CacheUse {
    const IGNORED: &str = "CCACHE_IGNOREOPTIONS";
    let sccache = cx.scripts.iter().find(|script| script.names_sccache);
    let at_risk = sccache.and_then(|script| {
        Some(format!("{} may run sccache, which {}", script.path.display(), guard_from_sccache(draft)?))
    });
    let stays_in_place = |arg: &Arg| {
        matches!(arg.role, Role::Level(_) | Role::Debug(_))
            || arg.is_among("--define-macro=* --undefine-macro=* -fno-* -mno-* -fp-model=* -ffp-contract=*")
    };
    let variable = (!cx.scripts.is_empty()).then(|| {
        match draft.args().filter(|arg| is_scoped(arg)).all(stays_in_place) {
            true => (
                IGNORED,
                format!("{} -Xarch_*", cx.site.variables.text(IGNORED).unwrap_or_default()).trim().into(),
            ),
            false => ("CCACHE_DISABLE", "1".into()),
        }
    });
    CacheUse { left_out: None, at_risk, variable }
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
        (is_scoped(arg) && !arg.is_guarded()).then(|| guarded(arg))
    });
}

fn guarded(arg: &Arg) -> Vec<Word> {
    arg.texts().flat_map(|text| [Word::new(CCACHE_SKIP), Word::new(text)]).collect()
}

/// ccache does not read what it skips. Where it must know of debug info, so as not to serve another
/// checkout's paths, it is shown a `-g` that the compiler at once takes back. Any other flag that it would
/// act on is returned.
///
/// Before: `--ccache-skip -Xarch_host --ccache-skip -g`. After: `-g --ccache-skip -g0`, and then the same.
fn show_hidden_flags(draft: &mut Draft) -> Option<String> {
    /// With these, ccache stores or reads another file, or does not cache at all.
    const ACTED_ON: &str = "-fprofile* -fauto-profile* -fcs-profile* -fbranch-probabilities* -ftest-coverage* -fcoverage* \
        -fstack-usage* -fcallgraph-info* -fsanitize-ignorelist* -fsanitize-blacklist* -fsanitize-system* -fplugin* \
        -fpass-plugin* -fmodule* -ftime-* -frecord-* -fsyntax-only -fpch* -fdump* -fsave-optimization* \
        -foptimization-record* -fthinlto-index* -fxray-a* -fxray-n* -gsplit-dwarf* -grecord* -Wp,-M* -Wa,*";
    const HARMLESS: &str = "-f* -m* -g* -O* -inline-level* -unroll* -no-vec* --optimize* -W* -D* -U* -I* -isystem* -std* \
        --include-directory* --define-macro* --undefine-macro*";
    let is_missed =
        |arg: &&Arg| !arg.is_among(HARMLESS) || arg.is_among(ACTED_ON) || arg.flag().ends_with(b"=native");
    if let Some(arg) = draft.args().filter(|arg| is_scoped(arg)).find(is_missed) {
        return Some(arg.flag().escape_ascii().to_string());
    }

    let info = |arg: &Arg| if let Role::Debug(flag) = arg.role { flag.info } else { None };
    let is_on = |info: DebugInfo| info != DebugInfo::None;
    let sees_debug_info =
        draft.args().filter(|arg| !arg.is_guarded()).filter_map(info).next_back().is_some_and(is_on);
    if !sees_debug_info && draft.args().filter(|arg| is_scoped(arg)).filter_map(info).any(is_on) {
        // Where no level is typed, a plain `-g` would turn icpx's optimiser off.
        let has_level = draft.args().any(|arg| !is_scoped(arg) && matches!(arg.role, Role::Level(_)));
        if !has_level && draft.compiler.driver.default_sycl_level(true).is_some() {
            return Some("-g".to_owned());
        }
        const WHY: &str = "lets ccache see that one side has debug info";
        draft.replace(WHY, |arg| (info(arg).is_some() && !arg.is_guarded()).then(|| guarded(arg)));
        draft.insert(WHY, ["-g", CCACHE_SKIP, "-g0"], |arg| info(arg).is_some());
    }
    None
}

/// A cache ignores `-o`, so it would serve one object, with one unit id, for two outputs. Under rdc those
/// cannot be linked together.
///
/// Before: `-fgpu-rdc -c k.hip -o a.o`. After: the same, and `-frandom-seed=splitcc-5be1...`.
fn show_rdc_output(draft: &mut Draft, cx: &Context) {
    let view = draft.view();
    let is_rdc_compile = view.is_on(Switch::Rdc) && view.job == Reach::Compile && !cx.is_already_planned;
    if let Some(output) = view.last(Role::Output).filter(|_| is_rdc_compile) {
        let path = relative(&cx.site.path(os_string(output.value().to_vec())), cx.site.folder);
        let flag = format!("-frandom-seed=splitcc-{}", Key::new("splitcc output").word(path).finish());
        if !draft.args().any(|arg| arg.flag() == flag.as_bytes()) {
            draft.insert("keeps the cache from giving two rdc objects one id", [flag], |_| true);
        }
    }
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
        const KNOWN_TO_IT: &str = "-Wp,* -fplugin* -fprofile* -fmodule* -fdiagnostics* -fdebug*";
        const UNKNOWN_TO_IT: &str =
            "-f* -m* -W* -gdwarf* --include-directory=* --define-macro=* --undefine-macro=*";
        matches!(arg.role, Role::Level(_) | Role::Debug(_))
            || (arg.is_among(UNKNOWN_TO_IT) && !arg.is_among(KNOWN_TO_IT))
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
