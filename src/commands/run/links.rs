//! The folder of links through which a build reaches splitcc.
//!
//! A build folder may record the path of one of these links, so they are kept, and not with the cache. The
//! folder is named by a digest of its contents: it is made once, and its links never change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cmake;
use crate::cache::{self, Key};
use crate::commands::setup;
use crate::driver::{self, Identity};
use crate::launch::locate;
use crate::launch::whole_build::{
    self, BELOW_HIPCC, CHOSEN, CLANG_FOLDER, LATEST_TALLY, ON_PATH, USUAL, VARIABLES_FILE,
};
use crate::machine::Site;
use crate::os;
use crate::policy::Policy;
use crate::text::file_name;

/// The first argument that splitcc gets from a stand-in that is no link. The second is the stand-in's path.
pub const LINKED: &str = "--linked";

pub struct Links(PathBuf);

/// Each link's place in the folder, and its target.
type Layout = BTreeMap<PathBuf, PathBuf>;

impl Links {
    /// `variables` are what a link must know when it is called without this `run`'s. Where the build tool
    /// `follows_links` to their end, each compiler's stand-in is a file that names splitcc as its interpreter.
    pub fn make(
        policy: &Policy,
        variables: &[(&str, &OsStr)],
        follows_links: bool,
        site: Site,
    ) -> Result<Self> {
        let program = setup::this_program()?;
        let mut layout = Layout::from([("splitcc".into(), program.clone())]);
        // PyTorch finds ROCm from the real path of the hipcc on PATH, so hipcc is reached from below. But
        // Bazel, which takes its compiler from CC, clears the variable that leads there.
        let mut names = setup::compiler_names(policy, site);
        names.retain(|name| {
            (follows_links && site.variables.get("CC") == Some(name.as_ref()))
                || !whole_build::takes_clang_from_folder(name)
                || policy.compiler_path(name.as_ref()).is_some()
        });
        let stand_ins = if follows_links { std::mem::take(&mut names) } else { BTreeSet::new() };
        names.extend(locate::program("cmake".as_ref(), site).map(|_| "cmake".to_owned()));
        layout.extend(names.iter().map(|name| (Path::new(ON_PATH).join(name), program.clone())));
        layout.extend(
            below_hipcc(&program, site)
                .into_iter()
                .map(|(link, target)| (Path::new(BELOW_HIPCC).join(link), target)),
        );

        let entries = variables
            .iter()
            .map(|(name, value)| [name.as_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
        let files = [&cmake::files(&program)[..], &[(VARIABLES_FILE, entries.flatten().collect())]].concat();
        let mut key = Key::new("splitcc links 1");
        key.words(layout.iter().flat_map(|(link, target)| [link, target]));
        key.words(&stand_ins);
        files.iter().for_each(|(_, text)| _ = key.bytes(text));
        let name = &key.finish()[..16];

        let data =
            site.variables.xdg_folder("XDG_DATA_HOME", ".local/share").map(|data| data.join("splitcc/run"));
        let temporary = site.path(std::env::temp_dir()).join(format!("splitcc-links-{}", os::user()));
        // hipcc puts the folder's path in a shell command, unquoted.
        let is_plain = |place: &PathBuf| {
            place
                .to_str()
                .is_some_and(|text| text.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c)))
        };
        let places = data
            .into_iter()
            .chain([temporary, format!("/tmp/splitcc-links-{}", os::user()).into()])
            .filter(is_plain);
        let mut made = Err(anyhow::anyhow!("there is no folder for them"));
        for place in places {
            made = made.or_else(|_| {
                cache::open_at(place).and_then(|place| write(&place, name, &layout, &files, &stand_ins))
            });
        }
        made.map(Self)
            .context("cannot make the links for `run`; set XDG_DATA_HOME to a folder that you can write to")
    }

    /// Lets a link that is called without this `run`'s variables count its compile all the same.
    pub fn lead_to_tally(&self, tally: &Path) {
        let link = self.0.join(LATEST_TALLY);
        let _ = os::remove_if_there(&link).and_then(|()| os::symlink(tally, &link));
    }

    pub fn on_path(&self) -> PathBuf {
        self.0.join(ON_PATH)
    }

    pub fn below_hipcc(&self) -> PathBuf {
        self.0.join(BELOW_HIPCC).join("bin")
    }

    /// A path to splitcc that is safe in a CMake list.
    pub fn program(&self) -> PathBuf {
        self.0.join("splitcc")
    }
}

/// A stand-in for an LLVM prefix, in which the clang drivers are splitcc and all else is the real thing.
fn below_hipcc(program: &Path, site: Site) -> Layout {
    let named = site.variables.get(CLANG_FOLDER).map(|folder| site.path(folder));
    // Under another `run`, the variable names that run's links.
    let outer = named.as_deref().and_then(Path::parent).filter(|prefix| prefix.ends_with(BELOW_HIPCC));
    let chosen = outer.map_or(named.clone(), |prefix| site.machine.link_target(&prefix.join(CHOSEN)));
    let rocm = Path::new(site.variables.get("ROCM_PATH").unwrap_or("/opt/rocm".as_ref()));
    let hipccs = locate::compiler("hipcc".as_ref(), false, site)
        .real_program
        .into_iter()
        .chain([rocm.join("bin/hipcc")]);
    let usual = chosen.clone().or_else(|| {
        hipccs
            .filter(|path| locate::is_runnable(path, site))
            .find_map(|hipcc| whole_build::clang_folder(&hipcc, site))
    });

    let mut layout = Layout::from(["bin/clang", "bin/clang++"].map(|link| (link.into(), program.to_owned())));
    for folder in usual.iter().cloned().chain(chosen.is_none().then(|| "/usr/bin".into())) {
        for path in site.machine.list(&folder) {
            let name = file_name(path.as_os_str());
            let is_driver = name.contains("clang") && matches!(driver::identify(name), Identity::Known(_));
            if is_driver
                || ["clang", "llvm-", "lld", "ld.lld", "llc", "opt", "amd", "flang"]
                    .iter()
                    .any(|start| name.starts_with(start))
            {
                layout.entry(Path::new("bin").join(name)).or_insert(if is_driver {
                    program.to_owned()
                } else {
                    path.clone()
                });
            }
        }
        for release in site.machine.list(&folder.join("../lib/clang")) {
            layout.entry(Path::new("lib/clang").join(file_name(release.as_os_str()))).or_insert(release);
        }
    }
    layout.extend(
        [(CHOSEN, chosen), (USUAL, usual)]
            .into_iter()
            .filter_map(|(link, target)| Some((link.into(), target?))),
    );
    layout
}

fn write(
    place: &Path,
    name: &str,
    layout: &Layout,
    files: &[(&str, Vec<u8>)],
    stand_ins: &BTreeSet<String>,
) -> Result<PathBuf> {
    let folder = place.join(name);
    if !folder.exists() {
        let draft = tempfile::tempdir_in(place)?;
        for (link, target) in layout.iter().map(|(link, target)| (draft.path().join(link), target)) {
            os::make_private_folders(link.parent().unwrap_or(place))?;
            os::symlink(target, link)?;
        }
        files.iter().try_for_each(|(name, text)| fs::write(draft.path().join(name), text))?;
        os::make_private_folders(&draft.path().join(ON_PATH))?;
        for name in stand_ins {
            let line = format!("#!{} {LINKED}\n", folder.join("splitcc").display());
            os::write_program(&draft.path().join(ON_PATH).join(name), line.as_bytes())?;
        }
        // Another `run` may have won the race, with the same contents.
        fs::rename(draft.path(), &folder)
            .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(folder)
}
