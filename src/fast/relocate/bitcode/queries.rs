//! Single facts about a module. Each is `None` if the module is not sound.

use std::collections::BTreeSet;

use super::codes::*;
use crate::base::bitstream::{self, Piece};
use crate::base::settings::DebugInfo;

/// How much debug info the module's first compile unit has.
pub fn debug_info(bytes: &[u8]) -> Option<DebugInfo> {
    const EMISSION_KIND: usize = 9;
    let mut kind = None;
    let is_wanted = |block, _| matches!(block, MODULE_BLOCK_ID | METADATA_BLOCK_ID);
    let whole = bitstream::walk(bytes, &is_wanted, &mut |_, piece| {
        if let Piece::Record {
            block: METADATA_BLOCK_ID, values: values @ [METADATA_COMPILE_UNIT, ..], ..
        } = piece
        {
            kind = values.get(EMISSION_KIND).copied();
        }
        kind.is_none().then_some(())
    });
    Some(match kind.or(whole.and(Some(0)))? {
        0 => DebugInfo::None,
        1 => DebugInfo::Full,
        _ => DebugInfo::Lines,
    })
}

/// The intrinsics that it declares. Those for debug info are left out, since a reader may turn them into records.
pub fn intrinsics(bytes: &[u8]) -> Option<BTreeSet<&[u8]>> {
    let mut places = Vec::new();
    let mut table: &[u8] = &[];
    bitstream::walk(
        bytes,
        &|block, _| matches!(block, MODULE_BLOCK_ID | STRTAB_BLOCK_ID),
        &mut |_, piece| {
            match piece {
                Piece::Record {
                    block: MODULE_BLOCK_ID,
                    values: [MODULE_CODE_FUNCTION, start, length, ..],
                    ..
                } => places.push((*start as usize, *length as usize)),
                Piece::Record { block: STRTAB_BLOCK_ID, blob: Some(blob), .. } => table = &bytes[blob],
                _ => {}
            }
            Some(())
        },
    )?;
    let name = |(start, length): (usize, usize)| table.get(start..)?.get(..length);
    let mut names: BTreeSet<&[u8]> = places.into_iter().map(name).collect::<Option<_>>()?;
    names.retain(|name| name.starts_with(b"llvm.") && !name.starts_with(b"llvm.dbg."));
    Some(names)
}
