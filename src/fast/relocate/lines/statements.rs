//! Which rows of a line table are statements, after their lines have moved.
//!
//! LLVM marks a row as a statement if the row before it has another line number, in whatever file. Where the numbers
//! are equal it may have other grounds, such as a branch from another line, which the table does not show. So lines
//! of two files may cease to have one number, but may not start to.

use anyhow::{Result, ensure};

use super::line_table::{Mark, Sequence};
use super::moves::{Inexact, LINES_MEET};

/// The new mark of each row. `lines` has each row's new line, and `code` is what the sequence describes.
pub fn marks(sequence: &Sequence, lines: &[u64], code: &[u8], generation: Option<u8>) -> Result<Vec<Mark>> {
    let rows = &sequence.rows;
    let with_lines: Vec<usize> = (0..rows.len()).filter(|&index| lines[index] != 0).collect();
    let were_equal = |a: usize, b: usize| rows[a].mark.line == rows[b].mark.line;
    let has_changed = |a: usize, b: usize| were_equal(a, b) != (lines[a] == lines[b]);
    let mut neighbours = with_lines.array_windows();

    // The places in `with_lines` of the rows whose mark is in question.
    let mut places: Vec<usize> = (1..)
        .zip(neighbours.clone())
        .filter(|&(_, &[a, b])| has_changed(a, b))
        .map(|(place, _)| place)
        .collect();
    let place_of =
        |address: u64| with_lines.partition_point(|&row| rows[row].address <= address).saturating_sub(1);
    for (from, address) in branches(code, generation) {
        // Where a block starts with no line, its first line is that of the next row.
        let is_lineless = rows[..rows.partition_point(|row| row.address <= address)]
            .last()
            .is_some_and(|row| row.mark.line == 0);
        let place = place_of(address) + usize::from(is_lineless);
        if let (Some(&from), Some(&to)) = (with_lines.get(place_of(from)), with_lines.get(place))
            && has_changed(from, to)
        {
            // A branch to the middle of a row could make it two rows.
            ensure!(place > 0 && (is_lineless || rows[to].address == address), Inexact(LINES_MEET));
            places.push(place);
        }
    }

    let follows_the_rule = neighbours.all(|&[a, b]| rows[b].mark.is_statement || were_equal(a, b));
    let mut marks: Vec<Mark> = rows.iter().zip(lines).map(|(row, &line)| Mark { line, ..row.mark }).collect();
    for place in places {
        let (before, row) = (with_lines[place - 1], with_lines[place]);
        ensure!(follows_the_rule && lines[before] != lines[row], Inexact(LINES_MEET));
        marks[row].is_statement = true;
    }
    Ok(marks)
}

/// The address of each word that may be a branch, and of its target.
fn branches(code: &[u8], generation: Option<u8>) -> impl Iterator<Item = (u64, u64)> {
    // A branch is a SOPP instruction. Its opcodes changed with gfx11. A later chip may have either set.
    (0_u64..).step_by(4).zip(code.as_chunks().0).filter_map(move |(address, &word)| {
        let word = u32::from_le_bytes(word);
        let is_old_branch = matches!(word >> 16, 0xbf82 | 0xbf84..=0xbf89);
        let is_new_branch = matches!(word >> 16, 0xbfa0..=0xbfa6);
        let is_branch = match generation {
            Some(..=10) => is_old_branch,
            Some(11 | 12) => is_new_branch,
            _ => is_old_branch || is_new_branch,
        };
        Some((address, (address + 4).checked_add_signed(i64::from(word as i16) * 4).filter(|_| is_branch)?))
    })
}
