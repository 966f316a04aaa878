//! The new offload driver's `clang-linker-wrapper`, which does every target's device link in one job.
//!
//! It can run those side by side by itself. From LLVM 20 it leaves each to `ld.lld`, so to reuse their
//! code splitcc has it run a link named `ld.lld` that leads back here.

use std::ffi::OsString;
use std::fs;
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::children::Output;
use super::session::{Session, StepContext};
use super::slots::Slots;
use crate::base::os;
use crate::base::settings::Jobs;
use crate::base::variables::Variables;
use crate::fast::method::JobSettings;
use crate::fast::reuse;
use crate::fast::store::Store;
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::Job;

pub const LINKER: &str = "ld.lld";
/// Holds an [`Order`], as JSON.
pub const VARIABLE: &str = "SPLITCC_DEVICE_LINK";
const FOR_DEVICE_COMPILER: &str = "--device-compiler=";

#[derive(Serialize, Deserialize)]
struct Order {
    linker: PathBuf,
    settings: JobSettings,
    store: Store,
    scratch: PathBuf,
    /// Each link leaves its report in this folder.
    reports: PathBuf,
}

/// The linker that the wrapper would use, and the start of the flag that names another.
pub fn real_linker(job: &Job) -> Result<(PathBuf, String)> {
    const INSIDE: &str = "this clang-linker-wrapper generates the code inside itself";
    // Each is `TRIPLE=FLAG`, or a flag for every triple.
    let for_devices = job.args().iter().filter_map(|word| word.to_str()?.strip_prefix(FOR_DEVICE_COMPILER));
    let (mut triples, flags): (Vec<&str>, Vec<&str>) = for_devices
        .map(|value| value.split_once('=').filter(|_| !value.starts_with('-')).unwrap_or(("", value)))
        .unzip();
    triples.retain(|triple| !triple.is_empty());
    triples.dedup();
    let [triple] = triples[..] else { bail!(INSIDE) };
    ensure!(triple.starts_with("amd"), INSIDE);
    let picks_linker =
        |flag: &&str| ["-fuse-ld", "--ld-path", "-B"].iter().any(|start| flag.starts_with(start));
    ensure!(!flags.iter().any(picks_linker), "the command picks its own device linker");
    let linker = Path::new(job.program()).canonicalize()?.with_file_name(LINKER);
    ensure!(linker.exists(), "clang-linker-wrapper has no ld.lld beside it");
    Ok((linker, format!("{FOR_DEVICE_COMPILER}{triple}=--ld-path=")))
}

pub(super) fn run(job: &Job, cx: &StepContext) -> Result<Output> {
    let session = cx.session;
    let mut command = Command::new(job.program());
    // Links that run at once would print their remarks in any order.
    let has_remarks = job
        .args()
        .iter()
        .any(|word| ["-Rpass", "-pass-remarks"].iter().any(|flag| word.to_string_lossy().contains(flag)));
    let width =
        if has_remarks || job.joined("--wrapper-jobs").is_some() { 1 } else { session.settings.targets };
    let more_slots: Vec<_> = (1..width).map_while(|_| session.slots.try_take()).collect();
    if !more_slots.is_empty() {
        command.arg(format!("--wrapper-jobs={}", more_slots.len() + 1));
    }

    let reports = cx.new_folder()?;
    let can_reuse = || session.store().and_then(|store| Ok((store.clone(), real_linker(job)?)));
    match session.settings.speed.incremental.then(can_reuse) {
        Some(Ok((store, (linker, flag)))) => {
            let link = cx.new_folder()?.join(LINKER);
            os::symlink(std::env::current_exe()?, &link)?;
            let settings = session.settings.clone();
            let order =
                Order { linker, settings, store, scratch: session.scratch.clone(), reports: reports.clone() };
            command.env(VARIABLE, serde_json::to_string(&order)?).arg(format!("{flag}{}", link.display()));
        }
        Some(Err(obstacle)) if session.settings.sources.is_empty() => {
            cx.note(Kind::Device, "all targets", Err(obstacle.to_string()));
        }
        _ => {}
    }
    command.args(job.args());
    let output = cx.run_command(command)?;
    // lld places a message about an asm statement by its offset in the sources, which padding has moved.
    let may_be_moved = session.settings.speed.precompile && !session.settings.sources.is_empty();
    ensure!(
        !may_be_moved || memchr::memmem::find(&output.stderr, b" at line ").is_none(),
        "the linker has a message about an asm statement"
    );
    let mut paths: Vec<PathBuf> = fs::read_dir(reports)?.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    for path in paths {
        cx.note_all(serde_json::from_slice(&fs::read(path)?)?);
    }
    Ok(output)
}

/// What splitcc does when the wrapper starts it as the linker. Returns the exit status.
pub fn link(order: &str, args: &[OsString]) -> Result<u8> {
    os::survive_the_file_size_limit();
    let Order { linker, settings, store, scratch, reports } = serde_json::from_str(order)?;
    let session =
        Session::new(settings, Ok(store), &scratch, Slots::new(Jobs::Count(1), &Variables::default()));
    let output = reuse::link::link(&Job([&[linker.into()], args].concat()), &session.context(0))?;
    let report = serde_json::to_vec(&session.take_report())?;
    fs::write(reports.join(format!("{:010}", std::process::id())), report)?;
    stdout().write_all(&output.stdout)?;
    stderr().write_all(&output.stderr)?;
    Ok(u8::from(!output.succeeded()))
}
