//! A rough reading of a header's text. It ignores conditionals, so it finds all that could count.

use std::ops::Range;

/// Where each directive is, with its continuation lines.
fn directive_ranges(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    memchr::memchr_iter(b'#', text).filter_map(move |start| {
        let before = text[..start].iter().rev().find(|byte| !b" \t\xef\xbb\xbf".contains(byte));
        (start >= done && matches!(before, None | Some(b'\n' | b'/'))).then_some(())?;
        let mut ends = memchr::memchr_iter(b'\n', &text[start..]).map(|end| start + end);
        done =
            ends.find(|&end| !matches!(text[..end], [.., b'\\'] | [.., b'\\', b'\r'])).unwrap_or(text.len());
        Some(start..done)
    })
}

pub fn directives(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    directive_ranges(text).map(|range| &text[range])
}

pub fn without_directives(text: &[u8]) -> Vec<u8> {
    let mut code = text.to_vec();
    directive_ranges(text).for_each(|range| code[range].fill(b' '));
    code
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

pub fn is_name(token: &[u8]) -> bool {
    token.first().is_some_and(|first| is_in_name(first) && !first.is_ascii_digit())
}

/// Names, numbers and single marks, without comments and strings.
pub fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            let until = |end: &[u8]| {
                memchr::memmem::find(&text[2..], end).map_or(text.len(), |at| at + 2 + end.len())
            };
            let (length, counts) = match text {
                [] => return None,
                [b'/', b'/', ..] => (until(b"\n"), false),
                [b'/', b'*', ..] => (until(b"*/"), false),
                [b'"', rest @ ..] => {
                    (memchr::memchr2(b'"', b'\n', rest).map_or(text.len(), |at| at + 2), false)
                }
                [first, ..] if is_in_name(first) => {
                    (text.iter().take_while(|byte| is_in_name(byte)).count(), true)
                }
                [first, ..] => (1, !first.is_ascii_whitespace() && *first != b'\\'),
            };
            let token = text.split_off(..length)?;
            if counts {
                return Some(token);
            }
        }
    })
}
