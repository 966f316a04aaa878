//! Precompiles a preamble, and finds out what the result depends on.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::hazards::{self, Header};
use super::lookups::Lookups;
use super::preamble::Preamble;
use super::{Entry, Names, device_variables, job_on};
use crate::argument::job::Job;
use crate::jobs::children::Output;
use crate::jobs::compile::{Compile, DEPFILE};
use crate::jobs::depfile::Depfile;
use crate::jobs::flags::{self, Effect, Flag};
use crate::jobs::message_count::MessageCount;
use crate::jobs::session::Turn;
use crate::jobs::watched::{Moment, Watched};
use crate::os::os_str;

/// Whether a flag can change what the headers mean, or what is said about them.
pub fn counts(flag: &Flag) -> bool {
    let is_of_the_output = matches!(
        flag.effect,
        Effect::Action
            | Effect::Label
            | Effect::Depfile
            | Effect::Style
            | Effect::Writes
            | Effect::DriverOnly
    );
    !is_of_the_output || flag.starts_with(&["-fdepfile-entry="])
}

pub struct Maker<'a> {
    pub compile: &'a Compile,
    pub preamble: &'a Preamble,
    /// The name that the preamble is compiled under. It is beside the source, so that `#include "x"` finds
    /// the same header, and no such file is ever written.
    pub made_up_file: &'a Path,
    /// Templates that the headers use are instantiated once, and not in every compile.
    pub instantiates: bool,
    pub turn: &'a Turn<'a>,
}

impl Maker<'_> {
    pub fn output(&self) -> PathBuf {
        self.compile.folder.join("preamble.pch")
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.output().with_extension(ending)
    }

    pub fn job(&self) -> Result<Job> {
        fs::write(self.path("txt"), &self.preamble.text)?;
        // With the headers' text inside it and no time stamps, it depends on no file that splitcc does not check.
        let mut added: Vec<OsString> =
            "-emit-pch -fno-pch-timestamp -fmodules-embed-all-files -fallow-pch-with-compiler-errors \
            -sys-header-deps -MT all"
                .split_whitespace()
                .chain(self.instantiates.then_some("-fpch-instantiate-templates"))
                .map(Into::into)
                .collect();
        let remap = [self.made_up_file.as_os_str(), self.path("txt").as_os_str()]
            .join(";".as_ref() as &std::ffi::OsStr);
        let values = [
            ("-remap-file", remap),
            ("-o", self.output().into()),
            (DEPFILE, self.path("d").into()),
            ("-header-include-file", self.path("headers").into()),
        ];
        added.extend(values.into_iter().flat_map(|(flag, value)| [flag.into(), value]));
        let keep = |flag: &Flag| counts(flag) || flag.effect == Effect::Style || flag.name() == "-x";
        Ok(flags::with_source(flags::edit(&self.compile.job, keep, added), self.made_up_file))
    }

    /// A job that allows errors neither counts its messages nor fails, so this does both for it.
    pub fn with_count(&self, mut made: Output) -> Output {
        let (text, None) = MessageCount::split_off(&made.stderr) else { return made };
        let count = MessageCount::of(text, &self.compile.job);
        if count.errors > 0 && made.succeeded() {
            made.code = 1;
        }
        if count.warnings + count.errors > 0 && !self.compile.job.has("-fno-caret-diagnostics") {
            made.stderr.extend(count.to_string().bytes());
        }
        made
    }

    /// Describes what the job made. The entry's `watched` is `None` if it must not be stored.
    pub fn examine(&self, made: &Output, start: Moment) -> Entry {
        let list = fs::read(self.path("headers")).unwrap_or_default();
        let entered = list.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let mut entry = Entry {
            files: Depfile::read(&self.path("d")).map(|depfile| depfile.files),
            entered: entered.map(|line| os_str(line).into()).collect(),
            messages: made.stderr.clone(),
            style: super::style(self.compile),
            seconds: made.seconds,
            ..Entry::default()
        };
        let mut headers: Vec<PathBuf> = entry.files.clone().unwrap_or_default();
        // What stands before the preamble was put there by a flag, and not read.
        headers.drain(..headers.iter().position(|file| super::is_made_up(file)).map_or(0, |index| index + 1));
        entry.watched = self.watch(&headers, start).filter(|_| entry.files.is_some());
        entry.refusal = self.check(&headers, made).err().map(|refusal| refusal.to_string());
        entry
    }

    fn watch(&self, headers: &[PathBuf], start: Moment) -> Option<Watched> {
        let cache = &self.turn.session.store().ok()?.folder;
        let (mut watched, mut lookups) = (Watched::default(), Lookups::new(self.compile));
        lookups.add_file(self.made_up_file, &self.preamble.text);
        for header in headers {
            lookups.add_file(header, &fs::read(header).ok()?);
            watched.add_file(header, start, cache)?;
        }
        lookups.add_to(&mut watched, start)?;
        Some(watched)
    }

    /// An error says why the precompiled header must not be used.
    fn check(&self, headers: &[PathBuf], made: &Output) -> Result<()> {
        ensure!(!made.has_crashed(), "the compiler crashes when it precompiles these headers");
        ensure!(
            self.output().exists() && made.stdout.is_empty(),
            "the compiler cannot precompile these headers"
        );
        ensure!(
            made.succeeded() || memchr::memmem::find(&made.stderr, b"instantiation").is_none(),
            super::IN_DOUBT
        );

        let is_system = self.compile.is_system_header();
        let headers: Vec<Header> =
            headers.iter().map(|path| Header { path, is_system: is_system(path) }).collect();
        let texts = headers.iter().map(|header| (header.path, header.text(), header.is_system));
        hazards::check(texts.chain([(self.compile.source(), self.preamble.text.clone(), false)]))?;
        match (self.compile.is_hip(), self.compile.job.has("-fcuda-is-device") && made.succeeded()) {
            (true, true) => device_variables::check(&headers, &self.variables_loaded_first()?),
            (true, false) => device_variables::check(&headers, &[]),
            (false, _) => Ok(()),
        }
    }

    /// clang loads at once whatever it must emit, and that includes each device variable which the
    /// headers' host code uses. The pragma ends the job before it loads anything else.
    fn variables_loaded_first(&self) -> Result<Vec<String>> {
        fs::write(self.path("hip"), "#pragma clang __debug llvm_fatal_error\n")?;
        let added = ["-fsyntax-only", "-dump-deserialized-decls", "-w"];
        let job = flags::edit(&self.compile.job, |flag| counts(flag) || flag.name() == "-x", added);
        let job = job_on(&flags::with_source(job, self.path("hip")), &self.output(), 0, &Names::default());
        // The pragma counts as a crash, and naming the functions on its stack would take longer than the job.
        let mut command = job.command();
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let listed = self.turn.run_command(command)?;
        let has_reached_pragma = memchr::memmem::find(&listed.stderr, b"llvm_fatal_error").is_some();
        ensure!(
            has_reached_pragma && listed.signal.is_none(),
            "the compiler cannot read its own precompiled header"
        );
        let text = String::from_utf8_lossy(&listed.stdout);
        Ok(text.lines().filter_map(|line| Some(line.strip_prefix("PCH DECL: Var - ")?.to_owned())).collect())
    }
}
