//! One target's compile, cut between the front end and the back end.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::Step;
use super::entry::{self, Messages};
use crate::jobs::checksums::Checksums;
use crate::jobs::children::Output;
use crate::jobs::graph::{Job, Part};
use crate::jobs::linker_wrapper;
use crate::jobs::listing::Words;
use crate::os::{self, os_string};

const ACTIONS: [&str; 2] = ["-emit-obj", "-emit-llvm-bc"];

/// The front end has done all that these ask for. Each takes a value.
const FRONT_END_PAIRS: [&str; 7] = [
    "-mlink-builtin-bitcode",
    "-mlink-bitcode-file",
    "-include",
    "-include-pch",
    "-imacros",
    "-dependency-file",
    "-MT",
];
const FRONT_END_FLAGS: [&str; 6] =
    ["-sys-header-deps", "-MP", "-MG", "-MV", "-module-file-deps", "-fdepfile-entry="];

/// These change how messages look, and nothing else.
const STYLE: [&str; 3] = ["-fcolor-diagnostics", "-fmessage-length=", "-fansi-escape-codes"];

/// With these a job has other outputs than its code, or does what splitcc cannot see.
const UNREPEATABLE: [&str; 11] = [
    "-split-dwarf-output",
    "-opt-record-file",
    "-ftime-trace",
    "-ftime-report",
    "-H",
    "-load",
    "-plugin",
    "-add-plugin",
    "-fpass-plugin",
    "-mlink-builtin-bitcode-postopt",
    "-fthin-link-bitcode",
];

/// With these, the second half alone would not give the whole job's bytes or messages. The back end reads
/// some language options, and clang sets none for bitcode input. So on a miss the whole job runs.
const UNCUTTABLE: [&str; 18] = [
    "-ffp-contract=fast",
    "-ffast-math",
    "-ffinite-math-only",
    "-menable-",
    "-funsafe-math",
    "-fapprox-func",
    "-mreassociate",
    "-freciprocal-math",
    "-fno-signed-zeros",
    "-fno-builtin",
    "-ffreestanding",
    "-fsanitize",
    "-fprofile",
    "-fcoverage-mapping",
    "-fembed-bitcode",
    "-mthread-model",
    "--hipstdpar",
    "-R",
];

/// Why a job's device code cannot be reused.
pub fn obstacle(job: &Job) -> Option<String> {
    match job.part {
        Part::DeviceCompile if !ACTIONS.iter().any(|action| job.words.has(action)) => {
            Some("a device job makes no object".to_owned())
        }
        Part::DeviceCompile => {
            job.words.starting_with(&UNREPEATABLE).map(|flag| format!("a device job has {}", flag.display()))
        }
        Part::LinkerWrapper if !linker_wrapper::can_reuse(job) => {
            Some("this clang-linker-wrapper generates the code inside itself".to_owned())
        }
        _ => None,
    }
}

fn starts_with_any(word: &OsString, starts: &[&str]) -> bool {
    starts.iter().any(|start| word.as_encoded_bytes().starts_with(start.as_bytes()))
}

pub fn compile(words: &Words, step: &Step) -> Result<Output> {
    let output = Path::new(words.value("-o").context("no output")?);
    let [bitcode, headers] =
        ["bc", "headers"].map(|ending| step.scratch.join(format!("{}.{ending}", step.place)));
    let started = os::draft_in(step.scratch, b"")?;
    let front = step.children.run_words(step.place, &front_end(words, &bitcode, &headers))?;
    if !front.succeeded() {
        return Ok(front);
    }

    let back = back_end(words, &bitcode);
    let (style, mut args): (Vec<_>, Vec<_>) = back
        .without_pairs(&["-o", "-main-file-name"])
        .0
        .into_iter()
        .skip(1)
        .partition(|word| starts_with_any(word, &STYLE));
    args.extend(
        words.value("-main-file-name").map(|name| os_string([b"named ", name.as_encoded_bytes()].concat())),
    );
    let (mut key, mut checksums) = (step.key_for_tool(words.program())?, Checksums::default());
    step.add_args(&mut key, &args, &mut checksums)?;
    if words.has("-flto=thin") {
        // ThinLTO bitcode holds a hash of itself, so no checksum in it can be replaced.
        checksums.add_to(&mut key);
    }
    let key = key.finish();
    let context = [&front.stderr, style.join(" ".as_ref()).as_encoded_bytes()].concat();

    let restored = entry::restore(step.store, &key, output, &checksums, &context);
    step.count(restored.is_some());
    if let Some(messages) = restored {
        return Ok(Output { stderr: messages.unwrap_or(front.stderr), ..front });
    }

    if can_cut(words) {
        let back = step.children.run_words(step.place, &back)?;
        if back.succeeded() && back.is_silent() {
            entry::save(step.store, &key, output, checksums, None);
            return Ok(front);
        }
    }
    // A back end that reads bitcode words its messages differently, so only the whole job has the real ones.
    let whole = step.children.run_words(step.place, words)?;
    if whole.succeeded() && whole.stdout == front.stdout && sources_are_older(words, &headers, started.path())
    {
        let messages = (whole.stderr != front.stderr).then(|| Messages::new(&whole.stderr, &context));
        entry::save(step.store, &key, output, checksums, messages);
    }
    Ok(whole)
}

fn can_cut(words: &Words) -> bool {
    // HIP's default, fast-honor-pragmas, is all in the bitcode.
    let is_uncuttable =
        |word: &OsString| starts_with_any(word, &UNCUTTABLE) && word != "-ffp-contract=fast-honor-pragmas";
    // Bitcode that is read and written again means the same, but has other bytes.
    words.has("-emit-obj") && !words.args().iter().any(is_uncuttable)
}

/// The job up to unoptimised bitcode. The order of each value's uses goes with it, since that steers the
/// optimiser.
fn front_end(words: &Words, bitcode: &Path, headers: &Path) -> Words {
    let mut front = words.clone().with_value("-o", bitcode);
    front.0.retain(|word| !ACTIONS.iter().any(|action| word == action));
    let flags = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-header-include-file"]
        .map(OsString::from);
    front.0.splice(2..2, flags.into_iter().chain([headers.into()]));
    front
}

/// The job from that bitcode on.
fn back_end(words: &Words, bitcode: &Path) -> Words {
    let mut back = words.without_pairs(&FRONT_END_PAIRS).with_value("-x", "ir");
    back.0.retain(|word| !starts_with_any(word, &FRONT_END_FLAGS));
    back.0.pop();
    back.0.push(bitcode.into());
    back
}

/// The whole job reads the sources a second time. If one was saved in between, its code does not belong
/// to the key.
fn sources_are_older(words: &Words, headers: &Path, start: &Path) -> bool {
    let list = fs::read(headers).unwrap_or_default();
    let headers = list
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
        .map(|line| os_string(line.to_vec()));
    let start = os::change_time(start);
    headers
        .chain(words.0.last().cloned())
        .all(|path| os::change_time(path.as_ref()).is_some_and(|time| Some(time) < start))
}
