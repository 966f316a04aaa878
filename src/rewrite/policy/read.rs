//! The policy file's keys. Each is laid over what the policy already has.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use toml::de::DeTable;

use super::merged::{AUTO, CompilerEntry, Policy, Severity};
use super::origin::Sourced;
use super::pattern::{FlagPatterns, SourcePatterns};
use super::rules::{ArchKeys, Mode, Override, Profile, Rules, SideRules};
use super::value::{Document, TOP_KEYS, Value, named};
use crate::base::settings::{DebugInfo, Jobs, Opt};
use crate::base::text::{self, cite, shown};
use crate::rewrite::arch::{self, Target};
use crate::rewrite::argument::{AppliesTo, Arg, Carrier, Role};
use crate::rewrite::driver::{self, CLANG};
use crate::rewrite::invocation::parse;

/// `path` is `None` for the built-in policy.
pub fn merge(policy: &mut Policy, text: &str, path: Option<Rc<Path>>, warning_ids: &[&str]) -> Result<()> {
    let document = Document::new(text, path);
    let table = DeTable::parse(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        let start = text.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
        let line = text[start..].lines().next().unwrap_or_default();
        let is_repeated = ["duplicate key", "cannot extend"].iter().any(|start| error.message().starts_with(start));
        let fix = if is_repeated {
            "; move these settings into the table that the file already has for them, and keep one line for each key"
        } else if line.contains('\u{a0}') {
            "; the line has a no-break space, so use a plain space there"
        } else {
            ""
        };
        anyhow!("{}: not valid TOML: {}, in {}{fix}", document.origin(at), error.message(), cite(line.trim()))
    })?;
    for (key, value) in named(document.entries(table.get_ref()))? {
        match key.as_str() {
            "profile" => policy.choose(value.text()?, value.origin()),
            "fast" => policy.fast = value.parsed(super::origin::switch)?.value,
            "profiles" => profiles(&mut policy.profiles, value)?,
            "arch" => arch(policy, value)?,
            "cache" => cache(policy, value)?,
            "warnings" => policy.warnings = warnings(value, warning_ids)?,
            "compilers" => {
                let entries = value.entries("mpicxx = { driver = \"hipcc\" }")?;
                let folder = policy.folder().unwrap_or(Path::new(""));
                policy.compilers =
                    entries.into_iter().map(|entry| compiler(entry, folder)).collect::<Result<_>>()?;
            }
            _ => return Err(value.unknown_key(&TOP_KEYS)),
        }
    }
    Ok(())
}

fn profiles(profiles: &mut Vec<Profile>, table: Value) -> Result<()> {
    let built_in = profiles.len();
    for (name, value) in table.table("debug = { host = { opt = \"0\" } }")? {
        if name == AUTO {
            return Err(
                value.error("`auto` picks a profile and is not one; change debug, relwithdebinfo or release")
            );
        }
        let index = match profiles.iter().position(|profile| profile.name == name) {
            Some(index) => index,
            None => {
                // A slip here would make a new profile that nothing ever picks.
                let is_slip = |other: &&Profile| {
                    !name.contains(&other.name) && strsim::damerau_levenshtein(&name, &other.name) == 1
                };
                if let Some(meant) = profiles[..built_in].iter().find(is_slip) {
                    let message =
                        format!("did you mean `{}`? If not, give it a less similar name", meant.name);
                    return Err(value.error(format!("unknown profile {}; {message}", cite(value.key))));
                }
                profiles.push(Profile { name, ..Profile::default() });
                profiles.len() - 1
            }
        };
        let profile = &mut profiles[index];
        if let Some(list) = rules(&mut profile.rules, value, "overrides")? {
            profile.overrides = list.items()?.into_iter().map(file_override).collect::<Result<_>>()?;
        }
    }
    Ok(())
}

fn file_override(table: Value) -> Result<Override> {
    let mut own = Rules::default();
    let sources = rules(&mut own, table, "sources")?;
    Ok(Override { sources: override_sources(table, sources)?, rules: own })
}

fn override_sources(table: Value, sources: Option<Value>) -> Result<Sourced<SourcePatterns>> {
    let missing = || table.error("an override needs the files that it is for; add sources = [\"src/*.hip\"]");
    patterns(sources.ok_or_else(missing)?, SourcePatterns::new)
}

/// Reads the keys that profiles and overrides share, and returns the value of the `extra` one.
fn rules<'a>(rules: &mut Rules, table: Value<'a>, extra: &str) -> Result<Option<Value<'a>>> {
    let mut found = None;
    for (key, value) in table.table("device = { opt = \"2\" }")? {
        match key.as_str() {
            "host" => side(&mut rules.host, value, AppliesTo::Host)?,
            "device" => side(&mut rules.device, value, AppliesTo::Device)?,
            "flags" => rules.flags = Some(flags(value, &AppliesTo::Both)?),
            "remove" => rules.remove = Some(patterns(value, FlagPatterns::new)?),
            "host-only" => rules.host_only = Some(patterns(value, FlagPatterns::new)?),
            "jobs" => rules.jobs = Some(value.parsed(Jobs::parse)?),
            "incremental" => rules.incremental = Some(value.parsed(super::origin::switch)?),
            "precompile" => rules.precompile = Some(value.parsed(super::origin::switch)?),
            _ if key == extra => found = Some(value),
            _ => {
                return Err(value.unknown_key(&[
                    "host",
                    "device",
                    "flags",
                    "remove",
                    "host_only",
                    "jobs",
                    "incremental",
                    "precompile",
                    extra,
                ]));
            }
        }
    }
    Ok(found)
}

