//! splitcc's own options. This one definition feeds the parser, the help, the manual page and completions.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Command, FromArgMatches, ValueHint};

use crate::base::os::os_string;

/// The options that choose and change the policy.
#[derive(Args, Clone, Debug, Default, PartialEq, Eq, Hash)]
#[command(about = None, long_about = None)]
pub struct PolicyOptions {
    /// The policy file
    #[arg(long, value_name = "FILE", value_parser = any_path(), value_hint = ValueHint::FilePath)]
    pub policy: Option<PathBuf>,

    /// auto, or a profile's name
    #[arg(long, value_name = "NAME")]
    pub profile: Option<OsString>,

    /// GPU targets, such as gfx942,gfx1100
    #[arg(long, value_name = "LIST")]
    pub arch: Vec<OsString>,

    /// All three speed settings below
    #[arg(long)]
    pub fast: bool,

    /// Only those that are set by name, whatever the policy says
    #[arg(long, overrides_with = "fast")]
    pub no_fast: bool,

    /// Device passes at once: a number, or auto
    #[arg(long, value_name = "N")]
    pub jobs: Option<OsString>,

    /// Reuse unchanged device code
    #[arg(long)]
    pub incremental: bool,

    /// Do not, whatever the policy says
    #[arg(long, overrides_with = "incremental")]
    pub no_incremental: bool,

    /// Reuse the parse of a source's headers, by keeping the compiler paused after them
    #[arg(long)]
    pub precompile: bool,

    /// Do not, whatever the policy says
    #[arg(long, overrides_with = "precompile")]
    pub no_precompile: bool,

    /// Also build each HIP command plainly, compare, and keep the plain result
    #[arg(long)]
    pub check: bool,

    /// The build's configuration, which decides auto
    #[arg(long, value_name = "NAME")]
    pub build_type: Option<OsString>,

    /// The targets given to the build system; they stand in for the command's
    #[arg(long, value_name = "LIST")]
    pub build_arch: Vec<OsString>,

    /// Look for splitcc.toml from here upward first
    #[arg(long, value_name = "DIR", value_parser = any_path(), value_hint = ValueHint::DirPath)]
    pub source_dir: Option<PathBuf>,

    /// From the CMake module: its build folder, percent-encoded, which holds the rest of its options
    #[arg(long, hide = true, value_name = "DIR")]
    pub cmake_dir: Option<OsString>,

    /// From the CMake module: a list of targets that the user gave CMake
    #[arg(long, hide = true, value_name = "LIST")]
    pub asked_arch: Vec<OsString>,

