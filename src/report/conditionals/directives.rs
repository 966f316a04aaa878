//! The conditional directives in C-family source, past its comments, strings and continued lines.

use memchr::memmem;

/// In a comment on a directive, or on the line above it, this marks the chain as meant.
pub const MARK: &str = "splitcc: intended";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keyword {
    If,
    /// `#elif` and its kin, and `#else`.
    Else,
    End,
}

pub struct Directive {
    pub keyword: Keyword,
    pub line: usize,
    /// As `#if` would have it: `#ifndef A` is `!A`, and `#else` is `1`.
    pub condition: String,
    pub is_intended: bool,
}

pub fn read(source: &[u8]) -> impl Iterator<Item = Directive> {
    let mut scanner = Scanner { source, at: 0, line: 1, marked_line: 0 };
    std::iter::from_fn(move || {
        while scanner.at < source.len() {
            if let Some(directive) = scanner.logical_line() {
                return Some(directive);
            }
        }
        None
    })
}

struct Scanner<'a> {
    source: &'a [u8],
    at: usize,
    line: usize,
    /// The line that follows the last line holding only a marking comment.
    marked_line: usize,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.source[self.at..]
    }

    fn newline(&mut self) -> bool {
        let length = match self.rest() {
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => return false,
        };
        self.at += length;
        self.line += 1;
        true
    }

    /// Passes a backslash at the end of a line. Compilers allow space after it.
    fn splice(&mut self) -> bool {
        let [b'\\', after @ ..] = self.rest() else {
            return false;
        };
        let start = self.at;
        self.at += 1 + after.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        self.newline() || {
            self.at = start;
            false
        }
    }

    /// Passes everything up to and including `end`, or to the end of the source.
    fn skip_past(&mut self, end: &[u8]) {
        let stop = memmem::find(self.rest(), end).map_or(self.source.len(), |at| self.at + at + end.len());
        while self.at < stop {
            if !self.newline() {
                self.at += 1;
            }
        }
    }

    /// Passes the rest of the line or, given a quote, of the literal.
    fn skip_in_line(&mut self, quote: Option<u8>) {
        while let [byte, after @ ..] = self.rest() {
            match byte {
                b'\r' | b'\n' => return,
                b'\\' if self.splice() => {}
                b'\\' if quote.is_some() && !after.is_empty() => self.at += 2,
                _ => {
                    self.at += 1;
                    if Some(*byte) == quote {
                        return;
                    }
                }
            }
        }
    }

    /// Passes a comment, and says whether it holds the mark.
    fn comment(&mut self, is_block: bool) -> bool {
        let start = self.at;
        self.at += 2;
        if is_block {
            self.skip_past(b"*/")
        } else {
            self.skip_in_line(None)
        }
        let text = &self.source[start..self.at];
        let name = MARK.find(':').unwrap_or(0);
        let is_mark = |colon: usize| text.get(colon.checked_sub(name)?..colon - name + MARK.len());
        memchr::memchr_iter(b':', text)
            .filter_map(is_mark)
            .any(|text| text.eq_ignore_ascii_case(MARK.as_bytes()))
    }

    /// Passes a name or a number, and the raw string that it may start.
    fn word(&mut self) {
        let rest = self.rest();
        let is_number = rest[0].is_ascii_digit();
        let length = rest.iter().take_while(|&&byte| is_word(byte) || (is_number && byte == b'\'')).count();
        self.at += length;
        if let (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", [b'"', after @ ..]) = rest.split_at(length)
            && let Some(open) = after.iter().take(17).position(|&byte| byte == b'(')
        {
            self.skip_past(&[b")", &after[..open], b"\""].concat());
        }
    }

    fn logical_line(&mut self) -> Option<Directive> {
        let mut directive: Option<(usize, Vec<u8>)> = None;
        let mut is_blank = true;
        let mut is_marked = self.marked_line == self.line;
        let mut has_mark = false;
        while !self.newline() {
            let start = self.at;
            let mut text: &[u8] = b" ";
            match self.rest() {
                [] => break,
                [b'\\', ..] if self.splice() => continue,
                [b'/', keyword @ (b'/' | b'*'), ..] => has_mark |= self.comment(*keyword == b'*'),
                [b' ' | b'\t' | 0x0b | 0x0c, ..] => self.at += 1,
                [b'#', ..] if is_blank => {
                    self.at += 1;
                    (directive, is_blank) = (Some((self.line, Vec::new())), false);
                }
                [quote @ (b'"' | b'\''), ..] => {
                    self.at += 1;
                    self.skip_in_line(Some(*quote));
                    (text, is_blank) = (b" ? ", false);
                }
                [byte, ..] => {
                    if is_word(*byte) {
                        self.word()
                    } else {
                        self.at += 1
                    }
                    (text, is_blank) = (&self.source[start..self.at], false);
                }
            }
            if let Some((_, collected)) = &mut directive {
                collected.extend(text);
            }
        }
        if is_blank && (has_mark || is_marked) {
            self.marked_line = self.line;
        }
        is_marked |= has_mark;
        let (line, text) = directive?;
        let (keyword, condition) = interpret(String::from_utf8_lossy(&text).trim_start())?;
        Some(Directive { keyword, line, condition, is_intended: is_marked })
    }
}

fn interpret(text: &str) -> Option<(Keyword, String)> {
    let (name, rest) = text.split_at(text.bytes().take_while(|&byte| is_word(byte)).count());
    let tested = rest.split_ascii_whitespace().next().unwrap_or_default();
    let condition = match name {
        "if" | "elif" => rest.to_owned(),
        "ifdef" | "elifdef" => tested.to_owned(),
        "ifndef" | "elifndef" => format!("!{tested}"),
        "else" => "1".to_owned(),
        "endif" => return Some((Keyword::End, String::new())),
        _ => return None,
    };
    Some((if name.starts_with("if") { Keyword::If } else { Keyword::Else }, condition))
}
