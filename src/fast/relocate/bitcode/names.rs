//! The source lines in names. clang names a lambda or an unnamed type by its place, as in
//! `launch<(lambda at k.hip:5:39)>`, in debug info and in the names of types.

use memchr::memmem;

/// The text with another number for each such line. `new_line` gets the last part of the file's name, and the
/// old number. `None` if that has no answer.
pub fn with_lines(text: &[u8], mut new_line: impl FnMut(&[u8], u64) -> Option<u64>) -> Option<Vec<u8>> {
    let mut result = Vec::new();
    let mut rest = text;
    while let Some(end) = memchr::memchr(b')', rest) {
        let part = rest.split_off(..=end)?;
        match place(&part[..end]) {
            Some((file, line, digits)) => {
                let line = new_line(file, line)?.to_string();
                result.extend([&part[..digits.start], line.as_bytes(), &part[digits.end..]].concat());
            }
            None => result.extend(part),
        }
    }
    Some([&result, rest].concat())
}

/// The file, the line and where its digits are, if the text ends in `FILE:LINE:COLUMN`.
fn place(text: &[u8]) -> Option<(&[u8], u64, std::ops::Range<usize>)> {
    let number = |digits: &[u8]| {
        let number: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
        (number.to_string().as_bytes() == digits).then_some(u64::from(number))
    };
    let mut parts = text.rsplitn(3, |&byte| byte == b':');
    let (column, line, start) = (parts.next()?, parts.next()?, parts.next()?);
    let path = memmem::rfind(start, b" at ").map_or(start, |at| &start[at + 4..]);
    let digits = start.len() + 1..start.len() + 1 + line.len();
    Some((path.rsplit(|&byte| byte == b'/').next()?, number(column).and(number(line))?, digits))
}
