//! What `splitcc run` tells each splitcc in its build, and how one that hipcc starts finds its way.
//!
//! `run` cannot put a link in front of a hipcc that is called by its full path. But every hipcc takes its
//! clang from the folder that `HIP_CLANG_PATH` names, so `run` points that at links to splitcc.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::chain::Chain;
use super::locate;
use crate::base::os::{Process, os_str};
use crate::base::text::file_name;
use crate::base::variables::Variables;
use crate::rewrite::driver::{self, Identity};
use crate::rewrite::machine::{Installed, Site};
use crate::rewrite::options::{Options, PolicyOptions};
use crate::rewrite::plan::Cache;
use crate::rewrite::policy::RUN_FOLDER;

/// The options of `run`, one on each line.
pub const OPTIONS: &str = "SPLITCC_RUN_OPTIONS";
/// A file that gets a line for each compile, and for the time that it saved.
pub const TALLY: &str = "SPLITCC_RUN_TALLY";
pub const CLANG_FOLDER: &str = "HIP_CLANG_PATH";

/// The folder of links that goes first on PATH.
pub const ON_PATH: &str = "on-path";
/// Beside it: the variables of the `run` that made the links, as `NAME=value` with a NUL after each.
pub const VARIABLES_FILE: &str = "variables";
/// Beside it too: a link to the tally of the latest `run` that used the links.
pub const LATEST_TALLY: &str = "tally";

/// Beside it: a copy of each compiler's prefix, made of links, in which the compilers are stand-ins. The links on
/// PATH lead there, so a build that resolves a compiler still reaches splitcc, and finds the toolkit around it.
pub const TOOLKITS: &str = "toolkits";
/// In each of those: a link to the real folder of compilers.
pub const REAL_FOLDER: &str = "real-compilers";

/// The folder that stands in for an LLVM prefix. Its `bin` holds the links.
pub const BELOW_HIPCC: &str = "below-hipcc";
/// In that folder: a link to the `HIP_CLANG_PATH` that the user had set.
pub const CHOSEN: &str = "chosen-clang";
/// In that folder: a link to the clang folder of the hipcc on PATH, for a caller that is no hipcc.
pub const USUAL: &str = "usual-clang";

pub fn options(variables: &Variables) -> Result<PolicyOptions> {
    let lines = variables.get(OPTIONS).unwrap_or_default().as_encoded_bytes().split(|&byte| byte == b'\n');
    Ok(Options::read(&lines.map(|line| crate::base::os::os_string(line.to_vec())).collect::<Vec<_>>())?
        .0
        .policy)
}

/// The folder of links that a file is in, if the file is where `run` puts a compiler's stand-in.
fn links_around(path: &Path) -> Option<&Path> {
    let is_at = |(depth, name): (usize, &str)| {
        path.ancestors().nth(depth).filter(|folder| folder.ends_with(name))?.parent()
    };
    [(1, ON_PATH), (2, BELOW_HIPCC), (3, TOOLKITS)].into_iter().find_map(is_at)
}

/// Whether a file that is no link is one that `run` has put in a compiler's place.
pub fn is_stand_in(path: &Path, site: Site) -> bool {
    links_around(path)
        .is_some_and(|links| site.machine.entry(&site.path(links.join(VARIABLES_FILE))).is_some())
}

/// The real program for a file in one of the [`TOOLKITS`].
fn behind_toolkit(path: &Path, site: Site) -> Option<PathBuf> {
    let toolkit = path
        .parent()?
        .parent()
        .filter(|toolkit| toolkit.parent().is_some_and(|all| all.ends_with(TOOLKITS)))?;
    Some(site.machine.link_target(&site.path(toolkit.join(REAL_FOLDER)))?.join(path.file_name()?))
}

/// A build may record the path of one of `run`'s links and call it later, or clear its variables as Bazel
/// does. The link then stands for the `run` that made it.
pub fn restore_variables(words: &[OsString], variables: &mut Variables, site: Site) {
    // A launcher or two may stand in front of it.
    let links = words.iter().take(4).find_map(|word| links_around(word.as_ref()));
    let Some(links) = links.filter(|_| variables.get(RUN_FOLDER).is_none()).map(|links| site.path(links))
    else {
        return;
    };
    let text = site.machine.read(&links.join(VARIABLES_FILE), 1 << 20).unwrap_or_default();
    for entry in text.split(|&byte| byte == 0) {
        if let Some(equals) = memchr::memchr(b'=', entry) {
            variables.set(os_str(&entry[..equals]), os_str(&entry[equals + 1..]));
        }
    }
    variables.set(TALLY, links.join(LATEST_TALLY));
}

/// What is known of the hipcc that started splitcc.
#[derive(Default)]
pub struct Above {
    /// The command's `-O3` is hipcc's own, and not the user's.
    pub added_the_level: bool,
    /// A cache that runs in front of it.
    pub cache: Option<Cache>,
    /// What hipcc asks clang about itself, if the command is only that. hipcc 5 asks three times for each compile.
    pub question: Option<&'static str>,
}

