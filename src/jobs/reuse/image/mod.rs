//! Builds a SYCL target's ahead-of-time images side by side, and reuses those whose SPIR-V is the same.
//!
//! The driver lists one `llvm-foreach` job, which runs `ocloc` or `opencl-aot` on each file of a list and
//! writes a list of the results. This stands in for that job.

mod generator;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::argument::job::{Job, after};
use crate::cache::records::Kind;
use crate::cache::store::Shelf;
use crate::jobs::children::Output;
use crate::jobs::fingerprint::Fingerprint;
use crate::jobs::schedule::{self, Step};
use crate::jobs::session::Turn;
use crate::jobs::watched::{Moment, Watched};
use crate::os::{self, os_str};
use generator::Generator;

const PURPOSE: &str = "splitcc image 1";

pub struct ImageBatch {
    /// The `llvm-foreach` job.
    pub job: Job,
    /// The generator's command, with the names of the two lists where an input and an output go.
    template: Job,
    input_list: PathBuf,
    output_list: PathBuf,
    target: String,
}

#[derive(Serialize, Deserialize)]
struct About {
    /// What the generator loaded and read.
    watched: Watched,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    seconds: f64,
}

impl ImageBatch {
    /// `None` if the job runs no generator. `target` is empty if no earlier job has named it.
    pub fn of(job: &Job, target: &str) -> Result<Option<Self>> {
        let dashes = job.args().iter().position(|word| word == "--").filter(|_| job.tool() == "llvm-foreach");
        let Some((own, [_, command @ ..])) = dashes.map(|index| job.args().split_at(index)) else {
            ensure!(!generator::is_one(job), "icpx runs {} in a way that splitcc does not know", job.tool());
            return Ok(None);
        };
        let template = Job(command.to_vec());
        if command.is_empty() || !generator::is_one(&template) {
            return Ok(None);
        }
        let known = [
            "--in-file-list=",
            "--in-replace=",
            "--out-file-list=",
            "--out-replace=",
            "--out-ext=",
            "--jobs=",
        ];
        if let Some(flag) = own.iter().find(|word| known.iter().all(|start| after(word, start).is_none())) {
            bail!("splitcc does not know llvm-foreach's {}", flag.display());
        }
        let list = |name: &str| {
            let path = job
                .joined(&format!("--{name}-file-list="))
                .filter(|&path| job.joined(&format!("--{name}-replace=")) == Some(path));
            path.map(PathBuf::from).context("llvm-foreach's lists are not as splitcc expects")
        };
        let device =
            template.value("-device").map_or("spir64_x86_64".into(), |device| device.to_string_lossy());
        let target =
            if target.is_empty() || target == "spir64_gen" { device.into_owned() } else { target.to_owned() };
        Ok(Some(Self {
            job: job.clone(),
            input_list: list("in")?,
            output_list: list("out")?,
            template,
            target,
        }))
    }

    /// For `explain`: why the images will not be reused, if that is known before they are made.
    pub fn foresee(&self, turn: &Turn) -> Result<()> {
        Generator::new(&self.template, [&self.input_list, &self.output_list], turn).map(drop)
    }

    pub fn build(&self, turn: &Turn) -> Result<Output> {
        let (list, folder) = (fs::read(&self.input_list)?, turn.new_folder()?);
        let inputs = list
            .split(|&byte| byte == b'\n')
            .filter(|line| !line.is_empty())
            .map(|line| Path::new(os_str(line)));
        let image = |(number, input)| {
            // It is alone in its folder, so that any file which the generator writes beside it shows.
            let output = folder.join(format!("{number}/image.out"));
            Step::new(Image { batch: self, number, input, output })
        };
        let images: Vec<Step<Image>> = inputs.enumerate().map(image).collect();
        let is_incremental = turn.session.settings.speed.incremental;
        let generator = is_incremental
            .then(|| Generator::new(&self.template, [&self.input_list, &self.output_list], turn));
        let outputs = schedule::run(
            &images,
            &turn.session.slots,
            |_, image| image.build(generator.as_ref(), turn),
            drop,
        )?;

        let lines = images.iter().flat_map(|image| [image.work.output.as_os_str().as_encoded_bytes(), b"\n"]);
        fs::write(&self.output_list, lines.collect::<Vec<_>>().concat())?;
        Ok(outputs.into_iter().fold(Output::default(), |all, next| Output {
            stdout: [all.stdout, next.stdout].concat(),
            stderr: [all.stderr, next.stderr].concat(),
            ..next
        }))
    }
}

