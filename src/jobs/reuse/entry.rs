//! What the store holds for one target: its code, and what is needed to use that code again.

use std::fs;
use std::io::{IsTerminal, stderr};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cache::Key;
use crate::cache::store::Store;
use crate::jobs::checksums::Checksums;

/// One line of JSON, which the code follows.
#[derive(Serialize, Deserialize)]
struct Header {
    checksums: Checksums,
    messages: Option<Messages>,
}

/// All that a job printed, for one whose back end printed anything.
#[derive(Serialize, Deserialize)]
pub struct Messages {
    text: Vec<u8>,
    /// See [`setting`].
    setting: String,
}

impl Messages {
    /// `context` is all else that shaped the text.
    pub fn new(text: &[u8], context: &[u8]) -> Self {
        Self { text: text.to_vec(), setting: setting(text, context) }
    }
}

/// A digest of what must be the same for the messages to be true again: their context, whether they go to a
/// terminal, and each source line that they point at.
fn setting(text: &[u8], context: &[u8]) -> String {
    let mut key = Key::new("splitcc messages 1");
    key.bytes(context).bytes(&[u8::from(stderr().is_terminal())]);
    let plain = anstream::adapter::strip_bytes(text).into_vec();
    let plain = String::from_utf8_lossy(&plain);
    let mut places: Vec<(&str, usize)> = plain.lines().filter_map(place).collect();
    places.sort_unstable();
    for in_one_file in places.chunk_by(|left, right| left.0 == right.0) {
        let path = Path::new(in_one_file[0].0);
        let source = path.is_file().then(|| fs::read(path).ok()).flatten().unwrap_or_default();
        let lines: Vec<&[u8]> = source.split(|&byte| byte == b'\n').collect();
        in_one_file.iter().for_each(|(_, line)| {
            _ = key.bytes(lines.get(line.wrapping_sub(1)).copied().unwrap_or_default())
        });
    }
    key.finish()
}

/// The file and line in `k.hip:12:3: remark: ...` or `In file included from k.hip:1:`.
fn place(message: &str) -> Option<(&str, usize)> {
    let message = message.strip_prefix("In file included from ").unwrap_or(message);
    message
        .match_indices(':')
        .find_map(|(at, _)| Some((&message[..at], message[at + 1..].split_once(':')?.0.parse().ok()?)))
}

pub fn save(store: &Store, key: &str, output: &Path, checksums: Checksums, messages: Option<Messages>) {
    if let (Ok(header), Ok(code)) =
        (serde_json::to_vec(&Header { checksums, messages }), crate::os::map(output))
    {
        store.put(key, &[&header, b"\n", &code]);
    }
}

/// Writes the stored code to `output`, with today's checksums in it. Returns the messages to replay if the
/// entry has any, or `None` for a miss.
pub fn restore(
    store: &Store,
    key: &str,
    output: &Path,
    checksums: &Checksums,
    context: &[u8],
) -> Option<Option<Vec<u8>>> {
    let mut bytes = store.get(key)?;
    let header_end = memchr::memchr(b'\n', &bytes)?;
    let (header, code) = bytes.split_at_mut(header_end + 1);
    let header: Header = serde_json::from_slice(header).ok()?;
    header
        .messages
        .as_ref()
        .is_none_or(|messages| messages.setting == setting(&messages.text, context))
        .then_some(())?;
    header.checksums.replace_in(code, checksums)?;
    fs::write(output, code).ok()?;
    Some(header.messages.map(|messages| messages.text))
}
