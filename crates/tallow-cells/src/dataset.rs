use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use ndarray::Array2;
use tallow_delta::DeltaCache;
use tallow_loader::{Dataset, Fingerprint, Loader, Step, fork_safe};

use crate::error::listed;
use crate::genes::{Gene, Genes};
use crate::pools::{Pool, Pools};
use crate::{AnnData, Census, Conditions, Error, Expression, GrnBatch, GrnConfig};

/// The most values in a batch's array of expression, which is 4 GiB.
const MAX_BATCH_VALUES: usize = 1 << 30;
/// The most cells whose values go into a cursor's fingerprint.
const FINGERPRINTED_CELLS: usize = 1024;

/// A perturbation screen, and perhaps a cache of its cells' attention. Clones are cheap.
#[derive(Clone)]
pub struct GrnDataset(Arc<Screen>);

struct Screen {
    data: Arc<AnnData>,
    expression: Arc<Expression>,
    cache: Option<DeltaCache>,
    pools: Pools,
    genes: Genes,
    config: GrnConfig,
}

impl GrnDataset {
    /// Checks that the config, the `.h5ad` file and the cache fit each other, then reads the matrix.
    pub fn open(path: impl AsRef<Path>, config: GrnConfig) -> Result<Self, Error> {
        Self::new(Arc::new(AnnData::open(path)?), None, config)
    }

    /// The same file under other settings. The matrix is shared if the layer is the same.
    pub fn with_config(&self, config: GrnConfig) -> Result<Self, Error> {
        let expression =
            (config.layer == self.0.config.layer).then(|| Arc::clone(&self.0.expression));
        Self::new(Arc::clone(&self.0.data), expression, config)
    }

    fn new(
        data: Arc<AnnData>,
        expression: Option<Arc<Expression>>,
        config: GrnConfig,
    ) -> Result<Self, Error> {
        config.check()?;
        let pools = Pools::new(&data, &config)?;
        let cache = config.delta.as_ref().map(DeltaCache::open).transpose()?;
        let with_path = cache.as_ref().zip(config.delta.as_deref());
        with_path.map_or(Ok(()), |cache| check_cells(cache, &data, &pools))?;
        let genes = Genes::new(&data, with_path, &config)?;
        let width = genes.selected.len().min(config.genes).max(genes.for_evaluation.len());
        if config.batch_size * width > MAX_BATCH_VALUES {
            return Err(Error::setting(
                "batch_size",
                format!("times {width} genes must be at most {MAX_BATCH_VALUES}"),
            ));
        }
        let expression = expression.map_or_else(
            || fork_safe(|| data.expression(config.layer.as_deref())).map(Arc::new),
            Ok,
        )?;
        Ok(Self(Arc::new(Screen { data, expression, cache, pools, genes, config })))
    }

    /// The conditions that are not held out. A batch is one condition: B of its cells and B
    /// controls, both drawn with replacement. To the loader, a whole batch is one sample.
    pub fn train(&self) -> Result<Loader<GrnSplit>, Error> {
        if self.0.pools.train.is_empty() {
            return Err(Error::setting("hold_out", "leaves no condition to train on"));
        }
        let config = self.0.config.loader().with_batch_size(1);
        Ok(Loader::new(GrnSplit { dataset: self.clone(), held_out: None }, config)?)
    }

    /// Each held-out cell once, unshuffled and with the remainder, on a fixed list of genes.
    pub fn evaluation(&self) -> Result<Loader<GrnSplit>, Error> {
        let pools = self.0.pools.held_out.iter().enumerate();
        let cells: Vec<_> = pools
            .flat_map(|(place, pool)| pool.cells.iter().map(move |&cell| (place, cell)))
            .collect();
        if cells.is_empty() {
            return Err(Error::setting(
                "hold_out",
                "must name or share out a condition to evaluate on",
            ));
        }
        let config = self.0.config.loader().with_shuffle(false).with_keep_remainder(true);
        Ok(Loader::new(GrnSplit { dataset: self.clone(), held_out: Some(cells) }, config)?)
    }

    /// The table behind `condition_id`. It covers the whole file, whatever is selected.
    pub fn conditions(&self) -> &Conditions {
        &self.0.pools.conditions
    }

    /// The labels of the conditions that are held out, sorted.
    pub fn held_out(&self) -> Vec<&str> {
        self.0.pools.held_out.iter().map(|pool| pool.label.as_str()).collect()
    }

    /// Which of the selected cells are targets, controls, or left out.
    pub fn census(&self) -> Census<'_> {
        self.0.pools.census()
    }

    /// The columns of the genes that subsets are drawn from.
    pub fn selected_genes(&self) -> impl ExactSizeIterator<Item = u32> {
        self.0.genes.selected.iter().map(|gene| gene.column)
    }

    /// The file, with the names of its cells and genes.
    pub fn data(&self) -> &AnnData {
        &self.0.data
    }

    /// The whole matrix.
    pub fn expression(&self) -> &Expression {
        &self.0.expression
    }
}

fn check_cells(
    (cache, path): (&DeltaCache, &Path),
    data: &AnnData,
    pools: &Pools,
) -> Result<(), Error> {
    let names: Vec<_> = pools.drawable().into_iter().map(|cell| &data.cell_names()[cell]).collect();
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
        let cause = format!(
            "two cells are called {name:?}, so a cache cannot tell them apart; use obs_names_make_unique()"
        );
        return Err(Error::invalid(data.path(), cause));
    }
    let lacking: Vec<_> = names.iter().filter(|name| !cache.contains(name)).collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let counts =
        format!("it lacks {} of the {} cells that may be drawn", lacking.len(), names.len());
    Err(Error::invalid(
        path,
        format!("{counts} (select_cells leaves cells out): {}", listed(&lacking)),
    ))
}

