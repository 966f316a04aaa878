//! Reuses one target's link. Under `-fgpu-rdc` and with the new driver, that is where its code is generated.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::archive::ArchiveFile;

use super::code::{self, About};
use super::messages::{Circumstances, Messages};
use super::named_files::NamedFiles;
use crate::argument::job::{Job, after};
use crate::bitcode::{self, Positions};
use crate::cache::records::Kind;
use crate::invocation::listing;
use crate::jobs::children::Output;
use crate::jobs::fingerprint::Fingerprint;
use crate::jobs::session::Turn;
use crate::jobs::watched::{Moment, Watched};
use crate::os;

/// With these alone, lld reads only the files that it is given, and writes only its output.
const KNOWN_FLAGS: &str = "-flavor -m -mllvm -z -shared --no-undefined --whole-archive --no-whole-archive --gc-sections \
    --no-gc-sections --allow-shlib-undefined --fatal-warnings --strip-debug --strip-all -S -s";
const KNOWN_STARTS: &str = "-plugin-opt=mcpu= -plugin-opt=O -plugin-opt=- -plugin-opt=thinlto -plugin-opt=jobs= \
    -mllvm= --lto-O --lto-CGO --lto-partitions= --threads= --thinlto-jobs= --build-id --compress-debug-sections -L -O";
const WITH_VALUE: [&str; 5] = ["-o", "-flavor", "-m", "-mllvm", "-z"];

pub fn link(job: &Job, turn: &Turn) -> Result<Output> {
    // Linking finished code takes no longer than a hit, and its compile has been counted.
    if !inputs(job).any(|path| holds_bitcode(path).unwrap_or(false)) {
        return turn.run(job);
    }
    let target = listing::summarise(job).and_then(|summary| summary.target).unwrap_or_default();
    let (output, reason) = match Link::new(job, turn).and_then(Link::with_inputs) {
        Ok(link) => link.build(&target)?,
        Err(obstacle) => (turn.run(job)?, Some(obstacle.to_string())),
    };
    if output.succeeded() {
        turn.note(Kind::Device, &target, reason);
    }
    Ok(output)
}

/// For `explain`: why this link will not be reused, if that is known before it runs.
pub fn foresee(job: &Job, turn: &Turn) -> Result<()> {
    Link::new(job, turn).map(drop)
}

/// Each argument, with its value if it takes one.
fn arguments(job: &Job) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
    let mut words = job.args().iter().map(|word| word.as_os_str());
    std::iter::from_fn(move || {
        let word = words.next()?;
        Some((word, WITH_VALUE.iter().any(|flag| word == *flag).then(|| words.next()).flatten()))
    })
}

fn inputs(job: &Job) -> impl Iterator<Item = &Path> {
    arguments(job).filter(|(word, _)| after(word, "-").is_none()).map(|(word, _)| Path::new(word))
}

fn holds_bitcode(path: &Path) -> Result<bool> {
    let file = os::map(path)?;
    Ok(members(&file).map_or(true, |members| members.iter().any(|member| member.starts_with(bitcode::MAGIC))))
}

/// An archive's members, or else the file itself.
fn members(file: &[u8]) -> Result<Vec<&[u8]>> {
    let Ok(archive) = ArchiveFile::parse(file) else {
        return Ok(vec![file]);
    };
    ensure!(!archive.is_thin(), "a thin archive only names its members");
    archive.members().map(|member| Ok(member?.data(file)?)).collect()
}

struct Link<'a> {
    job: &'a Job,
    turn: &'a Turn<'a>,
    fingerprint: Fingerprint,
    named_files: NamedFiles,
    positions: Positions,
    start: Moment,
}

