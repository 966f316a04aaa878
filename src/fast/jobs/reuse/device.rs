//! Reuses one target's compile.
//!
//! The front end runs, and its bitcode is the fingerprint's input: host code that instantiates a kernel
//! changes that, and other host code does not. On a miss the back end starts from that bitcode. A job that
//! cannot be [cut] runs whole, so its fingerprint costs a second front end, and is taken only where that is cheap.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::messages::{MessageInputs, Messages};
use super::positions::StoredCode;
use super::{Inputs, Reusable, cut};
use crate::base::cache::Key;
use crate::fast::jobs::children::Output;
use crate::fast::jobs::compile::{Compile, is_back_end_error};
use crate::fast::jobs::flags::{self, Effect};
use crate::fast::jobs::observe::protocol::event;
use crate::fast::jobs::observe::{Event, Run, first_change};
use crate::fast::jobs::session::StepContext;
use crate::fast::relocate::bitcode::{self, Positions};
use crate::fast::store::Shelf;
use crate::fast::store::records::Kind;

const NOT_WORTH_IT: &str =
    "with these flags a check costs a second front end, which is more than a hit would save";
const HAS_PRAGMA: &str =
    "a pragma hides a warning of the back end's; a flag such as -Wno-pass-failed would allow reuse";

/// `is_counted` says that the target's hit or miss is this step's.
pub fn compile(compile: &Compile, is_counted: bool, cx: &StepContext) -> Result<Output> {
    let device =
        Device { compile, cx, is_cut: false, front: None, whole: None, positions: Positions::default() };
    let (output, verdict) = super::reuse_or_make(device, inputs(compile, cx), cx)?;
    if is_counted && output.succeeded() {
        cx.note(Kind::Device, &compile.pass.target, verdict);
    }
    Ok(output)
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
    let mut inputs = Inputs::of_llvm_tool(job.program(), cx)?;
    // To a user, hipcc and the clang behind it are two compilers.
    inputs.fingerprint.add_input("the driver", [u8::from(cx.session.settings.is_hipcc)]);
    for flag in flags::of(job).filter(|flag| flag.effect.reaches_back_end()) {
        inputs.fingerprint.add_flag(flag.words);
        if flag.effect == Effect::Unknown || flag.name() == "-mllvm" {
            inputs.add_named_files(flag.value, cx)?;
        }
    }
    Ok(inputs)
}

struct Device<'a> {
    compile: &'a Compile,
    cx: &'a StepContext<'a>,
    is_cut: bool,
    front: Option<Run>,
    whole: Option<Run>,
    positions: Positions,
}

/// What the store notes when a job has had to run whole.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Lesson {
    FrontEndIsCheap,
    FrontEndIsDear,
    /// Its back end has a warning, and a pragma in the user's files may hide that. Any edit could change what the
    /// pragma covers, so no check can succeed.
    PragmaHidesWarning,
}

/// A second front end then adds at most a quarter to a compile's time, or too little to notice.
fn is_cheap(front_end: f64, whole: &Run) -> bool {
    front_end < 0.4 * (whole.output.seconds + whole.skipped_seconds) || front_end < 0.25
}

impl Device<'_> {
    fn bitcode(&self) -> PathBuf {
        self.compile.folder.join("front.bc")
    }

    fn front(&self) -> Result<&Run> {
        self.front.as_ref().filter(|front| front.output.succeeded()).context("its front end cannot run alone")
    }

    fn message_inputs(&self) -> Result<MessageInputs<'_>> {
        let front = self.front()?;
        let events = front.events.as_deref().context("splitcc cannot see which files this compiler reads")?;
        Ok(MessageInputs { job: Some(&self.compile.job), front_end: &front.output.stderr, events })
    }

    /// The folder is left out, so that a second checkout knows what the first has learnt.
    fn lesson_key(&self) -> String {
        Key::new("splitcc lesson 1")
            .words(self.compile.source().file_name())
            .word(&self.compile.pass.target)
            .finish()
    }

    fn learn(&self, lesson: Lesson) {
        let _ = self.cx.session.keep(Shelf::Notes, &self.lesson_key(), &lesson, b"");
    }

    /// Runs the whole job first where a check may not pay. An error says why it does not.
    fn weigh_check(&mut self) -> Result<()> {
        let lesson =
            self.cx.session.store()?.get::<Lesson>(Shelf::Notes, &self.lesson_key()).map(|note| note.0);
        let job = &self.compile.job;
        if lesson == Some(Lesson::PragmaHidesWarning) {
            let inputs = MessageInputs {
                job: Some(job),
                front_end: &[],
                events: self.run_whole()?.events.as_deref().unwrap_or_default(),
            };
            ensure!(!inputs.has_users_pragma() || !inputs.hiding_flags().is_empty(), HAS_PRAGMA);
            self.learn(Lesson::FrontEndIsCheap);
        } else if !self.is_cut && lesson != Some(Lesson::FrontEndIsCheap) {
            // A front end takes at least until it has opened its last header.
            let whole = self.run_whole()?;
            let own = whole.events.iter().flatten().rev().take_while(|event| event.kind != event::STARTED);
            let headers =
                own.filter(|event| event.kind == event::READ).map(Event::seconds).fold(0.0, f64::max);
            ensure!(lesson.is_none() && is_cheap(whole.skipped_seconds + headers, whole), NOT_WORTH_IT);
        }
        ensure!(self.whole.as_ref().is_none_or(|whole| whole.output.succeeded()), "the job failed");
        Ok(())
    }

    fn run_whole(&mut self) -> Result<&Run> {
        let whole = self.whole.take().map_or_else(|| self.compile.run(self.cx, &self.compile.job), Ok)?;
        Ok(self.whole.insert(whole))
    }
}