/// If `link` is in a toolkit, or is one of the stand-ins below hipcc, puts the real compiler in its place.
pub fn follow_link(link: &Path, chain: &mut Chain, site: Site) -> Option<Above> {
    if let Some(real) = behind_toolkit(link, site) {
        (chain.compiler, chain.has_splitcc) = (real.into(), true);
        return Some(Above::default());
    }
    let bin = link.parent()?;
    let prefix = bin.parent().filter(|prefix| prefix.ends_with(BELOW_HIPCC))?;
    let caller = site.machine.callers().take(3).find_map(hipcc_command);
    let of_caller = || candidates(&caller.as_ref()?.hipcc, site).find_map(|hipcc| clang_folder(&hipcc, site));
    let linked = |name| site.machine.link_target(&prefix.join(name));
    if chain.args == ["--version"]
        && linked(CHOSEN).is_none()
        && caller.as_ref().is_some_and(|caller| caller.would_pick_nvcc(site))
    {
        // hipcc is looking for a clang, and must find none here if it would find none without `run`.
        chain.compiler = prefix.join("no-clang").into();
        return Some(Above::default());
    }
    let folder = linked(CHOSEN).or_else(of_caller).or_else(|| linked(USUAL))?;

    // Debian's hipcc asks for clang++-15, and LLVM's own folder has only clang++.
    let name = file_name(link.as_os_str());
    let names = [name, name.split('-').next().unwrap_or(name)];
    chain.compiler =
        names.map(|name| folder.join(name)).into_iter().find(|path| locate::is_runnable(path, site))?.into();
    chain.has_splitcc = true;
    let question = ["--version", "-print-target-triple"].into_iter().find(|word| chain.args == [*word]);
    if question.is_some() && caller.is_some() {
        return Some(Above { question, ..Above::default() });
    }
    // hipcc builds paths such as `$HIP_CLANG_PATH/../lib`.
    let (stand_in, real) = (bin.to_str()?, folder.to_str()?);
    for arg in chain.args.iter_mut().filter(|arg| arg.to_str().is_some_and(|text| text.contains(stand_in))) {
        *arg = arg.to_string_lossy().replace(stand_in, real).into();
    }
    // hipcc adds its level once to compile and once more to link.
    let is_level = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-O");
    let levels: Vec<&OsString> = chain.args.iter().filter(is_level).collect();
    let added_the_level = !levels.is_empty()
        && levels.iter().all(|&level| level == "-O3")
        && caller.is_some_and(|caller| !caller.args.iter().any(|word| is_level(&word)));
    // A shell, hipcc and a script in front of it may all stand between.
    let cache = site
        .machine
        .callers()
        .take(5)
        .find_map(|process| Cache::from_program(process.program()?.as_os_str()));
    Some(Above { added_the_level, cache, question: None })
}

/// Whether a program of this name can be reached through [`CLANG_FOLDER`].
pub fn takes_clang_from_folder(name: &str) -> bool {
    matches!(driver::identify(name), Identity::Known(found) if found.driver.runs_a_separate_clang())
}

/// The hipcc that has started splitcc.
struct Caller {
    hipcc: PathBuf,
    args: Vec<OsString>,
    /// The program that is running, and its words up to hipcc's own. It may be an interpreter or a loader.
    start: (PathBuf, Vec<OsString>),
}

impl Caller {
    fn would_pick_nvcc(&self, site: Site) -> bool {
        let variables = without_links(site);
        let start: Vec<&str> = self.start.1.iter().filter_map(|word| word.to_str()).collect();
        Installed { program: Some(&self.start.0), site: Site { variables: &variables, ..site } }
            .picks_nvcc(&start)
    }
}

fn hipcc_command(process: Process) -> Option<Caller> {
    let words = process.words()?;
    let is_hipcc = |word: &OsString| {
        let is_a_path =
            !word.as_encoded_bytes().iter().any(|byte| b"= ".contains(byte)) || Path::new(word).is_absolute();
        is_a_path && takes_clang_from_folder(file_name(word))
    };
    let at = words.iter().take(4).position(is_hipcc)?;
    let hipcc = if at == 0 { process.program()? } else { words[at].clone().into() };
    Some(Caller {
        hipcc,
        args: words[at + 1..].to_vec(),
        start: (process.program()?, words[1..=at].to_vec()),
    })
}

/// The programs that may be the hipcc which the user called. A script often starts the real one from
/// another folder, and then says where it is itself.
fn candidates(running: &Path, site: Site) -> impl Iterator<Item = PathBuf> {
    let beside = running.parent().filter(|folder| folder.ends_with("bin")).map(|folder| folder.join("hipcc"));
    let in_prefix =
        ["HIP_PATH", "ROCM_PATH"].map(|name| Some(Path::new(site.variables.get(name)?).join("bin/hipcc")));
    [beside]
        .into_iter()
        .chain(in_prefix)
        .flatten()
        .chain([running.to_owned()])
        .filter(move |path| locate::is_runnable(path, site))
}

/// The folder of the clang that a hipcc runs when nothing tells it otherwise.
pub fn clang_folder(hipcc: &Path, site: Site) -> Option<PathBuf> {
    let variables = without_links(site);
    Installed { program: Some(hipcc), site: Site { variables: &variables, ..site } }.folder()
}

/// The variables for asking hipcc what it does by itself.
fn without_links(site: Site) -> Variables {
    let mut variables = site.variables.clone();
    variables.remove(CLANG_FOLDER);
    variables.set(super::marks::PLANNED, OsStr::new("1"));
    variables
}
