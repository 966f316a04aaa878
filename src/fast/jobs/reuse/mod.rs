//! Results that can be used again. Each kind says what it depends on, and one function does the rest.

mod cut;
pub mod device;
pub mod image;
pub mod link;
mod messages;
mod positions;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::children::Output;
use super::fingerprint::{FIRST_BUILD, Fingerprint};
use super::named_files::NamedFiles;
use super::session::{StepContext, Verdict};
use crate::base::cache::Key;
use crate::base::os;
use crate::fast::store::Shelf;

/// All that a result is made from, and the files that must stay as they are while it is made.
#[derive(Clone)]
pub struct Inputs {
    fingerprint: Fingerprint,
    named_files: NamedFiles,
}

/// An error from any method but `make` is the reason why the result is not reused.
trait Reusable {
    /// What is stored beside the result's bytes.
    type Details: Serialize + DeserializeOwned;
    /// It keeps kinds of result apart. Change it when a kind's format changes.
    const PURPOSE: &str;

    /// Tells the result from the command's others.
    fn name(&self) -> Vec<&OsStr>;
    fn output(&self) -> &Path;
    /// Adds the inputs that take work to learn.
    fn complete(&mut self, inputs: &mut Inputs) -> Result<()>;
    /// Today's bytes and messages, from stored ones.
    fn restore(&self, details: Self::Details, bytes: Vec<u8>) -> Result<(Vec<u8>, Output)>;
    fn make(&mut self) -> Result<Output>;
    /// What to store with a result that `make` has made, and the seconds that a hit will save.
    fn describe(&mut self, made: &Output) -> Result<(Self::Details, f64)>;
}

/// `inputs` are those that are known before anything runs.
fn reuse_or_make<R: Reusable>(
    mut result: R,
    inputs: Result<Inputs>,
    cx: &StepContext,
) -> Result<(Output, Verdict)> {
    let inputs = match inputs.and_then(|mut inputs| result.complete(&mut inputs).map(|()| inputs)) {
        Ok(inputs) => inputs,
        Err(obstacle) => return Ok((result.make()?, Err(obstacle.to_string()))),
    };
    let (key, change) =
        (inputs.fingerprint.key(R::PURPOSE), replace_last(&inputs.fingerprint, &result.name(), cx));
    let look_up = || -> Result<(Output, f64)> {
        let ((details, seconds), bytes) = cx.session.store()?.get(Shelf::Code, &key).context(change)?;
        let (bytes, output) = result.restore(details, bytes)?;
        os::replace_file(&os::working_folder().join(result.output()), &bytes)?;
        Ok((output, seconds))
    };
    let miss = match look_up() {
        Ok((output, seconds)) => return Ok((output, Ok(seconds))),
        Err(reason) => reason,
    };
    let output = result.make()?;
    let mut save = || {
        anyhow::ensure!(output.succeeded(), "the job failed");
        let details = result.describe(&output)?;
        inputs.named_files.check_untouched()?;
        cx.session.keep(Shelf::Code, &key, &details, &os::map(result.output())?)
    };
    let reason = save().err().unwrap_or(miss).to_string();
    Ok((output, Err(reason)))
}

/// Keeps a result's fingerprint as its last one, and returns why the store may lack an entry for it.
fn replace_last(fingerprint: &Fingerprint, name: &[&OsStr], cx: &StepContext) -> String {
    let mut key = Key::new("splitcc last fingerprint 1");
    let key = key.word(os::working_folder()).words(&cx.session.settings.output).words(name).finish();
    let last = cx.session.store().ok().and_then(|store| store.get::<Fingerprint>(Shelf::Notes, &key));
    let change = last
        .map_or(Some(FIRST_BUILD.to_owned()), |(last, _)| fingerprint.change_since(&last, &cx.session.typed));
    if change.is_some() {
        let _ = cx.session.keep(Shelf::Notes, &key, fingerprint, b"");
    }
    change.unwrap_or("the store does not have it".to_owned())
}

impl Inputs {
    /// Those of any run of one of LLVM's tools: the tool, and the variables that it or AMD's build of it may read.
    fn of_llvm_tool(program: &OsStr, cx: &StepContext) -> Result<Self> {
        let mut fingerprint = Fingerprint::of_tool(cx.session.tool(program)?);
        fingerprint.add_variables(|name| {
            ["LLVM_", "LLD_", "CLANG_", "AMD_", "AMDGPU_"].iter().any(|start| name.starts_with(start))
        });
        Ok(Self { fingerprint, named_files: NamedFiles::default() })
    }

    /// Adds any file that a word may name.
    fn add_named_files(&mut self, word: &OsStr, cx: &StepContext) -> Result<()> {
        self.named_files.add(word, &mut self.fingerprint, &cx.session.store()?.folder)
    }
}
