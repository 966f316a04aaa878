//! The Makefile rule in which clang lists the files that a job has read.

use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::os::os_string;

pub struct Depfile {
    pub files: Vec<PathBuf>,
}

impl Depfile {
    pub fn read(path: &Path) -> Option<Self> {
        let text = std::fs::read(path).ok()?;
        let (_, mut rest) = text.split_at(memmem::find(&text, b": ")? + 1);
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
                [b'\n', ..] => return Some(Self { files }),
                [byte, ..] => {
                    name.push(*byte);
                    1
                }
                [] => return None,
            };
            rest = &rest[length..];
        }
    }
}
