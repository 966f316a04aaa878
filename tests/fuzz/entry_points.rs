//! Entry points for the fuzzers in `targets`. Each panics only if a law is broken. The library compiles this
//! file, since it needs the inside.

#[path = "fake_machine.rs"]
mod fake_machine;

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::base::os::os_string;
use crate::base::settings::Opt;
use crate::fast::jobs::messages;
use crate::fast::pause::{self, events};
use crate::fast::relocate::lines;
use crate::report::{binary, conditionals};
use crate::rewrite::arch::amd;
use crate::rewrite::argument::response::Quoting;
use crate::rewrite::argument::{Role, response};
use crate::rewrite::launch::{self, Execution, Request};
use crate::rewrite::plan::Cache;
use fake_machine::FakeMachine;

pub(crate) const COMPILERS: [&str; 7] = ["clang++", "clang++-15", "hipcc", "icpx", "dpcpp", "g++", "mpicxx"];

pub(crate) const POLICIES: [&str; 8] = [
    "",
    "profile = 'device-debug'",
    "profile = 'unoptimized'\narch.targets = 'gfx11-generic spir64_x86_64 sm_80'",
    "profile = 'release'\narch = { targets = 'gfx90a intel_gpu_pvc', mode = 'add', exclude = 'gfx906' }",
    "arch = { targets = 'gfx1030', mode = 'fill' }",
    "profile = 'own'\n[profiles.own]\nhost = { opt = 2, debug = 'lines' }\ndevice.debug = 'none'",
    "profile = 'own'\n[profiles.own]\nhost = { debug = 'none' }\ndevice = { opt = 's', debug = 'full' }",
    "[profiles.debug]\nhost.flags = '-g3 -I /h'\ndevice.flags = '-fno-x'\nflags = '-mllvm -y'\n\
     remove = '-Werror*'\nhost_only = '-fstack*'",
];

const POLICY_PATH: &str = "/nowhere/splitcc.toml";

/// A command on a machine that has only its policy and its response files.
#[derive(Debug)]
pub(crate) struct Scene {
    pub machine: FakeMachine,
    /// The cache, if any, and the compiler.
    head: Vec<OsString>,
}

impl Scene {
    pub fn new(compiler: &str, policy: &[u8], cache: Option<Cache>) -> Self {
        let machine = FakeMachine { files: [(POLICY_PATH.into(), policy.to_vec())].into() };
        Self { machine, head: cache.map(Cache::name).into_iter().chain([compiler]).map(Into::into).collect() }
    }

    /// The compiler's arguments after the rewrite.
    pub fn rewrite(&self, args: &[OsString]) -> Result<(Vec<OsString>, Execution)> {
        let request =
            Request { words: [&self.head, args].concat(), folder: "/nowhere".into(), ..Request::default() };
        let execution = launch::resolve(request, &self.machine)?;
        let args =
            execution.command.args.iter().cloned().flat_map(crate::rewrite::plan::apply::Piece::into_words);
        Ok((args.collect(), execution))
    }
}

/// The first byte picks a compiler and a policy. The rest is arguments, with a space after each.
pub fn arguments(input: &[u8]) {
    let Some((&pick, rest)) = input.split_first() else {
        return;
    };
    let pick = usize::from(pick);
    let (compiler, policy) = (COMPILERS[pick % COMPILERS.len()], POLICIES[pick % POLICIES.len()]);
    let cache = (pick >= 128).then_some(Cache::Ccache);
    let words = rest.split(|&byte| byte == b' ').filter(|word| !word.starts_with(b"@"));
    let args: Vec<OsString> = words.map(|word| os_string(word.to_vec())).collect();
    let scene = Scene::new(compiler, policy.as_bytes(), cache);
    if let Ok((once, first)) = scene.rewrite(&args) {
        check_fixed_point(&scene, &once, first);
    }
}

