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
use crate::adopt::setup;
use crate::base::cache;
use crate::base::cache::Key;
use crate::base::os;
use crate::base::text::file_name;
use crate::rewrite::driver::{self, Identity};
use crate::rewrite::launch::locate;
use crate::rewrite::launch::whole_build::{
    self, BELOW_HIPCC, CHOSEN, CLANG_FOLDER, LATEST_TALLY, ON_PATH, REAL_FOLDER, TOOLKITS, USUAL,
    VARIABLES_FILE,
};
use crate::rewrite::machine::Site;
use crate::rewrite::policy::Policy;

/// The first argument that splitcc gets from a stand-in that is no link. The second is the stand-in's path.
pub const LINKED: &str = "--linked";

pub struct Links(PathBuf);

/// The wrappers with which a site or an MPI library calls its compilers. A command for one is left alone
/// unless its arguments show HIP or SYCL.
const WRAPPERS: [&str; 10] =
    ["CC", "crayCC", "craycc", "craycxx", "mpicc", "mpiCC", "mpicxx", "mpic++", "mpiicx", "mpiicpx"];

/// What is at each place in the folder.
type Layout = BTreeMap<PathBuf, Item>;

#[derive(Debug)]
enum Item {
    Link(PathBuf),
    /// A file that names splitcc as its interpreter. Unlike a link to splitcc, it is its own real path.
    StandIn,
}

