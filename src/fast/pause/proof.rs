//! Tries pausing on a sample, against the plain job, before a compiler is trusted with it.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::attempt::{Attempt, Finished, LEFT};
use super::events::first_change;
use super::padding;
use super::protocol::EventKind;
use crate::fast::jobs::scratch::SAMPLE_PREFIX;
use crate::fast::jobs::session::StepContext;
use crate::fast::jobs::{cut, flags, trial};
use crate::rewrite::argument::job::Job;

const HEADER: &str = "#ifdef __HIP__\n#define BOTH __attribute__((host, device, used))\n#else\n#define BOTH\n#endif\n\
                      BOTH inline int twice(int a) { return 2 * a; }\n";
const PREAMBLE: &str = "#include <sample.h>\n";
const FIRST: &str = "BOTH int first(int a) { return twice(a) + 1; }\n";
const EDITED: &str = "\n\nBOTH int longer(int a) { return twice(a) + __LINE__; }\n#warning at the end\n";
/// The padding shows in these, which splitcc must notice.
const TELLTALES: [&str; 2] = ["const char* saved = __TIMESTAMP__;\n", "int unfinished() {\n"];

pub fn check(job: &Job, cx: &StepContext) -> Result<()> {
    let matters = |flag: &flags::Flag| flag.starts_with(&["-triple", "-debug-info", "-dwarf-version"]);
    trial::pass("pause trial", job, matters, cx, || try_sample(job, cx))
        .map_err(|failure| anyhow!("pausing failed its test on this compiler, with these flags: {failure}"))
}

fn try_sample(job: &Job, cx: &StepContext) -> Result<()> {
    let sample = tempfile::Builder::new().prefix(SAMPLE_PREFIX).tempdir_in(&cx.session.scratch)?;
    let [source, early, late] = ["sample.cpp", "early", "late"].map(|name| sample.path().join(name));
    [&early, &late].into_iter().try_for_each(fs::create_dir)?;
    fs::write(late.join("sample.h"), HEADER)?;
    let output = cx.new_folder()?.join("sample.o");
    let job = flags::edit(job, trial::is_for_samples, ["-I".as_ref(), early.as_path(), "-I".as_ref(), &late]);
    let job = flags::with_source(job, &source).with_value("-o", &output);

    let build = |body: &str, from: Option<&(Attempt, Finished)>| -> Result<(Attempt, Finished)> {
        fs::write(&source, [PREAMBLE, body].concat())?;
        let mut attempt = Attempt::new(&job, cx)?;
        if let Some((first, finished)) = from {
            let refusal = finished.events.iter().find(|event| event.kind == EventKind::CannotPause);
            let why_not = || refusal.map_or(LEFT.to_owned(), |event| event.name.display().to_string());
            let pause = finished.pauses.last().with_context(why_not)?;
            attempt.start_from(pause, &first.padding, &finished.events);
        }
        let finished = attempt.run("".as_ref(), &mut |_| ControlFlow::Continue(()))?;
        Ok((attempt, finished))
    };
    let first = build(FIRST, None)?;
    let Finished { pauses, events, .. } = &first.1;
    let try_edits = || {
        let (attempt, finished) = build(EDITED, Some(&first))?;
        attempt.deliver(&finished)?;
        let resumed = comparable(&job, &output, cx)?;
        let plain = cx.run(&job)?;
        ensure!(plain.succeeded(), "the sample does not compile");
        let is_same = plain.stderr == finished.output.stderr && resumed == comparable(&job, &output, cx)?;
        ensure!(is_same, "a resumed job gave another result than the plain job");
        for body in TELLTALES {
            let (attempt, finished) = build(body, Some(&first))?;
            ensure!(attempt.deliver(&finished).is_err(), "splitcc does not see where the padding shows");
        }
        Ok(())
    };
    let result = try_edits();
    pauses.iter().for_each(|pause| pause.process.kill());
    result?;

    let early_events = events.iter().take_while(|event| event.kind != EventKind::TextGiven);
    let questions = early_events.filter(|event| !event.is_temporary());
    let holds = || first_change(questions.clone(), sample.path(), &cx.session.children).is_none();
    ensure!(holds(), "what the job has read cannot be checked again");
    fs::write(early.join("sample.h"), HEADER)?;
    ensure!(!holds(), "splitcc does not see which headers the job reads");
    Ok(())
}

/// Bitcode with corrected checksums equals the plain job's only once LLVM has read it.
fn comparable(job: &Job, output: &Path, cx: &StepContext) -> Result<Vec<u8>> {
    if padding::takes_checksum(job) { cut::as_read_back(job, output, cx) } else { Ok(fs::read(output)?) }
}
