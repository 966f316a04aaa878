//! LLVM bitcode: how much debug info a module has, a digest of all but its source positions, and a copy with
//! other positions.

mod digest;
mod intrinsics;
pub mod names;
mod rewrite;
mod stream;

use std::ops::Range;

pub use digest::{Digest, Positions, digest};
pub use intrinsics::intrinsics;
pub use rewrite::{with_positions, without_value_names};

use crate::base::settings::DebugInfo;

pub const MAGIC: &[u8; 4] = b"BC\xc0\xde";

const MODULE_BLOCK: u64 = 8;
const FUNCTION_BLOCK: u64 = 12;
const SYMBOL_BLOCK: u64 = 14;
const METADATA_BLOCK: u64 = 15;
const TYPE_BLOCK: u64 = 17;
const NAME_BLOCK: u64 = 23;

/// The codes of some records, each in the block that its name suggests.
const TYPE_NAME: u64 = 19;
const METADATA_TEXTS: u64 = 35;
const SUBPROGRAM: u64 = 21;
const LEXICAL_BLOCK: u64 = 22;

/// Where a record has source lines, and the id of the node that tells their file. Line 0 means "no line", and
/// is left out. Most ids in a record have 1 added, so that 0 can mean none.
fn line_fields(block: u64, values: &[u64]) -> impl Iterator<Item = (usize, u64)> + use<> {
    const LOCATION: u64 = 7;
    const DERIVED_TYPE: u64 = 17;
    const COMPOSITE_TYPE: u64 = 18;
    const GLOBAL: u64 = 27;
    const LOCAL: u64 = 28;
    const IMPORT: u64 = 31;
    const LABEL: u64 = 40;
    const DEBUG_LOCATION: u64 = 35;
    let (indexes, scope) = match (block, values) {
        (METADATA_BLOCK, &[LOCATION, _, _, _, scope, ..]) => ([2, 0], scope),
        (METADATA_BLOCK, &[SUBPROGRAM, _, _, _, _, file, _, _, _, ..]) => ([6, 8], file.wrapping_sub(1)),
        (METADATA_BLOCK, &[LEXICAL_BLOCK, _, _, file, _, ..]) => ([4, 0], file.wrapping_sub(1)),
        (METADATA_BLOCK, &[DERIVED_TYPE | COMPOSITE_TYPE | LOCAL | LABEL, _, _, _, file, _, ..]) => {
            ([5, 0], file.wrapping_sub(1))
        }
        (METADATA_BLOCK, &[GLOBAL, _, _, _, _, file, _, ..]) => ([6, 0], file.wrapping_sub(1)),
        (METADATA_BLOCK, &[IMPORT, _, _, _, _, _, _, file, ..]) => ([5, 0], file.wrapping_sub(1)),
        (FUNCTION_BLOCK, &[DEBUG_LOCATION, _, _, scope, ..]) => ([1, 0], scope.wrapping_sub(1)),
        _ => ([0, 0], 0),
    };
    indexes.map(|index| (index > 0 && values[index] != 0).then_some((index, scope))).into_iter().flatten()
}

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
