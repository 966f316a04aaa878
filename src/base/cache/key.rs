//! A digest of everything that a remembered value depends on.

use std::ffi::OsStr;
use std::path::Path;

use crate::base::os;

#[derive(Clone)]
pub struct Key(blake3::Hasher);

impl Key {
    /// `purpose` keeps different kinds of value apart.
    pub fn new(purpose: &str) -> Self {
        Self(blake3::Hasher::new_derive_key(purpose))
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        // The length keeps "ab", "c" apart from "a", "bc".
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    pub fn word(&mut self, word: impl AsRef<OsStr>) -> &mut Self {
        self.bytes(word.as_ref().as_encoded_bytes())
    }

    pub fn words<Word: AsRef<OsStr>>(&mut self, words: impl IntoIterator<Item = Word>) -> &mut Self {
        words.into_iter().fold(self, Self::word)
    }

    /// A file by its path, size and time stamps, for one that is too large to read each time.
    pub fn stamp(&mut self, path: &Path) -> &mut Self {
        self.word(path).word(os::stamp(path).unwrap_or_default())
    }

    pub fn finish(&self) -> String {
        self.0.finalize().to_hex()[..40].to_owned()
    }
}
