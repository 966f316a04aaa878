//! Keeps a CMake build folder true to the policy, and rebuilds no more than an edit changes.
//!
//! Each compile and link under the module leaves a record: its words, and a digest of the command that
//! they became. After an edit to the policy, CMake configures again and the module runs `cmake-refresh`.
//! That resolves each record anew, and removes the output of every command that would now differ. This
//! works for any compiler, cache and generator, and for sources that only CMake knows of.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::base::cache::Key;
use crate::base::console::{self, OK};
use crate::base::os::{self, os_string};
use crate::rewrite::launch::{self, Execution, Request, Resolver};
use crate::rewrite::machine::{self, Site, ThisMachine};
use crate::rewrite::options::{Options, PolicyOptions};
use crate::rewrite::policy::build::{self, MODULE_FOLDER, MODULE_OPTIONS, WATCHED_POLICY};
use crate::rewrite::policy::{self, Policy};

const RECORDS: &str = "records";
/// A digest of all that the records were last checked against.
const CHECKED: &str = "checked.txt";

fn digest(execution: &Execution) -> String {
    Key::new("splitcc record 1").words(execution.command.spelled_out()).finish()
}

/// CMake names every output this way.
fn output_of(words: &[OsString]) -> Option<&OsString> {
    words.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| &pair[1])
}

/// `words` are all that splitcc was given. A record is the digest, the folder and those, with a NUL between.
pub fn write(execution: &Execution, words: &[OsString], site: Site) -> Result<()> {
    let (Some(module), Some(output)) =
        (build::module_folder(&execution.options.policy, site), output_of(words))
    else {
        return Ok(());
    };
    let folder = module.join(RECORDS);
    let path = folder.join(Key::new("splitcc output").word(site.path(output)).finish());
    let record = [&[digest(execution).into(), site.folder.into()], words].concat().join(OsStr::new("\0"));
    fs::create_dir_all(&folder)
        .and_then(|()| os::replace_file(&path, record.as_encoded_bytes()))
        .with_context(|| {
            format!(
                "cannot write to {}, so an edit to the policy would leave this file stale",
                folder.display()
            )
        })
}

/// What the module must have CMake watch.
#[derive(Serialize)]
struct Watched {
    /// The line that the module prints.
    summary: String,
    policy: Option<String>,
    /// Places where a new policy would take over.
    places: Vec<String>,
}

pub fn refresh(build_folder: &Path) -> Result<u8> {
    let build_folder = build_folder.canonicalize().with_context(|| build_folder.display().to_string())?;
    let module = build_folder.join(MODULE_FOLDER);
    let options =
        PolicyOptions { cmake_dir: Some(build::encode_folder(&build_folder)), ..PolicyOptions::default() };
    let (policy, mut places) = machine::here(|site| -> Result<_> {
        let site = Site { folder: &build_folder, ..site };
        Ok((
            launch::load_policy(&options, site)?,
            policy::places(&build::with_module_options(&options, site)?, site),
        ))
    })?;
    let file = policy.file.as_deref();
    places
        .truncate(file.map_or(usize::MAX, |file| places.iter().position(|place| place == file).unwrap_or(0)));
    fs::write(module.join(WATCHED_POLICY), file.unwrap_or(Path::new("")).as_os_str().as_encoded_bytes())?;

    let state = state(&module, &policy)?;
    if fs::read(module.join(CHECKED)).ok().is_none_or(|checked| checked != state.as_bytes()) {
        remove_stale_outputs(&module.join(RECORDS))?;
        fs::write(module.join(CHECKED), state)?;
    }
    let text = |path: &Path| path.display().to_string();
    console::print_json(&Watched {
        summary: format!("this folder builds with {}", policy.describe()),
        policy: file.map(text),
        places: places.iter().map(|place| text(place)).collect(),
    })?;
    Ok(OK)
}

/// A digest of all that a configure can change about the commands.
fn state(module: &Path, policy: &Policy) -> Result<String> {
    let mut key = Key::new("splitcc configure 1");
    key.stamp(os::THIS_PROGRAM.as_ref()).bytes(&fs::read(module.join(MODULE_OPTIONS))?);
    if let Some(file) = &policy.file {
        key.word(&**file).bytes(&fs::read(file)?);
    }
    Ok(key.finish())
}

fn remove_stale_outputs(records: &Path) -> Result<()> {
    let mut resolver = Resolver::new(&ThisMachine);
    let here = Request::here(Options::default(), Vec::new());
    for entry in fs::read_dir(records).into_iter().flatten() {
        let path = entry?.path();
        let fields: Vec<OsString> =
            fs::read(&path)?.split(|&byte| byte == 0).map(|field| os_string(field.to_vec())).collect();
        let ([recorded, folder, words @ ..], Some(output)) = (&fields[..], output_of(&fields)) else {
            continue;
        };
        let mut resolve = || {
            let (options, words) = Options::read(words)?;
            resolver.resolve(Request {
                options,
                words: words.to_vec(),
                folder: folder.into(),
                ..here.clone()
            })
        };
        // Ninja deletes a response file after use, and then nobody can tell what it held.
        let is_same =
            |now: Execution| *recorded == *digest(&now) && now.missing.is_empty() && !now.is_refused();
        if !resolve().is_ok_and(is_same) {
            let output = PathBuf::from(folder).join(output);
            match fs::remove_file(&output) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(error)
                        .with_context(|| format!("cannot remove {}, which is stale", output.display()));
                }
                _ => fs::remove_file(path)?,
            }
        }
    }
    Ok(())
}
