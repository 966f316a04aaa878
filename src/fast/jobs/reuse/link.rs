//! Reuses one target's link. Under `-fgpu-rdc` and with the new driver, that is where its code is generated.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use object::read::archive::ArchiveFile;

use super::messages::{MessageInputs, Messages};
use super::positions::StoredCode;
use super::{Inputs, Reusable};
use crate::base::os;
use crate::fast::jobs::children::Output;
use crate::fast::jobs::fingerprint::Fingerprint;
use crate::fast::jobs::session::StepContext;
use crate::fast::relocate::bitcode::{self, Positions};
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::{Job, after};
use crate::rewrite::invocation::listing;

/// With these alone, lld reads only the files that it is given, and writes only its output.
const KNOWN_FLAGS: &str = "-flavor -m -mllvm -z -shared --no-undefined --whole-archive --no-whole-archive --gc-sections \
    --no-gc-sections --allow-shlib-undefined --fatal-warnings --strip-debug --strip-all -S -s";
const KNOWN_STARTS: &str = "-plugin-opt=mcpu= -plugin-opt=O -plugin-opt=- -plugin-opt=thinlto -plugin-opt=jobs= \
    -mllvm= --lto-O --lto-CGO --lto-partitions= --threads= --thinlto-jobs= --build-id --compress-debug-sections -L -O";
const WITH_VALUE: [&str; 5] = ["-o", "-flavor", "-m", "-mllvm", "-z"];

pub fn link(job: &Job, cx: &StepContext) -> Result<Output> {
    // Linking finished code takes no longer than a hit, and its compile has been counted.
    if !input_files(job).any(|path| holds_bitcode(path).unwrap_or(false)) {
        return cx.run(job);
    }
    let target = listing::summarise(job).and_then(|summary| summary.target).unwrap_or_default();
    let (output, verdict) = super::reuse_or_make(
        Link { job, cx, target: &target, positions: Positions::default() },
        inputs(job, cx),
        cx,
    )?;
    if output.succeeded() {
        cx.note(Kind::Device, &target, verdict);
    }
    Ok(output)
}

/// Each argument, with its value if it takes one.
fn arguments(job: &Job) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
    let mut words = job.args().iter().map(|word| word.as_os_str());
    std::iter::from_fn(move || {
        let word = words.next()?;
        Some((word, WITH_VALUE.iter().any(|flag| word == *flag).then(|| words.next()).flatten()))
    })
}

fn input_files(job: &Job) -> impl Iterator<Item = &Path> {
    arguments(job).filter(|(word, _)| after(word, "-").is_none()).map(|(word, _)| Path::new(word))
}

fn holds_bitcode(path: &Path) -> Result<bool> {
    let file = os::map(path)?;
    Ok(members(&file).map_or(true, |members| {
        members.iter().any(|member| member.starts_with(crate::base::bitstream::MAGIC))
    }))
}

/// An archive's members, or else the file itself.
fn members(file: &[u8]) -> Result<Vec<&[u8]>> {
    let Ok(archive) = ArchiveFile::parse(file) else {
        return Ok(vec![file]);
    };
    ensure!(!archive.is_thin(), "a thin archive only names its members");
    archive.members().map(|member| Ok(member?.data(file)?)).collect()
}

