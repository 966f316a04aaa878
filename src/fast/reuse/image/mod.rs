//! Builds a SYCL target's ahead-of-time images side by side, and reuses those whose SPIR-V is the same.
//!
//! The driver lists one `llvm-foreach` job, which runs `ocloc` or `opencl-aot` on each file of a list and
//! writes a list of the results. This stands in for that job.

mod generator;
mod read_files;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::result::{Made, Product, reuse_or_make};
use crate::base::os::{self, os_str};
use crate::base::text::is_among;
use crate::fast::jobs::children::Output;
use crate::fast::jobs::schedule::{self, Step};
use crate::fast::jobs::session::StepContext;
use crate::fast::store::records::Kind;
use crate::rewrite::argument::job::Job;
use read_files::ReadFiles;

pub struct ImageBatch {
    /// The generator's command, with the names of the two lists where an input and an output go.
    template: Job,
    input_list: PathBuf,
    output_list: PathBuf,
    target: String,
}

#[derive(Serialize, Deserialize)]
struct StoredImage {
    read_files: ReadFiles,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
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
        const KNOWN: &str =
            "--in-file-list=* --in-replace=* --out-file-list=* --out-replace=* --out-ext=* --jobs=*";
        if let Some(flag) = own.iter().find(|word| !is_among(word, KNOWN)) {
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
        Ok(Some(Self { input_list: list("in")?, output_list: list("out")?, template, target }))
    }

    /// All that is known of every image before it is made. An error says why none can be reused.
    pub fn inputs(&self, cx: &StepContext) -> Result<Inputs> {
        generator::inputs(&self.template, [&self.input_list, &self.output_list], cx)
    }

    pub fn build(&self, cx: &StepContext) -> Result<Output> {
        let list = fs::read(&self.input_list)?;
        let folder = cx.new_folder()?;
        let inputs = list.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(os_str);
        // An image is alone in its folder, so that any file which the generator writes beside it shows.
        let output = |number| folder.join(format!("{number}/image.out"));
        let images: Vec<Step<&Path>> = inputs.map(Path::new).map(Step::new).collect();
        let shared =
            cx.session.settings.speed.incremental.then(|| self.inputs(cx).map_err(|error| error.to_string()));
        let build = |number: usize, input: &&Path| {
            let output = output(number);
            let job = self.job_for(input, &output);
            fs::create_dir(output.with_file_name(""))?;
            let Some(inputs) = shared.clone() else { return cx.run(&job) };
            let inputs = inputs.map_err(anyhow::Error::msg).and_then(|mut inputs| {
                inputs.fingerprint.add_code(&os::map(input)?);
                Ok(inputs)
            });
            let number = number.to_string();
            let product =
                Product { kind: "image", name: vec![self.target.as_ref(), number.as_ref()], output: &output };
            let (output, verdict) =
                reuse_or_make(&product, inputs, |stored| accept(stored, cx), || make(&job, &output, cx), cx)?;
            cx.note(Kind::Image, &self.target, verdict);
            Ok(output)
        };
        let outputs = schedule::run(&images, &cx.session.slots, build, drop)?;

        let lines =
            (0..images.len()).map(|number| [output(number).as_os_str().as_encoded_bytes(), b"\n"].concat());
        fs::write(&self.output_list, lines.collect::<Vec<_>>().concat())?;
        Ok(outputs.into_iter().fold(Output::default(), |all, next| Output {
            stdout: [all.stdout, next.stdout].concat(),
            stderr: [all.stderr, next.stderr].concat(),
            seconds: all.seconds + next.seconds,
            ..next
        }))
    }

    /// The generator's command for one image.
    fn job_for(&self, input: &Path, output: &Path) -> Job {
        let fill_in = |word: &OsString| {
            let lists = [(&self.input_list, input), (&self.output_list, output)];
            let filled = lists.iter().find_map(|(list, path)| {
                let start = word.as_encoded_bytes().strip_suffix(list.as_os_str().as_encoded_bytes())?;
                Some([os_str(start), path.as_os_str()].into_iter().collect())
            });
            filled.unwrap_or_else(|| word.clone())
        };
        Job(self.template.0.iter().map(fill_in).collect())
    }
}

fn accept(stored: StoredImage, cx: &StepContext) -> Result<Output> {
    stored.read_files.check(&cx.session.store()?.folder)?;
    Ok(Output { stdout: stored.stdout, stderr: stored.stderr, ..Output::default() })
}

fn make(job: &Job, image: &Path, cx: &StepContext) -> Result<Made<StoredImage>> {
    let (output, read_files) = ReadFiles::run(job, cx)?;
    let describe = || {
        ensure!(
            fs::read_dir(image.with_file_name(""))?.count() == 1,
            "the generator writes more than the image"
        );
        Ok(StoredImage {
            read_files: read_files?,
            stdout: output.stdout.clone(),
            stderr: output.stderr.clone(),
        })
    };
    Ok(Made { details: describe(), seconds: output.seconds, output })
}
