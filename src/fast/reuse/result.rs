//! One result that can be used again. Each kind says what it depends on, and one function does the rest.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::inputs::Inputs;
use super::outline::Outline;
use crate::base::os;
use crate::fast::jobs::children::Output;
use crate::fast::jobs::fingerprint::{CODE_CHANGED, FIRST_BUILD, Fingerprint};
use crate::fast::jobs::session::{Saving, StepContext, Verdict};
use crate::fast::relocate::bitcode::Positions;
use crate::fast::relocate::positions;
use crate::fast::store::{self, Shelf};

/// A result that a step must write.
pub struct Product<'a> {
    /// It keeps kinds of result apart.
    pub kind: &'static str,
    /// Tells the result from the command's others of its kind.
    pub name: Vec<&'a OsStr>,
    pub output: &'a Path,
}

/// What making a result has given, besides its file.
pub struct Made<Details> {
    pub output: Output,
    /// What to store beside the result's bytes, or else why they must not be stored.
    pub details: Result<Details>,
    /// What a hit will save.
    pub seconds: f64,
}

/// An error in `inputs` or from `accept` is the reason why the result is not reused. `accept` gets the details of
/// a stored result, and gives what its job would print today.
pub fn reuse_or_make<Details: Serialize + DeserializeOwned>(
    product: &Product,
    inputs: Result<Inputs>,
    accept: impl FnOnce(Details) -> Result<Output>,
    make: impl FnOnce() -> Result<Made<Details>>,
    cx: &StepContext,
) -> Result<(Output, Verdict)> {
    let inputs = match inputs {
        Ok(inputs) => inputs,
        Err(obstacle) => return Ok((make()?.output, Err(obstacle.to_string()))),
    };
    let key = inputs.fingerprint.key(product.kind);
    let positions = Positions::of_all(&inputs.modules);
    let restore = |((details, old_positions, seconds), code)| -> Result<(Output, f64)> {
        let output = accept(details)?;
        let code = positions::rewrite(code, &old_positions, &positions)?;
        os::replace_file(&os::working_folder().join(product.output), &code)?;
        Ok((output, seconds))
    };
    let unfit = match cx.session.store()?.get(Shelf::Code, &key).map(restore) {
        Some(Ok((output, seconds))) => {
            replace_last(product, &inputs, cx);
            return Ok((output, Ok(Saving { seconds, limit: None })));
        }
        Some(Err(reason)) => Some(reason),
        None => None,
    };

    let Made { output, details, seconds } = make()?;
    if !output.succeeded() {
        return Ok((output, Err("the job failed".to_owned())));
    }
    let change = replace_last(product, &inputs, cx);
    let saved = details.and_then(|details| {
        inputs.check_untouched()?;
        cx.session.keep(Shelf::Code, &key, &(details, positions, seconds), &os::map(product.output)?)
    });
    Ok((output, Err(saved.err().or(unfit).map_or(change, |reason| reason.to_string()))))
}

/// Keeps a finished result's fingerprint as its last one, and returns why the store may lack an entry for it.
fn replace_last(product: &Product, inputs: &Inputs, cx: &StepContext) -> String {
    let Inputs { fingerprint, modules, .. } = inputs;
    let mut key = store::key("last fingerprint");
    key.word(os::working_folder()).words(&cx.session.settings.output).word(product.kind).words(&product.name);
    let last = cx.session.store().ok().and_then(|store| store.get(Shelf::Notes, &key.finish()));
    let (last_fingerprint, last_outline): (Option<Fingerprint>, Option<Outline>) =
        last.map(|last| last.0).unzip();
    let change = match last_fingerprint {
        Some(last) => fingerprint.change_since(&last, &cx.session.typed),
        None => Some(FIRST_BUILD.to_owned()),
    };
    let Some(change) = change else { return "the store does not have it".to_owned() };
    let outline = Outline::new(os::map(product.output).as_deref().unwrap_or_default(), modules);
    let _ = cx.session.keep(Shelf::Notes, &key.finish(), &(fingerprint, &outline), b"");
    match last_outline.filter(|_| change == CODE_CHANGED) {
        Some(last) => change + &outline.change_since(&last),
        None => change,
    }
}
