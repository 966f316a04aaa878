//! The policy's `remove`, `host_only` and three `flags` keys.

use std::ffi::OsString;

use anyhow::{Result, bail};

use super::draft::Draft;
use crate::argument::{AppliesTo, Arg, Carrier, Generates, Role, Word};
use crate::invocation::parse;
use crate::policy::{FlagPatterns, Key, Rules};
use crate::text::{cite, shown};

pub fn plan(draft: &mut Draft, rules: &Rules) -> Result<()> {
    let lists = [&rules.flags, &rules.host.flags, &rules.device.flags];
    if rules.remove.is_none() && rules.host_only.is_none() && lists.iter().all(|list| list.is_none()) {
        return Ok(());
    }
    let own: Vec<Vec<OsString>> =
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
    let has_host =
        matches!(view.generates(), Some(Generates::HostOnly | Generates::Both)) && !view.has_separate_host();

    if let Some(host_only) = rules.host_only.as_ref().filter(|_| has_device && is_compile) {
        let why = format!("matches `host_only` ({})", host_only.origin);
        let is_stray = |arg: &Arg| {
            arg.applies_to == AppliesTo::Both && is_ordinary(arg) && is_matched(&host_only.value, arg)
        };
        if !has_host {
            draft.remove(&why, is_stray);
        }
        if let Some(arg) = draft.args().find(|arg| is_stray(arg) && one_word(arg).is_none()) {
            bail!(
                "{}: `host_only` matches {}, but compilers take a single word for one side; narrow the pattern",
                host_only.origin,
                cite(&shown(arg.texts()))
            );
        }
        draft.replace(&why, |arg| {
            let words = ["-Xarch_host".into(), one_word(arg).filter(|_| is_stray(arg))?];
            Some(words.map(|text| Word { text, file: arg.words[0].file }).into())
        });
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

fn is_ordinary(arg: &Arg) -> bool {
    matches!(arg.role, Role::Other | Role::Define | Role::Undefine) && arg.flag().starts_with(b"-")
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
fn spelling(arg: &Arg) -> Vec<OsString> {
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

/// What a flag sets, whatever it sets it to: `-fx`, `-fno-x` and `-fx=1` are one family.
fn family(spelling: &[OsString]) -> (u8, &[u8]) {
    let (letter, name) = match spelling.first().map_or(&[][..], |word| word.as_encoded_bytes()) {
        [b'-', b'U', name @ ..] => (b'D', name),
        [b'-', letter, name @ ..] => (*letter, name.strip_prefix(b"no-").unwrap_or(name)),
        other => (0, other),
    };
    (letter, name.split(|&byte| byte == b'=').next().unwrap_or(name))
}

/// Appends each flag, unless the command has it and does not undo it later.
fn add(draft: &mut Draft, flags: &Key<Vec<Arg>>, applies_to: AppliesTo, own: &[Vec<OsString>]) {
    let Some(flags) = flags else {
        return;
    };
    let is_in_force = |flag: &Arg| {
        let wanted = spelling(flag);
        let own_letter = family(&wanted).0;
        let sets_debug = |arg: &Arg| matches!(arg.role, Role::Debug(debug) if !debug.has_other_effects);
        let is_kin = |arg: &&Arg| {
            let reaches = arg.applies_to == AppliesTo::Both
                || arg.applies_to == applies_to
                || arg.applies_to == flag.applies_to;
            // A cheap first test: a family has one letter, but for -D and -U.
            let has_letter =
                matches!(arg.flag(), [b'-', letter, ..] if [own_letter, b'U', b'-'].contains(letter));
            reaches
                && ((sets_debug(arg) && sets_debug(flag))
                    || (has_letter && family(&spelling(arg)) == family(&wanted)))
        };
        let mut kin = draft.args().rev().filter(is_kin).map(spelling);
        kin.find(|other| *other == wanted || !own.contains(other)).is_some_and(|last| last == wanted)
    };
    let mut words: Vec<OsString> = Vec::new();
    for flag in flags.value.iter().filter(|flag| !is_in_force(flag)) {
        match applies_to {
            AppliesTo::Both => words.extend(flag.texts().map(Into::into)),
            AppliesTo::Host => words.extend(["-Xarch_host".into()].into_iter().chain(spelling(flag))),
            _ => words.extend(["-Xarch_device".into()].into_iter().chain(spelling(flag))),
        }
    }
    draft.append(&format!("from the policy's flags ({})", flags.origin), words);
}
