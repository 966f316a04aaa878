//! Reuses each pass's parse of the headers that a source starts with.
//!
//! The source's [preamble] is precompiled, and the job then skips it. The job always runs on a precompiled
//! header, even one that was just made, so its output does not depend on what the store holds.

mod device_variables;
mod hazards;
mod lookups;
mod make;
mod preamble;
mod text;
mod translation;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::named_files::NamedFiles;
use crate::argument::job::Job;
use crate::cache::store::Shelf;
use crate::jobs::children::Output;
use crate::jobs::compile::{Compile, DEPFILE};
use crate::jobs::depfile::Depfile;
use crate::jobs::fingerprint::Fingerprint;
use crate::jobs::flags::{self, Effect, Flag};
use crate::jobs::session::Turn;
use crate::jobs::watched::{Moment, Watched};
use crate::os;
use make::Maker;
use preamble::Preamble;
use translation::Translation;

const MADE_UP_NAME: &str = ".splitcc-preamble";
const INTEGRATION_HEADER: &str = "-include-internal-header";
const IN_DOUBT: &str = "a message may have come from the precompiled header, so the plain job ran";

/// With these, headers are found or shown in ways that splitcc does not follow, or a precompiled header
/// loses what they ask for.
const OBSTACLES: [&str; 11] = [
    "-include-pch",
    "-fmodule",
    "-ivfsoverlay",
    "-remap-file",
    "-fms-compatibility",
    "-debug-info-macro",
    "-fcoverage-mapping",
    "-fdiagnostics-absolute-paths",
    "-fdiagnostics-format",
    "-MG",
    "-MV",
];

fn is_made_up(path: &Path) -> bool {
    path.ends_with(MADE_UP_NAME)
}

/// What the store holds for one preamble and one pass, besides the precompiled header.
#[derive(Default, Serialize, Deserialize)]
struct Entry {
    watched: Option<Watched>,
    /// Why these headers are not to be precompiled again.
    refusal: Option<String>,
    /// The precompiled header's key.
    file: Option<String>,
    /// As a depfile lists them. A job that misses a header lists none.
    files: Option<Vec<PathBuf>>,
    /// The headers that were read, as messages name them.
    entered: Vec<PathBuf>,
    messages: Vec<u8>,
    /// The flags that shaped their look.
    style: String,
    seconds: f64,
}

fn style(compile: &Compile) -> String {
    crate::text::shown(
        flags::of(&compile.job).filter(|flag| flag.effect == Effect::Style).flat_map(|flag| flag.words),
    )
}

/// The user's names for what a precompiled header calls otherwise.
#[derive(Default)]
struct Names {
    source: String,
    /// Each header's absolute name and its name as it was found, where those differ. Longer ones are first.
    headers: Vec<(String, String)>,
}

impl Names {
    fn new(compile: &Compile, entered: &[PathBuf]) -> Self {
        let folder = os::logical_working_folder();
        let pair =
            |path: &PathBuf| Some((absolute(&folder, path).to_str()?.to_owned(), path.to_str()?.to_owned()));
        let mut headers: Vec<(String, String)> =
            entered.iter().filter_map(pair).filter(|pair| pair.0 != pair.1).collect();
        headers.sort_by(|left, right| right.0.cmp(&left.0));
        headers.dedup_by(|left, right| left.0 == right.0);
        Self { source: compile.source().display().to_string(), headers }
    }
}

/// As clang has it: without `.`, and with any `..` left in.
fn absolute(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path).components().collect()
}

/// For `explain`: why a job's headers will not be precompiled, if that is known before they are read.
pub fn foresee(compile: &Compile) -> Result<()> {
    usable_preamble(compile).map(drop)
}

fn usable_preamble(compile: &Compile) -> Result<Preamble> {
    if let Some(obstacle) = compile.obstacle {
        bail!(obstacle);
    }
    let is_obstacle = |flag: &Flag| {
        let is_odd_folder =
            || flag.value.as_encoded_bytes().starts_with(b"=") || Path::new(flag.value).is_file();
        flag.effect == Effect::Opaque
            || flag.starts_with(&OBSTACLES)
            || (matches!(flag.effect, Effect::UserFolder | Effect::SystemFolder) && is_odd_folder())
    };
    if let Some(flag) = flags::of(&compile.job).find(is_obstacle) {
        bail!("the job has {}", crate::text::shown(flag.words));
    }
    ensure!(
        os::file_size_limit() >= 1 << 30,
        "the limit on a file's size is too low for a precompiled header"
    );
    let preamble =
        Preamble::of(&os::map(compile.source())?).context("the source does not start with an #include")?;
    let warns_of_macros = compile.job.has("-Wunused-macros") || compile.job.has("-Weverything");
    ensure!(
        !(warns_of_macros && preamble.has("define")),
        "the source's first macros could be wrongly called unused"
    );
    Ok(preamble)
}