/// All but the input files. An error says why the link cannot be reused.
pub fn inputs(job: &Job, cx: &StepContext) -> Result<Inputs> {
    ensure!(std::env::var_os("LLD_REPRODUCE").is_none(), "LLD_REPRODUCE makes the linker write a file");
    ensure!(job.value("-o").is_some(), "a link has no output");
    let mut inputs = Inputs::of_llvm_tool(job.program(), cx)?;
    for (word, value) in arguments(job).filter(|(word, _)| *word != "-o") {
        let is_known = KNOWN_FLAGS.split_whitespace().any(|flag| word == flag)
            || KNOWN_STARTS.split_whitespace().any(|start| after(word, start).is_some());
        if !is_known && after(word, "-").or(after(word, "@")).is_some() {
            bail!("splitcc does not know what the device linker's {} reads or writes", word.display());
        }
        // An input counts by its contents, and with no -l no folder is searched.
        if is_known && after(word, "-L").is_none() {
            inputs.fingerprint.add_flag([word].into_iter().chain(value));
        }
        if let Some(for_llvm) =
            after(word, "-plugin-opt=-").or(after(word, "-mllvm=")).or(value.filter(|_| word == "-mllvm"))
        {
            inputs.add_named_files(for_llvm, cx)?;
        }
    }
    Ok(inputs)
}

struct Link<'a> {
    job: &'a Job,
    cx: &'a StepContext<'a>,
    target: &'a str,
    positions: Positions,
}

impl Link<'_> {
    fn take_positions(&mut self, digest: bitcode::Digest, fingerprint: &mut Fingerprint) -> Result<String> {
        ensure!(!digest.includes_files, "its asm includes a file");
        if self.job.has("-plugin-opt=thinlto") {
            fingerprint.add_input("a source's path", &digest.source_path);
        }
        self.positions.checksums.extend(digest.positions.checksums);
        self.positions.lines.extend(digest.positions.lines);
        Ok(digest.hash)
    }
}

impl Reusable for Link<'_> {
    type Details = StoredCode;
    const PURPOSE: &'static str = "splitcc device link 1";

    fn name(&self) -> Vec<&OsStr> {
        let sources = self.cx.session.settings.sources.iter().map(OsStr::new);
        ["link", self.target].map(OsStr::new).into_iter().chain(sources).collect()
    }

    fn output(&self) -> &Path {
        Path::new(self.job.value("-o").unwrap_or_default())
    }

    fn complete(&mut self, Inputs { fingerprint, named_files }: &mut Inputs) -> Result<()> {
        const NAME: &str = "the device code";
        for (word, _) in arguments(self.job) {
            if after(word, "-").is_some() {
                // A flag such as --whole-archive applies to the inputs after it.
                fingerprint.add_input(NAME, after(word, "--").unwrap_or_default().as_encoded_bytes());
                continue;
            }
            named_files.watch(word.as_ref());
            let file = os::map(word.as_ref())?;
            fingerprint.add_input(NAME, [u8::from(file.starts_with(b"!<arch>"))]);
            for member in members(&file)? {
                let hash = match bitcode::digest(member) {
                    Some(digest) => self.take_positions(digest, fingerprint)?,
                    None if member.starts_with(b"\x7fELF") || member.is_empty() => {
                        blake3::hash(member).to_string()
                    }
                    None => bail!("splitcc cannot tell what the linker does with {}", word.display()),
                };
                fingerprint.add_input(NAME, hash.as_bytes());
            }
        }
        if self.job.starting_with(&["--build-id", "-plugin-opt=thinlto"]).is_some() {
            // The output then holds hashes of its inputs, so nothing in it can be replaced.
            fingerprint.add_input("a source file", serde_json::to_vec(&self.positions)?);
        }
        Ok(())
    }

    fn restore(&self, stored: StoredCode, code: Vec<u8>) -> Result<(Vec<u8>, Output)> {
        let (code, messages) =
            stored.carry_over(code, &self.positions, Ok(MessageInputs::default()), self.target)?;
        Ok((code, Output { stderr: messages.unwrap_or_default(), ..Output::default() }))
    }

    fn make(&mut self) -> Result<Output> {
        self.cx.run(self.job)
    }

    fn describe(&mut self, made: &Output) -> Result<(StoredCode, f64)> {
        ensure!(made.stdout.is_empty(), "the linker prints to standard output");
        let messages = Some(Messages::new(&made.stderr, &MessageInputs::default()));
        Ok((StoredCode { positions: std::mem::take(&mut self.positions), messages }, made.seconds))
    }
}
