//! The settings of the jobs that a driver prints for `-###`.

use super::parse;
use super::sides::Pass;
use super::view::Invocation;
use crate::base::settings::{DebugInfo, Opt, Settings};
use crate::rewrite::arch::amd::{self, MODES, PORTABLE};
use crate::rewrite::argument::job::Job;
use crate::rewrite::driver::{self, CLANG, Compiler, Driver, GCC, Identity};

pub enum Stage {
    Compile(Settings),
    /// A link that generates device code.
    Link(Opt),
}

pub struct JobSummary {
    pub is_device: bool,
    /// A device job's chip or, for SYCL, the first part of its triple.
    pub target: Option<String>,
    pub stage: Stage,
}

pub fn read(listing: &str) -> Vec<JobSummary> {
    listing.lines().filter_map(|line| summarise(&Job::from_line(line.as_bytes())?)).collect()
}

/// `None` for a job that generates no code.
pub fn summarise(job: &Job) -> Option<JobSummary> {
    let args: Vec<String> = job.args().iter().map(|word| word.to_string_lossy().into_owned()).collect();
    match job.tool() {
        _ if args.first()? == "-cc1" => Some(clang_job(&args)),
        "cc1" | "cc1plus" | "cc1obj" | "cc1objplus" => Some(host_job(&args)),
        // A separate SYCL host compiler.
        name if matches!(driver::identify(name), Identity::Known(_) | Identity::SystemCompiler)
            && (job.has("-c") || job.has("-E"))
            && job.has("-include") =>
        {
            Some(host_job(&args))
        }
        name => link_job(name, &args),
    }
}

fn settings(driver: &'static dyn Driver, args: &[String]) -> Settings {
    Invocation::new(Compiler::new(driver), &parse::parse_flags(args, driver)).settings(Pass::Host)
}

fn host_job(args: &[String]) -> JobSummary {
    JobSummary { is_device: false, target: None, stage: Stage::Compile(settings(GCC, args)) }
}

fn last_after<'a>(args: &'a [String], start: &str) -> Option<&'a str> {
    args.iter().rev().find_map(|word| word.strip_prefix(start))
}

fn clang_job(args: &[String]) -> JobSummary {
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
    let architecture = triple.split('-').next().unwrap_or(triple);
    // LLVM 24 names the chip in the triple, and a mode by a flag such as -mno-xnack.
    let has_mode = |mode: &str| has(mode) || has(&mode.replace('-', "-mno-").replace('+', "-m"));
    let target =
        match value("-target-cpu").map(str::to_owned).or_else(|| amd::processor_of_subarch(architecture)) {
            _ if triple.starts_with("spirv64-amd") => PORTABLE.to_owned(),
            // icpx 2024 gives this target the host's triple.
            _ if triple == "native_cpu" => "x86_64".to_owned(),
            Some(chip) if !has("-fsycl-is-device") => with_modes(&chip, has_mode),
            _ => architecture.to_owned(),
        };
    let settings = Settings { debug, ..settings(CLANG, args) };
    JobSummary { is_device, target: is_device.then_some(target), stage: Stage::Compile(settings) }
}

/// Adds to a chip's name the modes for which `has("+xnack")` and the like are true.
fn with_modes(chip: &str, has: impl Fn(&str) -> bool) -> String {
    let signs = MODES.iter().flat_map(|mode| ['+', '-'].map(|sign| (mode, sign)));
    let set = signs.filter(|(mode, sign)| has(&format!("{sign}{mode}")));
    set.fold(chip.to_owned(), |name, (mode, sign)| format!("{name}:{mode}{sign}"))
}

fn link_job(program: &str, args: &[String]) -> Option<JobSummary> {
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
    Some(JobSummary { is_device: true, target, stage: Stage::Link(opt.unwrap_or(Opt::O2)) })
}
