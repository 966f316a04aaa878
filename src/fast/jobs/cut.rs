//! A job, cut in two between its front end and its back end.

use std::ffi::OsStr;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memchr::memmem;

use super::children::Output;
use super::flags::{self, Effect, Flag};
use super::messages::{before_count, is_back_end_error};
use super::session::StepContext;
use super::trial;
use crate::base::cache::answers;
use crate::base::os;
use crate::fast::pause::observe::Run;
use crate::fast::relocate::bitcode;
use crate::fast::reuse::silence::{self, Silence};
use crate::fast::store;
use crate::rewrite::argument::job::Job;

pub const NO_VERIFIER: &str = "-disable-llvm-verifier";
const SPLIT_DWARF: &str = "-split-dwarf";

/// A little of all that a back end does. The device's last kernel shows whether it knows the options for arithmetic.
const SAMPLE: &str = include_str!("cut_sample.hip");

/// What became of a back end that ran with every warning on.
pub enum BackEnd {
    /// It has written the job's file, and had nothing to say. The `output` is that of both halves.
    Silent { silence: Silence, output: Output },
    /// The whole job must run, for this reason.
    Unusable(&'static str),
}

/// The job up to unoptimised bitcode. The order of each value's uses goes with it, since that steers the
/// optimiser. It must be verified: clang sometimes makes an invalid module, which its reader would change in silence.
pub fn front_end(job: &Job, bitcode: &Path) -> Job {
    let is_kept = |flag: &Flag| {
        flag.effect != Effect::Action && flag.name() != NO_VERIFIER && flag.name() != "-split-dwarf-output"
    };
    flags::edit(job, is_kept, ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes"])
        .with_value("-o", bitcode)
}

fn is_for_back_end(flag: &Flag) -> bool {
    trial::is_for_samples(flag) || flag.starts_with(&[SPLIT_DWARF])
}

fn back_end(job: &Job, bitcode: &Path) -> Job {
    let mut added = vec!["-Weverything"];
    if !job.has("-emit-obj") && job.starting_with(&["-debug-info-kind="]).is_none() {
        // LLVM strips a module that it reads with no debug info, and that adds a kind of metadata to its bitcode.
        added.extend(["-mllvm", "-disable-auto-upgrade-debug-info"]);
    }
    flags::with_source(flags::edit(job, is_for_back_end, added), bitcode).with_value("-x", "ir")
}

/// Runs the job from its front end's bitcode on. A back end that reads bitcode words its messages differently, so
/// it is ended at the first one that could be shown.
pub fn run_back_end(job: &Job, bitcode: &Path, front: &Run, cx: &StepContext) -> Result<BackEnd> {
    if !keeps_intrinsics(job, bitcode, cx)? {
        return Ok(BackEnd::Unusable("the source names an intrinsic that LLVM has retired"));
    }
    let is_hidden = std::sync::LazyLock::new(|| silence::check_failed_passes_hidden(job, front).is_ok());
    let mut has_message = false;
    let back = cx.run_watching(back_end(job, bitcode).command(), &mut |line| {
        let is_count = before_count(line).len() < line.len();
        has_message |= !(is_count || (memmem::find(line, b"[-Wpass-failed").is_some() && *is_hidden));
        if has_message { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    // Only the driver can report a crash, and running the whole job first would make three runs.
    let has_died = is_back_end_error(&back.stderr)
        || memmem::find(&back.stderr, b"PLEASE submit").is_some()
        || !(has_message || back.succeeded());
    ensure!(!has_died, "{} failed", job.tool());
    if has_message || !back.stdout.is_empty() {
        return Ok(BackEnd::Unusable("its back end has a message"));
    }
    if let Some(output) = job.value("-o").filter(|_| !job.has("-emit-obj") && job.has("-discard-value-names"))
    {
        let Some(bitcode) = bitcode::without_value_names(&fs::read(output)?) else {
            return Ok(BackEnd::Unusable("splitcc cannot read this compiler's bitcode"));
        };
        fs::write(output, bitcode)?;
    }
    let silence =
        if back.stderr.is_empty() { Silence::WithEveryWarningOn } else { Silence::WithFailedPassesHidden };
    let output = Output { seconds: front.output.seconds + back.seconds, ..front.output.clone() };
    Ok(BackEnd::Silent { silence, output })
}

/// A module as LLVM writes it again, after it has read it.
pub fn as_read_back(job: &Job, bitcode: &Path, cx: &StepContext) -> Result<Vec<u8>> {
    let copy = bitcode.with_extension("copy");
    ensure!(
        cx.run(&front_end(&back_end(job, bitcode), &copy))?.succeeded(),
        "LLVM cannot read its own bitcode"
    );
    Ok(fs::read(copy)?)
}

/// Whether the back end would read each intrinsic as it stands. A source can name one that LLVM has retired, and only
/// the reader replaces that. Each name is tried once for each compiler.
fn keeps_intrinsics(job: &Job, bitcode: &Path, cx: &StepContext) -> Result<bool> {
    let bytes = os::map(bitcode)?;
    let tool = cx.session.tool(job.program())?;
    let cache = &cx.session.store()?.folder;
    let key = |name: &[u8]| store::key("intrinsic").word(&tool).bytes(name).clone();
    let mut untried = bitcode::intrinsics(&bytes).context("the bitcode is not sound")?;
    untried.retain(|name| answers::recall::<()>(cache, &key(name)).is_none());
    if untried.is_empty() {
        return Ok(true);
    }
    let copy = as_read_back(job, bitcode, cx).unwrap_or_default();
    let kept = bitcode::intrinsics(&copy).unwrap_or_default();
    for name in untried.intersection(&kept) {
        answers::remember(cache, &key(name), || Some(()));
    }
    Ok(untried.is_subset(&kept))
}

/// Fails unless the two halves give the whole job's bytes. A vendor's clang may do more in one piece, and so
/// may any flag. So each compiler is tried on a sample, once for each set of flags that its back end gets.
///
/// From LLVM 23, the reader adds unused names of metadata to a module. So where the job's bitcode `is_linked_next`,
/// and never reaches the user, it is the code from that bitcode which is compared.
pub fn check(job: &Job, is_linked_next: bool, cx: &StepContext) -> Result<()> {
    let is_obstacle = |flag: &Flag| {
        matches!(flag.effect, Effect::WholeJobOnly | Effect::Writes | Effect::Opaque | Effect::DriverOnly)
            && !flag.starts_with(&[SPLIT_DWARF])
    };
    let obstacles: Vec<Flag> = flags::of(job).filter(is_obstacle).collect();
    let typed = obstacles.iter().find(|flag| cx.session.typed.contains(&flag.words[0]));
    if let Some(flag) = typed.or(obstacles.first()) {
        bail!("with {}, its back end cannot run by itself", flag.name().display());
    }
    let purpose = if is_linked_next { "trial of a cut before a link" } else { "cut trial" };
    let matters = |flag: &Flag| is_for_back_end(flag) && flag.effect != Effect::Label;
    trial::pass(purpose, job, matters, cx, || try_sample(job, is_linked_next, cx)).map_err(|failure| {
        anyhow!("with these flags, this compiler's back end cannot run by itself: {failure}")
    })
}

fn try_sample(job: &Job, is_linked_next: bool, cx: &StepContext) -> Result<()> {
    let folder = cx.new_folder()?;
    let [source, bitcode, output, split_dwarf, code] =
        ["sample.hip", "sample.bc", "sample.o", "sample.dwo", "code.o"].map(|name| folder.join(name));
    fs::write(&source, SAMPLE)?;
    let job = flags::with_source(flags::edit(job, is_for_back_end, ["-w"]), source);
    let job = job.with_value("-o", &output).with_value("-split-dwarf-output", &split_dwarf);
    let result = || -> Result<_> {
        if is_linked_next {
            let is_kept = |flag: &Flag| flag.effect != Effect::Action && !flag.starts_with(&["-flto"]);
            let to_code = flags::edit(&back_end(&job, &output), is_kept, [OsStr::new("-emit-obj")]);
            ensure!(cx.run(&to_code.with_value("-o", &code))?.succeeded(), "the sample does not compile");
        }
        Ok((fs::read(if is_linked_next { &code } else { &output })?, fs::read(&split_dwarf).ok()))
    };
    ensure!(cx.run(&job)?.succeeded(), "the sample does not compile");
    let whole = result()?;
    let is_built = cx.run(&front_end(&job, &bitcode))?.succeeded()
        && matches!(run_back_end(&job, &bitcode, &Run::default(), cx)?, BackEnd::Silent { .. });
    ensure!(is_built && whole == result()?, "a sample came out differently");
    Ok(())
}
