//! `init`: writes the built-in policy, with examples of the other keys.

use std::fs::File;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, bail};

use super::{OK, output};
use crate::policy::{DEFAULT, FILE_NAME};

const EXAMPLES: &str = include_str!("../../config/examples.toml");

pub fn run() -> Result<u8> {
    match File::create_new(FILE_NAME) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{FILE_NAME} exists already and is left as it is; edit it, or move it away first")
        }
        file => file
            .and_then(|mut file| file.write_all([DEFAULT, EXAMPLES].concat().as_bytes()))
            .with_context(|| format!("cannot write {FILE_NAME}"))?,
    }
    output::print(&format!("Wrote {FILE_NAME}. It holds the built-in policy; change what you need.\n"))?;
    Ok(OK)
}
