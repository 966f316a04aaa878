//! The build script. It links the program so that it starts fast, since it starts before every compile.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=scripts/link.rs");
    println!("cargo::rerun-if-changed=scripts/hot.ld");
    let has = |name: &str, text: &str| var(name).is_ok_and(|value| value.contains(text));
    if !has("TARGET", "-linux-gnu") || !has("PROFILE", "release") || var("CARGO_CFG_FUZZING").is_ok() {
        return;
    }
    if !has("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        // At a fixed address, the loader has no relocations to apply. Most would be in the Unicode
        // tables behind .gitignore matching, which a compile never reads.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The unwinder, linked in, spares loading libgcc_s.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    // lld and GNU ld read this script. A linker that the user chose, such as mold, may not.
    if var("RUSTC_LINKER").is_err() && !has("CARGO_ENCODED_RUSTFLAGS", "link") {
        println!("cargo::rustc-link-arg-bins=-T");
        println!(
            "cargo::rustc-link-arg-bins={}/scripts/hot.ld",
            var("CARGO_MANIFEST_DIR").unwrap_or_default()
        );
    }
}
