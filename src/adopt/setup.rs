//! `setup`: writes links named like the compilers, and the CMake module.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::base::console::{self, OK};
use crate::base::os;
use crate::base::text::{count, file_name, list, shown};
use crate::rewrite::driver::{self, Identity};
use crate::rewrite::launch::{self, locate};
use crate::rewrite::machine::{self, Site};
use crate::rewrite::options::PolicyOptions;
use crate::rewrite::policy::Policy;

const MODULE: &str = include_str!("../../config/splitcc.cmake");
/// A module is splitcc's own while the checksum after this matches the lines below it.
const MARK: &str = "# Written by `splitcc setup`, which replaces this file unless it was edited. Checksum ";

pub fn run(folder: &Path) -> Result<u8> {
    let program = this_program()?;
    let (names, rocm) = machine::here(|site| -> Result<_> {
        let policy = launch::load_policy(&PolicyOptions::default(), site)?;
        Ok((compiler_names(&policy, site), prefix_of("hipcc", site)))
    })?;
    let folder = std::path::absolute(folder)?;
    let bin = folder.join("bin");
    let module = folder.join("splitcc.cmake");
    fs::create_dir_all(&bin).with_context(|| format!("cannot make {}", bin.display()))?;

    let mut foreign: Vec<PathBuf> = Vec::new();
    for link in names.iter().map(|name| bin.join(name)) {
        if !write_link(&link, &program).with_context(|| format!("cannot write {}", link.display()))? {
            foreign.push(link);
        }
    }
    if !write_module(&module, &program).with_context(|| format!("cannot write {}", module.display()))? {
        foreign.push(module.clone());
    }
    if !foreign.is_empty() {
        bail!(
            "left alone what splitcc did not write, or what was edited since: {}; \
             move that away and run setup again, or choose another folder",
            list(foreign.iter().map(|path| path.display()))
        );
    }

    let favourite = ["hipcc", "amdclang++", "icpx", "clang++"].into_iter().find(|name| names.contains(*name));
    let example = favourite.or(names.first().map(String::as_str)).unwrap_or("COMPILER");
    console::print(&format!(
        "Wrote splitcc.cmake and {} in {}.\n\n\
         With CMake:\n  cmake -DCMAKE_PROJECT_TOP_LEVEL_INCLUDES={} ...\n\
         With any other build, either of:\n  export CXX={}\n  export PATH={}:\"$PATH\"\n",
        count(names.len(), "compiler link"),
        folder.display(),
        shown([&module]),
        shown([bin.join(example)]),
        shown([&bin]),
    ))?;
    if let Some(rocm) = rocm {
        let why = "With the links on PATH, tools such as PyTorch no longer find ROCm from hipcc, so also";
        console::print(&format!("{why}:\n  export ROCM_HOME={}\n", shown([rocm])))?;
    }
    Ok(OK)
}

pub fn this_program() -> Result<PathBuf> {
    std::env::current_exe().and_then(fs::canonicalize).context("cannot tell where splitcc is")
}

/// The folder above the one that the real compiler of this name is in.
fn prefix_of(name: &str, site: Site) -> Option<PathBuf> {
    let program = locate::compiler(name.as_ref(), false, site).real_program?;
    site.machine.real_path(&site.path(program))?.parent()?.parent().map(Path::to_owned)
}

/// The compilers on PATH, and those that the policy names.
fn compiler_names(policy: &Policy, site: Site) -> BTreeSet<String> {
    let mut names: BTreeSet<String> = policy.compiler_names().map(str::to_owned).collect();
    let files = site.variables.path().into_iter().flat_map(|folder| site.machine.list(&folder));
    names.extend(
        files.filter(|path| is_compiler(path, site)).map(|path| file_name(path.as_os_str()).to_owned()),
    );
    names
}

fn is_compiler(path: &Path, site: Site) -> bool {
    let name = file_name(path.as_os_str());
    // hipcc starts hipcc.pl or hipcc.bin itself.
    matches!(driver::identify(name), Identity::Known(_) | Identity::SystemCompiler)
        && !name.starts_with("hipcc.")
        && !name.starts_with("hipcc_")
        && locate::is_runnable(path, site)
        && !locate::is_splitcc(path, site)
}

/// Says whether the place was splitcc's to write.
fn write_link(link: &Path, program: &Path) -> Result<bool> {
    match fs::read_link(link) {
        Ok(target) if target == program => return Ok(true),
        Ok(target) if launch::is_splitcc(target.as_os_str()) => fs::remove_file(link)?,
        _ if fs::symlink_metadata(link).is_ok() => return Ok(false),
        _ => {}
    }
    os::symlink(program, link)?;
    Ok(true)
}

/// Says whether the place was splitcc's to write.
fn write_module(path: &Path, program: &Path) -> Result<bool> {
    let text = module(program);
    if let Ok(entry) = fs::symlink_metadata(path) {
        let old = if entry.is_file() { fs::read(path)? } else { Vec::new() };
        let (first, rest) = old.split_at(heading(b"").len().min(old.len()));
        // Leaving an unchanged module alone spares every build a new configure.
        if old == text || first != heading(rest).as_bytes() {
            return Ok(old == text);
        }
    }
    os::replace_file(path, &text)?;
    Ok(true)
}

/// The text of the CMake module, for this splitcc.
pub fn module(program: &Path) -> Vec<u8> {
    let body = [
        b"set(_splitcc_program ",
        &cmake_text(program.as_os_str().as_encoded_bytes())[..],
        b")\n",
        MODULE.as_bytes(),
    ]
    .concat();
    [heading(&body).as_bytes(), &body].concat()
}

fn heading(body: &[u8]) -> String {
    let mut checksum = flate2::Crc::new();
    checksum.update(body);
    format!("{MARK}{:08x}\n", checksum.sum())
}

/// A bracket argument, in which CMake expands nothing. Its fence is longer than any run of `=` inside.
fn cmake_text(text: &[u8]) -> Vec<u8> {
    let fence = vec![b'='; text.iter().filter(|&&byte| byte == b'=').count() + 1];
    [b"[", &fence[..], b"[", text, b"]", &fence[..], b"]"].concat()
}
