//! Reuses one target's compile.
//!
//! The front end runs, and its bitcode is the fingerprint's input: host code that instantiates a kernel
//! changes that, and other host code does not. On a miss the back end starts from that bitcode. Where the
//! job cannot be [cut], a fingerprint costs a second front end, so it is taken only if that can pay.

use std::ffi::OsStr;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::code::{self, About};
use super::cut;
use super::messages::{self, Circumstances, Messages};
use super::named_files::NamedFiles;
use crate::argument::job::Job;
use crate::bitcode::{self, Positions};
use crate::cache::Key;
use crate::cache::records::Kind;
use crate::cache::store::{Shelf, Store};
use crate::jobs::children::Output;
use crate::jobs::compile::{Compile, DEPFILE};
use crate::jobs::depfile::Depfile;
use crate::jobs::fingerprint::{Change, Fingerprint};
use crate::jobs::flags::{self, Effect};
use crate::jobs::session::Turn;
use crate::jobs::watched::{Moment, Watched};
use crate::os::os_str;

const NOT_WORTH_IT: &str =
    "with these flags a check costs a second front end, which is more than a hit would save";

/// `is_counted` says that the target's hit or miss is this step's.
pub fn compile(compile: &Compile, is_counted: bool, turn: &Turn) -> Result<Output> {
    let (output, reason) = match Device::new(compile, turn) {
        Ok(device) => device.build()?,
        Err(obstacle) => (compile.run(turn, &compile.job)?, Some(obstacle.to_string())),
    };
    if is_counted && output.succeeded() {
        turn.note(Kind::Device, &compile.target, reason);
    }
    Ok(output)
}

/// For `explain`: why this job's code will not be reused, if that is known before it runs.
pub fn foresee(compile: &Compile, turn: &Turn) -> Result<()> {
    let device = Device::new(compile, turn)?;
    if !device.may_cut() {
        let only_if =
            "with these flags that takes a second front end, which splitcc runs only where it can pay";
        ensure!(device.costs.context(only_if)?.make_a_check_pay(), NOT_WORTH_IT);
    }
    Ok(())
}

/// What the last build of a file of this name took, in seconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Costs {
    front_end: f64,
    whole: f64,
    /// With every warning on, its back end printed something.
    is_noisy: bool,
}

impl Costs {
    /// A check then adds at most a quarter to a compile's time, or too little to notice.
    fn make_a_check_pay(self) -> bool {
        self.front_end < 0.4 * self.whole || self.front_end < 0.25
    }
}

struct Device<'a> {
    compile: &'a Compile,
    turn: &'a Turn<'a>,
    store: &'a Store,
    tool: String,
    /// It lacks the bitcode until the front end has run.
    fingerprint: Fingerprint,
    named_files: NamedFiles,
    costs_key: String,
    costs: Option<Costs>,
    start: Moment,
}

/// A job's output, and why its code was not reused.
type Built = (Output, Option<String>);

impl<'a> Device<'a> {
    /// An error says why the job's code cannot be reused.
    fn new(compile: &'a Compile, turn: &'a Turn) -> Result<Self> {
        let (job, store) = (&compile.job, turn.session.store()?);
        ensure!(job.has("-emit-obj") || job.has("-emit-llvm-bc"), "a device job makes no object");
        let is_obstacle = |flag: &flags::Flag| matches!(flag.effect, Effect::Writes | Effect::Opaque);
        if let Some(flag) = flags::of(job).filter(is_obstacle).last() {
            bail!("a device job has {}", flag.name().display());
        }
        let tool = turn.session.tools.digest(job.program(), turn)?;
        let (mut fingerprint, mut named_files) = (Fingerprint::of_tool(tool.clone()), NamedFiles::default());
        fingerprint.add_variables(super::llvm_may_read);
        // To a user, hipcc and the clang behind it are two compilers.
        fingerprint.add_input("the driver", [u8::from(turn.session.settings.is_hipcc)]);
        for flag in flags::of(job).filter(|flag| {
            matches!(flag.effect, Effect::Action | Effect::Code | Effect::WholeJobOnly | Effect::Unknown)
        }) {
            fingerprint.add_flag(flag.words);
            if flag.effect == Effect::Unknown || flag.name() == "-mllvm" {
                named_files.add(flag.value, &mut fingerprint, &store.folder)?;
            }
        }
        // The folder is left out, so that a second checkout knows what the first has learnt.
        let mut key = Key::new("splitcc costs 1");
        let costs_key = key.words(compile.source().file_name()).word(&compile.target).finish();
        let costs = store.get(Shelf::Notes, &costs_key).map(|entry| entry.0);
        Ok(Self {
            compile,
            turn,
            store,
            tool,
            fingerprint,
            named_files,
            costs_key,
            costs,
            start: Moment::now(turn)?,
        })
    }

    fn may_cut(&self) -> bool {
        cut::is_allowed(&self.compile.job) && !self.costs.is_some_and(|costs| costs.is_noisy)
    }

    fn build(self) -> Result<Built> {
        match self.may_cut() || self.costs.is_some_and(Costs::make_a_check_pay) {
            true => self.check_and_then_build(),
            false => self.build_and_then_keep(),
        }
    }

