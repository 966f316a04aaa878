//! Reads LLVM bitcode: how much debug info a module has, and a digest of all but its source positions.

mod digest;
mod stream;

use std::ops::Range;

pub use digest::{Digest, Positions, digest};

use crate::settings::DebugInfo;

pub const MAGIC: &[u8; 4] = b"BC\xc0\xde";

const MODULE_BLOCK: u64 = 8;
const METADATA_BLOCK: u64 = 15;

/// What the module's first compile unit has. `None` if the module is not sound.
pub fn debug_info(bytes: &[u8]) -> Option<DebugInfo> {
    let mut finder = UnitFinder(None);
    stream::walk(bytes, &mut finder);
    finder.0
}

struct UnitFinder(Option<DebugInfo>);

impl stream::Visitor for UnitFinder {
    fn enter(&mut self, block: u64) -> bool {
        matches!(block, MODULE_BLOCK | METADATA_BLOCK)
    }

    fn leave(&mut self, block: u64) -> Option<()> {
        self.0 = (block == MODULE_BLOCK).then_some(DebugInfo::None);
        self.0.is_none().then_some(())
    }

    fn record(&mut self, block: u64, values: &mut [u64], _: Option<Range<usize>>) -> Option<()> {
        const COMPILE_UNIT: u64 = 20;
        if let (METADATA_BLOCK, &mut [COMPILE_UNIT, _, _, _, _, _, _, _, _, emission, ..]) = (block, values) {
            self.0 =
                [DebugInfo::None, DebugInfo::Full].get(emission as usize).copied().or(Some(DebugInfo::Lines));
        }
        self.0.is_none().then_some(())
    }
}
