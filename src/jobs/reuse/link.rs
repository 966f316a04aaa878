//! One target's link. Under `-fgpu-rdc` and with the new driver, this is where its code is generated.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use super::Step;
use super::entry::{self, Messages};
use crate::bitcode;
use crate::jobs::checksums::Checksums;
use crate::jobs::children::Output;
use crate::jobs::listing::Words;

/// With these, lld reads files that it is not given by name, or writes more than its output.
const UNREPEATABLE: [&str; 14] = [
    "@",
    "-l",
    "--library",
    "-T",
    "--script",
    "-Map",
    "--Map",
    "-save-temps",
    "--save-temps",
    "-plugin-opt=save-temps",
    "-plugin-opt=dwo_dir",
    "-plugin-opt=opt-remarks",
    "--opt-remarks",
    "--load-pass-plugin",
];

pub fn link(words: &Words, step: &Step) -> Result<Output> {
    let inputs = words.without_pairs(&["-o"]);
    // Linking finished code takes no longer than a hit.
    if words.starting_with(&UNREPEATABLE).is_some()
        || !inputs.args().iter().any(|word| may_hold_bitcode(word.as_ref()))
    {
        return step.children.run_words(step.place, words);
    }
    let output = Path::new(words.value("-o").context("no output")?);
    let (mut key, mut checksums) = (step.key_for_tool(words.program())?, Checksums::default());
    step.add_args(&mut key, inputs.args(), &mut checksums)?;
    if words.starting_with(&["--build-id", "-build-id"]).is_some() {
        // The id is a hash of the output, so that no checksum in it can be replaced.
        checksums.add_to(&mut key);
    }
    let key = key.finish();

    let restored = entry::restore(step.store, &key, output, &checksums, b"");
    step.count(restored.is_some());
    if let Some(messages) = restored {
        return Ok(Output { stderr: messages.unwrap_or_default(), ..Output::default() });
    }
    let linked = step.children.run_words(step.place, words)?;
    if linked.succeeded() && linked.stdout.is_empty() {
        let messages = (!linked.stderr.is_empty()).then(|| Messages::new(&linked.stderr, b""));
        entry::save(step.store, &key, output, checksums, messages);
    }
    Ok(linked)
}

fn may_hold_bitcode(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [bitcode::MAGIC, b"!<ar"].contains(&&start)
}
