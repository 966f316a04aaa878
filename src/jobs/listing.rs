//! Reads all that a driver prints for `-###`. Any line that is not understood is an error.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail, ensure};

use crate::os::os_string;
use crate::text::{cite, file_name};

/// For an `-fgpu-rdc` link, the driver itself writes an assembly file that embeds the device code, and
/// removes it on exit. This flag makes it print the text too.
pub const PRINT_SCRIPT: &str = "-fhip-dump-offload-linker-script";

/// What `-###` prints, and an ordinary run does not.
const BANNER: [&str; 8] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Configuration file: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
    "Build config: ",
    " (in-process)",
];

#[derive(Default)]
pub struct Listing {
    pub commands: Vec<Words>,
    /// The driver's own warnings.
    pub messages: Vec<u8>,
    /// See [`PRINT_SCRIPT`].
    pub script: Vec<u8>,
}

/// A program, and its arguments.
#[derive(Clone)]
pub struct Words(pub Vec<OsString>);

pub fn read(text: &[u8]) -> Result<Listing> {
    let mut listing = Listing::default();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let plain = anstream::adapter::strip_bytes(line).into_vec();
        let plain = String::from_utf8_lossy(&plain);
        let is_in_script =
            !listing.script.is_empty() && (plain.starts_with(['#', ' ']) || plain.ends_with(":\n"));
        if line.starts_with(b" \"") {
            listing.commands.push(words(line).context("a job has a line break in it")?);
        } else if [": warning: ", ": remark: ", ": note: "].iter().any(|kind| plain.contains(kind)) {
            // The driver calls splitcc's own flag unused where it writes no such file.
            listing.messages.extend(line.iter().filter(|_| !plain.contains(PRINT_SCRIPT)));
        } else if plain.is_empty() {
            // The escape that ends the last message's colour.
            listing.messages.extend(line);
        } else if plain.contains("clang version ") || BANNER.iter().any(|start| plain.starts_with(start)) {
            continue;
        } else if is_in_script || plain.contains("HIP Object Generator") {
            listing.script.extend(plain.bytes());
        } else {
            bail!("the driver says {}", cite(plain.trim_end()));
        }
    }
    ensure!(!listing.commands.is_empty(), "the driver lists no job for it");
    Ok(listing)
}

/// Each word is in double quotes, after a space, with a backslash before `"`, `\` and `$`.
fn words(line: &[u8]) -> Option<Words> {
    let mut bytes = line.strip_suffix(b"\n")?.iter().copied();
    let mut words = Vec::new();
    while let Some(space) = bytes.next() {
        ((space, bytes.next()?) == (b' ', b'"')).then_some(())?;
        let mut word = Vec::new();
        loop {
            match bytes.next()? {
                b'"' => break,
                b'\\' => word.push(bytes.next()?),
                byte => word.push(byte),
            }
        }
        words.push(os_string(word));
    }
    Some(Words(words))
}

impl Words {
    pub fn program(&self) -> &OsStr {
        &self.0[0]
    }

    pub fn tool(&self) -> &str {
        file_name(self.program())
    }

    pub fn args(&self) -> &[OsString] {
        &self.0[1..]
    }

    pub fn has(&self, flag: &str) -> bool {
        self.args().iter().any(|word| word == flag)
    }

    /// The first argument that starts with any of these.
    pub fn starting_with(&self, starts: &[&str]) -> Option<&OsString> {
        self.args()
            .iter()
            .find(|word| starts.iter().any(|start| word.as_encoded_bytes().starts_with(start.as_bytes())))
    }

    /// The word after the last `flag`.
    pub fn value(&self, flag: &str) -> Option<&OsStr> {
        self.args().windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].as_os_str())
    }

    pub fn with_value(mut self, flag: &str, value: impl Into<OsString>) -> Self {
        if let Some(at) = self.0.windows(2).rposition(|pair| pair[0] == flag) {
            self.0[at + 1] = value.into();
        }
        self
    }

    /// Without these flags, each with the word after it.
    pub fn without_pairs(&self, flags: &[&str]) -> Self {
        let mut words = self.0.iter();
        let mut kept = Vec::new();
        while let Some(word) = words.next() {
            if flags.iter().any(|flag| word == flag) {
                words.next();
            } else {
                kept.push(word.clone());
            }
        }
        Self(kept)
    }
}
