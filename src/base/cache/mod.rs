//! All that splitcc remembers between runs. Any of it may be missing or damaged, which costs only time.

pub mod answers;
mod key;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub use key::Key;

use super::os::{self, FileFacts};
use super::variables::Variables;

/// Why a cache folder that works must not be used.
#[derive(Debug)]
pub struct Untrusted(String);

impl std::fmt::Display for Untrusted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn location(variables: &Variables) -> Result<PathBuf> {
    let named = variables.get("SPLITCC_CACHE_DIR").map(PathBuf::from);
    let folder = named.or_else(|| Some(variables.xdg_folder("XDG_CACHE_HOME", ".cache")?.join("splitcc")));
    Ok(os::working_folder()
        .join(folder.context("there is no home folder for the cache; set SPLITCC_CACHE_DIR")?))
}

/// Makes the cache folder if need be, and checks that it can be trusted.
pub fn open(variables: &Variables) -> Result<PathBuf> {
    open_at(location(variables)?)
}

/// What is found in this folder ends up in users' programs, so strangers must not be able to write it.
pub fn open_at(folder: PathBuf) -> Result<PathBuf> {
    let name = folder.display();
    os::make_private_folders(&folder).with_context(|| format!("cannot make the cache folder {name}"))?;
    let facts = FileFacts::from(folder.metadata()?);
    ensure!(
        !facts.is_world_writable,
        Untrusted(format!(
            "anyone can write to the cache folder {name}, and so plant code in it; run `chmod o-w` on it, or set SPLITCC_CACHE_DIR"
        ))
    );
    let is_in_open_folder =
        || folder.join("..").metadata().is_ok_and(|parent| FileFacts::from(parent).is_world_writable);
    ensure!(
        !(facts.is_another_users && is_in_open_folder()),
        Untrusted(format!(
            "the cache folder {name} belongs to another user, and anyone could have made it; set SPLITCC_CACHE_DIR"
        ))
    );
    Ok(folder)
}