impl Reusable for Device<'_> {
    type Details = StoredCode;
    const PURPOSE: &'static str = "splitcc device code 3";

    fn name(&self) -> Vec<&OsStr> {
        vec!["device".as_ref(), self.compile.source().as_os_str(), self.compile.pass.target.as_ref()]
    }

    fn output(&self) -> &Path {
        self.compile.output().unwrap_or(Path::new(""))
    }

    fn complete(&mut self, Inputs { fingerprint, .. }: &mut Inputs) -> Result<()> {
        let job = &self.compile.job;
        self.is_cut = cut::is_exact(job, self.cx);
        self.weigh_check()?;
        let front = self.compile.run(self.cx, &cut::front_end(job, &self.bitcode()))?;
        ensure!(!is_back_end_error(&front.output.stderr), "clang makes invalid bitcode for this source");
        self.front = Some(front);
        let bitcode = self.front().and(Ok(crate::base::os::map(&self.bitcode())))??;
        let digest = bitcode::digest(&bitcode).context("splitcc cannot read this compiler's bitcode")?;
        ensure!(!digest.includes_files, "its asm includes a file");
        fingerprint.add_input("the device code", digest.hash.as_bytes());
        // Bitcode records the source's whole path, and so may instrumented code.
        if !job.has("-emit-obj") || flags::first_with(job, &[Effect::Unknown]).is_some() {
            fingerprint.add_input("the source's path", &digest.source_path);
        }
        if job.has("-flto=thin") {
            // ThinLTO bitcode holds a hash of itself, so nothing in it can be replaced.
            fingerprint.add_input("a source file", serde_json::to_vec(&digest.positions)?);
        }
        self.positions = digest.positions;
        Ok(())
    }

    fn restore(&self, stored: StoredCode, code: Vec<u8>) -> Result<(Vec<u8>, Output)> {
        ensure!(self.whole.is_none(), NOT_WORTH_IT);
        let (code, messages) =
            stored.carry_over(code, &self.positions, self.message_inputs(), &self.compile.pass.target)?;
        let front = self.front()?.output.clone();
        Ok((code, Output { stderr: messages.unwrap_or(front.stderr), ..front }))
    }

    fn make(&mut self) -> Result<Output> {
        match &self.front {
            Some(front) if self.whole.is_none() && !front.output.succeeded() => {
                return Ok(front.output.clone());
            }
            Some(front)
                if self.is_cut
                    && self.whole.is_none()
                    && cut::keeps_intrinsics(&self.compile.job, &self.bitcode(), self.cx)? =>
            {
                let hiding = self.message_inputs().map(|inputs| inputs.hiding_flags()).unwrap_or_default();
                // A back end that reads bitcode words its messages differently, so only the whole job has the real ones.
                if let Some(seconds) =
                    cut::run_back_end(&self.compile.job, &self.bitcode(), &hiding, self.cx)?
                {
                    return Ok(Output { seconds: front.output.seconds + seconds, ..front.output.clone() });
                }
            }
            _ => {}
        }
        Ok(self.run_whole()?.output.clone())
    }

    fn describe(&mut self, made: &Output) -> Result<(StoredCode, f64)> {
        let (positions, front) = (std::mem::take(&mut self.positions), self.front()?);
        let Some(whole) = &self.whole else {
            let hiding = self.message_inputs().map(|inputs| inputs.hiding_flags()).unwrap_or_default();
            let messages = (!hiding.is_empty()).then(|| Messages::hidden_by(&hiding));
            return Ok((StoredCode { positions, messages }, made.seconds - front.output.seconds));
        };
        ensure!(whole.output.stdout == front.output.stdout, "the back end prints to standard output");
        let front_seconds = front.output.seconds + front.skipped_seconds;
        let inputs = self.message_inputs()?;
        match (self.is_cut, is_cheap(front_seconds, whole)) {
            (true, _) if inputs.has_users_pragma() && inputs.hiding_flags().is_empty() => {
                self.learn(Lesson::PragmaHidesWarning)
            }
            (true, _) => {}
            (false, true) => self.learn(Lesson::FrontEndIsCheap),
            (false, false) => self.learn(Lesson::FrontEndIsDear),
        }

        // The sources were read twice. The code belongs to the fingerprint only if both runs got the same answers.
        let events =
            inputs.events.iter().chain(whole.events.as_ref().context("the job did not say what it read")?);
        let questions = events.filter(|event| {
            event.is_about_a_file() && !event.is_temporary() && event.path() != self.output()
        });
        if let Some((_, change)) = first_change(questions, &self.compile.folder, &self.cx.session.children) {
            bail!("a file was saved while it was being compiled: {change}");
        }
        let seconds = (whole.output.seconds + whole.skipped_seconds - front_seconds).max(0.0);
        Ok((StoredCode { positions, messages: Some(Messages::new(&made.stderr, &inputs)) }, seconds))
    }
}
