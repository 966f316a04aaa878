//! The Makefile rule in which clang lists the files that a job has read.

use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::os::os_string;

pub struct Depfile {
    /// Up to and with the colon.
    targets: Vec<u8>,
    pub files: Vec<PathBuf>,
    /// What follows the rule: with `-MP`, an empty rule for each header.
    phony_rules: Vec<u8>,
}

impl Depfile {
    pub fn read(path: &Path) -> Option<Self> {
        let text = std::fs::read(path).ok()?;
        let (targets, mut rest) = text.split_at(memmem::find(&text, b": ")? + 1);
        let (mut files, mut name) = (Vec::new(), Vec::new());
        loop {
            let length = match rest {
                [b'\\', byte @ (b' ' | b'#'), ..] | [b'$', byte @ b'$', ..] => {
                    name.push(*byte);
                    2
                }
                [b'\\', b'\n', ..] => 2,
                [b' ' | b'\n', ..] if !name.is_empty() => {
                    files.push(os_string(std::mem::take(&mut name)).into());
                    0
                }
                [b' ', ..] => 1,
                [b'\n', rest @ ..] => {
                    return Some(Self { targets: targets.to_vec(), files, phony_rules: rest.to_vec() });
                }
                [byte, ..] => {
                    name.push(*byte);
                    1
                }
                [] => return None,
            };
            rest = &rest[length..];
        }
    }

    /// As clang would write it. `source` gets no empty rule.
    pub fn text(&self, source: &Path) -> Vec<u8> {
        const WIDTH: usize = 75;
        let mut text = self.targets.clone();
        let mut column = text.len() - memchr::memrchr(b'\n', &text).map_or(0, |end| end + 1);
        for file in &self.files {
            let length = file.as_os_str().len();
            if column + length + 3 > WIDTH {
                text.extend(b" \\\n ");
                column = 2;
            }
            text.push(b' ');
            text.extend(escaped(file));
            column += length + 1;
        }
        text.push(b'\n');
        // Before LLVM 16, a blank line stands before each.
        let gap: &[u8] = if self.phony_rules.starts_with(b"\n") { b"\n" } else { b"" };
        for file in self.files.iter().filter(|&file| !self.phony_rules.is_empty() && file != source) {
            text.extend([gap, &escaped(file), b":\n"].concat());
        }
        text
    }
}

fn escaped(file: &Path) -> Vec<u8> {
    let escape = |&byte: &u8| match byte {
        b' ' | b'#' => vec![b'\\', byte],
        b'$' => vec![byte, byte],
        _ => vec![byte],
    };
    file.as_os_str().as_encoded_bytes().iter().flat_map(escape).collect()
}
