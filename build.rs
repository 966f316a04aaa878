//! Builds the two preloaded libraries, so that the program can embed them, and takes a digest of the
//! engine's sources.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=src");
    build_library("pause", "src/fast/pause/library/lib.rs");
    build_library("intercept", "src/adopt/run/library/lib.rs");

    // The store's keys hold this, so no entry outlives the code that wrote it.
    let mut digest = blake3::Hasher::new();
    for folder in ["src/base", "src/fast"] {
        add_sources(folder.as_ref(), &mut digest);
    }
    println!("cargo::rustc-env=SPLITCC_ENGINE_DIGEST={}", digest.finalize());
}

fn add_sources(path: &Path, digest: &mut blake3::Hasher) {
    let Ok(entries) = fs::read_dir(path) else {
        digest.update(&fs::read(path).expect("a source can be read"));
        return;
    };
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    for path in paths {
        add_sources(&path, digest);
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// On a system that the library is not written for, the file is empty.
fn build_library(name: &str, source: &str) {
    let library = PathBuf::from(variable("OUT_DIR")).join(name).with_extension("so");
    let architecture = variable("CARGO_CFG_TARGET_ARCH");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || !["x86_64", "aarch64"].contains(&architecture.as_str()) {
        return fs::write(library, "").expect("the build folder can be written");
    }
    // Under `cargo clippy` the wrapper is clippy, which then checks this library too.
    let programs = [variable("RUSTC_WORKSPACE_WRAPPER"), variable("RUSTC")];
    let mut programs = programs.iter().filter(|program| !program.is_empty());
    let mut rustc = Command::new(programs.next().expect("Cargo names the compiler"));
    rustc.args(programs).args([source, "--edition=2024", "--crate-type=cdylib", "--crate-name", name]);
    rustc.args(["--target", &variable("TARGET"), "-o"]).arg(&library);
    rustc.args([
        "-Copt-level=3",
        "-Cpanic=abort",
        "-Clto",
        "-Cstrip=symbols",
        "-Ctarget-feature=-crt-static",
    ]);
    // It names no C library and no version of one, so it takes the program's own, however old or new.
    rustc.arg("-Clink-arg=-nostdlib");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(rustc.status().is_ok_and(|status| status.success()), "{source} does not build");
}
