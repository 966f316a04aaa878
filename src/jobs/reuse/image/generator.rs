//! All that an image depends on, besides its SPIR-V.
//!
//! `ocloc` and `opencl-aot` are small programs that load their compiler while they run. So the loader is
//! asked to log each run, and the image is kept with the libraries that the log names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::argument::job::Job;
use crate::cache::contents;
use crate::jobs::fingerprint::Fingerprint;
use crate::jobs::reuse::named_files::NamedFiles;
use crate::jobs::session::Turn;
use crate::jobs::watched::{Moment, Watched};
use crate::os::{self, os_str};

/// The starts of the variables that the generators, their compilers and the loader read.
const VARIABLES: [&str; 11] = [
    "IGC_",
    "NEO",
    "VISA_",
    "CL_CONFIG_",
    "VOLCANO_",
    "OCL_",
    "OPENCL_",
    "OCLOC_",
    "Override",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];
/// Files of settings, which are looked for in the working folder.
const SETTINGS: [&str; 4] = [CPU_SETTINGS, "igdrcl.config", "neo.config", "sdl.config"];
/// It also stands beside the CPU runtime, with the runtime's own bitcode and objects.
const CPU_SETTINGS: &str = "cl.cfg";

pub fn is_one(job: &Job) -> bool {
    matches!(job.tool(), "ocloc" | "opencl-aot")
}

pub struct Generator {
    pub fingerprint: Fingerprint,
    named_files: NamedFiles,
}

impl Generator {
    /// `lists` stand for the input and the output. An error says why images cannot be reused.
    pub fn new(job: &Job, lists: [&Path; 2], turn: &Turn) -> Result<Self> {
        let (program, cache) = (Path::new(job.program()), &turn.session.store()?.folder);
        let digest = contents::of_file(program, cache).filter(|_| program.is_absolute());
        let mut fingerprint =
            Fingerprint::of_tool(digest.with_context(|| format!("{} is not on PATH", job.tool()))?);
        // Its folder decides which libraries it finds.
        fingerprint
            .add_input("the generator's folder", program.canonicalize()?.as_os_str().as_encoded_bytes());
        add_variables(&mut fingerprint, &os::map(program)?)?;

        let mut named_files = NamedFiles::default();
        let is_list = |word: &&std::ffi::OsString| {
            lists.iter().any(|list| word.as_encoded_bytes().ends_with(list.as_os_str().as_encoded_bytes()))
        };
        for word in job.args().iter().filter(|word| !is_list(word)) {
            let text = word.to_string_lossy().to_lowercase();
            ensure!(
                !text.contains("dump") && text != "-out_dir",
                "{} makes the generator write more than the image",
                word.display()
            );
            fingerprint.add_flag([word]);
            let mut options = word.as_encoded_bytes().split(|byte| b" '\"".contains(byte));
            options.try_for_each(|option| named_files.add(os_str(option), &mut fingerprint, cache))?;
        }
        SETTINGS.iter().try_for_each(|name| named_files.add(name.as_ref(), &mut fingerprint, cache))?;
        if job.tool() == "opencl-aot" {
            add_cpu_runtime(&mut fingerprint, program, cache);
        }
        Ok(Self { fingerprint, named_files })
    }

    /// The files that a run loaded, and the places where it looked for them, from the loader's `logs`.
    pub fn watch(&self, logs: &Path, start: Moment, turn: &Turn) -> Result<Watched> {
        const CHANGED: &str = "the generator changed while it ran";
        self.named_files.check_untouched()?;
        let (mut loaded, mut tried) = (BTreeSet::new(), BTreeSet::new());
        for log in fs::read_dir(logs)? {
            for line in String::from_utf8_lossy(&fs::read(log?.path())?).lines() {
                let after = |starts: &[&str]| {
                    starts.iter().find_map(|start| Some(PathBuf::from(line.split_once(start)?.1)))
                };
                loaded.extend(
                    after(&["calling init: ", "initialize program: ", "search cache="])
                        .filter(|path| path.is_file()),
                );
                tried.extend(after(&["trying file="]));
            }
        }
        ensure!(!loaded.is_empty(), "the loader does not say which libraries the generator uses");
        let runtimes: BTreeSet<&Path> = loaded
            .iter()
            .filter_map(|path| path.parent())
            .filter(|folder| folder.join(CPU_SETTINGS).exists())
            .collect();
        let is_data = |path: &PathBuf| {
            path.extension().is_some_and(|ending| ["cfg", "rtl", "o"].iter().any(|known| ending == *known))
        };
        let data: Vec<PathBuf> = runtimes.into_iter().flat_map(files_in).filter(is_data).collect();

        let mut watched = Watched::default();
        for path in loaded.iter().chain(&data) {
            watched.add_file(path, start, &turn.session.store()?.folder).context(CHANGED)?;
        }
        watched.add_places(&["".as_ref()], tried.iter().map(PathBuf::as_path), start).context(CHANGED)?;
        Ok(watched)
    }
}

pub fn with_loader_log(mut command: Command, logs: &Path) -> Command {
    command.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", logs.join("log"));
    command
}

/// A generator may be a script, which reads the variables that it names, and finds programs on PATH.
fn add_variables(fingerprint: &mut Fingerprint, program: &[u8]) -> Result<()> {
    let is_known = |name: &str| VARIABLES.iter().any(|start| name.starts_with(start));
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    if let Some(name) = names
        .into_iter()
        .find(|name| (is_known(name) && name.to_lowercase().contains("dump")) || name == "NEOReadDebugKeys")
    {
        bail!("with {name} set, the generator may read or write anything");
    }
    let script = program.starts_with(b"#!").then(|| String::from_utf8_lossy(program));
    let is_in_script = |name: &str| {
        let names_it = |text: &str| {
            name == "PATH" || text.contains(&format!("${name}")) || text.contains(&format!("${{{name}"))
        };
        script.as_deref().is_some_and(names_it)
    };
    fingerprint.add_variables(|name| is_known(name) || is_in_script(name));
    Ok(())
}

/// `opencl-aot` builds for this machine's processor, with whichever runtime the vendors' files name.
fn add_cpu_runtime(fingerprint: &mut Fingerprint, program: &Path, cache: &Path) {
    fingerprint.add_input("the processor", os::processor_model());
    let named =
        ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let usual = [program.with_file_name("../etc/OpenCL/vendors"), "/etc/OpenCL/vendors".into()];
    for path in named.chain(usual).flat_map(|folder| files_in(&folder)) {
        fingerprint
            .add_input("the list of OpenCL runtimes", contents::of_file(&path, cache).unwrap_or_default());
    }
}

fn files_in(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
