//! The eight ways to turn and mirror a board.

use tallow_tokens::Symmetries;

use crate::vocabulary::END;
use crate::{Point, Vocabulary};

const COUNT: usize = 8;

pub(crate) fn of_board(vocabulary: Vocabulary) -> Symmetries {
    let tables = (0..COUNT).map(|symmetry| table(vocabulary, symmetry)).collect();
    Symmetries { tables, end: END }
}

/// What each id becomes. Only the ids of points change.
fn table(vocabulary: Vocabulary, symmetry: usize) -> Vec<u32> {
    let last_line = vocabulary.board_size() - 1;
    let moved_id = |id| vocabulary.id(moved(vocabulary.point(id)?, symmetry, last_line));
    (0..vocabulary.size()).map(|id| moved_id(id).unwrap_or(id)).collect()
}

/// The symmetry's three bits mirror the rows, mirror the columns, and swap the two.
fn moved(Point { row, column }: Point, symmetry: usize, last_line: u8) -> Point {
    let row = if symmetry & 1 == 0 { row } else { last_line - row };
    let column = if symmetry & 2 == 0 { column } else { last_line - column };
    if symmetry & 4 == 0 { Point { row, column } } else { Point { row: column, column: row } }
}