pub struct Precompiled {
    preamble: Preamble,
    /// The source's stamp when its preamble was read.
    stamp: Option<String>,
    key: String,
    entry: Entry,
    names: Names,
    /// It stays readable even if the store drops it meanwhile.
    file: File,
    has_errors: bool,
    /// Why it had to be made. `None` if it came from the store.
    pub reason: Option<String>,
}

impl Precompiled {
    /// Finds or makes a job's precompiled header. An error says why the job must do without. `show` gets
    /// the headers' messages as they come.
    pub fn prepare(compile: &Compile, turn: &Turn, show: &dyn Fn(&[u8])) -> Result<Self> {
        let (store, stamp) = (turn.session.store()?, os::stamp(compile.source()));
        let preamble = usable_preamble(compile)?;
        let folder = compile.source().parent().filter(|_| preamble.has("\"")).unwrap_or("".as_ref());
        ensure!(
            folder.to_str().is_some_and(|name| !name.contains(';')),
            "the source's folder has an unusual name"
        );
        let maker = Maker {
            compile,
            preamble: &preamble,
            made_up_file: &folder.join(MADE_UP_NAME),
            // The source may declare what a template of the user's would find later, but not what the system's would.
            instantiates: compile.is_hip() && !lookups::names_a_user_header(&preamble, compile),
            turn,
        };

        let fingerprint = fingerprint(&maker)?;
        let change = fingerprint.replace_last(
            &["headers".as_ref(), compile.source().as_os_str(), compile.target.as_ref()],
            turn.session,
        );
        let key = fingerprint.key("splitcc headers 1");
        let stored = store.get::<Entry>(Shelf::Headers, &key).map(|entry| entry.0);
        let old_file = stored.as_ref().and_then(|entry| entry.file.clone());
        let (entry, file, has_errors, reason) =
            match stored.with_context(|| change.reason()).and_then(|entry| load(entry, compile, turn)) {
                Ok((entry, file)) => (entry, file, false, None),
                Err(reason) => {
                    old_file.iter().for_each(|old| store.remove(Shelf::Headers, old));
                    let (entry, has_errors) = make(&maker, &key, show)?;
                    (entry, File::open(maker.output()).ok(), has_errors, Some(reason.to_string()))
                }
            };
        let file = file
            .filter(|_| entry.refusal.is_none())
            .ok_or_else(|| anyhow!(entry.refusal.clone().unwrap_or_default()))?;
        Ok(Self {
            names: Names::new(compile, &entry.entered),
            preamble,
            stamp,
            key,
            entry,
            file,
            has_errors,
            reason,
        })
    }

    /// The time that reading these headers took.
    pub fn seconds(&self) -> f64 {
        self.entry.seconds
    }

    pub fn headers(&self) -> &[PathBuf] {
        &self.entry.entered
    }