    /// From the CMake module: a list of targets that CMake or HIP filled in
    #[arg(long, hide = true, value_name = "LIST")]
    pub default_arch: Vec<OsString>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct Options {
    #[command(flatten)]
    pub policy: PolicyOptions,

    /// The word that is the compiler, when another launcher stands before it
    #[arg(long, value_name = "WORD")]
    pub compiler: Option<OsString>,

    /// Print the command and run nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// clap's own parser refuses an empty path, which stands for an unset option here.
pub fn any_path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

impl PolicyOptions {
    /// The options that a user can give, as words that read back the same.
    pub fn words(&self) -> Vec<OsString> {
        let list = |lists: &[OsString]| {
            (!lists.is_empty())
                .then(|| lists.join(OsStr::new(",")).to_string_lossy().replace([';', '\n'], ",").into())
        };
        let values: [(&str, Option<OsString>); 7] = [
            ("--policy=", self.policy.clone().map(Into::into)),
            ("--profile=", self.profile.clone()),
            ("--arch=", list(&self.arch)),
            ("--jobs=", self.jobs.clone()),
            ("--build-type=", self.build_type.clone()),
            ("--build-arch=", list(&self.build_arch)),
            ("--source-dir=", self.source_dir.clone().map(Into::into)),
        ];
        let values =
            values.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?].into_iter().collect()));
        let switches = self.switches().into_iter();
        values
            .chain(switches.filter_map(|(name, is_on)| {
                Some(format!("--{}{name}", if is_on? { "" } else { "no-" }).into())
            }))
            .collect()
    }

    /// Each option that takes no value, and whether it was turned on or off.
    pub fn switches(&self) -> [(&'static str, Option<bool>); 4] {
        let state = |on: bool, off: bool| (on || off).then_some(on);
        [
            ("fast", state(self.fast, self.no_fast)),
            ("incremental", state(self.incremental, self.no_incremental)),
            ("precompile", state(self.precompile, self.no_precompile)),
            ("check", state(self.check, false)),
        ]
    }

    /// Reads options that splitcc or its module has written, one on each line.
    pub fn from_lines(text: &[u8]) -> Result<Self> {
        let words: Vec<OsString> =
            text.split(|&byte| byte == b'\n').map(|line| os_string(line.to_vec())).collect();
        Ok(Options::read(&words)?.0.policy)
    }

    /// Takes each option that `over` has.
    pub fn merge(&mut self, over: Self) {
        fn list(own: &mut Vec<OsString>, over: Vec<OsString>) {
            if !over.is_empty() {
                *own = over;
            }
        }
        self.policy = over.policy.or(self.policy.take());
        self.profile = over.profile.or(self.profile.take());
        list(&mut self.arch, over.arch);
        self.jobs = over.jobs.or(self.jobs.take());
        for (own, over) in [
            ((&mut self.fast, &mut self.no_fast), (over.fast, over.no_fast)),
            ((&mut self.incremental, &mut self.no_incremental), (over.incremental, over.no_incremental)),
            ((&mut self.precompile, &mut self.no_precompile), (over.precompile, over.no_precompile)),
        ] {
            if over.0 || over.1 {
                (*own.0, *own.1) = over;
            }
        }
        self.check |= over.check;
        self.build_type = over.build_type.or(self.build_type.take());
        list(&mut self.build_arch, over.build_arch);
        self.source_dir = over.source_dir.or(self.source_dir.take());
        self.cmake_dir = over.cmake_dir.or(self.cmake_dir.take());
        list(&mut self.asked_arch, over.asked_arch);
        list(&mut self.default_arch, over.default_arch);
    }
}

impl Options {
    pub fn definition() -> Command {
        Self::augment_args(Command::new("splitcc").no_binary_name(true).args_override_self(true))
    }

    /// Reads the options that `words` start with, and returns the words that follow them.
    pub fn read(words: &[OsString]) -> Result<(Self, &[OsString])> {
        if words.first().is_none_or(|word| !word.as_encoded_bytes().starts_with(b"--")) {
            return Ok((Self::default(), words));
        }
        let definition = Self::definition();
        let (own, rest) = split(&definition, words)?;
        Ok((Self::from_arg_matches(&definition.try_get_matches_from(own)?)?, rest))
    }

    /// Takes each option that `over` has.
    pub fn merge(&mut self, over: Self) {
        self.policy.merge(over.policy);
        self.compiler = over.compiler.or(self.compiler.take());
        self.dry_run |= over.dry_run;
    }
}

/// Cuts `words` after the last option of `definition`, so that clap never sees a compiler's arguments.
/// An option with an empty value is left out, since build systems write one for an unset variable.
pub fn split<'a>(definition: &Command, mut words: &'a [OsString]) -> Result<(Vec<OsString>, &'a [OsString])> {
    let mut own = Vec::new();
    while let [word, rest @ ..] = words {
        let mut parts = word.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
        let flag = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let is_named =
            |option: &&clap::Arg| option.get_long().is_some_and(|long| flag == format!("--{long}"));
        let Some(option) = definition.get_arguments().find(is_named) else {
            break;
        };
        words = rest;
        let value = match (option.get_action().takes_values(), parts.next()) {
            (false, None) => {
                own.push(word.clone());
                continue;
            }
            (false, Some(_)) => bail!("{flag} takes no value"),
            (true, Some(joined)) => os_string(joined.to_vec()),
            (true, None) => {
                let name = option.get_value_names().unwrap_or_default().join(" ");
                let value = words
                    .split_off_first()
                    .with_context(|| format!("{flag} needs a value: {flag} {name}"))?;
                value.clone()
            }
        };
        if !value.is_empty() {
            own.push([OsStr::new(&*flag), &value].join(OsStr::new("=")));
        }
    }
    Ok((own, words))
}
