//! Tells one compiler or linker from another.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::threads::lock;
use crate::base::cache::Key;
use crate::base::os;
use crate::base::text::file_name;
use crate::fast::store::contents;

/// A digest of a program's contents, so that the same one installed again is still the same. Most of
/// a distribution's clang is in shared libraries, so this asks the loader which those are.
pub fn digest(program: &OsStr, cache: &Path) -> Result<String> {
    static KNOWN: Mutex<BTreeMap<OsString, String>> = Mutex::new(BTreeMap::new());
    let mut known = lock(&KNOWN);
    if let Some(digest) = known.get(program) {
        return Ok(digest.clone());
    }
    let name = file_name(program);
    let contents = os::map(program.as_ref()).ok().filter(|_| Path::new(program).is_absolute());
    let contents = contents.with_context(|| format!("splitcc cannot tell which {name} will run"))?;
    ensure!(contents.starts_with(b"\x7fELF"), "{name} is a script, which could run anything");

    let mut loader = Command::new(program);
    loader.env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null());
    let libraries = loader.output()?.stdout;
    let libraries = String::from_utf8_lossy(&libraries);
    let libraries = libraries.lines().filter_map(|line| {
        let (start, _) = line.rsplit_once(" (0x")?;
        Some(start.split_once(" => ").map_or(start, |(_, path)| path).trim())
            .filter(|path| path.contains('/'))
    });
    let mut key = Key::new("splitcc tool");
    for path in libraries.map(Path::new).chain([Path::new(program)]) {
        let digest = contents::of_file(path, cache);
        key.word(digest.with_context(|| format!("{} cannot be read", path.display()))?);
    }
    known.insert(program.to_owned(), key.finish());
    Ok(key.finish())
}
