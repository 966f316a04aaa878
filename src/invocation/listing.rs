//! The jobs that a driver prints for `-###`.

use std::ffi::OsStr;

use super::{Invocation, Pass, parse};
use crate::arch::amd::{MODES, PORTABLE};
use crate::argument::response;
use crate::driver::{self, CLANG, Compiler, Driver, GCC, Identity};
use crate::settings::{DebugInfo, Opt, Settings};
use crate::text::file_name;

pub enum Stage {
    Compile(Settings),
    /// A link that generates device code.
    Link(Opt),
}

pub struct DriverJob {
    pub is_device: bool,
    /// A device job's chip or, for SYCL, the first part of its triple.
    pub target: Option<String>,
    pub stage: Stage,
}

pub fn read(listing: &str) -> Vec<DriverJob> {
    let job = |line: &str| {
        let words: Vec<String> = response::split(line.as_bytes(), true)
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let (program, args) = words.split_first()?;
        match file_name(OsStr::new(program)) {
            _ if args.first()? == "-cc1" => Some(clang_job(args)),
            "cc1" | "cc1plus" | "cc1obj" | "cc1objplus" => Some(host_job(args)),
            // A separate SYCL host compiler.
            name if matches!(driver::identify(name), Identity::Known(_) | Identity::SystemCompiler)
                && args.iter().any(|word| word == "-c" || word == "-E")
                && args.iter().any(|word| word == "-include") =>
            {
                Some(host_job(args))
            }
            name => link_job(name, args),
        }
    };
    listing.lines().filter(|line| line.starts_with(' ')).filter_map(job).collect()
}

fn settings(driver: &'static dyn Driver, args: &[String]) -> Settings {
    Invocation::new(Compiler::new(driver), &parse::parse_flags(args, driver)).settings(Pass::Host)
}

fn host_job(args: &[String]) -> DriverJob {
    DriverJob { is_device: false, target: None, stage: Stage::Compile(settings(GCC, args)) }
}

fn last_after<'a>(args: &'a [String], start: &str) -> Option<&'a str> {
    args.iter().rev().find_map(|word| word.strip_prefix(start))
}

fn clang_job(args: &[String]) -> DriverJob {
    const DEVICE: [&str; 4] =
        ["-fcuda-is-device", "-fsycl-is-device", "-fopenmp-is-device", "-fopenmp-is-target-device"];
    let has = |flag: &str| args.iter().any(|word| word == flag);
    let value = |flag: &str| args.windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
    let is_device = DEVICE.iter().any(|flag| has(flag));
    let debug = match last_after(args, "-debug-info-kind=") {
        None => DebugInfo::None,
        Some("line-tables-only" | "line-directives-only") => DebugInfo::Lines,
        Some(_) => DebugInfo::Full,
    };
    let triple = value("-triple").unwrap_or_default();
    let target = match value("-target-cpu") {
        _ if triple.starts_with("spirv64-amd") => PORTABLE.to_owned(),
        Some(chip) if !has("-fsycl-is-device") => with_modes(chip, |feature| has(feature)),
        _ => triple.split('-').next().unwrap_or(triple).to_owned(),
    };
    let settings = Settings { debug, ..settings(CLANG, args) };
    DriverJob { is_device, target: is_device.then_some(target), stage: Stage::Compile(settings) }
}

/// Adds to a chip's name the modes for which `has("+xnack")` and the like are true.
fn with_modes(chip: &str, has: impl Fn(&str) -> bool) -> String {
    let signs = MODES.iter().flat_map(|mode| ['+', '-'].map(|sign| (mode, sign)));
    let set = signs.filter(|(mode, sign)| has(&format!("{sign}{mode}")));
    set.fold(chip.to_owned(), |name, (mode, sign)| format!("{name}:{mode}{sign}"))
}

fn link_job(program: &str, args: &[String]) -> Option<DriverJob> {
    let level = |suffix: &str| Opt::from_suffix(suffix.as_bytes());
    let (target, opt) =
        if args.iter().any(|word| word == "elf64_amdgpu" || word.starts_with("-plugin-opt=mcpu=gfx")) {
            let features = last_after(args, "-plugin-opt=-mattr=").unwrap_or_default();
            let chip = with_modes(last_after(args, "-plugin-opt=mcpu=")?, |feature| {
                features.split(',').any(|other| other == feature)
            });
            (Some(chip), last_after(args, "-plugin-opt=O").and_then(level))
        } else if program.starts_with("clang-linker-wrapper") {
            let passed_on = || {
                args.iter().rev().find_map(|word| word.strip_prefix("--device-compiler=")?.split_once("=-O"))
            };
            (None, Some(level(last_after(args, "--opt-level=O").or_else(|| Some(passed_on()?.1))?)?))
        } else if args.iter().any(|word| word.contains("-cl-opt-disable")) {
            (None, Some(Opt::O0))
        } else if program == "sycl-post-link" {
            (None, last_after(args, "-O").and_then(level))
        } else {
            return None;
        };
    Some(DriverJob { is_device: true, target, stage: Stage::Link(opt.unwrap_or(Opt::O2)) })
}