    fn check_and_then_build(mut self) -> Result<Built> {
        let (compile, turn) = (self.compile, self.turn);
        let front = compile.run(turn, &self.as_first_run(&self.front_end()))?;
        if !front.succeeded() {
            return Ok((front, None));
        }
        let positions = self.add_bitcode();
        let restored = positions.as_ref().map_err(ToString::to_string).and_then(|positions| {
            let are_true =
                |messages: &Messages| messages.hold_in(&self.circumstances(&front), &self.store.folder);
            code::restore(
                &self.fingerprint,
                self.replace_last(),
                positions,
                are_true,
                (&compile.target, self.output()),
                turn,
            )
            .map_err(|reason| reason.to_string())
        });
        let reason = match restored {
            Ok(messages) => return Ok((Output { stderr: messages.unwrap_or(front.stderr), ..front }, None)),
            Err(reason) => reason,
        };

        let is_cut = self.may_cut() && cut::is_proven(&compile.job, &self.tool, turn);
        let (output, kept) = match is_cut.then(|| self.run_silent_back_end()).transpose()?.flatten() {
            Some(seconds) => {
                self.keep_costs(Costs {
                    front_end: front.seconds,
                    whole: front.seconds + seconds,
                    is_noisy: false,
                });
                let kept =
                    positions.and_then(|positions| self.save(About { positions, messages: None, seconds }));
                (front, kept)
            }
            // A back end that reads bitcode words its messages differently, so only the whole job has the real ones.
            None => {
                let whole = compile.run(turn, &self.as_second_run(&compile.job))?;
                let kept = positions.and_then(|positions| self.save_whole(positions, &front, &whole, is_cut));
                (whole, kept)
            }
        };
        Ok((output, Some(kept.err().map_or(reason, |obstacle| obstacle.to_string()))))
    }

    fn build_and_then_keep(mut self) -> Result<Built> {
        let (compile, turn, start) = (self.compile, self.turn, SystemTime::now());
        let whole = compile
            .run(turn, &flags::edit(&self.as_first_run(&compile.job), |_| true, ["-sys-header-deps"]))?;
        self.trim_depfile()?;
        if !whole.succeeded() {
            return Ok((whole, None));
        }
        // A front end takes at least until it has entered its last header, and notes that at once.
        let guess = || {
            let headers = self.header_list().metadata().ok()?.modified().ok()?.duration_since(start).ok()?;
            Some(whole.seconds * headers.as_secs_f64() / start.elapsed().ok()?.as_secs_f64())
        };
        let front_end = self.costs.map(|costs| costs.front_end).or_else(guess).unwrap_or(0.0);
        let costs = Costs { front_end, whole: whole.seconds, is_noisy: self.stays_noisy(&whole) };
        if !costs.make_a_check_pay() {
            self.keep_costs(costs);
            return Ok((whole, Some(NOT_WORTH_IT.to_owned())));
        }
        let front = turn.run(&self.as_second_run(&self.front_end()))?;
        let mut keep = || {
            ensure!(front.succeeded(), "its front end cannot run alone");
            let positions = self.add_bitcode()?;
            let reason = self.replace_last().reason();
            self.save_whole(positions, &front, &whole, false).map(|()| reason)
        };
        let reason = keep().unwrap_or_else(|obstacle| obstacle.to_string());
        Ok((whole, Some(reason)))
    }

    fn output(&self) -> &Path {
        self.compile.output().unwrap_or(Path::new(""))
    }

    fn bitcode(&self) -> PathBuf {
        self.compile.folder.join("front.bc")
    }

    fn front_end(&self) -> Job {
        cut::front_end(&self.compile.job, &self.bitcode())
    }

    fn header_list(&self) -> PathBuf {
        self.compile.folder.join("headers")
    }

    fn list_of_all_files(&self) -> PathBuf {
        self.compile.folder.join("all.d")
    }

    /// The first run writes the command's depfile, and lists at least the user's headers.
    fn as_first_run(&self, job: &Job) -> Job {
        flags::edit(job, |_| true, [OsStr::new("-header-include-file"), self.header_list().as_os_str()])
    }

    /// The second run lists every file, the system's too.
    fn as_second_run(&self, job: &Job) -> Job {
        let added = ["-sys-header-deps", "-MT", "all", DEPFILE].map(PathBuf::from);
        flags::edit(
            job,
            |flag| flag.effect != Effect::Depfile,
            added.into_iter().chain([self.list_of_all_files()]),
        )
    }

    /// Takes the system's headers out of the job's depfile again, if the command did not ask for them.
    fn trim_depfile(&self) -> Result<()> {
        let path = self.compile.job.value(DEPFILE).filter(|_| !self.compile.job.has("-sys-header-deps"));
        if let Some((path, mut depfile)) = path.and_then(|path| Some((path, Depfile::read(path.as_ref())?))) {
            let (source, is_system) = (self.compile.source(), self.compile.is_system_header());
            depfile.files.retain(|file| file == source || !is_system(file));
            fs::write(path, depfile.text(source.strip_prefix(".").unwrap_or(source)))?;
        }
        Ok(())
    }

