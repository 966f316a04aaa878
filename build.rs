//! Builds `preload`, the library that runs inside the compiler, so that the program can embed it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/fast/pause/library");
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let library = PathBuf::from(variable("OUT_DIR")).join("preload.so");
    let architecture = variable("CARGO_CFG_TARGET_ARCH");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || !["x86_64", "aarch64"].contains(&architecture.as_str()) {
        return std::fs::write(library, "").expect("the build folder can be written");
    }
    // Under `cargo clippy` the wrapper is clippy, which then checks this library too.
    let programs = [variable("RUSTC_WORKSPACE_WRAPPER"), variable("RUSTC")];
    let mut programs = programs.iter().filter(|program| !program.is_empty());
    let mut rustc = Command::new(programs.next().expect("Cargo names the compiler"));
    rustc.args(programs).args([
        "src/fast/pause/library/lib.rs",
        "--edition=2024",
        "--crate-type=cdylib",
        "--crate-name=preload",
    ]);
    rustc.args(["--target", &variable("TARGET"), "-o"]).arg(&library);
    rustc.args([
        "-Copt-level=3",
        "-Cpanic=abort",
        "-Clto",
        "-Cstrip=symbols",
        "-Ctarget-feature=-crt-static",
    ]);
    // It names no C library and no version of one, so it takes the compiler's own, however old or new.
    rustc.arg("-Clink-arg=-nostdlib");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(rustc.status().is_ok_and(|status| status.success()), "preload does not build");
}