fn side(side: &mut SideRules, table: Value, applies_to: AppliesTo) -> Result<()> {
    for (key, value) in table.table("opt = \"2\", debug = \"lines\"")? {
        match key.as_str() {
            "opt" => {
                let levels = [Opt::O0, Opt::O1, Opt::O2, Opt::O3, Opt::Os, Opt::Oz, Opt::Og];
                let choices = levels.iter().map(|opt| (opt.suffix(), Some(*opt))).chain([("keep", None)]);
                let opt = value.one_of_by(&choices.collect::<Vec<_>>(), |name| {
                    name.strip_prefix("-o").or(name.strip_prefix('o')).unwrap_or(name)
                })?;
                side.opt = Some(value.sourced(opt));
            }
            "debug" => {
                let debug = value.one_of(&[
                    ("none", Some(DebugInfo::None)),
                    ("lines", Some(DebugInfo::Lines)),
                    ("full", Some(DebugInfo::Full)),
                    ("keep", None),
                ])?;
                side.debug = Some(value.sourced(debug));
            }
            "flags" => side.flags = Some(flags(value, &applies_to)?),
            _ => return Err(value.unknown_key(&["opt", "debug", "flags"])),
        }
    }
    Ok(())
}

fn ambiguous(value: Value, text: &str) -> anyhow::Error {
    value.error(format!(
        "{} could be one entry or several; write an array, with one in each string",
        cite(text)
    ))
}

/// An array's strings as they are, or one string split as a shell would.
fn flag_words(value: Value) -> Result<Vec<String>> {
    if value.is_list() {
        return value.items()?.iter().map(|item| item.text().map(str::to_owned)).collect();
    }
    let text = value.text()?;
    let words = shell_words::split(&text.replace("\r\n", "\n"))
        .map_err(|_| value.error(format!("{} has a quote that is never closed; close it", cite(text))))?;
    if words.iter().any(|word| word.contains(";-") || word.ends_with([';', ','])) {
        return Err(ambiguous(value, text));
    }
    value.within_limit(words.len().saturating_sub(1))?;
    Ok(words)
}

fn flags(value: Value, applies_to: &AppliesTo) -> Result<Sourced<Vec<Arg>>> {
    let mut words = flag_words(value)?;
    words.retain(|word| !word.is_empty());
    let args = parse::parse_flags(words, CLANG);
    for arg in &args {
        let fix = match arg.role {
            Role::Level(_) => "sets a level; use `opt` for that",
            // -g3 and the like choose a kind of full debug info.
            Role::Debug(flag)
                if flag.has_other_effects
                    || (*applies_to == AppliesTo::Host && flag.info == Some(DebugInfo::Full)) =>
            {
                ""
            }
            Role::Debug(_) => "sets the debug info; use `debug` for that",
            Role::Arch | Role::NoArch | Role::SyclTargets => "names targets; use `arch.targets` for that",
            Role::Incomplete => "needs a value; add one",
            Role::Input | Role::EndOfOptions | Role::Output | Role::Stop(_) | Role::Dependencies => {
                "is not a flag that can be added to every command; remove it"
            }
            _ if arg.flag().starts_with(b"@") => "is a response file; write its flags here",
            _ if *applies_to != AppliesTo::Both
                && (arg.carrier != Carrier::None || parse::as_one_word(arg).is_none()) =>
            {
                "cannot go to one side, as compilers take a single word there; join it with `=`, or put it in the profile's `flags`"
            }
            _ => "",
        };
        if !fix.is_empty() {
            return Err(value.error(format!("{} {fix}", cite(&shown(arg.texts())))));
        }
    }
    Ok(value.sourced(args))
}

fn patterns<T>(value: Value, new: fn(&[&str]) -> Result<T>) -> Result<Sourced<T>> {
    let mut words: Vec<&str> =
        value.items()?.iter().map(|item| item.text().map(str::trim)).collect::<Result<_>>()?;
    if let (false, [text]) = (value.is_list(), &words[..]) {
        let split: Vec<&str> = text.split_whitespace().collect();
        // A comma between braces separates a glob's choices.
        let mut outside_braces = text.split('}').filter_map(|part| part.split('{').next());
        if outside_braces.any(|part| part.contains([';', ',']))
            || (split.len() > 1 && !split.iter().all(|word| word.starts_with('-')))
        {
            return Err(ambiguous(value, text));
        }
        value.within_limit(split.len().saturating_sub(1))?;
        words = split;
    }
    words.retain(|word| !word.is_empty());
    Ok(value.sourced(new(&words).map_err(|error| value.error(error))?))
}

