//! How `run` reaches CMake projects, which call their compilers by full path.
//!
//! Every project, ExternalProject's children included, takes its launchers from variables. One that is
//! configured by the `cmake` on PATH also gets the module, which covers what a launcher cannot: a project's
//! own launchers, HIP's links, and FindHIP.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::adopt::setup;
use crate::base::os;
use crate::base::text::file_name;
use crate::base::variables::Variables;
use crate::rewrite::launch::whole_build::{BELOW_HIPCC, CHOSEN, CLANG_FOLDER, ON_PATH};
use crate::rewrite::launch::{self, CannotStart, locate};
use crate::rewrite::machine::Site;

const LOADER: &str = "load.cmake";

/// The files that go in the folder of links.
pub fn files(program: &Path) -> [(&'static str, Vec<u8>); 2] {
    [
        (LOADER, include_bytes!("../../../config/load.cmake").to_vec()),
        ("splitcc.cmake", setup::module(program)),
    ]
}

/// The options go into the launchers too, so that the folder builds the same way after `run` has ended.
pub fn set_launchers(variables: &mut Variables, program: &Path, options: &[OsString]) {
    let fits_in_list =
        |word: &&OsString| !word.as_encoded_bytes().iter().any(|byte| b";[]$\\\"".contains(byte));
    for name in ["C", "CXX", "HIP"]
        .iter()
        .flat_map(|language| ["COMPILER", "LINKER"].map(|step| format!("CMAKE_{language}_{step}_LAUNCHER")))
    {
        let mut words: Vec<OsString> =
            [program.into()].into_iter().chain(options.iter().filter(fits_in_list).cloned()).collect();
        words.extend(variables.get(&name).map(Into::into));
        variables.set(name, words.join(OsStr::new(";")));
    }
}

/// A CMake folder that the command builds in, and whose compiles `run` cannot reach. It reaches any hipcc.
pub fn unreached_folder(args: &[OsString], site: Site) -> Option<PathBuf> {
    let is_unreached = |folder: &PathBuf| {
        let cache = site.read_text(folder.join("CMakeCache.txt")).unwrap_or_default();
        let settings = || {
            cache.lines().filter(|line| line.starts_with("CMAKE_")).filter_map(|line| line.split_once('='))
        };
        let is_reached = |(name, value): (&str, &str)| {
            (name.contains("LAUNCHER") || name.contains("INCLUDE") || name.contains("_COMPILER:"))
                && (value.contains("splitcc") || value.ends_with("hipcc"))
        };
        settings().next().is_some() && !settings().any(is_reached)
    };
    args.iter()
        .take(16)
        .map(PathBuf::from)
        .chain([".".into()])
        .find(|folder| site.read_text(folder.join("CMakeCache.txt")).is_some())
        .filter(is_unreached)
}

/// Whether splitcc was started under this name to stand in for CMake.
pub fn is_link(own_name: &OsStr) -> bool {
    file_name(own_name) == "cmake"
}

/// Runs the real CMake. Returns only if that fails.
pub fn exec(args: &[OsString]) -> Result<u8> {
    const OTHER_MODES: [&str; 6] =
        ["--build", "--install", "--open", "--workflow", "--find-package", "--list-presets"];
    const STARTS_OF_OTHERS: [&str; 5] = ["--version", "-version", "--help", "-E", "-P"];
    let (program, links, path) = crate::rewrite::machine::here(|site| {
        let (links, rest): (Vec<_>, Vec<_>) =
            site.variables.path().into_iter().partition(|folder| folder.ends_with(ON_PATH));
        let program = locate::compiler("cmake".as_ref(), true, site).program;
        (
            program,
            links.first().and_then(|folder| Some(folder.parent()?.to_owned())),
            std::env::join_paths(rest),
        )
    });
    let program = program.ok_or_else(|| CannotStart::OnlySplitcc("cmake".into()))?;
    let is_other_mode = |word: &OsString| {
        let name = word.as_encoded_bytes().split(|&byte| byte == b'=').next().unwrap_or_default();
        OTHER_MODES.iter().any(|mode| name == mode.as_bytes())
            || STARTS_OF_OTHERS.iter().any(|start| name.starts_with(start.as_bytes()))
    };
    let (mut words, mut variables) = (vec![program.clone().into_os_string()], Vec::new());
    if let Some(links) = links.filter(|_| !args.is_empty() && !args.iter().any(is_other_mode)) {
        words.extend(["-C".into(), links.join(LOADER).into()]);
        // The project then records the real compilers, and not links to splitcc.
        let chosen = std::fs::read_link(links.join(BELOW_HIPCC).join(CHOSEN)).unwrap_or_default();
        variables.extend([("PATH", path?), (CLANG_FOLDER, chosen.into())]);
    }
    words.extend_from_slice(args);
    Err(launch::CannotStart::refused(&program, &os::exec(&program, &words, &variables)).into())
}