impl<'a> Link<'a> {
    /// An error says why the link cannot be reused.
    fn new(job: &'a Job, turn: &'a Turn) -> Result<Self> {
        let cache = &turn.session.store()?.folder;
        ensure!(std::env::var_os("LLD_REPRODUCE").is_none(), "LLD_REPRODUCE makes the linker write a file");
        let mut fingerprint = Fingerprint::of_tool(turn.session.tools.digest(job.program(), turn)?);
        fingerprint.add_variables(super::llvm_may_read);
        let mut named_files = NamedFiles::default();
        for (word, value) in arguments(job).filter(|(word, _)| *word != "-o") {
            let is_known = KNOWN_FLAGS.split_whitespace().any(|flag| word == flag)
                || KNOWN_STARTS.split_whitespace().any(|start| after(word, start).is_some());
            if !is_known && after(word, "-").or(after(word, "@")).is_some() {
                bail!("splitcc does not know what the device linker's {} reads or writes", word.display());
            }
            // An input counts by its contents, and with no -l no folder is searched.
            if is_known && after(word, "-L").is_none() {
                fingerprint.add_flag([word].into_iter().chain(value));
            }
            if let Some(for_llvm) =
                after(word, "-plugin-opt=-").or(after(word, "-mllvm=")).or(value.filter(|_| word == "-mllvm"))
            {
                named_files.add(for_llvm, &mut fingerprint, cache)?;
            }
        }
        Ok(Self {
            job,
            turn,
            fingerprint,
            named_files,
            positions: Positions::default(),
            start: Moment::now(turn)?,
        })
    }

    fn with_inputs(mut self) -> Result<Self> {
        const NAME: &str = "the device code";
        for (word, _) in arguments(self.job) {
            if after(word, "-").is_some() {
                // A flag such as --whole-archive applies to the inputs after it.
                self.fingerprint.add_input(NAME, after(word, "--").unwrap_or_default().as_encoded_bytes());
                continue;
            }
            let file = os::map(word.as_ref())?;
            self.fingerprint.add_input(NAME, [u8::from(file.starts_with(b"!<arch>"))]);
            for member in members(&file)? {
                let hash = match bitcode::digest(member) {
                    Some(digest) => self.take_positions(digest)?,
                    None if member.starts_with(b"\x7fELF") || member.is_empty() => blake3::hash(member),
                    None => bail!("splitcc cannot tell what the linker does with {}", word.display()),
                };
                self.fingerprint.add_input(NAME, hash.as_bytes());
            }
        }
        if self.job.starting_with(&["--build-id", "-plugin-opt=thinlto"]).is_some() {
            // The output then holds hashes of its inputs, so nothing in it can be replaced.
            self.fingerprint.add_input("a source file", serde_json::to_vec(&self.positions)?);
        }
        Ok(self)
    }

    fn take_positions(&mut self, digest: bitcode::Digest) -> Result<blake3::Hash> {
        ensure!(!digest.includes_files, "its asm includes a file");
        if self.job.has("-plugin-opt=thinlto") {
            self.fingerprint.add_input("a source's path", &digest.source_path);
        }
        self.positions.checksums.extend(digest.positions.checksums);
        self.positions.lines.extend(digest.positions.lines);
        Ok(digest.hash)
    }

    /// The link's output, and why it was not reused.
    fn build(self, target: &str) -> Result<(Output, Option<String>)> {
        let Self { job, turn, fingerprint, named_files, positions, start } = self;
        let (output, cache) =
            (Path::new(job.value("-o").context("a link has no output")?), &turn.session.store()?.folder);
        let mut result = vec!["link".as_ref(), target.as_ref()];
        result.extend(turn.session.settings.sources.iter().map(OsStr::new));
        let change = fingerprint.replace_last(&result, turn.session);
        let are_true = |messages: &Messages| messages.hold_in(&Circumstances::default(), cache);
        let reason = match code::restore(&fingerprint, change, &positions, are_true, (target, output), turn) {
            Ok(messages) => {
                return Ok((Output { stderr: messages.unwrap_or_default(), ..Output::default() }, None));
            }
            Err(reason) => reason,
        };

        let linked = turn.run(job)?;
        let keep = || {
            ensure!(linked.succeeded() && linked.stdout.is_empty(), "the linker prints to standard output");
            let mut users_inputs = inputs(job).filter(|path| !path.starts_with(&turn.session.scratch));
            ensure!(
                users_inputs.all(|path| start.is_after_last_change_of(path)),
                "an input changed during the link"
            );
            named_files.check_untouched()?;
            let messages = Messages::new(&linked.stderr, &Circumstances::default(), Watched::default());
            code::save(
                &fingerprint,
                &About { positions, messages: Some(messages), seconds: linked.seconds },
                output,
                turn,
            )
        };
        let reason = keep().err().unwrap_or(reason).to_string();
        Ok((linked, Some(reason)))
    }
}
