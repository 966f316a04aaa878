//! Finds the policy file, and gathers what options and variables ask for.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::build::Build;
use super::merged::Policy;
use super::origin::{FILE_NAME, MAX_BYTES, Origin, Setting, Sourced, canonical, switch};
use super::{build, read};
use crate::base::settings::Jobs;
use crate::base::text::decode;
use crate::rewrite::arch;
use crate::rewrite::machine::Site;
use crate::rewrite::options::PolicyOptions;

/// The folder that `splitcc run` was started in. Its policy holds for a build that works elsewhere, as pip's does.
pub const RUN_FOLDER: &str = "SPLITCC_RUN_FOLDER";

/// The built-in policy, which every file is merged into.
pub const DEFAULT: &str = include_str!("../../../config/default.toml");

/// The policy for a command: the built-in one, then the file, then the variables and the options.
pub fn load(options: &PolicyOptions, site: Site, warning_ids: &[&str]) -> Result<Policy> {
    let options = &build::with_module_options(options, site)?;
    let file = find(options, site)?;
    let build_type = text(option(options.build_type.clone(), "--build-type"));
    let build = Build::new(options, build_type.clone(), file.as_deref(), site);
    let mut policy = Policy { build, ..Policy::default() };
    read::merge(&mut policy, DEFAULT, None, warning_ids)?;
    if let Some(path) = file.map(Rc::<Path>::from) {
        policy.file = Some(path.clone());
        read::merge(&mut policy, &decode(&read(&path, site)?), Some(path), warning_ids)?;
    }
    policy.check_profile()?;

    let asked =
        |given: Option<OsString>, flag, name| text(option(given, flag).or_else(|| variable(name, site)));
    if let Some(Sourced { value, origin }) = asked(options.profile.clone(), "--profile", "SPLITCC_PROFILE") {
        policy.choose(&value, origin);
        policy.check_profile()?;
    }
    if let (None, Some(Sourced { value, origin })) = (&policy.profile, build_type) {
        let is_minimal = canonical(&value) == "minsizerel" && policy.find(&value).is_none();
        let name = if is_minimal { "release" } else { &value };
        if policy.find(name).is_some() {
            policy.choose(name, origin);
        }
    }
    let list = |lists: &[OsString]| Some(lists.join(OsStr::new(",")));
    for (targets, request) in [
        (&mut policy.arch.targets, asked(list(&options.arch), "--arch", "SPLITCC_ARCH")),
        (&mut policy.build.targets, text(option(list(&options.build_arch), "--build-arch"))),
    ] {
        if let Some(named) = checked(request, arch::parse_list)?.filter(|named| !named.value.is_empty()) {
            *targets = named;
        }
    }
    policy.jobs =
        checked(asked(options.jobs.clone(), "--jobs", "SPLITCC_JOBS"), Jobs::parse)?.map(|jobs| jobs.value);
    let [fast, incremental, precompile, check] = options.switches().map(|(_, is_on)| is_on);
    let is_on = |given: Option<bool>, name| match given {
        Some(_) => Ok(given),
        None => checked(text(variable(name, site)), switch).map(|set| Some(set?.value)),
    };
    policy.incremental = is_on(incremental, "SPLITCC_INCREMENTAL")?;
    policy.precompile = is_on(precompile, "SPLITCC_PRECOMPILE")?;
    policy.check = is_on(check, "SPLITCC_CHECK")?.unwrap_or(false);
    policy.fast = is_on(fast, "SPLITCC_FAST")?.unwrap_or(policy.fast);
    Ok(policy)
}

fn checked<T>(request: Setting<String>, parse: fn(&str) -> Result<T>) -> Result<Setting<T>> {
    let Some(Sourced { value, origin }) = request else { return Ok(None) };
    Ok(Some(Sourced { value: parse(&value).with_context(|| origin.to_string())?, origin }))
}

fn option(value: Option<impl Into<OsString>>, flag: &'static str) -> Setting<OsString> {
    let value = value.map(Into::into).filter(|value| !value.is_empty())?;
    Some(Sourced { value, origin: Origin::Named(flag) })
}

fn variable(name: &'static str, site: Site) -> Setting<OsString> {
    option(site.variables.get(name), name)
}

/// A setting that holds only spaces is unset.
fn text(setting: Setting<OsString>) -> Setting<String> {
    let Sourced { value, origin } = setting?;
    let value = value.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(Sourced { value, origin })
}

/// The file's path is absolute, so that it means the same from any folder.
fn find(options: &PolicyOptions, site: Site) -> Result<Option<PathBuf>> {
    let named = option(options.policy.clone(), "--policy").or_else(|| variable("SPLITCC_POLICY", site));
    if let Some(Sourced { value, origin }) = named {
        let path = site.path(value);
        let fix = "correct it, or write one with `splitcc init`";
        let context = || format!("{}: cannot open the policy that {origin} names ({fix})", path.display());
        site.machine.file(&path).with_context(context)?;
        return Ok(Some(path));
    }
    let Some(path) = places(options, site).into_iter().find(|path| site.machine.entry(path).is_some()) else {
        return Ok(None);
    };
    if path.ends_with(FILE_NAME) {
        refuse_if_planted(&path, site)?;
    }
    let name = path.display();
    let file = site.machine.file(&path).with_context(|| format!("{name}: cannot open the policy"))?;
    ensure!(file.is_regular, "{name}: the policy is not a regular file; replace or remove it");
    Ok(Some(path))
}

/// Where a policy is looked for when none is named, in order.
pub fn places(options: &PolicyOptions, site: Site) -> Vec<PathBuf> {
    // The folders above `../src` are not those that its spelling shows.
    let has_dots = |path: &Path| path.components().any(|part| part == std::path::Component::ParentDir);
    let resolved = |path: PathBuf| match has_dots(&path) {
        true => site.machine.real_path(&path).unwrap_or_else(|| super::pattern::normalise(&path)),
        false => path,
    };
    let source = options.source_dir.as_ref().map(|source| resolved(site.path(source)));
    let folders = source
        .iter()
        .map(PathBuf::as_path)
        .chain([site.folder])
        .chain(site.variables.get(RUN_FOLDER).map(Path::new))
        .flat_map(Path::ancestors);
    let config = site.variables.xdg_folder("XDG_CONFIG_HOME", ".config");
    let own = config.map(|config| site.path(config).join("splitcc/config.toml"));
    folders.map(|folder| folder.join(FILE_NAME)).chain(own).collect()
}

/// Anyone can leave a file in a folder such as /tmp, and a policy can add compiler flags.
fn refuse_if_planted(path: &Path, site: Site) -> Result<()> {
    let is_open_to_all = |folder| site.machine.file(folder).is_ok_and(|folder| folder.is_world_writable);
    if site.machine.entry(path).is_some_and(|entry| entry.is_another_users)
        && path.parent().is_some_and(is_open_to_all)
    {
        bail!(
            "{}: refusing a policy that belongs to another user and sits in a world-writable folder; \
             remove it, or name it with --policy or SPLITCC_POLICY if you trust it",
            path.display()
        );
    }
    Ok(())
}

fn read(path: &Path, site: Site) -> Result<Vec<u8>> {
    let name = path.display();
    let bytes =
        site.machine.read(path, MAX_BYTES).with_context(|| format!("{name}: cannot read the policy"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{name}: a policy may be at most {} MiB; shorten it", MAX_BYTES >> 20);
    Ok(bytes)
}
