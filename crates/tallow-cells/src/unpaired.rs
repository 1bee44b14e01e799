//! Batches of single cells.

use std::sync::Arc;

use tallow_loader::{Dataset, Permutation, Step};

use crate::chained::Chained;
use crate::screen::Screen;
use crate::split::whole_batch;
use crate::{CellBatch, Error};

/// The [unpaired](crate::GrnDataset::unpaired) cells of a screen, as their loader sees them.
#[derive(Debug)]
pub struct Unpaired {
    screen: Arc<Screen>,
    content: u64,
    /// The cells of each condition, and then the controls of each group.
    lists: Chained,
    control_ids: Vec<u32>,
}

impl Unpaired {
    pub(crate) fn new(screen: Arc<Screen>) -> Result<Self, Error> {
        let pools = &screen.pools;
        Ok(Self {
            content: screen.content_fingerprint()?,
            lists: Chained::new(
                pools.targets.train.iter().map(|pool| &pool.cells).chain(&pools.controls),
            ),
            control_ids: vec![pools.conditions.control(); pools.conditions.width()],
            screen,
        })
    }

    /// How many cells an epoch visits.
    pub fn cells(&self) -> usize {
        self.lists.len()
    }

    /// The cell at a position among all cells of an epoch, before they are shuffled, and its condition.
    fn at(&self, position: usize) -> (usize, &[u32]) {
        let pools = &self.screen.pools;
        let (list, own) = self.lists.locate(position);
        match pools.targets.train.get(list) {
            Some(pool) => (pool.cells[own], &pool.ids),
            None => (pools.controls[list - pools.targets.train.len()][own], &self.control_ids),
        }
    }
}

impl Dataset for Unpaired {
    type Batch = CellBatch;
    type Error = Error;

    fn is_remote(&self) -> bool {
        self.screen.is_remote()
    }

    fn samples(&self) -> u64 {
        self.cells().div_ceil(self.screen.config.batch_size) as u64
    }

    fn fingerprint(&self) -> u64 {
        let of_cells =
            self.screen.fingerprint(self.screen.fingerprint_of_conditions()).text("unpaired");
        of_cells
            .numbers([self.cells(), self.screen.config.batch_size].map(|count| count as u64))
            .finish()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        Some(self.content)
    }

    fn learnt_ids(&self) -> Option<&'static str> {
        Some("conditions and genes")
    }

    fn load(&self, step: &Step) -> Result<CellBatch, Error> {
        let screen = &self.screen;
        let config = &screen.config;
        let row = whole_batch(step)?;
        let order = Permutation::new(self.cells() as u64, step.epoch_rng());
        let first = row.index as usize * config.batch_size;
        let genes = screen.genes.draw(config.genes, row.rng.named("genes"));
        let _room = screen.claim_room(config.batch_size, genes.len())?;
        let mut cells = Vec::with_capacity(config.batch_size);
        let mut ids = Vec::with_capacity(config.batch_size);
        for position in first..first + config.batch_size {
            // Filler repeats the epoch's last cell.
            let position = position.min(self.cells() - 1);
            let (cell, condition) = self.at(order.at(position as u64) as usize);
            cells.push(cell);
            ids.push(condition);
        }
        let real_rows = config.batch_size.min(self.cells().saturating_sub(first));
        screen.cell_batch(cells, &ids, &genes, step.real_rows() * real_rows)
    }
}
