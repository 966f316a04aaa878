//! Compiles the host's code while the device jobs still run.
//!
//! The host job embeds the bundle of device code, so the driver runs it last. But it treats the bundle
//! as opaque bytes, and only their number shapes the object. So it can start at once on a stand-in as long
//! as the last build's bundle. If the real one turns out that long, it is copied over the stand-in.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use memchr::memmem;

use super::Session;
use super::children::Output;
use super::graph::{Graph, Part};
use super::listing::Words;
use crate::cache::Key;
use crate::os;

const BUNDLE: &str = "-fcuda-include-gpubinary";

pub struct EarlyHost<'a> {
    /// The graph's last job.
    words: Words,
    session: &'a Session<'a>,
    /// Where the store keeps the bundle's length. `None` if this job cannot start early.
    key: Option<String>,
    last_length: Option<usize>,
    early_output: OnceLock<Output>,
}

impl<'a> EarlyHost<'a> {
    pub fn new(words: &Words, graph: &Graph, session: &'a Session) -> Self {
        // Bitcode in the object would hold a second copy of the stand-in.
        let is_plain_object = words.has("-emit-obj")
            && words.starting_with(&["-fembed-bitcode", "-ffat-lto-objects"]).is_none();
        let key = (is_plain_object && words.has(BUNDLE)).then(|| {
            let devices = graph.jobs.iter().filter(|job| job.part == Part::DeviceCompile);
            let mut key = Key::new("splitcc bundle length 1");
            key.word(os::working_folder()).words(words.value("-o")).words(words.starting_with(&["-cuid="]));
            key.words(devices.filter_map(|job| job.words.value("-target-cpu"))).finish()
        });
        let stored = key.as_ref().and_then(|key| session.store.as_ref()?.get(key));
        let last_length = stored.and_then(|bytes| Some(u32::from_le_bytes(bytes.try_into().ok()?) as usize));
        Self { words: words.clone(), session, key, last_length, early_output: OnceLock::new() }
    }

    pub fn can_start(&self) -> bool {
        self.last_length.is_some()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.session.scratch.join(name)
    }

    /// The start of the stand-in, which zeros follow. No other part of an object can hold it.
    fn marker(&self) -> Vec<u8> {
        Key::new("splitcc stand-in").word(self.session.scratch).finish().into_bytes()
    }

    pub fn start(&self, place: usize) -> Result<Output> {
        let mut stand_in = self.marker();
        stand_in.resize(self.last_length.unwrap_or_default(), 0);
        fs::write(self.path("stand-in"), stand_in)?;
        let words = self
            .words
            .clone()
            .with_value(BUNDLE, self.path("stand-in"))
            .with_value("-o", self.path("early.o"));
        let output = self.session.children.run_words(place, &words)?;
        if output.succeeded() {
            self.early_output.get_or_init(|| output.clone());
        }
        Ok(output)
    }

    /// Makes the real object: from the early one if that fits, and otherwise by running the job.
    pub fn finish(&self, place: usize) -> Result<Output> {
        if let (Some(key), Some(store), Some(path)) =
            (&self.key, &self.session.store, self.words.value(BUNDLE))
        {
            let length = usize::try_from(fs::metadata(path)?.len())?;
            if Some(length) != self.last_length {
                store.put(key, &[&u32::try_from(length)?.to_le_bytes()]);
            } else if let Some(output) = self.early_output.get()
                && self.fill_in(path.as_ref()).is_ok()
            {
                return Ok(output.clone());
            }
        }
        self.session.children.run_words(place, &self.words)
    }

    fn fill_in(&self, bundle: &Path) -> Result<()> {
        let (mut object, bundle) = (fs::read(self.path("early.o"))?, os::map(bundle)?);
        let start = memmem::find(&object, &self.marker()).context("no stand-in")?;
        object.get_mut(start..start + bundle.len()).context("no room")?.copy_from_slice(&bundle);
        let output = os::working_folder().join(self.words.value("-o").context("no output")?);
        Ok(os::replace_file(&output, &object)?)
    }
}
