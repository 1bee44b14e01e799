//! Maps each document's ids through one of several tables, such as the eight ways to turn a board.

use tallow_loader::Step;

use crate::TokenBatch;

/// Mappings of ids that leave a document's meaning as it is.
#[derive(Debug)]
pub struct Symmetries {
    /// For each symmetry, what each id becomes. There is at least one.
    pub tables: Vec<Vec<u32>>,
    /// The id that ends a document.
    pub end: u32,
}

impl Symmetries {
    /// Each document draws its table from its row's generator, so ranks and threads change nothing.
    pub(crate) fn apply(&self, batch: &mut TokenBatch, step: &Step) {
        let arrays = batch.inputs.rows_mut().into_iter().zip(batch.labels.rows_mut());
        for (row, (mut inputs, mut labels)) in step.rows().zip(arrays) {
            let mut rng = row.rng.named("symmetry");
            let mut table = &self.tables[rng.below(self.tables.len())];
            let mut map_next = |id: u32| {
                if id == self.end {
                    table = &self.tables[rng.below(self.tables.len())];
                }
                table.get(id as usize).copied().unwrap_or(id)
            };
            // Each label is the next input, so the row's tokens are mapped once each.
            let mut token = map_next(inputs[0]);
            for (input, label) in inputs.iter_mut().zip(&mut labels) {
                *input = token;
                token = map_next(*label);
                *label = token;
            }
        }
    }
}