/// Rewriting twice equals rewriting once. `once` and `first` are what the first rewrite gave.
pub(crate) fn check_fixed_point(scene: &Scene, once: &[OsString], first: Execution) {
    let (twice, second) = scene.rewrite(once).unwrap_or_else(|error| panic!("{once:?} is refused: {error}"));
    let (Some(first), second) = (first.plan, second.plan) else {
        return assert_eq!(twice, once);
    };
    // Where the driver builds no host code, a repaired device -O0 becomes a plain one, which `auto`
    // reads as Debug.
    let is_repicked = second.is_some_and(|second| second.choice.profile != first.choice.profile);
    let has_own_host =
        first.after.builds_host() && !first.items.iter().any(|step| step.arg.role == Role::HostCompiler);
    let is_bare_o0 = !has_own_host && first.after.device.is_some_and(|device| device.opt == Opt::O0);
    assert!(twice == once || (is_repicked && is_bare_o0), "{once:?}, then {twice:?}");
}

pub fn response_file(input: &[u8]) {
    let words = response::split(input, true);
    assert_eq!(response::split(&response::join(&words), true), words);
    let words = Quoting::Windows.split(input);
    assert_eq!(Quoting::Windows.split(&Quoting::Windows.join(&words)), words);
}

pub fn policy(input: &[u8]) {
    if let Err(error) = Scene::new("cc", input, None).rewrite(&[]) {
        assert!(error.to_string().starts_with(POLICY_PATH), "{error}");
    }
}

pub fn built_file(input: &[u8]) {
    let _ =
        binary::read(input, &mut binary::Budget::for_file(0), &|_, _| bail!("no such member"), &mut |_| ());
}

pub fn conditionals(input: &[u8]) {
    let generics: Vec<_> = amd::generics().into_iter().map(conditionals::Generic::new).collect();
    let lines = 1 + input.iter().filter(|byte| matches!(byte, b'\r' | b'\n')).count();
    let findings = conditionals::check(input, &generics).unwrap_or_default();
    for line in findings.iter().map(|missed| missed.line) {
        assert!((1..=lines).contains(&line));
    }
}

pub fn wheel(input: &[u8]) {
    let _ = binary::wheel::read(input);
}

/// Bitcode, as a fingerprint and `inspect` read it. What is written from it can be read again.
pub fn bitcode(input: &[u8]) {
    let bytes = [crate::base::bitstream::MAGIC, input].concat();
    let _ = crate::fast::relocate::bitcode::debug_info(&bytes);
    let _ = crate::fast::relocate::bitcode::intrinsics(&bytes);
    let _ = crate::fast::relocate::bitcode::without_value_names(&bytes);
    let new_line = |_: &[u8], line: u64| line.checked_add(100);
    let moved =
        crate::fast::relocate::bitcode::with_positions(&bytes, &new_line, &|text| Some(text.to_vec()));
    let hash = |bytes: &[u8]| crate::fast::relocate::bitcode::digest(bytes).map(|digest| digest.hash);
    assert!(moved.is_none_or(|moved| hash(&moved).is_some()));
}

/// What other tools write: a driver's list of jobs, and a database's command.
pub fn command_text(input: &[u8]) {
    let _ = crate::fast::jobs::ask_driver::read(input);
    let text = String::from_utf8_lossy(input);
    if let Ok(words) = crate::report::database::command::split(&text) {
        let quoted =
            words.iter().map(|word| format!("\"{}\" ", word.replace('\\', "\\\\").replace('"', "\\\"")));
        assert_eq!(crate::report::database::command::split(&quoted.collect::<String>()).ok(), Some(words));
    }
}

/// What a job leaves behind or starts from: its log, its messages and its source.
pub fn job_text(input: &[u8]) {
    let events: Vec<events::Event> = events::decode(input).collect();
    assert!(input.starts_with(&events::encode(&events)));
    assert!(input.starts_with(messages::before_count(input)));
    let preamble = &input[..pause::preamble::length(input)];
    assert_eq!(pause::preamble::length(preamble), preamble.len());
    assert_eq!(
        crate::fast::relocate::bitcode::names::with_lines(input, |_, line| Some(line)).as_deref(),
        Some(input)
    );
}

/// A stored object, as its lines are rewritten.
pub fn device_object(input: &[u8]) {
    let moves = [&b"k.hip"[..], b"h.h"]
        .into_iter()
        .flat_map(|file| (1..20).map(move |line| ((file, line), line + 7)));
    let _ = lines::rewrite(input, &moves.collect());
}
