//! Batches of pairs.

use std::sync::Arc;

use tallow_files::Split;
use tallow_loader::{Dataset, Rng, Row, Step, fork_safe};

use crate::chained::Chained;
use crate::genes::Gene;
use crate::pool::Pool;
use crate::screen::Screen;
use crate::{Error, GrnBatch};

/// One split of a [`GrnDataset`](crate::GrnDataset), as its loader sees it.
///
/// In training a sample is a whole batch. In validation and the test it is one target cell.
#[derive(Debug)]
pub struct GrnSplit {
    screen: Arc<Screen>,
    split: Split,
    content: u64,
    /// The cells of the split's pools.
    targets: Chained,
}

struct Pair<'a> {
    pool: &'a Pool,
    source: usize,
    target: usize,
}

impl GrnSplit {
    pub(crate) fn new(screen: Arc<Screen>, split: Split) -> Result<Self, Error> {
        let targets = Chained::new(screen.pools.targets.of(split).iter().map(|pool| &pool.cells));
        Ok(Self { content: screen.content_fingerprint()?, screen, split, targets })
    }

    fn pools(&self) -> &[Pool] {
        self.screen.pools.targets.of(self.split)
    }

    /// One of a pool's cells, with a random control.
    fn pair<'a>(&self, pool: &'a Pool, index: usize, rng: &mut Rng) -> Pair<'a> {
        let target = pool.cells[index];
        Pair { pool, source: self.screen.pools.draw_source(target, rng), target }
    }

    /// The pairs of a training batch. The batches take the conditions in turn, unless they are mixed.
    fn draw_pairs(&self, batch: &Row) -> Vec<Pair<'_>> {
        let config = &self.screen.config;
        let pools = self.pools();
        let mut rng = batch.rng.named("pairs");
        let mut pool = &pools[(batch.index % pools.len() as u64) as usize];
        let mut pairs = Vec::with_capacity(config.batch_size);
        for _ in 0..config.batch_size {
            if config.mix_conditions {
                pool = &pools[rng.below(pools.len())];
            }
            let index = rng.below(pool.cells.len());
            pairs.push(self.pair(pool, index, &mut rng));
        }
        pairs
    }

    fn held_out_pair(&self, mut row: Row) -> Pair<'_> {
        if !self.screen.config.redraw_controls {
            // Such a step has the generators of epoch 0 and the default seed, whatever the loader's are.
            row = Step::of([row.index]).rows().next().unwrap_or(row);
        }
        let (pool, index) = self.targets.locate(row.index as usize);
        self.pair(&self.pools()[pool], index, &mut row.rng)
    }

    fn batch(
        &self,
        pairs: &[Pair<'_>],
        genes: &[Gene],
        sample: u64,
        real_rows: usize,
    ) -> Result<GrnBatch, Error> {
        let screen = &self.screen;
        let sources: Vec<_> = pairs.iter().map(|pair| pair.source).collect();
        let targets: Vec<_> = pairs.iter().map(|pair| pair.target).collect();
        let src_cell_id = screen.names_of(&sources);
        let tgt_cell_id = screen.names_of(&targets);
        let in_cache: Vec<_> = genes.iter().map(|gene| gene.in_cache).collect();
        let z_stats = screen
            .cache
            .as_ref()
            .map(|cache| cache.row_stats(&src_cell_id, &tgt_cell_id, &in_cache));
        let [src_cell_data, tgt_cell_data] = screen.values([&sources, &targets], genes);
        Ok(GrnBatch {
            src_cell_data: src_cell_data?,
            tgt_cell_data: tgt_cell_data?,
            condition_id: screen
                .condition_ids(&pairs.iter().map(|pair| &pair.pool.ids[..]).collect::<Vec<_>>()),
            z_stats: z_stats.transpose()?,
            input_gene_ids: genes.iter().map(|gene| gene.column).collect(),
            gene_ids_sub: genes.iter().map(|gene| gene.id).collect(),
            src_cell_id,
            tgt_cell_id,
            src_annotations: screen.carried.of(&sources)?,
            tgt_annotations: screen.carried.of(&targets)?,
            cells: pairs.iter().map(|pair| [pair.source, pair.target]).collect(),
            sample,
            real_rows,
        })
    }

    fn claim_room(&self, pairs: usize, genes: usize) -> Result<tallow_files::Room, Error> {
        // A pair has four statistics for each gene, which is two for each of its cells.
        let per_gene = if self.screen.cache.is_some() { 3 } else { 1 };
        self.screen.claim_room(2 * pairs, per_gene * genes)
    }

    fn is_mixed(&self) -> bool {
        self.screen.config.mix_conditions && self.split == Split::Train
    }
}

impl Dataset for GrnSplit {
    type Batch = GrnBatch;
    type Error = Error;

    fn is_remote(&self) -> bool {
        self.screen.is_remote()
    }

    fn samples(&self) -> u64 {
        match self.split {
            Split::Train => self.pools().len() as u64 * self.screen.config.batches_per_condition,
            Split::Val | Split::Test => self.targets.len() as u64,
        }
    }

    fn fingerprint(&self) -> u64 {
        let of_conditions = self.screen.fingerprint_of_conditions();
        let mut fingerprint = self.screen.fingerprint(of_conditions).number(self.is_mixed().into());
        if self.split == Split::Test {
            fingerprint = fingerprint.text("test");
        }
        fingerprint.finish()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        Some(self.content)
    }

    fn cache_fingerprint(&self) -> Option<u64> {
        self.screen.cache_fingerprint
    }

    fn learnt_ids(&self) -> Option<&'static str> {
        Some("conditions and genes")
    }

    /// Version 1 cursors hashed the number of nonzero values in place of the table of conditions. So
    /// they cannot show that the ids have changed, and are refused where that has happened.
    fn first_fingerprint(&self) -> Option<u64> {
        if !self.screen.pools.conditions.are_as_in_first_release() || self.is_mixed() {
            return None;
        }
        match fork_safe(|| self.screen.layer.matrix.nonzero()) {
            Ok(nonzero) => Some(self.screen.fingerprint(nonzero as u64).finish()),
            Err(error) => {
                log::warn!("{error}");
                None
            }
        }
    }

    fn load(&self, step: &Step) -> Result<GrnBatch, Error> {
        let Screen { genes, config, .. } = &*self.screen;
        if self.split != Split::Train {
            let first = step.rows().next().ok_or(tallow_loader::Error::Empty)?;
            let _room = self.claim_room(step.batch_size(), genes.for_evaluation.len())?;
            let pairs: Vec<_> = step.rows().map(|row| self.held_out_pair(row)).collect();
            return self.batch(&pairs, &genes.for_evaluation, first.index, step.real_rows());
        }
        let row = whole_batch(step)?;
        let genes = genes.draw(config.genes, row.rng.named("genes"));
        let _room = self.claim_room(config.batch_size, genes.len())?;
        self.batch(&self.draw_pairs(&row), &genes, row.index, step.real_rows() * config.batch_size)
    }
}

/// The one row of a step in which a sample is a whole batch.
pub(crate) fn whole_batch(step: &Step) -> Result<Row, Error> {
    match step.rows().next() {
        Some(row) if step.batch_size() == 1 => Ok(row),
        _ => {
            let problem = "must be 1 here: set that of the GrnConfig instead";
            Err(Error::setting("the loader's batch_size", problem))
        }
    }
}
