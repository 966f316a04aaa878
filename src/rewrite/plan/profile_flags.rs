//! The policy's `remove`, `host_only` and three `flags` keys.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;

use anyhow::{Result, bail};

use super::caches::long_spelling;
use super::draft::Draft;
use crate::base::text::{cite, shown};
use crate::rewrite::argument::{AppliesTo, Arg, Carrier, Role, Word};
use crate::rewrite::invocation::parse;
use crate::rewrite::policy::{FlagPatterns, Origin, Rules, Setting};

/// A flag without its carrier: see [`spelling`].
type Spelling = Vec<OsString>;

pub fn plan(draft: &mut Draft, rules: &Rules) -> Result<()> {
    // The policy's own flags are never removed or moved, so that a second rewrite changes nothing.
    let lists = [&rules.flags, &rules.host.flags, &rules.device.flags];
    let own: HashSet<Spelling> =
        lists.into_iter().flatten().flat_map(|list| &list.value).map(spelling).collect();
    let is_matched =
        |patterns: &FlagPatterns, arg: &Arg| matches(patterns, arg) && !own.contains(&spelling(arg));

    if let Some(remove) = &rules.remove {
        let why = format!("matches `remove` ({})", remove.origin);
        draft.remove(&why, |arg| is_removable(arg, rules) && is_matched(&remove.value, arg));
    }

    let view = draft.view();
    let is_offloading = view.offload.is_some();
    let is_compile = !view.sources.is_empty();
    let has_device = view.has_device();
    let has_host = view.has_host() && !view.has_separate_host();

    if let Some(host_only) = rules.host_only.as_ref().filter(|_| has_device && is_compile) {
        keep_from_device(draft, &host_only.origin, has_host, |arg| is_matched(&host_only.value, arg))?;
    }
    if is_offloading {
        add(draft, &rules.flags, AppliesTo::Both, &own);
    }
    if is_compile && has_host {
        add(draft, &rules.host.flags, if has_device { AppliesTo::Host } else { AppliesTo::Both }, &own);
    }
    if is_compile && has_device {
        add(draft, &rules.device.flags, if has_host { AppliesTo::Device } else { AppliesTo::Both }, &own);
    }
    Ok(())
}

/// `host_only`. Before: `clang++ -fcf-protection -c k.hip`. After: `clang++ -Xarch_host -fcf-protection -c k.hip`.
fn keep_from_device(
    draft: &mut Draft,
    origin: &Origin,
    has_host: bool,
    is_matched: impl Fn(&Arg) -> bool,
) -> Result<()> {
    let why = format!("matches `host_only` ({origin})");
    let is_stray = |arg: &Arg| arg.applies_to == AppliesTo::Both && is_ordinary(arg) && is_matched(arg);
    if !has_host {
        draft.remove(&why, is_stray);
    }
    if let Some(arg) = draft.args().find(|arg| is_stray(arg) && one_word(arg).is_none()) {
        bail!(
            "{origin}: `host_only` matches {}, but compilers take a single word for one side; narrow the pattern",
            cite(&shown(arg.texts()))
        );
    }
    draft.replace(&why, |arg| {
        let words = ["-Xarch_host".into(), one_word(arg).filter(|_| is_stray(arg))?];
        Some(words.map(|text| Word { text, file: arg.words[0].file }).into())
    });
    Ok(())
}

fn is_ordinary(arg: &Arg) -> bool {
    matches!(arg.role, Role::Other | Role::Define | Role::Undefine | Role::OtherOffload)
        && arg.flag().starts_with(b"-")
}

/// Inputs and outputs are never removed, nor is what another key of the policy governs.
fn is_removable(arg: &Arg, rules: &Rules) -> bool {
    match arg.role {
        Role::Level(_) => !rules.sets_opt(),
        Role::Debug(flag) => flag.has_other_effects || !rules.sets_debug(),
        Role::LinkerInput | Role::On(_) | Role::Off(_) | Role::Depfile => true,
        _ => is_ordinary(arg),
    }
}

fn one_word(arg: &Arg) -> Option<OsString> {
    parse::as_one_word(arg).filter(|_| arg.carrier == Carrier::None)
}

