//! Reads a compilation database one entry at a time, so that its size costs no memory.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Entry;

const MAX_BYTES: u64 = 2 << 30;
/// Linux runs no command that is longer.
const MAX_ENTRY_BYTES: usize = 8 << 20;
const CHUNK: usize = 1 << 20;

/// Hands each entry to `take`, in order.
pub fn read(path: &Path, mut take: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    let name = path.display();
    let file = File::open(path).with_context(|| {
        format!("{name}: cannot open it (CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)")
    })?;
    ensure!(file.metadata()?.len() <= MAX_BYTES, too_large(path));
    let input =
        DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(file);
    let mut reader = Reader { path, input, buffer: Vec::new(), done: 0, total: 0, line: 1 };

    reader.expect(b"[", "a list that starts with `[`")?;
    if reader.peek()? == Some(b']') {
        reader.advance(1);
    } else {
        take(reader.entry()?)?;
        while reader.expect(b",]", "`,` or `]`")? == b',' {
            take(reader.entry()?)?;
        }
    }
    ensure!(reader.peek()?.is_none(), reader.fault(0, "trailing characters"));
    Ok(())
}

fn too_large(path: &Path) -> String {
    format!("{}: a compilation database may be at most {} GiB; split it", path.display(), MAX_BYTES >> 30)
}

struct Reader<'a, Input> {
    path: &'a Path,
    input: Input,
    buffer: Vec<u8>,
    /// How much of the buffer has been used, and the line that the rest starts on.
    done: usize,
    line: usize,
    total: u64,
}

impl<Input: Read> Reader<'_, Input> {
    /// Says whether there was any more.
    fn fill(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.done));
        let more = self.input.by_ref().take(CHUNK as u64).read_to_end(&mut self.buffer);
        let more = more.with_context(|| format!("{}: cannot read it", self.path.display()))?;
        self.total += more as u64;
        ensure!(self.total <= MAX_BYTES, too_large(self.path));
        Ok(more > 0)
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.buffer[self.done..][..length]).count();
        self.done += length;
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = &self.buffer[self.done..];
            self.advance(rest.len() - rest.trim_ascii_start().len());
            if self.done < self.buffer.len() || !self.fill()? {
                return Ok(self.buffer.get(self.done).copied());
            }
        }
    }

    fn expect(&mut self, choices: &[u8], what: &str) -> Result<u8> {
        let byte = self
            .peek()?
            .filter(|byte| choices.contains(byte))
            .ok_or_else(|| self.fault(0, &format!("expected {what}")))?;
        self.advance(1);
        Ok(byte)
    }

    fn entry(&mut self) -> Result<Entry> {
        self.peek()?;
        loop {
            let rest = &self.buffer[self.done..];
            let mut entries = serde_json::Deserializer::from_slice(rest).into_iter();
            let (result, length, size) = (entries.next(), entries.byte_offset(), rest.len());
            let error = match result {
                Some(Ok(entry)) => {
                    self.advance(length);
                    return Ok(entry);
                }
                Some(Err(error)) => error,
                None => return Err(self.fault(0, "it ends in the middle")),
            };
            let (name, line) = (self.path.display(), self.line);
            ensure!(
                !error.is_eof() || size <= MAX_ENTRY_BYTES,
                "{name}:{line}: an entry may be at most {} MiB; shorten it",
                MAX_ENTRY_BYTES >> 20
            );
            if !error.is_eof() || !self.fill()? {
                // The reader counts lines from the start of the entry.
                let text = error.to_string();
                return Err(self.fault(
                    error.line().saturating_sub(1),
                    text.rsplit_once(" at line ").map_or(&text, |parts| parts.0),
                ));
            }
        }
    }

    fn fault(&self, lines_on: usize, what: &str) -> anyhow::Error {
        anyhow!(
            "{}:{}: not a compilation database, which is a JSON array of commands: {what}",
            self.path.display(),
            self.line + lines_on
        )
    }
}
