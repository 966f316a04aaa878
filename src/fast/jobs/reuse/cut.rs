//! A device job, cut in two between its front end and its back end.

use std::ffi::OsStr;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use crate::base::cache::{Key, answers};
use crate::base::os;
use crate::fast::jobs::compile::{NO_VERIFIER, is_back_end_error};
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::jobs::session::StepContext;
use crate::fast::jobs::trial;
use crate::fast::relocate::bitcode;
use crate::rewrite::argument::job::Job;

const DISCARDS_NAMES: &str = "-discard-value-names";

/// A little of all that a back end does: inlining, unrolling, contraction, shared memory and a table.
/// Its last kernel shows whether the back end knows the options for arithmetic.
const SAMPLE: &str = "\
__attribute__((constant)) float table[4] = {1, 2, 3, 4};
__attribute__((device)) static float blend(float a, float b) { return a * b + 1 / (b + 2); }
__attribute__((device, noinline)) double far(double a, int n) { return n > 1 ? far(a * a + n, n - 1) : a; }
extern \"C\" __attribute__((global)) void sample(float* values, int count) {
  __attribute__((shared)) float near[8];
  for (int i = 0; i < 8; i++) near[i] = blend(values[i], table[i % 4]);
  for (int i = 0; i < count; i++) values[i] = near[i % 8] + far(values[i], count);
}
extern \"C\" __attribute__((global)) void strict(float* a, double* b) {
#pragma clang fp contract(off) reassociate(off)
  a[0] = a[1] * a[2] + a[3], b[0] = b[1] * b[2] + b[3];
}
";

/// The job up to unoptimised bitcode. The order of each value's uses goes with it, since that steers the
/// optimiser. It must be verified: clang sometimes makes an invalid module, which its reader would change in silence.
pub fn front_end(job: &Job, bitcode: &Path) -> Job {
    let action = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes"];
    flags::edit(job, |flag| flag.effect != Effect::Action && flag.name() != NO_VERIFIER, action)
        .with_value("-o", bitcode)
}

/// The job from that bitcode on, with every warning on but those that the `hiding` flags turn off.
fn back_end(job: &Job, bitcode: &Path, hiding: &[&OsStr]) -> Job {
    let mut added = [&["-Weverything".as_ref()], hiding].concat();
    if !job.has("-emit-obj") && job.starting_with(&["-debug-info-kind="]).is_none() {
        // LLVM strips a module that it reads with no debug info, and that adds a kind of metadata to its bitcode.
        added.extend(["-mllvm", "-disable-auto-upgrade-debug-info"].map(OsStr::new));
    }
    flags::with_source(flags::edit(job, trial::is_for_samples, added), bitcode).with_value("-x", "ir")
}

/// The seconds that the back end took, or `None` if it printed anything. It is ended at its first message.
pub fn run_back_end(job: &Job, bitcode: &Path, hiding: &[&OsStr], cx: &StepContext) -> Result<Option<f64>> {
    let back = cx.run_watching(back_end(job, bitcode, hiding).command(), &mut |_| ControlFlow::Break(()))?;
    // Only the driver can report a crash, and running the whole job first would make three runs.
    let has_died = is_back_end_error(&back.stderr)
        || memmem::find(&back.stderr, b"PLEASE submit").is_some()
        || (back.is_silent() && !back.succeeded());
    ensure!(!has_died, "{} failed", job.tool());
    if !back.succeeded() || !back.is_silent() {
        return Ok(None);
    }
    if let Some(output) = job.value("-o").filter(|_| !job.has("-emit-obj") && job.has(DISCARDS_NAMES)) {
        let Some(bitcode) = bitcode::without_value_names(&fs::read(output)?) else { return Ok(None) };
        fs::write(output, bitcode)?;
    }
    Ok(Some(back.seconds))
}

/// Whether the back end would read each intrinsic as it stands. A source can name one that LLVM has retired, and only
/// the reader replaces that. Each name is tried once for each compiler.
pub fn keeps_intrinsics(job: &Job, bitcode: &Path, cx: &StepContext) -> Result<bool> {
    let (bytes, tool, cache) =
        (os::map(bitcode)?, cx.session.tool(job.program())?, &cx.session.store()?.folder);
    let key = |name: &[u8]| Key::new("splitcc intrinsic 1").word(&tool).bytes(name).clone();
    let mut untried = bitcode::intrinsics(&bytes).context("the bitcode is not sound")?;
    untried.retain(|name| answers::remember(cache, &key(name), || None::<()>).is_none());
    if untried.is_empty() {
        return Ok(true);
    }
    let copy = bitcode.with_extension("copy");
    if !cx.run(&front_end(&back_end(job, bitcode, &[]), &copy))?.succeeded() {
        return Ok(false);
    }
    let copy = os::map(&copy)?;
    let kept = bitcode::intrinsics(&copy).unwrap_or_default();
    for name in untried.intersection(&kept) {
        answers::remember(cache, &key(name), || Some(()));
    }
    Ok(untried.is_subset(&kept))
}

/// Whether the two halves give the whole job's bytes. A vendor's clang may do more in one piece, and so
/// may any flag. So each compiler is tried on a sample, once for each set of flags that its back end gets.
pub fn is_exact(job: &Job, cx: &StepContext) -> bool {
    let try_sample = || -> Result<()> {
        let folder = cx.new_folder()?;
        let [source, bitcode, whole, halves] =
            ["sample.hip", "sample.bc", "whole.o", "halves.o"].map(|name| folder.join(name));
        fs::write(&source, SAMPLE)?;
        let job = flags::with_source(flags::edit(job, trial::is_for_samples, ["-w"]), source);
        let is_built = cx.run(&job.clone().with_value("-o", &whole))?.succeeded()
            && cx.run(&front_end(&job, &bitcode))?.succeeded()
            && run_back_end(&job.with_value("-o", &halves), &bitcode, &[], cx)?.is_some();
        ensure!(is_built && fs::read(whole)? == fs::read(halves)?);
        Ok(())
    };
    flags::first_with(job, &[Effect::WholeJobOnly]).is_none()
        && trial::pass(
            Key::new("splitcc cut trial 1"),
            job,
            |flag| flag.effect.reaches_back_end(),
            cx,
            try_sample,
        )
        .is_ok()
}
