//! Finds the policy file, and gathers what options and variables ask for.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Build, FILE_NAME, MAX_BYTES, Origin, Policy, PolicyFile, Requests, Setting, Sourced, build};
use crate::rewrite::machine::Site;
use crate::rewrite::options::PolicyOptions;

/// The folder that `splitcc run` was started in. Its policy holds for a build that works elsewhere, as pip's does.
pub const RUN_FOLDER: &str = "SPLITCC_RUN_FOLDER";

/// The policy for a command.
pub fn load(options: &PolicyOptions, site: Site, warning_ids: &[&str]) -> Result<Policy> {
    let options = &build::with_module_options(options, site)?;
    let build_type = text(option(options.build_type.clone(), "--build-type"));
    let list = |lists: &[OsString]| (!lists.is_empty()).then(|| lists.join(OsStr::new(",")));
    let [fast, incremental, precompile] =
        options.switches().map(|(_, is_on)| is_on.map(|is_on| is_on.to_string()));
    let switch = |given, flag, name| text(option(given, flag).or_else(|| variable(name, site)));
    let requests = Requests {
        profile: text(
            option(options.profile.clone(), "--profile").or_else(|| variable("SPLITCC_PROFILE", site)),
        ),
        arch: text(option(list(&options.arch), "--arch").or_else(|| variable("SPLITCC_ARCH", site))),
        build_type: build_type.clone().map(|name| name.value),
        jobs: text(option(options.jobs.clone(), "--jobs").or_else(|| variable("SPLITCC_JOBS", site))),
        fast: switch(fast, "--fast", "SPLITCC_FAST"),
        incremental: switch(incremental, "--incremental", "SPLITCC_INCREMENTAL"),
        precompile: switch(precompile, "--precompile", "SPLITCC_PRECOMPILE"),
        build_arch: text(option(list(&options.build_arch), "--build-arch")),
    };
    let file = find(options, site)?;
    let build = Build::new(options, build_type, file.as_ref().map(|file| file.path.as_path()), site);
    Policy::new(file.as_ref(), &requests, build, warning_ids)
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

fn find(options: &PolicyOptions, site: Site) -> Result<Option<PolicyFile>> {
    let named = option(options.policy.clone(), "--policy").or_else(|| variable("SPLITCC_POLICY", site));
    if let Some(Sourced { value, origin }) = named {
        let path = site.path(value);
        let fix = "correct it, or write one with `splitcc init`";
        let context = || format!("{}: cannot open the policy that {origin} names ({fix})", path.display());
        site.machine.file(&path).with_context(context)?;
        return read(path, site).map(Some);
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
    read(path, site).map(Some)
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

fn read(path: PathBuf, site: Site) -> Result<PolicyFile> {
    let name = path.display();
    let bytes =
        site.machine.read(&path, MAX_BYTES).with_context(|| format!("{name}: cannot read the policy"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{name}: a policy may be at most {} MiB; shorten it", MAX_BYTES >> 20);
    Ok(PolicyFile { path, bytes })
}