impl Screen {
    /// `pairs` are a condition with a source and a target.
    fn batch(
        &self,
        pairs: &[(&Pool, [usize; 2])],
        genes: &[Gene],
        sample: u64,
        real_rows: usize,
    ) -> Result<GrnBatch, Error> {
        // Genes outside the subset all land in one spare place, which spares a branch for each.
        let mut places = vec![genes.len() as u32; self.data.gene_names().len()];
        genes.iter().zip(0..).for_each(|(gene, place)| places[gene.column as usize] = place);
        let [src_cell_data, tgt_cell_data] = [0, 1].map(|side| {
            let mut array = Array2::zeros((pairs.len(), genes.len()));
            for (mut row, (_, cells)) in array.outer_iter_mut().zip(pairs) {
                let mut values = vec![0.0; genes.len() + 1];
                self.expression
                    .row(cells[side])
                    .for_each(|(gene, value)| values[places[gene as usize] as usize] = value);
                row.assign(&ndarray::aview1(&values[..genes.len()]));
            }
            array
        });
        let [src_cell_id, tgt_cell_id] = [0, 1].map(|side| {
            pairs
                .iter()
                .map(|(_, cells)| self.data.cell_names()[cells[side]].clone())
                .collect::<Vec<_>>()
        });
        let in_cache: Vec<_> = genes.iter().map(|gene| gene.in_cache).collect();
        Ok(GrnBatch {
            src_cell_data,
            tgt_cell_data,
            condition_id: Array2::from_shape_fn(
                (pairs.len(), self.pools.conditions.width()),
                |(row, part)| pairs[row].0.ids[part],
            ),
            z_stats: self
                .cache
                .as_ref()
                .map(|cache| cache.row_stats(&src_cell_id, &tgt_cell_id, &in_cache))
                .transpose()?,
            input_gene_ids: genes.iter().map(|gene| gene.column).collect(),
            gene_ids_sub: genes.iter().map(|gene| gene.id).collect(),
            src_cell_id,
            tgt_cell_id,
            cells: pairs.iter().map(|(_, cells)| *cells).collect(),
            sample,
            real_rows,
        })
    }
}

/// The training or the evaluation of a [`GrnDataset`], as its loader sees it.
#[derive(Debug)]
pub struct GrnSplit {
    dataset: GrnDataset,
    /// For evaluation: each cell, after its place among the held-out pools.
    held_out: Option<Vec<(usize, usize)>>,
}

impl Dataset for GrnSplit {
    type Batch = GrnBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        let Screen { pools, config, .. } = &*self.dataset.0;
        self.held_out
            .as_ref()
            .map_or(pools.train.len() as u64 * config.batches_per_condition, |cells| {
                cells.len() as u64
            })
    }

    fn fingerprint(&self) -> u64 {
        let Screen { data, pools, genes, expression, .. } = &*self.dataset.0;
        let of_cells = pools.fingerprint(data.cell_names()).number(expression.nonzero() as u64);
        let names = genes.selected.iter().map(|gene| &data.gene_names()[gene.column as usize]);
        names.fold(of_cells, |fingerprint, name| fingerprint.text(name)).finish()
    }

    /// The values of evenly spaced cells.
    fn content_fingerprint(&self) -> Option<u64> {
        let Screen { pools, expression, .. } = &*self.dataset.0;
        let of_entry = |(gene, value): (u32, f32)| {
            Fingerprint::new().number(u64::from(gene) << 32 | u64::from(value.to_bits())).finish()
        };
        // A sum, since the order of a row's entries depends on how the file stores them.
        let of_cell = |&cell: &usize| expression.row(cell).map(of_entry).fold(0, u64::wrapping_add);
        let cells = pools.drawable();
        let sample = cells.iter().step_by(cells.len().div_ceil(FINGERPRINTED_CELLS));
        Some(Fingerprint::new().numbers(sample.map(of_cell)).finish())
    }

    fn load(&self, step: &Step) -> Result<GrnBatch, Error> {
        let screen @ Screen { pools, genes, config, .. } = &*self.dataset.0;
        let first = step.rows().next().ok_or(tallow_loader::Error::Empty)?;
        if let Some(cells) = &self.held_out {
            let pair = |mut row: tallow_loader::Row| {
                let (pool, target) = cells[row.index as usize];
                (&pools.held_out[pool], [pools.draw_source(target, &mut row.rng), target])
            };
            return screen.batch(
                &step.rows().map(pair).collect::<Vec<_>>(),
                &genes.for_evaluation,
                first.index,
                step.real_rows(),
            );
        }
        if step.batch_size() != 1 {
            return Err(Error::setting(
                "the loader's batch_size",
                "must be 1 here: set that of the GrnConfig instead",
            ));
        }
        let (pool, mut rng) = (
            &pools.train[(first.index % pools.train.len() as u64) as usize],
            first.rng.named("pairs"),
        );
        let pair = |_| {
            let target = pool.cells[rng.below(pool.cells.len())];
            (pool, [pools.draw_source(target, &mut rng), target])
        };
        let pairs: Vec<_> = (0..config.batch_size).map(pair).collect();
        screen.batch(
            &pairs,
            &genes.draw(config.genes, first.rng.named("genes")),
            first.index,
            step.real_rows() * pairs.len(),
        )
    }
}

impl fmt::Debug for GrnDataset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("GrnDataset")
            .field("path", &self.0.data.path())
            .finish_non_exhaustive()
    }
}
