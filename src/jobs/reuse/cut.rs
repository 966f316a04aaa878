//! A device job, cut in two between its front end and its back end.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::argument::job::Job;
use crate::cache::{Key, answers};
use crate::jobs::flags::{self, Effect};
use crate::jobs::session::Turn;

/// A little of all that a back end does: inlining, unrolling, contraction, shared memory and a table.
const SAMPLE: &str = "\
__attribute__((constant)) float table[4] = {1, 2, 3, 4};
__attribute__((device)) static float blend(float a, float b) { return a * b + 1 / (b + 2); }
__attribute__((device, noinline)) double far(double a, int n) { return n > 1 ? far(a * a + n, n - 1) : a; }
extern \"C\" __attribute__((global)) void sample(float* values, int count) {
  __attribute__((shared)) float near[8];
  for (int i = 0; i < 8; i++) near[i] = blend(values[i], table[i % 4]);
  for (int i = 0; i < count; i++) values[i] = near[i % 8] + far(values[i], count);
}
";

/// Whether the two halves give the whole job's bytes and messages, going by its flags. Bitcode that is
/// read and written again means the same, but has other bytes.
pub fn is_allowed(job: &Job) -> bool {
    job.has("-emit-obj") && flags::first_with(job, &[Effect::WholeJobOnly, Effect::Unknown]).is_none()
}

/// The job up to unoptimised bitcode. The order of each value's uses goes with it, since that steers the
/// optimiser.
pub fn front_end(job: &Job, bitcode: &Path) -> Job {
    let action = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes"];
    flags::edit(job, |flag| flag.effect != Effect::Action, action).with_value("-o", bitcode)
}

/// The job from that bitcode on, with every warning on.
pub fn back_end(job: &Job, bitcode: &Path) -> Job {
    let keep = |flag: &flags::Flag| matches!(flag.effect, Effect::Action | Effect::Label | Effect::Code);
    flags::with_source(flags::edit(job, keep, ["-Weverything"]), bitcode).with_value("-x", "ir")
}

/// Whether this compiler's halves give its whole job's bytes. A vendor's clang may do more in one piece,
/// so each compiler is tried on a sample the first time that it is seen. `tool` is its digest.
pub fn is_proven(job: &Job, tool: &str, turn: &Turn) -> bool {
    let try_sample = || -> Result<bool> {
        let folder = turn.new_folder()?;
        let [source, bitcode, whole, halves] =
            ["sample.hip", "sample.bc", "whole.o", "halves.o"].map(|name| folder.join(name));
        fs::write(&source, SAMPLE)?;
        let keep = |flag: &flags::Flag| matches!(flag.effect, Effect::Action | Effect::Label | Effect::Code);
        let job = flags::with_source(flags::edit(job, keep, ["-w"]), source);
        let jobs = [
            job.clone().with_value("-o", &whole),
            front_end(&job, &bitcode),
            back_end(&job, &bitcode).with_value("-o", &halves),
        ];
        for job in &jobs {
            ensure!(turn.run(job)?.succeeded());
        }
        Ok(fs::read(whole)? == fs::read(halves)?)
    };
    let mut key = Key::new("splitcc cut 1");
    let remember = |cache| answers::remember(cache, key.word(tool), || try_sample().ok());
    turn.session.store().ok().map(|store| store.folder.as_path()).and_then(remember).unwrap_or(false)
}
