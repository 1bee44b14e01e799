//! A random sample of a screen's cells.

use anyhow::Result;
use tallow_cells::{Expression, GrnDataset};
use tallow_loader::Rng;

const SAMPLED_CELLS: usize = 1024;

/// A cell's genes and the bits of their values, sorted.
type Profile = Vec<(u32, u32)>;

/// Some cells, and their rows in that order.
pub(super) struct Sample {
    pub(super) cells: Vec<usize>,
    pub(super) rows: Expression,
}

impl Sample {
    pub(super) fn draw(screen: &GrnDataset, mut among: Vec<usize>, rng: &mut Rng) -> Result<Self> {
        let cells = rng.choose(&mut among, SAMPLED_CELLS).to_vec();
        Ok(Self { rows: screen.rows(&cells)?, cells })
    }

    /// A row in a form that can be compared and hashed.
    pub(super) fn profile(&self, row: usize) -> Profile {
        let mut profile: Profile =
            self.rows.row(row).map(|(gene, value)| (gene, value.to_bits())).collect();
        profile.sort_unstable();
        profile
    }
}
