//! Response files, read and written as clang reads them.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Word;
use super::windows_quoting as windows;
use crate::base::os::os_string;
use crate::base::text;

/// The most bytes that all of one command's response files may hold together.
pub const MAX_BYTES: usize = 32 << 20;
pub const MAX_WORDS: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// The most times that one command may open a response file.
const MAX_FILES: usize = 4096;

pub struct Contents {
    pub bytes: Vec<u8>,
    /// It was a pipe, so the compiler cannot read it again.
    pub is_pipe: bool,
}

/// Reads a response file, up to one byte past [`MAX_BYTES`]. `None` leaves the word as it is.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Result<Option<Contents>>;

/// The grammar of a command's response files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quoting {
    #[default]
    Gnu,
    Windows,
}

impl Quoting {
    /// clang looks for the option on the command line alone, before it opens any file.
    pub fn of<W: AsRef<OsStr>>(typed: &[W]) -> Self {
        let stated = typed
            .iter()
            .rev()
            .find_map(|word| word.as_ref().as_encoded_bytes().strip_prefix(b"--rsp-quoting="));
        if stated == Some(b"windows") { Self::Windows } else { Self::Gnu }
    }

    /// Keeps `""` as an empty word, since only some compilers drop it.
    pub fn split(self, bytes: &[u8]) -> Vec<OsString> {
        match self {
            Self::Gnu => split(bytes, true),
            Self::Windows => windows::split(&without_byte_order_mark(bytes)),
        }
    }

    pub fn join(self, words: &[OsString]) -> Vec<u8> {
        match self {
            Self::Gnu => join(words),
            Self::Windows => windows::join(words),
        }
    }
}

#[derive(Default)]
pub struct Expansion {
    pub quoting: Quoting,
    pub words: Vec<Word>,
    /// The positions of the `@file` words that cannot be passed on.
    pub pipes: Vec<usize>,
    pub missing: Vec<PathBuf>,
}

/// Replaces each `@file` with its words.
pub fn expand(typed: &[OsString], quoting: Quoting, read: Reader) -> Result<Expansion> {
    let mut expander = Expander {
        read,
        open: Vec::new(),
        bytes: 0,
        files: 0,
        words: 0,
        found: Expansion { quoting, ..Expansion::default() },
    };
    expander.found.words.reserve(typed.len());
    for (position, word) in typed.iter().enumerate() {
        expander.add(Word::new(word), position)?;
    }
    Ok(expander.found)
}

struct Expander<'a> {
    read: Reader<'a>,
    open: Vec<PathBuf>,
    bytes: usize,
    files: usize,
    words: usize,
    found: Expansion,
}

impl Expander<'_> {
    fn add(&mut self, word: Word, position: usize) -> Result<()> {
        let Some(name) = word.bytes().strip_prefix(b"@") else {
            self.found.words.push(word);
            return Ok(());
        };
        let path = PathBuf::from(os_string(name.to_vec()));
        let name = path.display();
        if self.open.contains(&path) {
            bail!("{name}: this response file includes itself; remove the `@{name}` that leads back to it");
        }
        let Some(contents) =
            (self.read)(&path).with_context(|| format!("{name}: cannot read the response file"))?
        else {
            self.found.words.push(word);
            self.found.missing.push(path);
            return Ok(());
        };
        self.bytes += contents.bytes.len();
        self.files += 1;
        ensure!(
            self.open.len() < MAX_DEPTH,
            "{name}: response files nest more than {MAX_DEPTH} deep; flatten them"
        );
        ensure!(
            self.files <= MAX_FILES,
            "{name}: more than {MAX_FILES} response files in one command; merge them"
        );
        ensure!(
            self.bytes <= MAX_BYTES,
            "{name}: response files hold more than {} MiB; shorten the command",
            MAX_BYTES >> 20
        );
        // Counted roughly and first, since splitting takes far more memory than the text does.
        self.words += contents.bytes.split(u8::is_ascii_whitespace).filter(|run| !run.is_empty()).count();
        ensure!(
            self.words <= MAX_WORDS,
            "{name}: response files hold more than {MAX_WORDS} words; shorten the command"
        );
        let inner = self.found.quoting.split(&contents.bytes);
        if contents.is_pipe {
            self.found.pipes.push(position);
        } else if inner.is_empty() {
            self.found.words.push(word);
        }
        self.open.push(path);
        for text in inner {
            self.add(Word { text, file: Some(position) }, position)?;
        }
        self.open.pop();
        Ok(())
    }
}

/// UTF-16 is decoded. Any other bytes stay as they are, since arguments need not be UTF-8.
fn without_byte_order_mark(bytes: &[u8]) -> Cow<'_, [u8]> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => text::decode(bytes).into_owned().into_bytes().into(),
        _ => bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).into(),
    }
}

/// Splits as LLVM's GNU tokenizer does, which is not as a shell does: a backslash escapes inside
/// either quote, `#` starts no comment, and a quote may stay open.
pub fn split(bytes: &[u8], keep_empty: bool) -> Vec<OsString> {
    let bytes = without_byte_order_mark(bytes);
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut quote = None;
    let mut was_quoted = false;
    let mut finish = |word: &mut Vec<u8>, was_quoted: bool| {
        if !word.is_empty() || (keep_empty && was_quoted) {
            // The compiler's words are C strings.
            let end = word.iter().position(|&byte| byte == 0).unwrap_or(word.len());
            words.push(os_string(word[..end].to_vec()));
            word.clear();
        }
    };
    let mut bytes = bytes.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            _ if quote.is_some() => word.push(byte),
            b'"' | b'\'' => (quote, was_quoted) = (Some(byte), true),
            b' ' | b'\t' | b'\r' | b'\n' => finish(&mut word, std::mem::take(&mut was_quoted)),
            _ => word.push(byte),
        }
    }
    finish(&mut word, was_quoted);
    words
}

/// The text that [`split`] turns back into these words. It is one line with a space after each word,
/// because hipcc 5 takes any line that ends in `.o` or `.a` for an input.
pub fn join<W: AsRef<OsStr>>(words: impl IntoIterator<Item = W>) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        let word = word.as_ref().as_encoded_bytes();
        // Quoting what is not ASCII also keeps a first word from reading as a byte-order mark.
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\\\"'".contains(byte);
        if !word.is_empty() && word.iter().all(is_plain) {
            text.extend(word);
            text.push(b' ');
            continue;
        }
        text.push(b'"');
        for &byte in word {
            if matches!(byte, b'\\' | b'"') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\" ");
    }
    text
}
