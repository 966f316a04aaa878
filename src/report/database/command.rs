//! Splits a compilation database's `command` into words.

use anyhow::{Result, bail};

/// In the database's own format, only `"` and `\` are special: `-I/home/o'brien` is one word as it stands.
/// But Meson and Bear write shell words, as in `'-DA=a b'`, so a word that starts with `'` is read as one.
pub fn split(command: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut characters = command.chars().peekable();
    while let Some(&first) = characters.peek() {
        if characters.next_if(char::is_ascii_whitespace).is_some() {
            continue;
        }
        let (mut word, mut quote) = (String::new(), None);
        while let Some(character) = characters.next_if(|next| quote.is_some() || !next.is_ascii_whitespace())
        {
            match (character, quote) {
                _ if quote == Some(character) => quote = None,
                ('\\', None | Some('"')) => word.push(characters.next().unwrap_or(character)),
                ('"', None) => quote = Some(character),
                ('\'', None) if first == '\'' => quote = Some(character),
                _ => word.push(character),
            }
        }
        if quote.is_some() {
            bail!("`command` has a quote that is never closed");
        }
        words.push(word);
    }
    Ok(words)
}
