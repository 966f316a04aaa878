//! Tries pausing on a sample, against the plain job, before a compiler is trusted with it.

use std::fs;
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};

use super::attempt::{Attempt, Finished};
use crate::base::cache::Key;
use crate::fast::jobs::observe::{self, first_change};
use crate::fast::jobs::scratch::SAMPLE_PREFIX;
use crate::fast::jobs::session::StepContext;
use crate::fast::jobs::{flags, trial};
use crate::rewrite::argument::job::Job;

const HEADER: &str = "#ifdef __HIP__\n#define BOTH __attribute__((host, device, used))\n#else\n#define BOTH\n#endif\n\
                      BOTH inline int twice(int a) { return 2 * a; }\n";
const PREAMBLE: &str = "#include <sample.h>\n";
const FIRST: &str = "BOTH int first(int a) { return twice(a) + 1; }\n";
const LONGER: &str =
    "\n\nBOTH int longer(int a) { return twice(a) + __LINE__ + __TIMESTAMP__[a]; }\n#warning at the end\n";
const SHORTER: &str = "BOTH int f() { return 2; }";

pub fn check(job: &Job, cx: &StepContext) -> Result<()> {
    let key = Key::new("splitcc pause trial 1").bytes(observe::LIBRARY).clone();
    let matters = |flag: &flags::Flag| flag.starts_with(&["-triple", "-debug-info", "-dwarf-version"]);
    trial::pass(key, job, matters, cx, || try_sample(job, cx))
        .map_err(|failure| anyhow!("pausing failed its test on this compiler, with these flags: {failure}"))
}

fn try_sample(job: &Job, cx: &StepContext) -> Result<()> {
    let sample = tempfile::Builder::new().prefix(SAMPLE_PREFIX).tempdir_in(&cx.session.scratch)?;
    let [source, early, late] = ["sample.cpp", "early", "late"].map(|name| sample.path().join(name));
    [&early, &late].into_iter().try_for_each(fs::create_dir)?;
    let output = cx.new_folder()?.join("sample.o");
    let job = flags::edit(job, trial::is_for_samples, ["-I".as_ref(), early.as_path(), "-I".as_ref(), &late]);
    let job = flags::with_source(job, &source).with_value("-o", &output);

    let mut attempts = Vec::new();
    let mut build =
        |start: &str, body: &str, from: Option<&Finished>, is_compared: bool| -> Result<Finished> {
            fs::write(&source, [start, PREAMBLE, body].concat())?;
            fs::File::open(&source)?.set_modified(
                SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + body.len() as u64),
            )?;
            let from = from
                .map(|first| super::last_pause(first).map(|pause| (pause, &first.events[..])))
                .transpose()?;
            let attempt = attempts.push_mut(Attempt::new(&job, cx)?);
            let finished = attempt.run(from, "".as_ref(), &mut |_| ControlFlow::Continue(()))?;
            if is_compared {
                attempt.deliver()?;
                let (bytes, plain) = (fs::read(&output).ok(), cx.run(&job)?);
                ensure!(plain.succeeded(), "the sample does not compile");
                let is_same = finished.output.succeeded()
                    && plain.stderr == finished.output.stderr
                    && bytes == fs::read(&output).ok();
                ensure!(is_same, "a resumed job gave another result than the plain job");
            }
            Ok(finished)
        };

    // A warning makes the compiler count the source's lines. For the first it pauses in the middle of that, and for the
    // second the finished count must be undone.
    for (start, warning, edits) in [
        ("", "#warning in a header\n", &[LONGER][..]),
        ("#warning first\n", "\n", &[LONGER]),
        ("", "", &[LONGER, SHORTER]),
    ] {
        fs::write(late.join("sample.h"), [warning, HEADER].concat())?;
        let first = build(start, FIRST, None, false)?;
        let result = edits.iter().try_for_each(|body| build(start, body, Some(&first), true).map(drop));
        first.pauses.iter().for_each(|pause| pause.process.kill());
        result?;

        let questions =
            first.events[..super::last_pause(&first)?.events].iter().filter(|event| !event.is_temporary());
        let holds = || first_change(questions.clone(), sample.path(), &cx.session.children).is_none();
        ensure!(holds(), "what the job has read cannot be checked again");
        let changed = if warning.is_empty() { &early } else { &late };
        fs::write(changed.join("sample.h"), HEADER)?;
        ensure!(!holds(), "splitcc does not see which headers the job reads");
    }
    Ok(())
}
