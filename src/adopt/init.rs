//! `init`: writes the built-in policy, with examples of the other keys.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::base::console::{self, OK};
use crate::base::os;
use crate::rewrite::policy::{DEFAULT, FILE_NAME};

const EXAMPLES: &str = include_str!("../../config/examples.toml");

pub fn run() -> Result<u8> {
    // The file gets its name only once it is whole, so a failure leaves nothing in a retry's way.
    match os::draft_in(Path::new("."), [DEFAULT, EXAMPLES].concat().as_bytes())
        .and_then(|file| Ok(file.persist_noclobber(FILE_NAME)?))
    {
        Err(_) if Path::new(FILE_NAME).symlink_metadata().is_ok() => {
            bail!("{FILE_NAME} exists already and is left as it is; edit it, or move it away first")
        }
        written => written.with_context(|| format!("cannot write {FILE_NAME}"))?,
    };
    console::print(&format!("Wrote {FILE_NAME}. It holds the built-in policy; change what you need.\n"))?;
    Ok(OK)
}
