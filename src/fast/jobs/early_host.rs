//! Compiles the host's code while the device jobs still run.
//!
//! The host job embeds the bundle of device code, so the driver runs it last. But it treats the bundle as
//! opaque bytes. So the host compiles early, with a placeholder where the bundle will go, and a second
//! step splices the bundle in.

use std::ffi::OsStr;
use std::fs;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol};

use super::children::Output;
use super::compile::Compile;
use super::flags::{self, Effect};
use super::session::StepContext;
use crate::base::os;
use crate::fast::relocate::elf::{self, Elf};
use crate::rewrite::argument::job::Job;

/// LLVM 24 has the second name.
const BUNDLE: [&str; 2] = ["-fcuda-include-gpubinary", "-foffload-include-binary"];
/// The new driver's flag under `-fgpu-rdc`.
const EMBEDDED: &str = "-fembed-offload-object=";

/// No other section of an object can hold just this.
const PLACEHOLDER: &[u8] = b"splitcc puts the device code here; this placeholder is in no finished object";

/// The file of device code that the job embeds, if the job can run before that is ready.
pub fn awaited_bundle(job: &Job) -> Option<&Path> {
    // Bitcode would hold a second copy of the placeholder, and a code model sorts data by its size.
    let depends_on_bundle =
        job.starting_with(&["-fembed-bitcode", "-ffat-lto-objects", "-mcmodel"]).is_some();
    let bundles: Vec<&OsStr> =
        flags::of(job).filter(|flag| flag.effect == Effect::Handover).map(|flag| flag.value).collect();
    // The driver writes no file of the host's until the device jobs have succeeded.
    let can_start =
        job.has("-emit-obj") && !depends_on_bundle && !flags::writes_more(job) && bundles.len() == 1;
    can_start.then(|| Path::new(bundles[0]))
}

/// It is alone in its folder, so that any file which the job writes beside it shows.
pub fn early_object(compile: &Compile) -> PathBuf {
    compile.folder.join("early/host.o")
}

pub fn compile(compile: &Compile, cx: &StepContext) -> Result<Output> {
    let placeholder = compile.folder.join("placeholder");
    fs::write(&placeholder, PLACEHOLDER)?;
    fs::create_dir(compile.folder.join("early"))?;
    let job = compile.job.clone().with_joined(EMBEDDED, &placeholder);
    let job = BUNDLE.iter().fold(job, |job, flag| job.with_value(flag, &placeholder));
    compile.run(&job.with_value("-o", early_object(compile)), cx)
}

/// Makes the real object: from the early one if it can, and otherwise by running the job again.
pub fn splice(compile: &Compile, cx: &StepContext) -> Result<Output> {
    if write_spliced(compile).is_err() {
        // The early run has printed the messages.
        let output = cx.run(&compile.job)?;
        ensure!(output.succeeded(), "the host's object cannot be written");
    }
    Ok(Output::default())
}

fn write_spliced(compile: &Compile) -> Result<()> {
    ensure!(fs::read_dir(compile.folder.join("early"))?.count() == 1);
    let object = os::map(&early_object(compile))?;
    let bundle = awaited_bundle(&compile.job).context("no bundle")?;
    let elf = Elf::parse(&object)?;
    let section =
        elf.sections().find(|section| section.data() == Ok(PLACEHOLDER)).context("no placeholder")?;
    ensure!(
        elf.symbols().all(|symbol| symbol.section_index() != Some(section.index()) || symbol.size() == 0)
    );

    // As clang does, this replaces the old object, and never writes through another name of it.
    let output = os::working_folder().join(compile.output());
    let draft = os::draft_in(output.parent().unwrap_or(&output), b"")?;
    elf::write_with_section(&elf, section.index().0, &os::map(bundle)?, BufWriter::new(draft.as_file()))?;
    draft.persist(output)?;
    Ok(())
}
