//! All that an image depends on and that is known before its generator, `ocloc` or `opencl-aot`, runs.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::base::os::{self, os_str};
use crate::base::text::is_among;
use crate::fast::jobs::fingerprint::Fingerprint;
use crate::fast::jobs::session::StepContext;
use crate::fast::reuse::inputs::Inputs;
use crate::fast::store::contents;
use crate::rewrite::argument::job::Job;

/// The variables that the generators, their compilers and the loader read.
const VARIABLES: &str =
    "IGC_* NEO* VISA_* CL_CONFIG_* VOLCANO_* OCL_* OPENCL_* OCLOC_* Override* LD_LIBRARY_PATH LD_PRELOAD";
/// Files of settings, which are looked for in the working folder.
const SETTINGS: [&str; 4] = [CPU_SETTINGS, "igdrcl.config", "neo.config", "sdl.config"];
/// It also stands beside the CPU runtime, with the runtime's own bitcode and objects.
pub const CPU_SETTINGS: &str = "cl.cfg";

pub fn is_one(job: &Job) -> bool {
    matches!(job.tool(), "ocloc" | "opencl-aot")
}

pub fn is_script(job: &Job) -> bool {
    os::map(job.program().as_ref()).is_ok_and(|program| !program.starts_with(b"\x7fELF"))
}

/// Whether a variable is one that a shell, Make or splitcc sets anew for each command. A script does not get those.
pub fn is_volatile(name: impl AsRef<OsStr>) -> bool {
    is_among(name, "_ OLDPWD SHLVL MFLAGS MAKE* SPLITCC_*")
}

/// `lists` stand for the input and the output. An error says why images cannot be reused.
pub fn inputs(job: &Job, lists: [&Path; 2], cx: &StepContext) -> Result<Inputs> {
    let program = Path::new(job.program());
    let cache = &cx.session.store()?.folder;
    let digest = contents::of_file(program, cache).filter(|_| program.is_absolute());
    let mut inputs = Inputs::of_tool(digest.with_context(|| format!("{} is not on PATH", job.tool()))?);
    let fingerprint = &mut inputs.fingerprint;
    // Its folder decides which libraries it finds.
    fingerprint.add_input("the generator's folder", program.canonicalize()?.as_os_str().as_encoded_bytes());
    add_variables(fingerprint, is_script(job))?;

    let is_list = |word: &&OsString| {
        lists.iter().any(|list| word.as_encoded_bytes().ends_with(list.as_os_str().as_encoded_bytes()))
    };
    for word in job.args().iter().filter(|word| !is_list(word)) {
        let text = word.to_string_lossy().to_lowercase();
        ensure!(
            !text.contains("dump") && text != "-out_dir",
            "{} makes the generator write more than the image",
            word.display()
        );
        inputs.fingerprint.add_flag([word]);
        let mut options = word.as_encoded_bytes().split(|byte| b" '\"".contains(byte));
        options.try_for_each(|option| inputs.add_named_files(os_str(option), cx))?;
    }
    SETTINGS.iter().try_for_each(|name| inputs.add_named_files(name.as_ref(), cx))?;
    if job.tool() == "opencl-aot" {
        add_cpu_runtime(&mut inputs.fingerprint, program, cache);
    }
    Ok(inputs)
}

/// A script may read any variable.
fn add_variables(fingerprint: &mut Fingerprint, is_script: bool) -> Result<()> {
    let is_known = |name: &str| is_among(name, VARIABLES);
    let turns_on_dumps = |name: &String| {
        (is_known(name) && name.to_lowercase().contains("dump")) || name == "NEOReadDebugKeys"
    };
    let mut names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    if let Some(name) = names.find(turns_on_dumps) {
        bail!("with {name} set, the generator may read or write anything");
    }
    fingerprint.add_variables(|name| is_known(name) || (is_script && !is_volatile(name) && name != "TMPDIR"));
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

pub fn files_in(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
