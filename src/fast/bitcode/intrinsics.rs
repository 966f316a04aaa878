//! The names of the intrinsics that a module declares.

use std::collections::BTreeSet;
use std::ops::Range;

use super::stream::{self, Visitor};
use super::{MODULE_BLOCK, NAME_BLOCK};

const FUNCTION: u64 = 8;

/// Those for debug info are left out, since a reader may turn them into records. `None` if the module is not sound.
pub fn intrinsics(bytes: &[u8]) -> Option<BTreeSet<&[u8]>> {
    let mut finder = Finder::default();
    stream::walk(bytes, &mut finder)?;
    let table = &bytes[finder.table];
    let name = |&(start, length): &(usize, usize)| table.get(start..)?.get(..length);
    let mut names: BTreeSet<&[u8]> = finder.functions.iter().map(name).collect::<Option<_>>()?;
    names.retain(|name| name.starts_with(b"llvm.") && !name.starts_with(b"llvm.dbg."));
    Some(names)
}

#[derive(Default)]
struct Finder {
    /// The start and the length of each function's name in the table.
    functions: Vec<(usize, usize)>,
    table: Range<usize>,
}

impl Visitor for Finder {
    fn enter(&mut self, block: u64) -> bool {
        matches!(block, MODULE_BLOCK | NAME_BLOCK)
    }

    fn leave(&mut self, _: u64) -> Option<()> {
        Some(())
    }

    fn record(&mut self, block: u64, values: &mut [u64], blob: Option<Range<usize>>) -> Option<()> {
        match (block, values, blob) {
            (MODULE_BLOCK, &mut [FUNCTION, start, length, ..], _) => {
                self.functions.push((start.try_into().ok()?, length.try_into().ok()?));
            }
            (NAME_BLOCK, _, Some(table)) => self.table = table,
            _ => {}
        }
        Some(())
    }
}
