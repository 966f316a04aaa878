//! Asks a driver for its jobs with `-###`, and reads all that it prints. A line that is not understood
//! is an error.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::session::Session;
use crate::base::os::os_str;
use crate::base::text::cite;
use crate::fast::method;
use crate::rewrite::argument::job::Job;
use crate::rewrite::argument::response;
use crate::rewrite::driver;
use crate::rewrite::launch::CommandLine;

/// For an `-fgpu-rdc` link, the driver itself writes an assembly file that embeds the device code, and
/// removes it on exit. This flag makes it print the text too.
const PRINT_SCRIPT: &str = "-fhip-dump-offload-linker-script";

/// What `-###` prints, and an ordinary run does not.
const BANNER: [&str; 8] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
    "Build config: ",
    " (in-process)",
    "Intel(R) oneAPI DPC++/C++ Compiler ",
];

#[derive(Default)]
pub struct Listing {
    pub jobs: Vec<Job>,
    /// The driver's own warnings.
    pub messages: Vec<u8>,
    /// See [`PRINT_SCRIPT`].
    pub script: Vec<u8>,
    configuration_files: Vec<PathBuf>,
    /// The flags that the driver takes from those files, and from variables.
    pub hidden_flags: Vec<OsString>,
}

pub fn ask(command: &CommandLine, session: &Session) -> Result<Listing> {
    let ask_with = |flags: &[&str]| {
        let output = session.context(0).run_command(command.with_flags_first(flags).child()?)?;
        ensure!(
            output.succeeded() && output.stdout.is_empty(),
            "the driver does not list its jobs for this command"
        );
        session.note_job_time(output.seconds);
        read(&output.stderr)
    };
    let mut listing = ask_with(&["-###"])?;
    if listing.jobs.iter().any(|job| assembly_script(job).is_some()) {
        listing = ask_with(&["-###", PRINT_SCRIPT])?;
    }
    let variables = driver::ALL.iter().flat_map(|driver| driver.flag_variables());
    listing.hidden_flags = variables
        .filter_map(|variable| Some((variable.flags)(&std::env::var(variable.name).ok()?)))
        .flatten()
        .collect();
    for file in &listing.configuration_files {
        read_configuration(file, 0, &mut listing.hidden_flags)?;
    }
    if let Some(flag) = listing.hidden_flags.iter().find(|flag| method::is_drivers_own(flag)) {
        bail!("the driver acts on {} by itself, from a configuration file or a variable", flag.display());
    }
    Ok(listing)
}

/// The file that the driver writes for this job, if it is the one that embeds an rdc link's device code.
pub fn assembly_script(job: &Job) -> Option<&Path> {
    job.args().iter().map(Path::new).find(|path| path.extension().is_some_and(|ending| ending == "mcin"))
}

/// A configuration file is a response file with comments, whose `@file` is relative to its own folder.
fn read_configuration(file: &Path, depth: usize, flags: &mut Vec<OsString>) -> Result<()> {
    let unreadable = || format!("splitcc cannot read the configuration file {}", file.display());
    let text = crate::base::os::map(file).ok().filter(|_| depth < 8).with_context(unreadable)?;
    let lines =
        text.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().starts_with(b"#"));
    for flag in response::split(&lines.flatten().copied().collect::<Vec<u8>>(), false) {
        let bytes = flag.as_encoded_bytes().trim_ascii();
        match bytes.strip_prefix(b"@").or(bytes.strip_prefix(b"--config=")) {
            Some(name) => {
                let name = os_str(name.strip_prefix(b"<CFGDIR>/").unwrap_or(name));
                read_configuration(&file.with_file_name("").join(name), depth + 1, flags)?;
            }
            None => flags.push(os_str(bytes).to_owned()),
        }
    }
    Ok(())
}

pub fn read(text: &[u8]) -> Result<Listing> {
    let mut listing = Listing::default();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let plain = anstream::adapter::strip_bytes(line).into_vec();
        let plain = String::from_utf8_lossy(&plain);
        let is_in_script =
            !listing.script.is_empty() && (plain.starts_with(['#', ' ']) || plain.ends_with(":\n"));
        if line.starts_with(b" \"") {
            let job = Job::from_line(line).filter(|_| line.ends_with(b"\"\n"));
            listing.jobs.push(job.context("a job has a line break in it")?);
        } else if plain.is_empty()
            || [": warning", ": remark: ", ": note: "].iter().any(|kind| plain.contains(kind))
        {
            // A line with no text is the escape that ends the last message's colour.
            listing.messages.extend(line);
        } else if let Some(path) = line.strip_prefix(b"Configuration file: ") {
            listing.configuration_files.push(os_str(path.trim_ascii_end()).into());
        } else if plain.starts_with('"') && plain.contains("/clang-offload-bundler\" ") {
            // icpx shows how it has looked into the command's objects.
        } else if is_in_script || plain.contains("HIP Object Generator") {
            listing.script.extend(plain.bytes());
        } else if !plain.contains("clang version ") && !BANNER.iter().any(|start| plain.starts_with(start)) {
            bail!("the driver says {}", cite(plain.trim_end()));
        }
    }
    ensure!(!listing.jobs.is_empty(), "the driver lists no job for it");
    Ok(listing)
}
