//! Guesses how much of a source only sets up its headers.
//!
//! The compiler pauses wherever it first looks past that, so a wrong guess costs time and nothing else.

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The length up to the last `#include` that comes before any code.
pub fn length(source: &[u8]) -> usize {
    let mut rest = source.strip_prefix(BYTE_ORDER_MARK).unwrap_or(source);
    let mut length = source.len() - rest.len();
    loop {
        rest = rest.trim_ascii_start();
        let (item, after) = match rest {
            [b'/', b'*', inside @ ..] => match memchr::memmem::find(inside, b"*/") {
                Some(end) => rest.split_at(end + 4),
                None => return length,
            },
            [b'/', b'/', ..] | [b'#', ..] => {
                let goes_on = |end: &usize| rest[..*end].trim_ascii_end().ends_with(b"\\");
                let Some(end) = memchr::memchr_iter(b'\n', rest).find(|end| !goes_on(end)) else {
                    return length;
                };
                rest.split_at(end + 1)
            }
            _ => return length,
        };
        rest = after;
        let directive = item.strip_prefix(b"#").unwrap_or_default().trim_ascii_start();
        let last = |text: &[u8]| memchr::memmem::rfind(directive, text);
        // A comment may run on past this line.
        if last(b"/*") > last(b"*/") {
            return length;
        } else if directive.starts_with(b"include") {
            length = source.len() - rest.len();
        }
    }
}

/// The number of the first line that defines a macro, and that macro's name.
pub fn first_definition(preamble: &[u8]) -> Option<(usize, String)> {
    (1..).zip(String::from_utf8_lossy(preamble).lines()).find_map(|(number, line)| {
        let directive = line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix('#')?.trim_start();
        let name = directive.strip_prefix("define")?.trim_start().split(['(', ' ', '\t']).next()?;
        Some((number, name.to_owned()))
    })
}
