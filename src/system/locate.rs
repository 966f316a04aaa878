//! Finds the program behind a compiler's name, and never splitcc itself.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::var;
use crate::chain::{self, Cache};
use crate::os;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Program,
    Splitcc,
    /// A link to a cache, which will look for the next program of the link's name.
    Cache(Cache),
}

#[derive(Default)]
pub struct Route {
    /// `None` if there is no such program.
    pub program: Option<PathBuf>,
    /// The name led to splitcc first, so it cannot be handed on as it is.
    pub led_to_splitcc: bool,
    /// The cache that hides behind the name.
    pub cache: Option<Cache>,
    /// The cache's own path, where it must be told the compiler lest it find splitcc again.
    pub explicit_cache: Option<PathBuf>,
}

/// `is_linked` says that splitcc was itself started under this name.
pub fn compiler(name: &OsStr, is_linked: bool) -> Route {
    let first = if is_linked { None } else { program(name) };
    let kind = first.as_deref().map_or(if is_linked { Found::Splitcc } else { Found::Program }, kind_by_name);
    if kind == Found::Program {
        return Route { program: first, ..Route::default() };
    }

    let all: Vec<(PathBuf, Found)> = runnable(Path::new(name).file_name().unwrap_or(name))
        .map(|path| (path.clone(), kind_of(&path)))
        .collect();
    // Going on from splitcc's place on PATH keeps wrappers that do the same from passing a command
    // back and forth.
    let own_place = all.iter().position(|entry| entry.1 == Found::Splitcc);
    let (before, after) = all.split_at(own_place.filter(|_| kind == Found::Splitcc).unwrap_or(0));
    let others = || after.iter().chain(before).filter(|entry| entry.1 != Found::Splitcc).cloned();
    let next = if kind == Found::Splitcc { others().next() } else { first.map(|path| (path, kind)) };

    let mut route = Route { led_to_splitcc: kind == Found::Splitcc, ..Route::default() };
    match next {
        Some((link, Found::Cache(cache))) => {
            route.cache = Some(cache);
            if own_place.is_some() {
                route.explicit_cache = hard_linked_ccache(&link).or_else(|| link.canonicalize().ok());
                route.program = others().find(|entry| entry.1 == Found::Program).map(|entry| entry.0);
                route.led_to_splitcc = true;
            } else {
                route.program = Some(link);
            }
        }
        other => route.program = other.map(|entry| entry.0),
    }
    route
}

/// What a shell would run for this word. A file that cannot run is better than none, for the message.
pub fn program(word: &OsStr) -> Option<PathBuf> {
    if word.as_encoded_bytes().contains(&b'/') {
        return Some(word.into());
    }
    runnable(word).next().or_else(|| candidates(word).find(|path| path.is_file()))
}

pub fn path_folders() -> Vec<PathBuf> {
    let path = var("PATH").unwrap_or_else(|| os::DEFAULT_PATH.into());
    std::env::split_paths(&path)
        .map(|folder| if folder.as_os_str().is_empty() { ".".into() } else { folder })
        .collect()
}

fn candidates(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    path_folders().into_iter().map(move |folder| folder.join(name))
}

fn runnable(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    candidates(name).filter(|path| is_runnable(path))
}

pub fn is_runnable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && os::is_executable(&file))
}

pub fn is_splitcc(path: &Path) -> bool {
    kind_of(path) == Found::Splitcc
}

fn kind_of(path: &Path) -> Found {
    match kind_by_name(path) {
        Found::Program if is_this_program(path) => Found::Splitcc,
        kind => kind,
    }
}

/// This is enough for a compiler that was named: a copy of splitcc under that name would only run as a
/// link does, and rewrite a second time.
fn kind_by_name(path: &Path) -> Found {
    const MOST_LINKS: usize = 40;
    let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    let end =
        std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).last().unwrap_or_default();
    match Cache::from_program(end.as_os_str()) {
        Some(cache) if Cache::from_program(path.as_os_str()).is_none() => Found::Cache(cache),
        _ if chain::is_splitcc(end.as_os_str()) => Found::Splitcc,
        None if hard_linked_ccache(&end).is_some() => Found::Cache(Cache::Ccache),
        _ => Found::Program,
    }
}

/// The ccache on PATH, if `path` is another name for that file.
fn hard_linked_ccache(path: &Path) -> Option<PathBuf> {
    let file = path.metadata().ok().filter(os::has_other_names)?;
    let is_same = |ccache: &PathBuf| ccache.metadata().is_ok_and(|other| os::is_same_file(&file, &other));
    candidates(Cache::Ccache.name().as_ref()).find(is_same)
}

/// Catches hard links and copies, which no name gives away.
fn is_this_program(path: &Path) -> bool {
    let compare = |this: PathBuf| -> std::io::Result<bool> {
        let (mine, theirs): (Metadata, Metadata) = (this.metadata()?, path.metadata()?);
        Ok(mine.len() == theirs.len()
            && (os::is_same_file(&mine, &theirs) || fs::read(this)? == fs::read(path)?))
    };
    os::this_program().and_then(compare).unwrap_or(false)
}