/// A flag without its carrier, and in one word if it can be, so that `-D X` equals `-DX`.
fn spelling(arg: &Arg) -> Spelling {
    one_word(arg).map_or_else(|| arg.inner().map(Into::into).collect(), |word| vec![word])
}

/// A pattern may name a flag alone, or with its carrier or values after a space.
fn matches(patterns: &FlagPatterns, arg: &Arg) -> bool {
    let any = |text: &std::ffi::OsStr| patterns.matches(text);
    arg.inner().next().is_some_and(any)
        || (arg.words.len() > 1
            && (any(&arg.texts().collect::<Vec<_>>().join(" ".as_ref()))
                || one_word(arg).is_some_and(|word| any(&word))))
}

/// What a flag sets, whatever it sets it to: `-fx`, `-fno-x` and `-fx=1` are one family, and so are
/// `-g` and `-g3`.
fn family(arg: &Arg) -> Vec<u8> {
    if matches!(arg.role, Role::Debug(debug) if !debug.has_other_effects) {
        return b"g".to_vec();
    }
    let spelling = spelling(arg);
    let (letter, name) = match spelling.first().map_or(&[][..], |word| word.as_encoded_bytes()) {
        [b'-', b'U', name @ ..] => (b'D', name),
        [b'-', letter, name @ ..] => (*letter, name.strip_prefix(b"no-").unwrap_or(name)),
        other => (0, other),
    };
    [&[letter], name.split(|&byte| byte == b'=').next().unwrap_or(name)].concat()
}

/// The policy's flags that the command has, with no other flag of the same family after them.
fn in_force(
    draft: &Draft,
    applies_to: &AppliesTo,
    own: &HashSet<Spelling>,
) -> HashSet<(AppliesTo, Spelling)> {
    let lengthen = |flag: &Spelling| Some(vec![long_spelling(flag.first()?.as_encoded_bytes())?]);
    let by_long_spelling: HashMap<Spelling, &Spelling> =
        own.iter().filter_map(|flag| Some((lengthen(flag)?, flag))).collect();
    let mut undone = HashSet::new();
    let mut found = HashSet::new();
    // Under sccache, an earlier rewrite gave the policy's flag its long spelling.
    let own_spelling = |arg: &Arg| {
        let spelling = spelling(arg);
        own.get(&spelling).or_else(|| by_long_spelling.get(&spelling).copied())
    };
    let from_first_own: Vec<&Arg> = draft.args().skip_while(|arg| own_spelling(arg).is_none()).collect();
    for arg in from_first_own.into_iter().rev() {
        // A flag for this side counts as one for both, since `add` would give it no more than that.
        let side = if arg.applies_to == *applies_to { AppliesTo::Both } else { arg.applies_to.clone() };
        let is_undone =
            [AppliesTo::Both, side.clone()].into_iter().any(|side| undone.contains(&(side, family(arg))));
        let own_spelling = own_spelling(arg);
        if own_spelling.is_none() {
            undone.insert((side, family(arg)));
        } else if !is_undone {
            found.extend(own_spelling.map(|flag| (side, flag.clone())));
        }
    }
    found
}

/// Appends each flag that is not in force already.
///
/// With `host.flags = "-I inc"`. Before: `clang++ -c k.hip`. After: `clang++ -c k.hip -Xarch_host -Iinc`.
fn add(draft: &mut Draft, flags: &Setting<Vec<Arg>>, applies_to: AppliesTo, own: &HashSet<Spelling>) {
    let Some(flags) = flags else {
        return;
    };
    let present = in_force(draft, &applies_to, own);
    let is_present = |flag: &Arg| {
        [AppliesTo::Both, flag.applies_to.clone()]
            .into_iter()
            .any(|side| present.contains(&(side, spelling(flag))))
    };
    let mut words: Vec<OsString> = Vec::new();
    for flag in flags.value.iter().filter(|flag| !is_present(flag)) {
        match applies_to {
            AppliesTo::Both => words.extend(flag.texts().map(Into::into)),
            AppliesTo::Host => words.extend(["-Xarch_host".into()].into_iter().chain(spelling(flag))),
            _ => words.extend(["-Xarch_device".into()].into_iter().chain(spelling(flag))),
        }
    }
    draft.append(&format!("from the policy's flags ({})", flags.origin), words);
}