struct Image<'a> {
    batch: &'a ImageBatch,
    number: usize,
    input: &'a Path,
    output: PathBuf,
}

impl Image<'_> {
    fn job(&self) -> Job {
        let fill_in = |word: &OsString| {
            let lists = [(&self.batch.input_list, self.input), (&self.batch.output_list, &self.output)];
            let filled = lists.iter().find_map(|(list, path)| {
                let start = word.as_encoded_bytes().strip_suffix(list.as_os_str().as_encoded_bytes())?;
                Some([os_str(start), path.as_os_str()].into_iter().collect())
            });
            filled.unwrap_or_else(|| word.clone())
        };
        Job(self.batch.template.0.iter().map(fill_in).collect())
    }

    /// `generator` is `None` unless images are to be reused, and an error if these cannot be.
    fn build(&self, generator: Option<&Result<Generator>>, turn: &Turn) -> Result<Output> {
        fs::create_dir(self.output.with_file_name(""))?;
        let (output, reason) = match generator {
            None => return turn.run(&self.job()),
            Some(Err(obstacle)) => (turn.run(&self.job())?, Some(obstacle.to_string())),
            Some(Ok(generator)) => {
                let mut fingerprint = generator.fingerprint.clone();
                fingerprint.add_input("the device code", &os::map(self.input)?);
                match self.restore(&fingerprint, turn) {
                    Ok(output) => (output, None),
                    Err(reason) => {
                        let (output, kept) = self.generate(generator, &fingerprint, turn)?;
                        (output, Some(kept.err().unwrap_or(reason).to_string()))
                    }
                }
            }
        };
        turn.note(Kind::Image, &self.batch.target, reason);
        Ok(output)
    }

    /// An error is the reason for a miss.
    fn restore(&self, fingerprint: &Fingerprint, turn: &Turn) -> Result<Output> {
        let (store, number) = (turn.session.store()?, self.number.to_string());
        let change = fingerprint
            .replace_last(&["image", &self.batch.target, &number].map(AsRef::as_ref), turn.session);
        let (about, image) =
            store.get::<About>(Shelf::Code, &fingerprint.key(PURPOSE)).with_context(|| change.reason())?;
        if let Some(change) = about.watched.change(&store.folder) {
            bail!(change);
        }
        fs::write(&self.output, image)?;
        turn.note_saving(about.seconds);
        Ok(Output { stdout: about.stdout, stderr: about.stderr, ..Output::default() })
    }

    /// Also says why the image could not be kept.
    fn generate(
        &self,
        generator: &Generator,
        fingerprint: &Fingerprint,
        turn: &Turn,
    ) -> Result<(Output, Result<()>)> {
        let (start, logs) = (Moment::now(turn)?, turn.new_folder()?);
        let output = turn.run_command(generator::with_loader_log(self.job().command(), &logs))?;
        let keep = || {
            let is_alone = fs::read_dir(self.output.with_file_name(""))?.count() == 1;
            ensure!(output.succeeded() && is_alone, "the generator writes more than the image");
            let (stdout, stderr) = (output.stdout.clone(), output.stderr.clone());
            let about = About {
                watched: generator.watch(&logs, start, turn)?,
                stdout,
                stderr,
                seconds: output.seconds,
            };
            turn.session.store()?.put(
                Shelf::Code,
                &fingerprint.key(PURPOSE),
                &about,
                &os::map(&self.output)?,
            );
            Ok(())
        };
        let kept = keep();
        Ok((output, kept))
    }
}
