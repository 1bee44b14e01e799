//! A screen under one config: all that the paired and the unpaired batches are made from.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ndarray::Array2;
use tallow_anndata::internal::{Picker, listed};
use tallow_delta::DeltaCache;
use tallow_files::Room;
use tallow_loader::Fingerprint;

use crate::annotations::Carried;
use crate::genes::{Gene, Genes};
use crate::layer::Layer;
use crate::pools::Pools;
use crate::preprocess::Transform;
use crate::{AnnData, CellBatch, Error, GrnConfig};

/// The most values in one of a batch's arrays, which is 4 GiB.
const MAX_BATCH_VALUES: usize = 1 << 30;
/// The most cells whose values go into a cursor's fingerprint.
const FINGERPRINTED_CELLS: usize = 1024;

pub(crate) struct Screen {
    pub(crate) layer: Arc<Layer>,
    pub(crate) cache: Option<DeltaCache>,
    /// A hash of what the cache has for the cells and the genes that may be drawn.
    pub(crate) cache_fingerprint: Option<u64>,
    pub(crate) pools: Pools,
    pub(crate) genes: Genes,
    pub(crate) carried: Carried,
    pub(crate) config: GrnConfig,
    transform: Transform,
    content: OnceLock<u64>,
}

impl Screen {
    pub(crate) fn is_remote(&self) -> bool {
        self.layer.data.files().any(|(path, _)| tallow_files::is_url(path))
    }

    /// Checks that the data, the config and the cache fit each other. `layer` is the config's layer,
    /// if another screen has opened it already.
    pub(crate) fn new(
        data: &AnnData,
        layer: Option<Arc<Layer>>,
        config: GrnConfig,
    ) -> Result<Self, Error> {
        config.check()?;
        let data = &data.with_empty_chunks(config.empty_chunks);
        let pools = Pools::new(data, &config)?;
        let cache = config.delta.as_ref().map(DeltaCache::open).transpose()?;
        let with_path = cache.as_ref().zip(config.delta.as_deref());
        let of_cached_cells = match with_path {
            Some((cache, path)) => Some(fingerprint_of_cached_cells(cache, path, data, &pools)?),
            None => None,
        };
        let layer = match layer {
            Some(open) => open,
            None => Arc::new(Layer::open(data, &config)?),
        };
        let transform = Transform::new(&layer, &config)?;
        let genes = Genes::new(&layer, transform, with_path, &config)?;
        let carried = Carried::new(&layer, &config)?;
        let in_cache = genes.selected.iter().map(|gene| u64::from(gene.in_cache));
        let cache_fingerprint = of_cached_cells.map(|cells| cells.numbers(in_cache).finish());
        let screen = Self {
            layer,
            cache,
            cache_fingerprint,
            pools,
            genes,
            carried,
            config,
            transform,
            content: OnceLock::new(),
        };
        screen.check_batch_size()?;
        screen.check_held_values()?;
        Ok(screen)
    }

    /// Fails if a batch's widest array would hold too many values.
    fn check_batch_size(&self) -> Result<(), Error> {
        let Self { genes, config, .. } = self;
        let genes_in_training = config.genes.of(genes.selected.len());
        let width = genes_in_training.max(genes.for_evaluation.len()).max(self.carried.widest());
        if config.batch_size * width > MAX_BATCH_VALUES {
            let problem = format!("times {width} genes must be at most {MAX_BATCH_VALUES}");
            return Err(Error::setting("batch_size", problem));
        }
        Ok(())
    }

    /// If the matrix is in memory, fails now on a value that is not finite and that a batch would use.
    fn check_held_values(&self) -> Result<(), Error> {
        let matrix = &self.layer.matrix;
        let Some(held) = matrix.held() else { return Ok(()) };
        let is_selected =
            |column| self.genes.selected.binary_search_by_key(&column, |gene| gene.column).is_ok();
        let is_used = |column| self.transform.uses_all_genes() || is_selected(column);
        Ok(matrix.check_finite(held, self.pools.drawable(), is_used)?)
    }

    /// The values of each list of cells on some genes.
    pub(crate) fn values<const N: usize>(
        &self,
        lists: [&[usize]; N],
        genes: &[Gene],
    ) -> [Result<Array2<f32>, Error>; N] {
        let matrix = &self.layer.matrix;
        let columns = genes.iter().map(|gene| gene.column).collect();
        let mut picker = Picker::new(columns, matrix.width, self.transform.uses_all_genes());
        let finish = |cell, total, row: &mut [f32]| {
            let unfit =
                |(place, value): (usize, f32)| matrix.not_finite(cell, genes[place].column, value);
            self.transform.apply(total, row).map_err(unfit)
        };
        lists.map(|cells| Ok(matrix.pick(cells, &mut picker, finish)?))
    }

