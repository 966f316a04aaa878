//! splitcc's own options. One table feeds the reader here, the help, the manual page and completions.
//!
//! The compile path reads them by hand, which spares it building clap's command tree.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail};

use crate::os::os_string;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Policy,
    Profile,
    Arch,
    BuildType,
    BuildArch,
    SourceDir,
    Compiler,
    DryRun,
}

pub struct Spec {
    /// With its dashes.
    pub flag: &'static str,
    /// What help calls the value. A switch has none.
    pub value: Option<&'static str>,
    pub variable: Option<&'static str>,
    pub help: &'static str,
}

impl Name {
    pub const ALL: [Self; 8] = [
        Self::Policy,
        Self::Profile,
        Self::Arch,
        Self::BuildType,
        Self::BuildArch,
        Self::SourceDir,
        Self::Compiler,
        Self::DryRun,
    ];

    pub fn spec(self) -> Spec {
        let (flag, value, variable, help) = match self {
            Self::Policy => ("--policy", Some("FILE"), Some("SPLITCC_POLICY"), "The policy file"),
            Self::Profile => {
                ("--profile", Some("NAME"), Some("SPLITCC_PROFILE"), "auto, or a profile's name")
            }
            Self::Arch => {
                ("--arch", Some("LIST"), Some("SPLITCC_ARCH"), "GPU targets, such as gfx942,gfx1100")
            }
            Self::BuildType => (
                "--build-type",
                Some("NAME"),
                None,
                "The build's configuration; decides auto if a profile has that name",
            ),
            Self::BuildArch => (
                "--build-arch",
                Some("LIST"),
                None,
                "The targets given to the build system; they stand in for the command's",
            ),
            Self::SourceDir => {
                ("--source-dir", Some("DIR"), None, "Look for splitcc.toml from here upward first")
            }
            Self::Compiler => (
                "--compiler",
                Some("WORD"),
                None,
                "The word that is the compiler, when another launcher stands before it",
            ),
            Self::DryRun => ("--dry-run", None, None, "Print the command and run nothing"),
        };
        Spec { flag, value, variable, help }
    }

    pub fn long(self) -> &'static str {
        &self.spec().flag[2..]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options([Option<OsString>; Name::ALL.len()]);

impl Options {
    /// Reads options up to the first word that is not one, or through `--`. Also says how many words
    /// that was.
    pub fn read(words: &[OsString]) -> Result<(Self, usize)> {
        let mut options = Self::default();
        let mut used = 0;
        while let Some(word) = words.get(used) {
            let mut parts = word.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
            let flag = parts.next().unwrap_or_default();
            let Some(name) = Name::ALL.into_iter().find(|name| name.spec().flag.as_bytes() == flag) else {
                used += usize::from(word == "--");
                break;
            };
            let Spec { flag, value, .. } = name.spec();
            used += 1;
            match (value, parts.next()) {
                (Some(_), Some(joined)) => options.set(name, os_string(joined.to_vec())),
                (Some(value), None) => {
                    options.set(
                        name,
                        words
                            .get(used)
                            .with_context(|| format!("{flag} needs a value: {flag} {value}"))?
                            .clone(),
                    );
                    used += 1;
                }
                (None, None) => options.set(name, "1".into()),
                (None, Some(_)) => bail!("{flag} takes no value"),
            }
        }
        Ok((options, used))
    }

    /// An empty value is no value. Lists add up; otherwise the last wins.
    pub fn set(&mut self, name: Name, value: OsString) {
        match &mut self.0[name as usize] {
            _ if value.is_empty() => {}
            Some(list) if name.spec().value == Some("LIST") => list.extend([",".as_ref(), value.as_os_str()]),
            slot => *slot = Some(value),
        }
    }

    pub fn get(&self, name: Name) -> Option<&OsStr> {
        self.0[name as usize].as_deref()
    }

    /// Takes each option that `over` has.
    pub fn merge(&mut self, over: Self) {
        for (slot, value) in self.0.iter_mut().zip(over.0) {
            *slot = value.or(slot.take());
        }
    }
}
