//! A CMake folder that is configured under `run` gets the module, and so goes on using splitcc.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use crate::adopt::setup;
use crate::base::text::is_among;

const LOADER: &str = "load.cmake";

/// Writes what the loader needs into a run's folder.
pub fn write_files(folder: &Path, program: &Path, options: &OsStr) -> std::io::Result<()> {
    fs::write(folder.join(LOADER), include_bytes!("../../../config/load.cmake"))?;
    fs::write(folder.join("splitcc.cmake"), setup::module(program))?;
    fs::write(folder.join("options.txt"), [options.as_encoded_bytes(), b"\n"].concat())
}

/// Whether CMake's arguments are a user's request to configure. A build's own regeneration is none.
pub fn configures(args: &[OsString]) -> bool {
    const OTHER_MODES: &str = "--build --build=* --install --install=* --open --workflow --find-package --list-presets* \
        --system-information --version* -version* --help* -h* -E* -P* -N* --regenerate-during-build --check-build-system*";
    !args.is_empty() && !args.iter().any(|word| is_among(word, OTHER_MODES))
}

/// The words that go after CMake's own `args`, so that the loader sees what those set.
pub fn arguments(args: &[OsString], folder: &Path) -> Vec<OsString> {
    if configures(args) { vec!["-C".into(), folder.join(LOADER).into()] } else { Vec::new() }
}
