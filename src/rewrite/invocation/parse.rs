//! Groups words into arguments and gives each its role.

use std::ffi::OsString;
use std::iter::Peekable;

use super::source;
use crate::base::settings::Opt;
use crate::rewrite::argument::table::{self, Shape};
use crate::rewrite::argument::{AppliesTo, Arg, CCACHE_SKIP, Carrier, LevelFlag, Role, Word};
use crate::rewrite::driver::Driver;

pub fn parse(words: impl IntoIterator<Item = Word>, driver: &dyn Driver) -> Vec<Arg> {
    let mut words = words.into_iter().peekable();
    let mut args = Vec::with_capacity(words.size_hint().0 + 16);
    while let Some(first) = words.next() {
        let arg = read_arg(first, &mut words, driver);
        let ends_options = arg.role == Role::EndOfOptions;
        args.push(arg);
        if ends_options {
            args.extend(words.by_ref().map(|word| plain(word, Role::Input)));
        }
    }
    args
}

/// [`parse`], for words that are on no command line yet.
pub fn parse_flags<W: Into<OsString>>(flags: impl IntoIterator<Item = W>, driver: &dyn Driver) -> Vec<Arg> {
    parse(flags.into_iter().map(Word::new), driver)
}

/// The one word that says what a flag and its separate value say, if there is one.
pub fn as_one_word(arg: &Arg) -> Option<OsString> {
    let words: Vec<_> = arg.texts().collect();
    let glue = match words[..] {
        [word] => return Some(word.to_owned()),
        [flag, _] if table::lookup(flag.as_encoded_bytes())?.0 == Shape::JoinedOrSeparate => "",
        [flag, _] if flag.as_encoded_bytes().starts_with(b"--") => "=",
        _ => return None,
    };
    Some(words.join(glue.as_ref()))
}

fn plain(word: Word, role: Role) -> Arg {
    Arg { words: vec![word], role, applies_to: AppliesTo::Both, carrier: Carrier::None, value_at: 0 }
}

fn read_arg(first: Word, rest: &mut Peekable<impl Iterator<Item = Word>>, driver: &dyn Driver) -> Arg {
    let mut arg = plain(first, Role::Incomplete);
    if last(&arg) == CCACHE_SKIP.as_bytes() && !take(&mut arg, rest) {
        return arg;
    }
    if let Some((carrier, applies_to)) = carrier_of(last(&arg)) {
        if take(&mut arg, rest) {
            (arg.carrier, arg.applies_to) = (carrier, applies_to);
            (arg.role, arg.value_at) = carried_role(&arg, driver);
        }
        return arg;
    }
    if let Some(role) = rest.peek().and_then(|next| driver.role_with_optional_value(last(&arg), next.bytes()))
    {
        arg.role = role;
        arg.words.extend(rest.next());
        return arg;
    }
    let (role, value_at, values) = classify(last(&arg), driver);
    if (0..values).all(|_| take(&mut arg, rest)) {
        arg.role = role;
        arg.value_at = if values == 0 { value_at } else { 0 };
    }
    arg
}

fn last(arg: &Arg) -> &[u8] {
    arg.words.last().map_or(&[], Word::bytes)
}

/// Adds the next word that the compiler will see, and says whether there was one.
fn take(arg: &mut Arg, rest: &mut impl Iterator<Item = Word>) -> bool {
    rest.any(|word| {
        let is_real = word.text != CCACHE_SKIP;
        arg.words.push(word);
        is_real
    })
}

fn carrier_of(word: &[u8]) -> Option<(Carrier, AppliesTo)> {
    let word = word.strip_prefix(b"-X")?;
    Some(match word.strip_prefix(b"arch_") {
        Some(b"host") => (Carrier::Xarch, AppliesTo::Host),
        Some(b"device") => (Carrier::Xarch, AppliesTo::Device),
        Some(b"x86_64" | b"aarch64") => (Carrier::XarchTriple, AppliesTo::Host),
        Some(b"amdgcn" | b"nvptx64") => (Carrier::XarchTriple, AppliesTo::Device),
        Some(name) if name.starts_with(b"amdgpu") => (Carrier::XarchTriple, AppliesTo::Device),
        Some(name) => (Carrier::Xarch, AppliesTo::Target(String::from_utf8_lossy(name).into_owned())),
        None if word == b"clang" => (Carrier::Frontend, AppliesTo::Both),
        None if word == b"openmp-target"
            || word.starts_with(b"openmp-target=")
            || word.starts_with(b"sycl-target-") =>
        {
            (Carrier::Toolchain, AppliesTo::Device)
        }
        None => return None,
    })
}

/// The role of a carried flag, and where its value starts.
fn carried_role(arg: &Arg, driver: &dyn Driver) -> (Role, usize) {
    let (role, value_at, values) = classify(last(arg), driver);
    let carrier = arg.texts().next().unwrap_or_default().as_encoded_bytes();
    let reaches_all_frontends =
        carrier.starts_with(b"-Xopenmp-target") || carrier == b"-Xsycl-target-frontend";
    let counts = match (arg.carrier, role) {
        (Carrier::Toolchain, Role::Arch) => return (Role::ToolchainArch, value_at),
        (Carrier::Toolchain, _) if last(arg).starts_with(b"-march=") => {
            return (Role::ToolchainArch, "-march=".len());
        }
        (Carrier::Toolchain, Role::Level(_) | Role::Debug(_)) => reaches_all_frontends,
        (Carrier::Frontend, role) => {
            values == 0 && matches!(role, Role::Level(_) | Role::Define | Role::Undefine)
        }
        (_, Role::Level(_) | Role::Debug(_) | Role::Define | Role::Undefine | Role::CodeObject) => {
            values == 0
        }
        _ => false,
    };
    if counts { (role, value_at) } else { (Role::Other, 0) }
}

/// A word's role, where its joined value starts, and how many words follow it.
fn classify(word: &[u8], driver: &dyn Driver) -> (Role, usize, u8) {
    match word {
        // A response file that is missing stays a word, and the compiler will say so.
        [] | [b'@', ..] => return (Role::Other, 0, 0),
        [b'-', _, ..] => {}
        _ => return (Role::Input, 0, 0),
    }
    if let Some(role) = driver.own_role(word) {
        return (role, 0, 0);
    }
    if let Some(opt) = level(word, driver) {
        return (Role::Level(LevelFlag { opt, has_other_effects: false }), 0, 0);
    }
    match table::lookup(word) {
        // icpx's -xHost and -xCORE-AVX2 name processors.
        Some((Shape::Joined, Role::Language, at)) if !source::is_language(&word[at..]) => (Role::Other, 0, 0),
        Some((Shape::Flag | Shape::Joined, role, at)) => (role, at, 0),
        Some((Shape::JoinedOrSeparate, role, _)) => (role, 0, 1),
        Some((Shape::Separate(values), role, _)) => (role, 0, values),
        None => (Role::Other, 0, 0),
    }
}

fn level(word: &[u8], driver: &dyn Driver) -> Option<Opt> {
    match word {
        b"-O" | b"--optimize" => Some(driver.bare_level()),
        _ => Opt::from_suffix(word.strip_prefix(b"-O").or_else(|| word.strip_prefix(b"--optimize="))?),
    }
}
