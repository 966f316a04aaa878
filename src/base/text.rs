//! Small text jobs that every part needs: decoding, quoting and suggesting.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Display;

/// A path's last part, or nothing if that is not UTF-8.
pub fn file_name(path: &OsStr) -> &str {
    std::path::Path::new(path).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Whether a word is one of a list's, which spaces separate. A `*` stands for any ending.
pub fn is_among(word: impl AsRef<OsStr>, list: &str) -> bool {
    let word = word.as_ref().as_encoded_bytes();
    list.split_whitespace().any(|entry| match entry.strip_suffix('*') {
        Some(start) => word.starts_with(start.as_bytes()),
        None => word == entry.as_bytes(),
    })
}

/// Decodes a text file: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Quotes words for a POSIX shell. It works on bytes, since arguments need not be UTF-8.
pub fn shell_line<W: AsRef<OsStr>>(words: impl IntoIterator<Item = W>) -> Vec<u8> {
    let mut line = Vec::new();
    for word in words {
        let word = word.as_ref().as_encoded_bytes();
        if !line.is_empty() {
            line.push(b' ');
        }
        // A shell reads a bare NAME=value at the start of a line as an assignment.
        let assigns = line.is_empty() && word.contains(&b'=') && !word.starts_with(b"-");
        let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=@%:,./".contains(byte);
        if !word.is_empty() && !assigns && word.iter().all(plain) {
            line.extend(word);
            continue;
        }
        line.push(b'\'');
        for &byte in word {
            match byte {
                b'\'' => line.extend(br"'\''"),
                _ => line.push(byte),
            }
        }
        line.push(b'\'');
    }
    line
}

/// [`shell_line`], for showing to a person.
pub fn shown<W: AsRef<OsStr>>(words: impl IntoIterator<Item = W>) -> String {
    String::from_utf8_lossy(&shell_line(words)).into_owned()
}

/// A user's text inside a message: on one line, and of a readable length.
pub fn cite(text: &str) -> String {
    const LONGEST: usize = 80;
    let mut cited = String::from("`");
    for character in text.chars().take(LONGEST) {
        if character.is_control() {
            cited.extend(character.escape_default());
        } else {
            cited.push(character);
        }
    }
    if text.chars().nth(LONGEST).is_some() {
        cited.push('…');
    }
    cited + "`"
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// "a", "a and b", "a, b and c".
pub fn sentence_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    match &items.into_iter().collect::<Vec<T>>()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", list(first)),
        all => list(all),
    }
}

/// "a, b, c and 2 more", with each item cut to a readable length.
pub fn first_few<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const LONGEST: usize = 60;
    let shorten =
        |text: String| if text.chars().count() > LONGEST { format!("{text:.LONGEST$}…") } else { text };
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(3).map(|item| shorten(item.to_string())).collect();
    shown.extend(Some(items.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
    sentence_list(shown)
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The candidate that `typed` most likely meant, if any is close.
pub fn nearest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    if typed.len() > 64 {
        return None;
    }
    // Between equals, the one that starts the same way.
    let rank = |name: S| {
        let shared =
            typed.bytes().zip(name.as_ref().bytes()).take_while(|(left, right)| left == right).count();
        ((strsim::damerau_levenshtein(typed, name.as_ref()), std::cmp::Reverse(shared)), name)
    };
    let ((edits, _), name) = candidates.into_iter().map(rank).min_by_key(|pair| pair.0)?;
    (edits * 2 <= typed.len().max(name.as_ref().len())).then_some(name)
}

/// The message for a word that is not one of `valid`.
pub fn unknown(kind: &str, typed: &str, valid: &[&str]) -> String {
    let guess = match nearest(&typed.to_lowercase(), valid) {
        Some(name) => format!("did you mean `{name}`? Choose"),
        None => "choose".to_owned(),
    };
    format!("unknown {kind} {}; {guess} from: {}", cite(typed), list(valid))
}
