//! Finds the program behind a compiler's name, and never splitcc itself.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{chain, marks, script};
use crate::rewrite::machine::Site;
use crate::rewrite::plan::{Cache, Script};

/// What a file with a compiler's name turns out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Program,
    Splitcc,
    /// A link to a cache, which will look for the next program of the link's name.
    Cache(Cache),
}

#[derive(Clone, Default)]
pub struct Route {
    /// The word that stands for the compiler in the final command.
    pub word: OsString,
    /// `None` if there is no such program.
    pub program: Option<PathBuf>,
    /// The compiler itself. It differs from `program` where that is a link to a cache.
    pub real_program: Option<PathBuf>,
    /// The file name at the end of its links, such as `clang-19` for `c++`.
    pub real_name: OsString,
    /// The variable that tells a splitcc further down about a script on the way.
    pub visit: Option<(&'static str, OsString)>,
    pub script: Option<Script>,
    /// The name led to splitcc, so `word` is the real program's path. A compiler finds its own files
    /// through its first word.
    pub led_to_splitcc: bool,
    /// The cache that hides behind the name.
    pub cache: Option<Cache>,
    /// That cache's own path. If the name also led to splitcc, the cache is run by this path and told the
    /// compiler, since it would find splitcc again.
    pub cache_program: Option<PathBuf>,
}

/// `is_linked` says that splitcc was itself started under this name.
pub fn compiler(word: &OsStr, is_linked: bool, site: Site) -> Route {
    let route = find_route(word, is_linked, site);
    let real_path = route.real_program.as_ref().and_then(|path| site.machine.real_path(&site.path(path)));
    let visit = route.real_program.as_ref().and_then(|program| marks::visit(program, site));
    let script = route.real_program.as_ref().filter(|_| visit.is_some());
    Route {
        script: script.map(|script| script::read(script, site)),
        visit,
        real_name: real_path.and_then(|path| Some(path.file_name()?.to_owned())).unwrap_or_default(),
        ..route
    }
}

fn find_route(word: &OsStr, is_linked: bool, site: Site) -> Route {
    let as_typed = |program: Option<PathBuf>| Route {
        word: word.to_owned(),
        real_program: program.clone(),
        program,
        ..Route::default()
    };
    if is_linked {
        return past_splitcc(word, site);
    }
    let Some(path) = program(word, site) else {
        return as_typed(None);
    };
    match follow_links(&path, site) {
        Found::Program => as_typed(Some(path)),
        Found::Splitcc => past_splitcc(word, site),
        Found::Cache(cache) => behind_cache_link(word, path, cache, &namesakes(word, site), site),
    }
}

/// Goes on from splitcc's place on PATH, and then wraps around. That keeps wrappers that do the same
/// from passing a command back and forth.
fn past_splitcc(word: &OsStr, site: Site) -> Route {
    let mut all = namesakes(word, site);
    let own_index = all.iter().position(|(_, found)| *found == Found::Splitcc);
    all.rotate_left(own_index.unwrap_or(0));
    match all.iter().find(|(_, found)| *found != Found::Splitcc).cloned() {
        Some((link, Found::Cache(cache))) => {
            behind_cache_link(link.clone().as_os_str(), link, cache, &all, site)
        }
        next => by_path(word, next.map(|(path, _)| path)),
    }
}

/// A cache's link can run as it is, unless the cache would find splitcc among the `namesakes`.
fn behind_cache_link(
    word: &OsStr,
    link: PathBuf,
    cache: Cache,
    namesakes: &[(PathBuf, Found)],
    site: Site,
) -> Route {
    let real = namesakes.iter().find(|(_, found)| *found == Found::Program).map(|(path, _)| path.clone());
    let cache_program = hard_linked_ccache(&link, site).or_else(|| site.machine.real_path(&site.path(&link)));
    if namesakes.iter().all(|(_, found)| *found != Found::Splitcc) {
        return Route {
            word: word.to_owned(),
            program: Some(link),
            real_program: real,
            cache_program,
            cache: Some(cache),
            ..Route::default()
        };
    }
    Route { cache: Some(cache), cache_program, ..by_path(word, real) }
}

fn by_path(word: &OsStr, program: Option<PathBuf>) -> Route {
    let word = program.as_ref().map_or(word, |path| path.as_os_str()).to_owned();
    Route { word, real_program: program.clone(), program, led_to_splitcc: true, ..Route::default() }
}

/// Each program on PATH that has this word's file name.
fn namesakes(word: &OsStr, site: Site) -> Vec<(PathBuf, Found)> {
    let name = Path::new(word).file_name().unwrap_or(word);
    let runnable = candidates(name, site).filter(|path| is_runnable(path, site));
    runnable.map(|path| (path.clone(), examine(&path, site))).collect()
}

/// What a shell would run for this word. A file that cannot run is better than none, for the message.
pub fn program(word: &OsStr, site: Site) -> Option<PathBuf> {
    if word.as_encoded_bytes().contains(&b'/') {
        return Some(word.into());
    }
    let is_file = |path: &PathBuf| site.machine.file(&site.path(path)).is_ok_and(|file| file.is_regular);
    candidates(word, site)
        .find(|path| is_runnable(path, site))
        .or_else(|| candidates(word, site).find(is_file))
}

fn candidates(name: &OsStr, site: Site) -> impl Iterator<Item = PathBuf> {
    site.variables.path().into_iter().map(move |folder| folder.join(name))
}

pub fn is_runnable(path: &Path, site: Site) -> bool {
    site.machine.file(&site.path(path)).is_ok_and(|file| file.is_regular && file.is_executable)
}

pub fn is_splitcc(path: &Path, site: Site) -> bool {
    examine(path, site) == Found::Splitcc
}

/// Also catches hard links to splitcc and copies of it, which no name gives away.
fn examine(path: &Path, site: Site) -> Found {
    match follow_links(path, site) {
        Found::Program if site.machine.is_this_program(&site.path(path)) => Found::Splitcc,
        found => found,
    }
}

/// Judges a file by the name at the end of its links. That is enough for a compiler that was named: a
/// copy of splitcc under that name would run as a link does.
fn follow_links(path: &Path, site: Site) -> Found {
    const MOST_LINKS: usize = 40;
    let follow = |path: &PathBuf| Some(path.parent()?.join(site.machine.link_target(path)?));
    let end =
        std::iter::successors(Some(site.path(path)), follow).take(MOST_LINKS).last().unwrap_or_default();
    match Cache::from_program(end.as_os_str()) {
        Some(cache) if Cache::from_program(path.as_os_str()).is_none() => Found::Cache(cache),
        _ if chain::is_splitcc(end.as_os_str()) || marks::was_visited(path, site) => Found::Splitcc,
        None if hard_linked_ccache(&end, site).is_some() => Found::Cache(Cache::Ccache),
        _ => Found::Program,
    }
}

/// The ccache on PATH, if `path` is another name for that file.
fn hard_linked_ccache(path: &Path, site: Site) -> Option<PathBuf> {
    let facts = |path: &Path| site.machine.file(&site.path(path)).ok();
    let file = facts(path).filter(|file| file.has_other_names)?;
    candidates(Cache::Ccache.name().as_ref(), site)
        .find(|ccache| facts(ccache).is_some_and(|other| other.id == file.id))
}
