//! Reads a JSON array one entry at a time, so that its size costs no memory.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserializer;
use serde::de::{DeserializeOwned, Error, SeqAccess, Visitor};

const MAX_BYTES: u64 = 2 << 30;
/// Linux runs no command that is longer.
const MAX_ENTRY_BYTES: usize = 8 << 20;

/// Hands each entry to `take`, in order.
pub fn read<Entry: DeserializeOwned>(path: &Path, mut take: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    let name = path.display();
    let file = File::open(path).with_context(|| {
        format!("{name}: cannot open it (CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)")
    })?;
    ensure!(
        file.metadata()?.len() <= MAX_BYTES,
        "{name}: a compilation database may be at most {} GiB; split it",
        MAX_BYTES >> 30
    );
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(file.take(MAX_BYTES));
    let entry_bytes = Cell::new(0);
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Counted(text, &entry_bytes)));
    let mut taken = Ok(());
    let goes_on = |entry| {
        entry_bytes.set(0);
        taken = take(entry);
        taken.is_ok()
    };
    let result = json.deserialize_seq(Each(goes_on, PhantomData)).and_then(|()| json.end());
    taken.and(result.map_err(|error| match error.is_io() {
        true => anyhow!("{name}: {error}"),
        false => anyhow!(
            "{name}:{}: not a compilation database, which is a JSON array of commands: {error}",
            error.line()
        ),
    }))
}

/// A reader, and the bytes that it has read since the last entry.
struct Counted<'a, Input>(Input, &'a Cell<usize>);

impl<Input: Read> Read for Counted<'_, Input> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.get() > MAX_ENTRY_BYTES {
            return Err(io::Error::other(format!(
                "an entry may be at most {} MiB; shorten it",
                MAX_ENTRY_BYTES >> 20
            )));
        }
        self.0.read(buffer).inspect(|count| self.1.set(self.1.get() + count))
    }
}

/// Its function gets each entry, and says whether to go on.
struct Each<Take, Entry>(Take, PhantomData<Entry>);

impl<'de, Entry: DeserializeOwned, Take: FnMut(Entry) -> bool> Visitor<'de> for Each<Take, Entry> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list that starts with `[`")
    }

    fn visit_seq<List: SeqAccess<'de>>(mut self, mut list: List) -> Result<(), List::Error> {
        while let Some(entry) = list.next_element()? {
            if !self.0(entry) {
                return Err(Error::custom("an entry was refused"));
            }
        }
        Ok(())
    }
}