fn arch(policy: &mut Policy, table: Value) -> Result<()> {
    let (keys, overrides) = arch_keys(table, "overrides")?;
    policy.arch.take(&keys);
    for table in overrides.map(|list| list.items()).transpose()?.unwrap_or_default() {
        let (rules, sources) = arch_keys(table, "sources")?;
        policy.arch_overrides.push(Override { sources: override_sources(table, sources)?, rules });
    }
    Ok(())
}

/// Reads the keys that `[arch]` and its overrides share, and returns the value of the `extra` one.
fn arch_keys<'a>(table: Value<'a>, extra: &str) -> Result<(ArchKeys, Option<Value<'a>>)> {
    const MODES: [(&str, Mode); 3] = [("replace", Mode::Replace), ("add", Mode::Add), ("fill", Mode::Fill)];
    let (mut keys, mut found) = (ArchKeys::default(), None);
    for (key, value) in table.table("targets = [\"gfx1100\"]")? {
        match key.as_str() {
            "targets" => keys.targets = Some(targets(value)?),
            "exclude" => keys.exclude = Some(targets(value)?),
            "mode" => keys.mode = Some(value.one_of(&MODES)?),
            _ if key == extra => found = Some(value),
            _ => return Err(value.unknown_key(&["targets", "mode", "exclude", extra])),
        }
    }
    match keys.exclude.as_ref().filter(|exclude| exclude.value.contains(&Target::Native)) {
        Some(exclude) => Err(anyhow!("{}: `native` cannot be excluded; name the chip", exclude.origin)),
        None => Ok((keys, found)),
    }
}

fn targets(value: Value) -> Result<Sourced<Vec<Target>>> {
    let mut targets = Vec::new();
    for item in value.items()? {
        let more = arch::parse_list(item.text()?);
        more.and_then(|more| arch::extend_unique(&mut targets, more)).map_err(|error| item.error(error))?;
    }
    Ok(value.sourced(targets))
}

fn cache(policy: &mut Policy, table: Value) -> Result<()> {
    let size = |text: &str| match text.trim().parse::<bytesize::ByteSize>() {
        Ok(size) if size.as_u64() > 0 => Ok(size.as_u64()),
        _ => Err(anyhow!("{} is not a size; write one like \"5 GiB\" or \"500 MB\"", cite(text))),
    };
    let seconds = |text: &str| match text.trim().parse() {
        Ok(seconds @ 1..) => Ok(seconds),
        _ => Err(anyhow!(
            "{} is not a number of seconds; write a whole number from 1 up, like 1800",
            cite(text)
        )),
    };
    for (key, value) in table.table("size = \"5 GiB\"")? {
        match key.as_str() {
            "size" => policy.cache.size = value.parsed(size)?.value,
            "memory" => policy.cache.memory = Some(value.parsed(size)?.value),
            "idle-seconds" => policy.cache.idle_seconds = value.parsed(seconds)?.value,
            _ => return Err(value.unknown_key(&["size", "memory", "idle_seconds"])),
        }
    }
    Ok(())
}

fn warnings(table: Value, ids: &[&str]) -> Result<Vec<(String, Severity)>> {
    let read = |(id, value): (String, Value)| {
        if !ids.contains(&id.as_str()) {
            return Err(value.error(text::unknown("warning", value.key, ids)));
        }
        Ok((
            id,
            value.one_of(&[
                ("allow", Severity::Allow),
                ("warn", Severity::Warn),
                ("error", Severity::Error),
            ])?,
        ))
    };
    table.table("device-o0 = \"error\"")?.into_iter().map(read).collect()
}

/// A program's name keeps its letter case: `CC` is not `cc`.
fn compiler(table: Value, folder: &Path) -> Result<CompilerEntry> {
    if table.key.contains(['/', '\0']) || matches!(table.key, "" | "." | "..") {
        return Err(table.error(format!(
            "{} is not a program's name; use the name alone, with no path",
            cite(table.key)
        )));
    }
    let mut entry = CompilerEntry { name: table.key.to_owned(), ..CompilerEntry::default() };
    for (key, value) in table.table("driver = \"hipcc\"")? {
        match key.as_str() {
            "driver" => {
                entry.driver = Some(value.one_of(&driver::ALL.map(|driver| (driver.name(), driver)))?);
            }
            "path" => {
                let path = match value.text()? {
                    "" => {
                        return Err(
                            value.error("`path` is empty; give the compiler's path or remove the key")
                        );
                    }
                    name if !name.contains('/') => PathBuf::from(name),
                    path => folder.join(path),
                };
                entry.path = Some(value.sourced(path));
            }
            _ => return Err(value.unknown_key(&["driver", "path"])),
        }
    }
    Ok(entry)
}
