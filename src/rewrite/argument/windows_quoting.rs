//! Response files under `--rsp-quoting=windows`, where a backslash is plain text unless a quote follows it.

use std::ffi::OsString;
use std::iter::repeat_n;

use crate::base::os::os_string;

pub fn split(mut bytes: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut is_quoted = false;
    while !bytes.is_empty() {
        let backslashes = bytes.iter().take_while(|&&byte| byte == b'\\').count();
        let (text, length): (&[u8], usize) = match &bytes[backslashes..] {
            // Before a quote, each pair of backslashes is one, and one that is left over escapes the quote.
            [b'"', ..] if backslashes > 1 => (b"\\", 2),
            [b'"', ..] if backslashes == 1 => (b"\"", 2),
            _ if backslashes > 0 => (&bytes[..backslashes], backslashes),
            [b'"', b'"', ..] if is_quoted => (b"\"", 2),
            [b'"', ..] => {
                is_quoted = !is_quoted;
                (b"", 1)
            }
            [b' ' | b'\t' | b'\r' | b'\n' | 0, ..] if !is_quoted => {
                words.extend(word.take().map(os_string));
                bytes = &bytes[1..];
                continue;
            }
            _ => (&bytes[..1], 1),
        };
        // A whole run of pairs goes at once, so that a long one is not counted again and again.
        let times = if text == b"\\" && length == 2 { backslashes / 2 } else { 1 };
        word.get_or_insert_default().extend(text.repeat(times));
        bytes = &bytes[length * times..];
    }
    words.extend(word.map(os_string));
    words
}

pub fn join(words: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        let mut backslashes = 0;
        for &byte in word.as_encoded_bytes() {
            if byte == b'"' {
                text.extend(repeat_n(b'\\', backslashes + 1));
            }
            backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
            text.push(byte);
        }
        text.extend(repeat_n(b'\\', backslashes));
        text.extend(b"\" ");
    }
    text
}
