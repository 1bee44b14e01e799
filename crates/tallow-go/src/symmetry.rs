//! The eight ways to turn and mirror a board.

use tallow_loader::Step;

use crate::vocabulary::END;
use crate::{GoBatch, Point, Vocabulary};

const COUNT: usize = 8;

/// For each symmetry, what each id becomes.
#[derive(Debug)]
pub(crate) struct Symmetries([Vec<u32>; COUNT]);

impl Symmetries {
    pub(crate) fn new(vocabulary: Vocabulary) -> Self {
        let last_line = vocabulary.board_size() - 1;
        Self(std::array::from_fn(|symmetry| {
            let moved = |id| vocabulary.id(moved(vocabulary.point(id)?, symmetry, last_line));
            (0..vocabulary.size()).map(|id| moved(id).unwrap_or(id)).collect()
        }))
    }

    /// Each game draws its own from its row's generator, so ranks and threads change nothing.
    pub(crate) fn apply(&self, batch: &mut GoBatch, step: &Step) {
        let arrays = batch.inputs.rows_mut().into_iter().zip(batch.labels.rows_mut());
        for (row, (mut inputs, mut labels)) in step.rows().zip(arrays) {
            let mut rng = row.rng.named("symmetry");
            let mut symmetry = &self.0[rng.below(COUNT)];
            let mut next = |id: u32| {
                if id == END {
                    symmetry = &self.0[rng.below(COUNT)];
                }
                symmetry.get(id as usize).copied().unwrap_or(id)
            };
            let mut before = next(inputs[0]);
            for (input, label) in inputs.iter_mut().zip(&mut labels) {
                *input = before;
                *label = next(*label);
                before = *label;
            }
        }
    }
}

/// The symmetry's three bits mirror the rows, mirror the columns, and swap the two.
fn moved(Point { row, column }: Point, symmetry: usize, last_line: u8) -> Point {
    let row = if symmetry & 1 == 0 { row } else { last_line - row };
    let column = if symmetry & 2 == 0 { column } else { last_line - column };
    if symmetry & 4 == 0 { Point { row, column } } else { Point { row: column, column: row } }
}
