//! Single cells, each once and in order.

use std::sync::Arc;

use tallow_loader::{Dataset, Step};

use crate::chained::Chained;
use crate::genes::Gene;
use crate::pool::Pool;
use crate::screen::Screen;
use crate::{CellBatch, Error};

/// The [controls](crate::GrnDataset::controls) of a screen, or [all](crate::GrnDataset::all) its cells,
/// as their loader sees them. A sample is one cell.
#[derive(Debug)]
pub struct OrderedCells {
    screen: Arc<Screen>,
    content: u64,
    /// The controls of each group, and then any conditions.
    pools: Vec<Pool>,
    positions: Chained,
    genes: Vec<Gene>,
}

impl OrderedCells {
    pub(crate) fn controls(screen: Arc<Screen>) -> Result<Self, Error> {
        let genes = screen.genes.for_evaluation.clone();
        let pools = control_pools(&screen);
        Self::new(screen, pools, genes)
    }

    pub(crate) fn all(screen: Arc<Screen>) -> Result<Self, Error> {
        let genes = screen.genes.selected.clone();
        let mut pools = control_pools(&screen);
        pools.extend(screen.pools.targets.all().cloned());
        Self::new(screen, pools, genes)
    }

    fn new(screen: Arc<Screen>, pools: Vec<Pool>, genes: Vec<Gene>) -> Result<Self, Error> {
        let positions = Chained::new(pools.iter().map(|pool| &pool.cells));
        Ok(Self { content: screen.content_fingerprint()?, screen, pools, positions, genes })
    }
}

fn control_pools(screen: &Screen) -> Vec<Pool> {
    let conditions = &screen.pools.conditions;
    let ids = vec![conditions.control(); conditions.width()];
    let of_group = |cells: &Vec<usize>| Pool {
        label: conditions.label(&ids),
        ids: ids.clone(),
        cells: cells.clone(),
    };
    screen.pools.controls.iter().map(of_group).collect()
}

impl Dataset for OrderedCells {
    type Batch = CellBatch;
    type Error = Error;

    fn is_remote(&self) -> bool {
        self.screen.is_remote()
    }

    fn samples(&self) -> u64 {
        self.positions.len() as u64
    }

    fn fingerprint(&self) -> u64 {
        let of_conditions = self.screen.fingerprint_of_conditions();
        self.screen.fingerprint(of_conditions).text("ordered").finish()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        Some(self.content)
    }

    fn load(&self, step: &Step) -> Result<CellBatch, Error> {
        let _room = self.screen.claim_room(step.batch_size(), self.genes.len())?;
        let mut cells = Vec::with_capacity(step.batch_size());
        let mut ids = Vec::with_capacity(step.batch_size());
        for row in step.rows() {
            let (pool, own) = self.positions.locate(row.index as usize);
            cells.push(self.pools[pool].cells[own]);
            ids.push(&self.pools[pool].ids[..]);
        }
        self.screen.cell_batch(cells, &ids, &self.genes, step.real_rows())
    }
}
