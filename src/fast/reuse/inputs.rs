//! All that a result is made from.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::base::os::{self, os_str};
use crate::base::text::is_among;
use crate::fast::jobs::fingerprint::Fingerprint;
use crate::fast::jobs::session::StepContext;
use crate::fast::relocate::bitcode::{Digest, Positions};
use crate::fast::store::contents;

/// Bounds the work on a long list of values.
const MOST_SEPARATORS: usize = 64;

#[derive(Clone, Default)]
pub struct Inputs {
    pub fingerprint: Fingerprint,
    /// One for each module of bitcode. Their positions are in no fingerprint, since stored code is given today's.
    pub modules: Vec<Digest>,
    /// Each path that must stay as it is while the result is made, with its stamp if there is such a file.
    watched: Vec<(PathBuf, Option<String>)>,
}

impl Inputs {
    /// `tool` is a digest of the program that makes the result.
    pub fn of_tool(tool: String) -> Self {
        Self { fingerprint: Fingerprint::of_tool(tool), ..Self::default() }
    }

    /// Those of any run of one of LLVM's tools: the tool, and the variables that it or AMD's build of it may read.
    pub fn of_llvm_tool(program: &OsStr, cx: &StepContext) -> Result<Self> {
        let mut inputs = Self::of_tool(cx.session.tool(program)?);
        inputs.fingerprint.add_variables(|name| is_among(name, "LLVM_* LLD_* CLANG_* AMD_* AMDGPU_*"));
        Ok(inputs)
    }

    pub fn add_module(&mut self, module: Digest) -> Result<()> {
        ensure!(!module.includes_files, "its asm includes a file");
        self.fingerprint.add_code(&module.hash);
        self.modules.push(module);
        Ok(())
    }

    /// For a result that holds a hash of its bitcode, so that nothing in it can be replaced.
    pub fn add_positions(&mut self) {
        let positions = serde_json::to_vec(&Positions::of_all(&self.modules));
        self.fingerprint.add_input("a source file", positions.unwrap_or_default());
    }

    /// Adds each file that a flag may name, where splitcc does not know what the flag does with it. One that the job
    /// reads counts by its contents. One that it writes would be missing after a hit, so each is watched too.
    ///
    /// A path may start after any `=` or `,`, end before any, and hold both.
    pub fn add_named_files(&mut self, word: &OsStr, cx: &StepContext) -> Result<()> {
        let bytes = word.as_encoded_bytes();
        let separators: Vec<usize> = memchr::memchr2_iter(b'=', b',', bytes).collect();
        ensure!(
            separators.len() <= MOST_SEPARATORS,
            "splitcc cannot tell which files {} names",
            word.display()
        );
        for start in [0].into_iter().chain(separators.iter().map(|index| index + 1)) {
            for end in separators.iter().copied().chain([bytes.len()]).filter(|&end| end > start) {
                let path = Path::new(os_str(&bytes[start..end]));
                if self.watch(path) {
                    let name = path.display().to_string();
                    let unknown =
                        || format!("a flag names {name}, and splitcc cannot tell what is read there");
                    let digest =
                        contents::of_file(path, &cx.session.store()?.folder).with_context(unknown)?;
                    self.fingerprint.add_input(name, digest);
                }
            }
        }
        Ok(())
    }

    /// Says whether there is such a file.
    pub fn watch(&mut self, path: &Path) -> bool {
        self.watched.push_mut((path.to_owned(), os::stamp(path))).1.is_some()
    }

    pub fn check_untouched(&self) -> Result<()> {
        match self.watched.iter().find(|(path, stamp)| os::stamp(path) != *stamp) {
            Some((path, _)) => bail!("{} was written while the job ran", path.display()),
            None => Ok(()),
        }
    }
}
