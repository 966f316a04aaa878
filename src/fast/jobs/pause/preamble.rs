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
        // A comment runs on past this line, or a pragma compares the source's time, which is right only later.
        if last(b"/*") > last(b"*/") || (directive.starts_with(b"pragma") && last(b"dependency").is_some()) {
            return length;
        } else if directive.starts_with(b"include") {
            length = source.len() - rest.len();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_ends_after_the_last_include_before_any_code() {
        for (preamble, rest) in [
            ("#include <a>\n", "#define A 1\nint a;\n#include <b>\n"),
            ("/* A\n licence */\n// a\n\n#if A\n  #  include B\n", "#endif\nint a;\n"),
            ("\u{feff}#define A \\\r\n 1\r\n#include \"a\"\r\n", "\r\nint a;\r\n"),
            ("#include <a>\n", "#pragma GCC dependency \"b\"\n#include <b>\n"),
            ("\u{feff}", "int a;\n#include <a>\n"),
            ("#include <a> /* shut */\n", "#include <b> /* open\n#include <c>\n*/\n"),
            ("", "#include <a>"),
            ("", "/* open\n#include <a>\n"),
        ] {
            assert_eq!(
                super::length(format!("{preamble}{rest}").as_bytes()),
                preamble.len(),
                "{preamble}{rest}"
            );
        }
    }
}
