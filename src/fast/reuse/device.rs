//! Reuses one target's compile.
//!
//! The front end always runs, and its bitcode is the fingerprint's input: host code that instantiates a kernel
//! changes that, and other host code does not. From there a job goes one of four ways:
//!
//! | the store | the back end | today's code comes from | and is stored |
//! |---|---|---|---|
//! | has it | | the store | |
//! | lacks it | is silent | the back end, from that bitcode | yes |
//! | lacks it | has a message | the whole job | no |
//! | lacks it | cannot be [cut] off | the whole job | if its back end was silent |

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::inputs::Inputs;
use super::result::{Made, Product, reuse_or_make};
use super::silence::{self, Silence};
use crate::base::os;
use crate::fast::jobs::children::Output;
use crate::fast::jobs::compile::{Compile, INVALID_BITCODE};
use crate::fast::jobs::cut::{self, BackEnd};
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::jobs::messages::is_back_end_error;
use crate::fast::jobs::session::{StepContext, Verdict};
use crate::fast::pause::events::{Event, first_change};
use crate::fast::pause::observe::Run;
use crate::fast::relocate::bitcode;
use crate::fast::store::records::Kind;

pub fn compile(compile: &Compile, cx: &StepContext) -> Result<Output> {
    let (output, verdict) = reuse_or_compile(compile, cx)?;
    // Each target counts once, at the last step that generates its code.
    if output.succeeded() && !compile.is_linked_next {
        cx.note(Kind::Device, &compile.pass.target, verdict);
    }
    Ok(output)
}

fn reuse_or_compile(compile: &Compile, cx: &StepContext) -> Result<(Output, Verdict)> {
    let inputs = match inputs(compile, cx) {
        Ok(inputs) => inputs,
        Err(obstacle) => return Ok((compile.run(&compile.job, cx)?, Err(obstacle.to_string()))),
    };
    let front = compile.run_front_end(cx)?;
    if is_back_end_error(&front.output.stderr) {
        let whole = compile.run_whole(&compile.job, INVALID_BITCODE, cx)?;
        return Ok((whole.output, Err(INVALID_BITCODE.to_owned())));
    } else if !front.output.succeeded() {
        return Ok((front.output, Err("the job failed".to_owned())));
    }
    let name = vec![compile.source().as_os_str(), compile.pass.target.as_ref()];
    let product = Product { kind: "device code", name, output: compile.output() };
    let accept = |silence: Silence| silence.check(&compile.job, &front).map(|()| front.output.clone());
    reuse_or_make(&product, with_bitcode(inputs, compile), accept, || make(compile, &front, cx), cx)
}

/// All but the bitcode. An error says why the job's code cannot be reused.
pub fn inputs(compile: &Compile, cx: &StepContext) -> Result<Inputs> {
    let job = &compile.job;
    ensure!(job.has("-emit-obj") || job.has("-emit-llvm-bc"), "a device job makes no object");
    if let Some(flag) =
        flags::of(job).filter(|flag| matches!(flag.effect, Effect::Writes | Effect::Opaque)).last()
    {
        bail!("a device job has {}", flag.name().display());
    }
    if let Some(flag) = job.starting_with(&["-Rpass"]) {
        bail!("{} asks the back end for remarks", flag.display());
    }
    let mut inputs = Inputs::of_llvm_tool(job.program(), cx)?;
    // To a user, hipcc and the clang behind it are two compilers.
    inputs
        .fingerprint
        .add_input("the driver", [cx.session.settings.is_hipcc, compile.is_linked_next].map(u8::from));
    for flag in flags::of(job).filter(|flag| flag.effect.reaches_back_end()) {
        inputs.fingerprint.add_flag(flag.words);
        if flag.effect == Effect::Unknown || flag.name() == "-mllvm" {
            inputs.add_named_files(flag.value, cx)?;
        }
    }
    Ok(inputs)
}

/// Adds the front end's output.
fn with_bitcode(mut inputs: Inputs, compile: &Compile) -> Result<Inputs> {
    let job = &compile.job;
    let module = bitcode::digest(&os::map(&compile.bitcode())?);
    let module = module.context("splitcc cannot read this compiler's bitcode")?;
    // Bitcode records the source's whole path, and so may instrumented code.
    let is_users_bitcode = !job.has("-emit-obj") && !compile.is_linked_next;
    if is_users_bitcode || flags::first_with(job, &[Effect::Unknown]).is_some() {
        inputs.fingerprint.add_input("the source's path", &module.source_path);
    }
    inputs.add_module(module)?;
    if job.has("-flto=thin") {
        inputs.add_positions();
    }
    Ok(inputs)
}

/// Finishes a job whose `front` end has succeeded.
fn make(compile: &Compile, front: &Run, cx: &StepContext) -> Result<Made<Silence>> {
    let job = &compile.job;
    if let Err(obstacle) = cut::check(job, compile.is_linked_next, cx) {
        let whole = compile.run_whole(job, &obstacle.to_string(), cx)?;
        let details = silence_of_uncut_job(compile, front, &whole, cx);
        let seconds = (whole.output.seconds - front.output.seconds).max(0.0);
        return Ok(Made { output: whole.output, details, seconds });
    }
    Ok(match cut::run_back_end(job, &compile.bitcode(), front, cx)? {
        BackEnd::Silent { silence, output } => {
            Made { seconds: output.seconds - front.output.seconds, output, details: Ok(silence) }
        }
        BackEnd::Unusable(reason) => {
            let output = compile.run_whole(job, reason, cx)?.output;
            Made { output, details: Err(anyhow!(reason)), seconds: 0.0 }
        }
    })
}

/// The sources were read twice. The code belongs to the fingerprint only if both runs got the same answers.
fn silence_of_uncut_job(compile: &Compile, front: &Run, whole: &Run, cx: &StepContext) -> Result<Silence> {
    let has_same_messages =
        whole.output.stderr == front.output.stderr && whole.output.stdout == front.output.stdout;
    ensure!(has_same_messages, "its back end has a message");
    let circumstances = silence::circumstances(&compile.job, front)?;

    let runs = front.events.as_ref().zip(whole.events.as_ref());
    let (first, second) = runs.context("the job did not say what it read")?;
    let is_input =
        |event: &&Event| event.is_about_a_file() && !event.is_temporary() && event.path() != compile.output();
    match first_change(first.iter().chain(second).filter(is_input), &compile.folder, &cx.session.children) {
        Some((_, change)) => bail!("a file was saved while it was being compiled: {change}"),
        None => Ok(Silence::Under(circumstances)),
    }
}