    /// A batch of single cells. `ids` has each one's condition.
    pub(crate) fn cell_batch(
        &self,
        cells: Vec<usize>,
        ids: &[&[u32]],
        genes: &[Gene],
        real_rows: usize,
    ) -> Result<CellBatch, Error> {
        let [cell_data] = self.values([&cells], genes);
        Ok(CellBatch {
            cell_data: cell_data?,
            condition_id: self.condition_ids(ids),
            input_gene_ids: genes.iter().map(|gene| gene.column).collect(),
            gene_ids_sub: genes.iter().map(|gene| gene.id).collect(),
            cell_id: self.names_of(&cells),
            annotations: self.carried.of(&cells)?,
            cells,
            real_rows,
        })
    }

    /// Claims the memory for a batch of `cells` cells, each with `values` floats and its embeddings.
    pub(crate) fn claim_room(&self, cells: usize, values: usize) -> Result<Room, Error> {
        /// About what a cell's name and its places in the batch's lists take.
        const BYTES_PER_CELL: usize = 128;

        let cell_bytes =
            size_of::<f32>() * (values + self.carried.values_per_cell()) + BYTES_PER_CELL;
        let bytes = (cells * cell_bytes) as u64;
        Ok(Room::claim(bytes).ok_or(tallow_loader::Error::OutOfMemory { bytes })?)
    }

    pub(crate) fn names_of(&self, cells: &[usize]) -> Vec<String> {
        // The names are looked up before any is copied, so that the cache misses overlap.
        let names: Vec<_> = cells.iter().map(|&cell| self.layer.data.cell_name(cell)).collect();
        names.into_iter().map(Into::into).collect()
    }

    /// The ids as an array, with a row for each sample and a column for each part of a condition.
    pub(crate) fn condition_ids(&self, ids: &[&[u32]]) -> Array2<u32> {
        Array2::from_shape_fn((ids.len(), self.pools.conditions.width()), |(row, part)| {
            ids[row][part]
        })
    }

    /// A hash of the cells that may be drawn, then of `conditions`, then of the selected genes.
    /// `conditions` is a hash of their ids. Cursors of version 1 have the nonzero count in its place.
    pub(crate) fn fingerprint(&self, conditions: u64) -> Fingerprint {
        let data = &self.layer.data;
        let mut fingerprint = self.pools.fingerprint(data).number(conditions);
        for gene in &self.genes.selected {
            fingerprint = fingerprint.text(&data.gene_names()[gene.column as usize]);
        }
        fingerprint
    }

    pub(crate) fn fingerprint_of_conditions(&self) -> u64 {
        let parts = self.pools.conditions.parts().iter();
        parts.fold(Fingerprint::new(), |fingerprint, part| fingerprint.text(part)).finish()
    }

    /// A hash of the values of evenly spaced cells, and of their preprocessing.
    pub(crate) fn content_fingerprint(&self) -> Result<u64, Error> {
        if let Some(&content) = self.content.get() {
            return Ok(content);
        }
        let drawable = self.pools.drawable();
        let step = drawable.clone().count().div_ceil(FINGERPRINTED_CELLS);
        let cells: Vec<_> = drawable.step_by(step).collect();
        let of_entry = |(gene, value): (u32, f32)| {
            Fingerprint::new().number(u64::from(gene) << 32 | u64::from(value.to_bits())).finish()
        };
        let mut of_cells = vec![0; cells.len()];
        self.layer.matrix.for_each_of(&cells, |position, line| {
            // A sum, since the order of a row's entries depends on how the file stores them.
            let entries = line.entries().filter(|&(_, value)| value != 0.0);
            of_cells[position] = entries.map(of_entry).fold(0, u64::wrapping_add);
        })?;
        Ok(*self.content.get_or_init(|| self.transform.fingerprint().numbers(of_cells).finish()))
    }
}

/// A hash of the cache's checksums for the cells that may be drawn. It is an error unless the cache
/// has each of them, under a name that only that cell has.
fn fingerprint_of_cached_cells(
    cache: &DeltaCache,
    path: &Path,
    data: &AnnData,
    pools: &Pools,
) -> Result<Fingerprint, Error> {
    let mut fingerprint = Fingerprint::new();
    let mut names = HashSet::new();
    let mut lacking = Vec::new();
    for cell in pools.drawable() {
        let name = data.cell_name(cell);
        if !names.insert(name) {
            let cause = format!(
                "two cells are called {name:?}, so a cache cannot tell them apart; use obs_names_make_unique()"
            );
            return Err(Error::invalid(data.path(), cause));
        }
        match cache.checksum(name) {
            Some(checksum) => fingerprint = fingerprint.number(checksum.into()),
            None => lacking.push(name),
        }
    }
    if lacking.is_empty() {
        return Ok(fingerprint);
    }
    let cause = format!(
        "it lacks {} of the {} cells that may be drawn (the loader `all` gives them, and select_cells leaves cells out): {}",
        lacking.len(),
        names.len(),
        listed(&lacking)
    );
    Err(Error::invalid(path, cause))
}

impl fmt::Debug for Screen {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Screen")
            .field("path", &self.layer.data.path())
            .finish_non_exhaustive()
    }
}
