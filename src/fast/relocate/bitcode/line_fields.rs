//! Where the records of a module hold source lines.

use super::codes::*;

/// Where a record has source lines, and the id of the node that tells their file. Line 0 means "no line", and
/// is left out. Most ids in a record have 1 added, so that 0 can mean none.
pub fn line_fields(block: u64, values: &[u64]) -> impl Iterator<Item = (usize, u64)> + use<> {
    // The places of its line fields, and of the node. A place counts the record's code.
    let (lines, node): (&[usize], usize) = match (block, values.first().copied().unwrap_or(0)) {
        (METADATA_BLOCK_ID, METADATA_LOCATION) => (&[2], 4),
        (METADATA_BLOCK_ID, METADATA_SUBPROGRAM) => (&[6, 8], 5),
        (METADATA_BLOCK_ID, METADATA_LEXICAL_BLOCK) => (&[4], 3),
        (METADATA_BLOCK_ID, METADATA_DERIVED_TYPE | METADATA_COMPOSITE_TYPE) => (&[5], 4),
        (METADATA_BLOCK_ID, METADATA_LOCAL_VAR | METADATA_LABEL) => (&[5], 4),
        (METADATA_BLOCK_ID, METADATA_GLOBAL_VAR) => (&[6], 5),
        (METADATA_BLOCK_ID, METADATA_IMPORTED_ENTITY) => (&[5], 7),
        (FUNCTION_BLOCK_ID, FUNC_CODE_DEBUG_LOC) => (&[1], 3),
        _ => (&[], 0),
    };
    let field = |place: usize| {
        let id = values.get(node)?.wrapping_sub(u64::from(values[0] != METADATA_LOCATION));
        let index = *lines.get(place)?;
        (*values.get(index)? != 0).then_some((index, id))
    };
    [0, 1].map(field).into_iter().flatten()
}
