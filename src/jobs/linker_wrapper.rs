//! The new offload driver's `clang-linker-wrapper`, which does every target's device link in one job.
//!
//! It can run those side by side by itself. From LLVM 20 it leaves each to `ld.lld`, so to reuse their
//! code splitcc has it run a link named `ld.lld` that leads back here.

use std::ffi::OsString;
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::children::{Children, Output};
use super::graph::{Job, Part};
use super::listing::Words;
use super::{Session, reuse};
use crate::cache::store::Store;
use crate::os;

pub const LINKER: &str = "ld.lld";
/// Holds an [`Order`], as JSON.
pub const VARIABLE: &str = "SPLITCC_DEVICE_LINK";
const FOR_DEVICE_COMPILER: &str = "--device-compiler=";

#[derive(Serialize, Deserialize)]
struct Order {
    linker: PathBuf,
    scratch: PathBuf,
    store: PathBuf,
    limit: u64,
}

/// The linker that the wrapper would use, and the start of the flag that names another.
fn real_linker(job: &Job) -> Option<(PathBuf, String)> {
    let for_devices = job
        .words
        .args()
        .iter()
        .filter_map(|word| word.to_str()?.strip_prefix(FOR_DEVICE_COMPILER)?.split_once('='));
    let (triples, flags): (Vec<&str>, Vec<&str>) = for_devices.unzip();
    let picks_linker =
        |flag: &&str| ["-fuse-ld", "--ld-path", "-B"].iter().any(|start| flag.starts_with(start));
    let triple = triples
        .first()
        .filter(|first| first.starts_with("amd") && triples.iter().all(|other| other == *first))?;
    let linker = Path::new(job.words.program()).canonicalize().ok()?.with_file_name(LINKER);
    (linker.exists() && !flags.iter().any(picks_linker))
        .then(|| (linker, format!("{FOR_DEVICE_COMPILER}{triple}=--ld-path=")))
}

pub fn can_reuse(job: &Job) -> bool {
    job.part == Part::LinkerWrapper && real_linker(job).is_some()
}

/// `width` is how many links it may run at once.
pub(super) fn run(job: &Job, place: usize, width: usize, session: &Session) -> Result<Output> {
    let mut command = Command::new(job.words.program());
    // Links that run at once would print their remarks in any order.
    let has_remarks = job
        .words
        .args()
        .iter()
        .any(|word| ["-Rpass", "-pass-remarks"].iter().any(|flag| word.to_string_lossy().contains(flag)));
    if width > 1 && !has_remarks && job.words.starting_with(&["--wrapper-jobs"]).is_none() {
        command.arg(format!("--wrapper-jobs={width}"));
    }
    if let Some((store, (linker, flag))) = session.store.as_ref().zip(real_linker(job)) {
        let link = session.scratch.join(LINKER);
        os::symlink(std::env::current_exe()?, &link)?;
        let order = Order {
            linker,
            scratch: session.scratch.to_owned(),
            store: store.folder.clone(),
            limit: store.limit,
        };
        command.env(VARIABLE, serde_json::to_string(&order)?).arg(format!("{flag}{}", link.display()));
    }
    command.args(job.words.args());
    session.children.run(place, command)
}

/// What splitcc does when the wrapper starts it as the linker. Returns the exit status.
pub fn link(order: &str, args: &[OsString]) -> Result<u8> {
    let Order { linker, scratch, store, limit } = serde_json::from_str(order)?;
    let (store, children) = (&Store { folder: store, limit }, &Children::default());
    let words = Words([&[linker.into()], args].concat());
    let output =
        reuse::link(&words, &reuse::Step { place: 0, store, children, scratch: &scratch, is_counted: true })?;
    stdout().write_all(&output.stdout)?;
    stderr().write_all(&output.stderr)?;
    Ok(u8::from(!output.succeeded()))
}
