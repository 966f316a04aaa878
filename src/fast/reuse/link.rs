//! Reuses one target's link. Under `-fgpu-rdc` and with the new driver, that is where its code is generated.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::archive::ArchiveFile;

use super::inputs::Inputs;
use super::result::{Made, Product, reuse_or_make};
use crate::base::bitstream::MAGIC;
use crate::base::os;
use crate::base::text::is_among;
use crate::fast::jobs::children::Output;
use crate::fast::jobs::session::StepContext;
use crate::fast::relocate::bitcode;
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::{Job, after};
use crate::rewrite::invocation::listing;

/// With these alone, lld reads only the files that it is given, and writes only its output.
const KNOWN_FLAGS: &str = "-flavor -m -mllvm -z -shared --no-undefined --whole-archive --no-whole-archive --gc-sections \
    --no-gc-sections --allow-shlib-undefined --fatal-warnings --strip-debug --strip-all -S -s \
    -plugin-opt=mcpu=* -plugin-opt=O* -plugin-opt=-* -plugin-opt=thinlto* -plugin-opt=jobs=* -mllvm=* --lto-O* --lto-CGO* \
    --lto-partitions=* --threads=* --thinlto-jobs=* --build-id* --compress-debug-sections* -L* -O*";
const WITH_VALUE: &str = "-o -flavor -m -mllvm -z";

pub fn link(job: &Job, cx: &StepContext) -> Result<Output> {
    // Linking finished code takes no longer than a hit, and its compile has been counted.
    if !input_files(job).any(|path| holds_bitcode(path).unwrap_or(false)) {
        return cx.run(job);
    }
    let target = target(job).unwrap_or_default();
    let name = [&target].into_iter().chain(&cx.session.settings.sources).map(OsStr::new).collect();
    let product = Product { kind: "device link", name, output: job.value("-o").unwrap_or_default().as_ref() };
    let inputs = inputs(job, cx).and_then(|inputs| with_input_files(inputs, job));
    let make = || {
        let output = cx.run(job)?;
        let is_silent = output.stdout.is_empty() && output.stderr.is_empty();
        let details = is_silent.then_some(()).context("its back end has a message");
        Ok(Made { seconds: output.seconds, output, details })
    };
    let (output, verdict) = reuse_or_make(&product, inputs, |()| Ok(Output::default()), make, cx)?;
    if output.succeeded() {
        cx.note(Kind::Device, &target, verdict);
    }
    Ok(output)
}

/// From LLVM 24 no flag names the chip, and the output's name does, as in `k.hipfb.amdgpu11.00.gfx1100-0d5ba9.img`.
fn target(job: &Job) -> Option<String> {
    let from_output =
        || Some(format!("gfx{}", job.value("-o")?.to_str()?.rsplit_once(".gfx")?.1.rsplit_once('-')?.0));
    from_output().or_else(|| listing::summarise(job)?.target)
}

/// Each argument, with its value if it takes one.
fn arguments(job: &Job) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
    let mut words = job.args().iter().map(|word| word.as_os_str());
    std::iter::from_fn(move || {
        let word = words.next()?;
        Some((word, is_among(word, WITH_VALUE).then(|| words.next()).flatten()))
    })
}

fn input_files(job: &Job) -> impl Iterator<Item = &Path> {
    arguments(job).filter(|(word, _)| after(word, "-").is_none()).map(|(word, _)| Path::new(word))
}

fn holds_bitcode(path: &Path) -> Result<bool> {
    let file = os::map(path)?;
    Ok(members(&file).map_or(true, |members| members.iter().any(|member| member.starts_with(MAGIC))))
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
        let is_known = is_among(word, KNOWN_FLAGS);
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

fn with_input_files(mut inputs: Inputs, job: &Job) -> Result<Inputs> {
    for (word, _) in arguments(job) {
        if after(word, "-").is_some() {
            // A flag such as --whole-archive applies to the inputs after it.
            inputs.fingerprint.add_code(after(word, "--").unwrap_or_default().as_encoded_bytes());
            continue;
        }
        inputs.watch(word.as_ref());
        let file = os::map(word.as_ref())?;
        inputs.fingerprint.add_code([u8::from(file.starts_with(b"!<arch>"))]);
        for member in members(&file)? {
            match bitcode::digest(member) {
                Some(module) => inputs.add_module(module)?,
                None if member.starts_with(b"\x7fELF") || member.is_empty() => {
                    inputs.fingerprint.add_code(member)
                }
                None => bail!("splitcc cannot tell what the linker does with {}", word.display()),
            }
        }
    }
    for module in inputs.modules.iter().filter(|_| job.has("-plugin-opt=thinlto")) {
        inputs.fingerprint.add_input("a source's path", &module.source_path);
    }
    if job.starting_with(&["--build-id", "-plugin-opt=thinlto"]).is_some() {
        inputs.add_positions();
    }
    Ok(inputs)
}