impl Links {
    /// `variables` are what a stand-in must know when it is called without this `run`'s.
    pub fn make(policy: &Policy, variables: &[(&str, &OsStr)], site: Site) -> Result<Self> {
        let program = setup::this_program()?;
        let mut layout = Layout::from([("splitcc".into(), Item::Link(program.clone()))]);
        for name in
            ["cmake", "ccache"].into_iter().filter(|name| locate::program(name.as_ref(), site).is_some())
        {
            layout.insert(Path::new(ON_PATH).join(name), Item::Link(program.clone()));
        }
        let toolkits = add_compilers(policy, &mut layout, site);
        layout.extend(
            below_hipcc(site).into_iter().map(|(place, item)| (Path::new(BELOW_HIPCC).join(place), item)),
        );

        let entries = variables
            .iter()
            .map(|(name, value)| [name.as_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
        let files = [&cmake::files(&program)[..], &[(VARIABLES_FILE, entries.flatten().collect())]].concat();
        let mut key = Key::new("splitcc links 2");
        key.word(format!("{layout:?}"));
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
            made = made
                .or_else(|_| cache::open_at(place).and_then(|place| write(&place, name, &layout, &files)));
        }
        let folder = made.context(
            "cannot make the links for `run`; set XDG_DATA_HOME to a folder that you can write to",
        )?;
        // What else a toolkit holds may change at any time, so it is no part of the folder's name.
        for (copy, real) in
            toolkits.iter().enumerate().map(|(number, real)| (folder.join(toolkit(number, real)), real))
        {
            copy.ancestors()
                .zip(real.ancestors())
                .take(2)
                .for_each(|(copy, real)| link_the_rest(copy, real, site));
        }
        Ok(Self(folder))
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

/// The place of the copy of a folder of compilers.
fn toolkit(number: usize, real: &Path) -> PathBuf {
    Path::new(TOOLKITS).join(number.to_string()).join(real.file_name().unwrap_or("bin".as_ref()))
}

/// Adds a link on PATH for each compiler, and the stand-ins that they lead to. Returns the real folder of each toolkit.
fn add_compilers(policy: &Policy, layout: &mut Layout, site: Site) -> Vec<PathBuf> {
    // hipcc is reached from below, which also works when it is called by its full path. But a build that takes its
    // compiler from CC may clear the variable that leads there.
    let is_wanted = |name: &str| {
        !whole_build::takes_clang_from_folder(name)
            || site.variables.get("CC") == Some(name.as_ref())
            || policy.compiler_path(name.as_ref()).is_some()
    };
    let wrappers =
        WRAPPERS.into_iter().filter(|name| locate::program(name.as_ref(), site).is_some()).map(str::to_owned);
    let mut toolkits: Vec<PathBuf> = Vec::new();
    for name in setup::compiler_names(policy, site).into_iter().chain(wrappers).filter(|name| is_wanted(name))
    {
        let word = policy.compiler_path(name.as_ref()).map_or(name.as_ref(), |path| path.value.as_os_str());
        let real = locate::compiler(word, false, site)
            .real_program
            .and_then(|path| site.machine.real_path(&site.path(path)));
        let Some((folder, real_name)) = real.as_deref().and_then(|real| real.parent().zip(real.file_name()))
        else {
            layout.insert(Path::new(ON_PATH).join(name), Item::StandIn);
            continue;
        };
        let number = toolkits.iter().position(|known| known == folder).unwrap_or(toolkits.len());
        let copy = toolkit(number, folder);
        if number == toolkits.len() {
            toolkits.push(folder.to_owned());
            layout.insert(copy.with_file_name(REAL_FOLDER), Item::Link(folder.to_owned()));
            let others = site.machine.list(folder).into_iter().filter(|path| setup::is_compiler(path, site));
            let names =
                others.map(|path| file_name(path.as_os_str()).to_owned()).filter(|name| is_wanted(name));
            layout.extend(names.map(|name| (copy.join(name), Item::StandIn)));
        }
        layout.insert(copy.join(real_name), Item::StandIn);
        layout.insert(Path::new(ON_PATH).join(name), Item::Link(Path::new("..").join(copy).join(real_name)));
    }
    toolkits
}

/// Gives `copy` a link to each thing in `real` that it lacks. A failure costs only what a build would find there.
fn link_the_rest(copy: &Path, real: &Path, site: Site) {
    let names =
        |folder| site.machine.list(folder).into_iter().filter_map(|path| Some(path.file_name()?.to_owned()));
    let present: BTreeSet<_> = names(copy).collect();
    for name in names(real).filter(|name| !present.contains(name)) {
        let _ = os::symlink(real.join(&name), copy.join(&name));
    }
}

/// A copy of an LLVM prefix, in which the clang drivers are stand-ins and all else is the real thing.
fn below_hipcc(site: Site) -> Layout {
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

    let mut layout = Layout::from(["bin/clang", "bin/clang++"].map(|link| (link.into(), Item::StandIn)));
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
                    Item::StandIn
                } else {
                    Item::Link(path.clone())
                });
            }
        }
        for release in site.machine.list(&folder.join("../lib/clang")) {
            layout
                .entry(Path::new("lib/clang").join(file_name(release.as_os_str())))
                .or_insert(Item::Link(release));
        }
        layout.entry("include".into()).or_insert(Item::Link(folder.join("../include")));
    }
    layout.extend(
        [(CHOSEN, chosen), (USUAL, usual)]
            .into_iter()
            .filter_map(|(link, target)| Some((link.into(), Item::Link(target?)))),
    );
    layout
}

fn write(place: &Path, name: &str, layout: &Layout, files: &[(&str, Vec<u8>)]) -> Result<PathBuf> {
    let folder = place.join(name);
    if !folder.exists() {
        let draft = tempfile::tempdir_in(place)?;
        os::make_private_folders(&draft.path().join(ON_PATH))?;
        let program = folder.join("splitcc");
        for (path, item) in layout.iter().map(|(path, item)| (draft.path().join(path), item)) {
            os::make_private_folders(path.parent().unwrap_or(place))?;
            match item {
                Item::Link(target) => os::symlink(target, path)?,
                Item::StandIn => write_stand_in(&path, &program)?,
            }
        }
        files.iter().try_for_each(|(name, text)| fs::write(draft.path().join(name), text))?;
        // Another `run` may have won the race, with the same contents.
        fs::rename(draft.path(), &folder)
            .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(folder)
}

/// Where the file system runs no file, or the kernel would cut the line short, a link has to do.
fn write_stand_in(path: &Path, program: &Path) -> std::io::Result<()> {
    const LONGEST_LINE: usize = 255;
    let line = format!("#!{} {LINKED}\n", program.display());
    os::write_program(path, line.as_bytes())?;
    if line.len() > LONGEST_LINE || !os::may_run(path) {
        fs::remove_file(path)?;
        os::symlink(program, path)?;
    }
    Ok(())
}