    fn add_bitcode(&mut self) -> Result<Positions> {
        let bitcode = crate::os::map(&self.bitcode())?;
        let digest = bitcode::digest(&bitcode).context("splitcc cannot read this compiler's bitcode")?;
        ensure!(!digest.includes_files, "its asm includes a file");
        self.fingerprint.add_input("the device code", digest.hash.as_bytes());
        // Bitcode records the source's whole path, and so may instrumented code.
        if !self.compile.job.has("-emit-obj")
            || flags::first_with(&self.compile.job, &[Effect::Unknown]).is_some()
        {
            self.fingerprint.add_input("the source's path", &digest.source_path);
        }
        if self.compile.job.has("-flto=thin") {
            // ThinLTO bitcode holds a hash of itself, so nothing in it can be replaced.
            self.fingerprint.add_input("a source file", serde_json::to_vec(&digest.positions)?);
        }
        Ok(digest.positions)
    }

    fn replace_last(&self) -> Change {
        let result = ["device".as_ref(), self.compile.source().as_os_str(), self.compile.target.as_ref()];
        self.fingerprint.replace_last(&result, self.turn.session)
    }

    fn circumstances<'b>(&'b self, front: &'b Output) -> Circumstances<'b> {
        let list = fs::read(self.header_list()).unwrap_or_default();
        let headers = list
            .split(|&byte| byte == b'\n')
            .filter(|line| !line.is_empty())
            .map(|line| Path::new(os_str(line)));
        let is_system = self.compile.is_system_header();
        let user_files =
            headers.filter(|path| !is_system(path)).chain([self.compile.source()]).map(Path::to_owned);
        Circumstances {
            compile: Some(self.compile),
            front_end: &front.stderr,
            user_files: user_files.collect(),
        }
    }

    /// The seconds that it took, or `None` if it printed anything. It is ended at its first message.
    fn run_silent_back_end(&self) -> Result<Option<f64>> {
        let job = cut::back_end(&self.compile.job, &self.bitcode());
        let back = self.turn.run_watching(job.command(), |_| ControlFlow::Break(()))?;
        let says = |text: &str| memmem::find(&back.stderr, text.as_bytes()).is_some();
        // Only the driver can report a crash, and running the whole job first would make three runs.
        let has_died =
            says("error in backend") || says("PLEASE submit") || (back.is_silent() && !back.succeeded());
        ensure!(!has_died, "{} failed", job.tool());
        Ok((back.succeeded() && back.is_silent()).then_some(back.seconds))
    }

    /// A noisy back end is tried alone again once nothing shows, and nothing hides, any message of its.
    fn stays_noisy(&self, whole: &Output) -> bool {
        let hides_messages = || {
            flags::of(&self.compile.job).any(|flag| messages::is_about_back_end(&flag))
                || self
                    .circumstances(whole)
                    .user_files
                    .iter()
                    .any(|path| messages::may_have_back_end_pragma(path))
        };
        self.costs.is_some_and(|costs| costs.is_noisy) && (!whole.is_silent() || hides_messages())
    }

    fn keep_costs(&self, costs: Costs) {
        self.store.put(Shelf::Notes, &self.costs_key, &costs, b"");
    }

    fn save_whole(
        &self,
        positions: Positions,
        front: &Output,
        whole: &Output,
        was_noisy: bool,
    ) -> Result<()> {
        ensure!(whole.succeeded() && whole.stdout == front.stdout, "the back end prints to standard output");
        let is_noisy = was_noisy || self.stays_noisy(whole);
        self.keep_costs(Costs { front_end: front.seconds, whole: whole.seconds, is_noisy });

        // The sources were read twice. If one was saved in between, the code does not belong to the fingerprint.
        const SAVED_MEANWHILE: &str = "a file was saved while it was being compiled";
        let files =
            Depfile::read(&self.list_of_all_files()).context("the job does not list its files")?.files;
        let libraries = flags::of(&self.compile.job).filter(|flag| flag.starts_with(&["-mlink-"]));
        let mut paths = files.iter().map(PathBuf::as_path).chain(libraries.map(|flag| Path::new(flag.value)));
        ensure!(paths.all(|path| self.start.is_after_last_change_of(path)), SAVED_MEANWHILE);

        let (is_system, mut system_headers) = (self.compile.is_system_header(), Watched::default());
        // Any header could gain a pragma that hides a message.
        let counts = |path: &Path| whole.stderr != front.stderr || messages::may_have_back_end_pragma(path);
        for path in files.iter().filter(|path| is_system(path) && counts(path)) {
            system_headers.add_file(path, self.start, &self.store.folder).context(SAVED_MEANWHILE)?;
        }
        let messages = Messages::new(&whole.stderr, &self.circumstances(front), system_headers);
        self.save(About { positions, messages: Some(messages), seconds: whole.seconds - front.seconds })
    }

    fn save(&self, about: About) -> Result<()> {
        self.named_files.check_untouched()?;
        code::save(&self.fingerprint, &about, self.output(), self.turn)
    }
}
