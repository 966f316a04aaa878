//! Reads and adds to ccache's own settings.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use crate::os::os_str;

pub const EXTRA_FILES: &str = "CCACHE_EXTRAFILES";

/// Its value, from ccache's files or variables.
pub fn setting(ccache: &OsStr, key: &str) -> OsString {
    let printed = Command::new(ccache).args(["-k", key]).output().map(|output| output.stdout);
    os_str(printed.unwrap_or_default().trim_ascii()).to_owned()
}

/// The variable that makes one more file a part of each object's key, beside any that the user has named.
pub fn also_hash(ccache: &OsStr, file: &OsStr) -> (&'static str, OsString) {
    let own = setting(ccache, "extra_files_to_hash");
    (EXTRA_FILES, if own.is_empty() { file.to_owned() } else { [&own, file].join(OsStr::new(":")) })
}