    /// Runs `variant` of the compile's job on the precompiled header. The inner error says why the plain
    /// job must run in its place.
    pub fn run(
        &self,
        compile: &Compile,
        variant: &Job,
        turn: &Turn,
        show: &dyn Fn(&[u8]),
    ) -> Result<Result<Output, Doubt>> {
        let mut job = job_on(variant, &os::path_to_open_file(&self.file)?, self.preamble.length, &self.names);
        if let Some(name) = integration_macro(compile) {
            return Ok(Err(Doubt {
                reason: format!("the device pass defines {name} for the headers"),
                is_lasting: false,
            }));
        }
        if self.has_errors {
            job = flags::edit(
                &job,
                |flag| flag.effect != Effect::Action,
                ["-fsyntax-only", "-fallow-pch-with-compiler-errors"],
            );
        }
        // An error in the headers is real only if the rest of the source has nothing to say.
        let show = |text: &[u8]| show(if self.has_errors { &[] } else { text });
        let mut translation = Translation::new(&self.names, &self.preamble);
        self.entry
            .messages
            .split_inclusive(|&byte| byte == b'\n')
            .for_each(|line| show(translation.add(line)));
        let output = turn.run_watching(job.command(), |line| {
            // A SYCL source's real errors have stopped its device pass.
            let is_error = || memchr::memmem::find(line, b"error: ").is_some();
            translation.is_in_doubt |= self.has_errors || (!compile.is_hip() && is_error());
            show(translation.add(line));
            if translation.is_in_doubt { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;

        let is_crash =
            output.has_crashed() || memchr::memmem::find(&output.stderr, b"PLEASE submit").is_some();
        let doubt = |reason: &str, is_lasting| Ok(Err(Doubt { reason: reason.to_owned(), is_lasting }));
        if is_crash {
            return doubt("the compiler crashes on these precompiled headers", true);
        } else if translation.is_in_doubt {
            // Headers that fail alone, as when one opens a namespace, may be right in the whole source.
            return doubt(IN_DOUBT, self.has_errors);
        } else if os::stamp(compile.source()) != self.stamp {
            return doubt("the source was saved while it was being compiled", false);
        }
        if let Some(path) = job.value(DEPFILE).map(Path::new) {
            self.complete_depfile(path, compile, job.has("-sys-header-deps"))?;
        }
        Ok(Ok(translation.finish(Output { code: if self.has_errors { 1 } else { output.code }, ..output })))
    }

    /// The job lists the headers in another order and by other names, and leaves out those that were only
    /// asked about.
    fn complete_depfile(&self, path: &Path, compile: &Compile, lists_all: bool) -> Result<()> {
        let (Some(mut depfile), Some(first_files)) = (Depfile::read(path), &self.entry.files) else {
            return Ok(os::remove_if_there(path)?);
        };
        let (folder, is_system) = (os::logical_working_folder(), compile.is_system_header());
        let all =
            |files: &[PathBuf]| files.iter().map(|file| absolute(&folder, file)).collect::<HashSet<_>>();
        let (listed, entered) = (all(&depfile.files), all(&self.entry.entered));
        let is_source = |file: &PathBuf| absolute(&folder, file) == absolute(&folder, compile.source());
        let source_index =
            depfile.files.iter().rposition(is_source).context("the depfile does not list the source")?;
        let later_files = depfile.files.split_off(source_index);

        let is_wanted = |file: &&PathBuf| {
            let path = absolute(&folder, file);
            lists_all
                || is_made_up(file)
                || listed.contains(&path)
                || (!entered.contains(&path) && !is_system(file))
        };
        let files = first_files
            .iter()
            .filter(is_wanted)
            .map(|file| if is_made_up(file) { &later_files[0] } else { file });
        let mut seen = HashSet::new();
        depfile.files =
            files.chain(&later_files).filter(|file| seen.insert(file.as_os_str())).cloned().collect();
        Ok(fs::write(path, depfile.text(&later_files[0]))?)
    }

    /// Keeps these headers from being precompiled again, for as long as they stay the same.
    pub fn refuse(&self, reason: &str, turn: &Turn) {
        if let (Ok(store), Some(watched)) = (turn.session.store(), &self.entry.watched) {
            self.entry.file.iter().for_each(|file| store.remove(Shelf::Headers, file));
            let entry = Entry {
                watched: Some(watched.clone()),
                refusal: Some(reason.to_owned()),
                ..Entry::default()
            };
            store.put(Shelf::Headers, &self.key, &entry, b"");
        }
    }
}

/// Why a job's run on a precompiled header does not count.
pub struct Doubt {
    pub reason: String,
    /// If the plain job succeeds, the headers are to blame.
    pub is_lasting: bool,
}

fn fingerprint(maker: &Maker) -> Result<Fingerprint> {
    let Maker { compile, turn, .. } = maker;
    let mut fingerprint = Fingerprint::of_tool(turn.session.tools.digest(compile.job.program(), turn)?);
    for flag in flags::of(&compile.job).filter(|flag| make::counts(flag)) {
        fingerprint.add_flag(flag.words);
        if flag.effect == Effect::Unknown {
            NamedFiles::default().add(flag.value, &mut fingerprint, &turn.session.store()?.folder)?;
        }
    }
    fingerprint.add_input("the directives that the source starts with", &maker.preamble.text);
    fingerprint.add_input("the folder", os::logical_working_folder().as_os_str().as_encoded_bytes());
    fingerprint.add_input("the folder", maker.made_up_file.as_os_str().as_encoded_bytes());
    fingerprint.add_input("the place where a header is found", [u8::from(maker.instantiates)]);
    Ok(fingerprint)
}

/// An error says why a stored entry does not hold any more. One that is a refusal has no file.
fn load(entry: Entry, compile: &Compile, turn: &Turn) -> Result<(Entry, Option<File>)> {
    const GONE: &str = "the store does not have it";
    let store = turn.session.store()?;
    if let Some(change) = entry.watched.as_ref().context(GONE)?.change(&store.folder) {
        bail!(change);
    }
    ensure!(
        entry.messages.is_empty() || entry.style == style(compile),
        "their warnings are to look different"
    );
    let file =
        entry.file.as_ref().map(|file| store.get_file(Shelf::Headers, file).context(GONE)).transpose()?;
    Ok((entry, file))
}

/// Also says whether the headers have errors.
fn make(maker: &Maker, key: &str, show: &dyn Fn(&[u8])) -> Result<(Entry, bool)> {
    let (turn, names) = (maker.turn, Names::new(maker.compile, &[]));
    let (start, mut translation) = (Moment::now(turn)?, Translation::new(&names, maker.preamble));
    let made = turn.run_watching(maker.job()?.command(), |line| {
        // Only the rest of the source can show that an error is real.
        translation.is_in_doubt |= memchr::memmem::find(line, b"error: ").is_some();
        show(translation.add(line));
        ControlFlow::Continue(())
    })?;
    ensure!(made.signal.is_none_or(os::Signal::is_a_crash), "the job that precompiles them was ended");

    let made = maker.with_count(made);
    let (mut entry, store) = (maker.examine(&made, start), turn.session.store()?);
    let is_usable = made.succeeded() && entry.refusal.is_none();
    if entry.watched.is_some() && is_usable {
        entry.file = store.put_file(Shelf::Headers, &maker.output());
    }
    if entry.watched.is_some() && (entry.file.is_some() || entry.refusal.is_some()) {
        store.put(Shelf::Headers, key, &entry, b"");
    }
    Ok((entry, !made.succeeded()))
}

/// A job that reads a precompiled header in place of its source's first `length` bytes.
fn job_on(job: &Job, precompiled: &Path, length: usize, names: &Names) -> Job {
    // With -fno-validate-pch, clang would forget the value of __COUNTER__.
    let mut added: Vec<OsString> = vec!["-include-pch".into(), precompiled.into()];
    added.extend((length > 0).then(|| format!("-preamble-bytes={length},1").into()));
    for flag in ["-fdebug-prefix-map=", "-fmacro-prefix-map="] {
        for (absolute, spelled) in names.headers.iter().rev().filter(|(absolute, _)| !absolute.contains('='))
        {
            added.push(
                format!("{flag}{absolute}={}", flags::map_prefix(job, flag, spelled.as_ref()).display())
                    .into(),
            );
        }
    }
    let is_in_header = |flag: &Flag| matches!(flag.effect, Effect::Macro | Effect::ForcedInclude);
    // icpx skips its own form of the flag when there is a precompiled header, and the program then has no kernels.
    added.extend(
        job.value(INTEGRATION_HEADER).into_iter().flat_map(|header| ["-include".into(), header.to_owned()]),
    );
    flags::edit(job, |flag| !is_in_header(flag) && flag.name() != INTEGRATION_HEADER, added)
}

/// A macro that a SYCL device pass has defined for the host, which the precompiled headers have not seen.
fn integration_macro(compile: &Compile) -> Option<String> {
    let header = fs::read(compile.job.value(INTEGRATION_HEADER)?).ok()?;
    text::directives(&header).find_map(|line| match text::tokens(line).collect::<Vec<_>>()[..] {
        // The compiler defines this one too.
        [_, b"define", name, ..] if name != b"SYCL_LANGUAGE_VERSION" => {
            Some(String::from_utf8_lossy(name).into_owned())
        }
        _ => None,
    })
}
