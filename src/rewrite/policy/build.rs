//! What a build system says about itself: the targets that it was given, and its build type.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::origin::{Origin, Setting, Sourced, canonical};
use crate::base::os::os_string;
use crate::rewrite::arch::{self, Target};
use crate::rewrite::machine::Site;
use crate::rewrite::options::PolicyOptions;

/// The CMake module's own folder, inside a build folder.
pub const MODULE_FOLDER: &str = "CMakeFiles/splitcc";
/// In that folder: the module's options, one on each line.
pub const MODULE_OPTIONS: &str = "options.txt";
/// In that folder: the path of the policy whose edits make CMake configure again.
pub const WATCHED_POLICY: &str = "watched.txt";

#[derive(Debug, Default)]
pub struct Build {
    /// `--build-arch`, which stands in for the command's own targets.
    pub targets: Sourced<Vec<Target>>,
    /// The lists that the user gave CMake. The first counts most.
    pub asked: Vec<Sourced<Vec<Target>>>,
    /// The lists that CMake or HIP filled in.
    pub defaults: Vec<Vec<Target>>,
    /// The module itself rebuilds what an edit to the policy changes.
    pub watches_policy: bool,
    build_type: OnceCell<Setting<String>>,
}

impl Build {
    pub fn new(
        options: &PolicyOptions,
        named_type: Setting<String>,
        policy: Option<&Path>,
        site: Site,
    ) -> Self {
        // These lists are CMake's, and may hold `all`, or NVIDIA's bare numbers.
        let readable = |lists: &[OsString]| -> Vec<Vec<Target>> {
            let lists = lists.iter().filter_map(|list| arch::parse_list(list.to_str()?).ok());
            lists.filter(|list| !list.is_empty()).collect()
        };
        let asked = readable(&options.asked_arch).into_iter();
        let watched = || site.machine.read(&module_folder(options, site)?.join(WATCHED_POLICY), 1 << 16).ok();
        Self {
            targets: Sourced::default(),
            asked: asked.map(|value| Sourced { value, origin: Origin::Named("CMake's variables") }).collect(),
            defaults: readable(&options.default_arch),
            watches_policy: policy
                .is_some_and(|policy| watched().map(os_string).is_some_and(|path| path == policy)),
            build_type: named_type.map(|name| OnceCell::from(Some(name))).unwrap_or_default(),
        }
    }

    /// `--build-type`, else that of the CMake or Meson folder that the command runs in, else Cargo's.
    pub fn build_type(&self, site: Site) -> Option<&Sourced<String>> {
        let of_folder = |folder| cmake_type(folder, site).or_else(|| meson_type(folder, site));
        let find = || {
            let (name, origin) = site.folder.ancestors().find_map(of_folder).or_else(|| cargo_type(site))?;
            (!name.is_empty()).then_some(Sourced { value: name, origin: Origin::Named(origin) })
        };
        self.build_type.get_or_init(find).as_ref()
    }
}

pub fn is_debug_type(name: &str) -> bool {
    canonical(name) == "debug"
}

fn cmake_type(folder: &Path, site: Site) -> Option<(String, &'static str)> {
    let cache = site.read_text(folder.join("CMakeCache.txt"))?;
    let value =
        cache.lines().find_map(|line| Some(line.strip_prefix("CMAKE_BUILD_TYPE:")?.split_once('=')?.1));
    Some((value.unwrap_or_default().trim().to_owned(), "CMake's build folder"))
}

fn meson_type(folder: &Path, site: Site) -> Option<(String, &'static str)> {
    #[derive(Deserialize)]
    struct BuildOption {
        name: String,
        value: serde_json::Value,
    }
    let text = site.read_text(folder.join("meson-info/intro-buildoptions.json"))?;
    let options: Vec<BuildOption> = serde_json::from_str(&text).ok()?;
    let name = options.iter().find(|option| option.name == "buildtype")?.value.as_str()?;
    Some((name.to_owned(), "Meson's build folder"))
}

/// Cargo sets these for a build script. `PROFILE` alone could be anyone's.
fn cargo_type(site: Site) -> Option<(String, &'static str)> {
    ["OPT_LEVEL", "OUT_DIR", "CARGO_MANIFEST_DIR"].iter().find_map(|name| site.variables.get(name))?;
    Some((site.variables.text("PROFILE")?, "Cargo's PROFILE"))
}

/// The folder is percent-encoded, since a CMake list cannot hold every path.
pub fn module_folder(options: &PolicyOptions, site: Site) -> Option<PathBuf> {
    let encoded = options.cmake_dir.as_ref()?.as_encoded_bytes();
    Some(site.path(os_string(percent_encoding::percent_decode(encoded).collect())).join(MODULE_FOLDER))
}

pub fn encode_folder(folder: &Path) -> OsString {
    let bytes = folder.as_os_str().as_encoded_bytes();
    percent_encoding::percent_encode(bytes, percent_encoding::NON_ALPHANUMERIC).to_string().into()
}

/// The options that the module recorded, with `options` over them.
pub fn with_module_options(options: &PolicyOptions, site: Site) -> Result<PolicyOptions> {
    let Some(path) = module_folder(options, site).map(|folder| folder.join(MODULE_OPTIONS)) else {
        return Ok(options.clone());
    };
    let read = || PolicyOptions::from_lines(&site.machine.read(&path, super::origin::MAX_BYTES)?);
    let context = || format!("{}: cannot read the CMake module's options; run cmake again", path.display());
    let mut all = read().with_context(context)?;
    all.merge(options.clone());
    Ok(all)
}
