//! Batches of pairs.

use std::sync::Arc;

use tallow_loader::{Dataset, Rng, Row, Step, fork_safe};

use crate::genes::Gene;
use crate::pool::Pool;
use crate::screen::Screen;
use crate::{Error, GrnBatch};

/// The training or the evaluation of a [`GrnDataset`](crate::GrnDataset), as its loader sees it.
#[derive(Debug)]
pub struct GrnSplit {
    screen: Arc<Screen>,
    content: u64,
    /// For evaluation: where each held-out pool's cells end, counted through them all.
    held_out_ends: Option<Vec<usize>>,
}

struct Pair<'a> {
    pool: &'a Pool,
    source: usize,
    target: usize,
}

impl GrnSplit {
    pub(crate) fn train(screen: Arc<Screen>) -> Result<Self, Error> {
        Ok(Self { content: screen.content_fingerprint()?, screen, held_out_ends: None })
    }

    pub(crate) fn evaluation(screen: Arc<Screen>) -> Result<Self, Error> {
        let ends = ends_of(screen.pools.held_out.iter().map(|pool| &pool.cells));
        Ok(Self { held_out_ends: Some(ends), ..Self::train(screen)? })
    }

    fn pair<'a>(&self, pool: &'a Pool, place: usize, rng: &mut Rng) -> Pair<'a> {
        let target = pool.cells[place];
        Pair { pool, source: self.screen.pools.draw_source(target, rng), target }
    }

    fn draw_pairs(&self, batch: &Row) -> Vec<Pair<'_>> {
        let Screen { pools, config, .. } = &*self.screen;
        let own = (batch.index % pools.train.len() as u64) as usize;
        let mut rng = batch.rng.named("pairs");
        let draw = |_| {
            let pool = &pools.train
                [if config.mix_conditions { rng.below(pools.train.len()) } else { own }];
            self.pair(pool, rng.below(pool.cells.len()), &mut rng)
        };
        (0..config.batch_size).map(draw).collect()
    }

    fn held_out_pair(&self, ends: &[usize], mut row: Row) -> Pair<'_> {
        let (pool, place) = locate(ends, row.index as usize);
        self.pair(&self.screen.pools.held_out[pool], place, &mut row.rng)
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

    fn is_mixed(&self) -> bool {
        self.screen.config.mix_conditions && self.held_out_ends.is_none()
    }
}

impl Dataset for GrnSplit {
    type Batch = GrnBatch;
    type Error = Error;

    fn is_remote(&self) -> bool {
        self.screen.is_remote()
    }

    fn samples(&self) -> u64 {
        let Screen { pools, config, .. } = &*self.screen;
        match &self.held_out_ends {
            Some(ends) => ends.last().map_or(0, |&end| end as u64),
            None => pools.train.len() as u64 * config.batches_per_condition,
        }
    }

    fn fingerprint(&self) -> u64 {
        self.screen
            .fingerprint(self.screen.fingerprint_of_conditions())
            .number(self.is_mixed().into())
            .finish()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        Some(self.content)
    }

    fn learnt_ids(&self) -> Option<&'static str> {
        Some("conditions and genes")
    }

    /// It had the number of values that are not zero.
    fn first_fingerprint(&self) -> Option<u64> {
        if self.screen.pools.differs_from_first_release || self.is_mixed() {
            return None;
        }
        let matrix = &self.screen.layer.matrix;
        let nonzero =
            fork_safe(|| matrix.nonzero()).inspect_err(|error| log::warn!("{error}")).ok()?;
        Some(self.screen.fingerprint(nonzero as u64).finish())
    }

    fn load(&self, step: &Step) -> Result<GrnBatch, Error> {
        let Screen { genes, config, .. } = &*self.screen;
        if let Some(ends) = &self.held_out_ends {
            let first = step.rows().next().ok_or(tallow_loader::Error::Empty)?;
            let pairs: Vec<_> = step.rows().map(|row| self.held_out_pair(ends, row)).collect();
            return self.batch(&pairs, &genes.for_evaluation, first.index, step.real_rows());
        }
        let row = whole_batch(step)?;
        let genes = genes.draw(config.genes, row.rng.named("genes"));
        self.batch(&self.draw_pairs(&row), &genes, row.index, step.real_rows() * config.batch_size)
    }
}

/// The one row of a step in which a sample is a whole batch.
pub(crate) fn whole_batch(step: &Step) -> Result<Row, Error> {
    let problem = "must be 1 here: set that of the GrnConfig instead";
    let only = step.rows().next().filter(|_| step.batch_size() == 1);
    only.ok_or_else(|| Error::setting("the loader's batch_size", problem))
}

/// Where each of some lists ends, when they are laid end to end.
pub(crate) fn ends_of<'a>(lists: impl Iterator<Item = &'a Vec<usize>>) -> Vec<usize> {
    let mut end = 0;
    let after = |list: &Vec<usize>| {
        end += list.len();
        end
    };
    lists.map(after).collect()
}

/// The list that has a place of the whole, and the place there.
pub(crate) fn locate(ends: &[usize], place: usize) -> (usize, usize) {
    let list = ends.partition_point(|&end| end <= place);
    (list, place - list.checked_sub(1).map_or(0, |before| ends[before]))
}
