//! Finds the directives that a source starts with, up to its last `#include` among them.
//!
//! It stops at anything that it is not sure of. Comments and blank lines are left out, so that sources
//! which start alike share a precompiled header, and a new comment at the top costs nothing.

use memchr::memmem;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preamble {
    /// The directives, as a file of their own.
    pub text: Vec<u8>,
    /// For each line of `text`, its number in the source.
    pub lines: Vec<usize>,
    /// How many of the source's bytes it stands for.
    pub length: usize,
    /// What each `#include` names, with its quotes or brackets.
    pub includes: Vec<String>,
}

impl Preamble {
    /// `None` if the source does not start with an `#include`.
    pub fn of(source: &[u8]) -> Option<Self> {
        let body = source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source);
        let mut reader = Reader { rest: body, line_number: 0, depth: 0, found: Self::default() };
        let mut whole: Option<(usize, usize, usize, usize)> = None;
        while reader.read_next().is_some() {
            let Self { text, lines, includes, .. } = &reader.found;
            if reader.depth == 0 && includes.len() > whole.map_or(0, |whole| whole.2) {
                whole = Some((text.len(), lines.len(), includes.len(), source.len() - reader.rest.len()));
            }
        }
        let ((text, lines, includes, length), mut preamble) = (whole?, reader.found);
        preamble.text.truncate(text);
        preamble.lines.truncate(lines);
        preamble.includes.truncate(includes);
        Some(Self { length, ..preamble })
    }

    pub fn has(&self, text: &str) -> bool {
        memmem::find(&self.text, text.as_bytes()).is_some()
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    line_number: usize,
    /// How many conditionals are open.
    depth: usize,
    found: Preamble,
}

impl<'a> Reader<'a> {
    /// The next line, unless the compiler might read it in some other way, or warn about it.
    fn next_line(&mut self) -> Option<&'a str> {
        let (line, rest) = self.rest.split_at(memchr::memchr(b'\n', self.rest)? + 1);
        (self.rest, self.line_number) = (rest, self.line_number + 1);
        let line = str::from_utf8(line).ok()?.strip_suffix('\n')?;
        let line = line.strip_suffix('\r').unwrap_or(line);
        let has_spaced_backslash = line.trim_end().ends_with('\\') && !line.ends_with('\\');
        (!line.contains(['\r', '\0']) && !line.contains("??") && !has_spaced_backslash).then_some(line)
    }

    /// Reads one blank line, comment or directive.
    fn read_next(&mut self) -> Option<()> {
        let line = self.next_line()?;
        match line.trim_ascii_start() {
            "" => Some(()),
            comment if comment.starts_with("//") => (!comment.ends_with('\\')).then_some(()),
            comment if comment.starts_with("/*") => self.skip_comment(&comment[2..]),
            directive if directive.starts_with('#') => self.read_directive(line),
            _ => None,
        }
    }

    fn skip_comment(&mut self, mut line: &'a str) -> Option<()> {
        loop {
            let (inside, after) =
                line.split_once("*/").map_or((line, None), |(inside, after)| (inside, Some(after)));
            (!inside.contains("/*") && !line.ends_with('\\')).then_some(())?;
            match after {
                Some(after) => return after.trim_ascii().is_empty().then_some(()),
                None => line = self.next_line()?,
            }
        }
    }

    fn read_directive(&mut self, mut line: &'a str) -> Option<()> {
        let mut whole = String::new();
        loop {
            self.found.text.extend(line.bytes().chain([b'\n']));
            self.found.lines.push(self.line_number);
            whole += line.strip_suffix('\\').unwrap_or(line);
            if !line.ends_with('\\') {
                break;
            }
            line = self.next_line()?;
        }
        let runs_on = whole.rfind("/*").is_some_and(|start| !whole[start + 2..].contains("*/"))
            || whole.contains("R\"");
        let directive = whole.trim_ascii_start()[1..].trim_ascii_start();
        let (name, rest) = directive
            .split_at(directive.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(directive.len()));
        // These have other values in a file of another name and length.
        let knows_its_file =
            name != "define" && ["__LINE__", "__FILE"].iter().any(|name| rest.contains(name));
        match name {
            _ if runs_on || knows_its_file => return None,
            "include" => {
                let rest = rest.trim_ascii_start();
                let close = if rest.starts_with('<') {
                    '>'
                } else {
                    rest.chars().next().filter(|&open| open == '"')?
                };
                self.found.includes.push(rest[..rest[1..].find(close)? + 2].to_owned());
            }
            "if" | "ifdef" | "ifndef" => self.depth += 1,
            "endif" => self.depth = self.depth.checked_sub(1)?,
            "else" | "elif" | "error" if self.depth > 0 => {}
            "define" | "undef" => {}
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rest(source: &str) -> &str {
        &source[Preamble::of(source.as_bytes()).map_or(0, |preamble| preamble.length)..]
    }

    #[test]
    fn it_ends_at_the_last_include_that_is_sure() {
        for after in [
            "#define A 1\nint a;\n#include <b>\n",
            "#pragma pack(1)\n#include <b>\n",
            "#if A\n#include <b>\nint a;\n#endif\n",
            "#include B\n#include <b>\n",
            "#include <b> /* open\n*/\n",
            "// goes on \\\n#include <b>\n",
            "/* a */ int a;\n#include <b>\n",
            "#if __LINE__ == 2\n#include <b>\n#endif\n",
            "#define R R\"(\n#include <b>\n)\"\n",
            "#endif\n#include <b>\n",
            "#include <b>",
        ] {
            assert_eq!(rest(&format!("#include <a>\n{after}")), after);
        }
        assert_eq!(rest("#if A\n#include \"a\"\n#else\n#error no\n#endif\n#undef A\n"), "#undef A\n");
        assert_eq!(Preamble::of(b"int a;\n#include <a>\n"), None);
    }

    #[test]
    fn comments_and_line_endings_do_not_count() {
        let clean = Preamble::of(b"#define A \\\n 1\n#include <a>\nint a;\n").unwrap();
        let saved = Preamble::of(
            b"\xef\xbb\xbf/* A\r\n licence */\r\n#define A \\\r\n 1\r\n\r\n// a\r\n#include <a>\r\n",
        )
        .unwrap();
        assert_eq!((&saved.text, &saved.includes), (&clean.text, &clean.includes));
        assert_eq!((clean.lines, saved.lines, saved.length), (vec![1, 2, 3], vec![3, 4, 7], 61));
    }
}
