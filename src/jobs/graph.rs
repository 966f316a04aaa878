//! A driver's jobs, each with its part in the build and the earlier jobs that it needs.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;

use super::listing::{Listing, Words};
use crate::os::os_string;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// One target's front end and optimiser.
    DeviceCompile,
    /// One target's linker, which generates the code when its inputs are bitcode.
    DeviceLink,
    HostCompile,
    /// Packs or unpacks the targets' files.
    Bundle,
    /// The new driver's one job for all device links.
    LinkerWrapper,
    /// The assembler or the host's linker. It may read files that it does not name.
    HostLink,
}

pub struct Job {
    pub words: Words,
    pub part: Part,
    pub outputs: Vec<PathBuf>,
    /// The jobs that must finish first. All come before this one.
    pub needs: Vec<usize>,
}

pub struct Graph {
    /// In the driver's order.
    pub jobs: Vec<Job>,
    /// The driver's own warnings.
    pub messages: Vec<u8>,
}

/// With these, device passes write to one file, or record the `-###` that they were listed with.
const IN_TURN_ONLY: [&str; 9] = [
    "-serialize-diagnostic-file",
    "-diagnostic-log-file",
    "-header-include-file",
    "-stats-file",
    "-stack-usage-file",
    "-coverage-notes-file",
    "-fmodules-cache-path",
    "-dwarf-debug-flags",
    "-record-command-line",
];

impl Graph {
    /// This also prepares `scratch`, where the driver's temporary files are, as the jobs expect to find it.
    pub fn new(listing: Listing, scratch: &Path) -> Result<Self> {
        let mut jobs: Vec<Job> = Vec::new();
        let last = listing.commands.len() - 1;
        for (index, words) in listing.commands.into_iter().enumerate() {
            let part = part(&words)
                .with_context(|| format!("splitcc does not know the job {}", words.program().display()))?;
            if let Some(flag) = words.starting_with(&IN_TURN_ONLY).filter(|_| part == Part::DeviceCompile) {
                bail!("its jobs have {}", flag.display());
            }
            let outputs = outputs(&words);
            let is_temporary = |path: &PathBuf| path.starts_with(scratch);
            ensure!(!outputs.is_empty(), "{} names no output", words.tool());
            ensure!(index == last || outputs.iter().all(is_temporary), "it has more than one output");
            for path in
                outputs.iter().map(PathBuf::as_path).chain(words.value("-dependency-file").map(Path::new))
            {
                let is_special =
                    path == Path::new("-") || path.symlink_metadata().is_ok_and(|file| !file.is_file());
                ensure!(!is_special, "it writes to {}, which is no ordinary file", path.display());
            }
            // clang 15 puts each temporary file in a folder of its own, and has removed those.
            outputs
                .iter()
                .filter(|path| is_temporary(path))
                .filter_map(|path| path.parent())
                .try_for_each(fs::create_dir_all)?;
            if let Some(script) = words
                .args()
                .iter()
                .map(Path::new)
                .find(|path| path.starts_with(scratch) && has_ending(path, "mcin"))
            {
                ensure!(!listing.script.is_empty(), "the driver does not show how it embeds the device code");
                fs::write(script, &listing.script)?;
            }

            let is_needed =
                |earlier: &Job| matches!(part, Part::HostLink | Part::LinkerWrapper) || earlier.feeds(&words);
            let needs = (0..index).filter(|&earlier| is_needed(&jobs[earlier])).collect();
            jobs.push(Job { words, part, outputs, needs });
        }
        Ok(Self { jobs, messages: listing.messages })
    }
}

impl Job {
    /// Whether a command names one of this job's outputs, alone or inside a longer word.
    fn feeds(&self, later: &Words) -> bool {
        let holds = |word: &OsStr, path: &PathBuf| {
            memmem::find(word.as_encoded_bytes(), path.as_os_str().as_encoded_bytes()).is_some()
        };
        self.outputs.iter().any(|path| later.args().iter().any(|word| holds(word, path)))
    }
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own == ending)
}

fn part(words: &Words) -> Option<Part> {
    let tool = words.tool();
    let is = |name: &str| tool.starts_with(name) || tool.contains(&format!("-{name}"));
    let is_compile = words.args().first()? == "-cc1";
    // The cut in `reuse` relies on a compile's last words being `-x hip FILE`.
    let has_one_source = matches!(words.args(), [.., flag, language, file] if flag == "-x" && language == "hip" && file != "-");
    Some(match tool {
        _ if is_compile && !has_one_source => return None,
        _ if is_compile && words.has("-fcuda-is-device") => Part::DeviceCompile,
        _ if is_compile => Part::HostCompile,
        _ if is("lld") && words.starting_with(&["-plugin-opt=mcpu=gfx"]).is_some() => Part::DeviceLink,
        _ if is("clang-offload-bundler") || is("clang-offload-packager") || is("llvm-offload-binary") => {
            Part::Bundle
        }
        _ if is("clang-linker-wrapper") => Part::LinkerWrapper,
        _ if is("llvm-mc") || is("ld") || tool == "mold" => Part::HostLink,
        _ if is("clang") && words.args().iter().any(|word| has_ending(word.as_ref(), "mcin")) => {
            Part::HostLink
        }
        _ => return None,
    })
}

fn outputs(words: &Words) -> Vec<PathBuf> {
    let joined = words.args().iter().filter_map(|word| word.as_encoded_bytes().strip_prefix(b"-output="));
    joined.map(|path| os_string(path.to_vec()).into()).chain(words.value("-o").map(PathBuf::from)).collect()
}
