//! A screen under one config: all that the paired and the unpaired batches are made from.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ndarray::Array2;
use tallow_delta::DeltaCache;
use tallow_loader::Fingerprint;

use crate::annotations::Carried;
use crate::error::listed;
use crate::genes::{Gene, Genes};
use crate::layer::Layer;
use crate::matrix::Picker;
use crate::pools::Pools;
use crate::preprocess::Transform;
use crate::{AnnData, Error, GrnConfig};

/// The most values in one of a batch's arrays, which is 4 GiB.
const MAX_BATCH_VALUES: usize = 1 << 30;
/// The most cells whose values go into a cursor's fingerprint.
const FINGERPRINTED_CELLS: usize = 1024;

pub(crate) struct Screen {
    pub(crate) layer: Arc<Layer>,
    pub(crate) cache: Option<DeltaCache>,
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

    /// `layer` is the config's, if that is open already.
    pub(crate) fn new(
        data: &AnnData,
        layer: Option<Arc<Layer>>,
        config: GrnConfig,
    ) -> Result<Self, Error> {
        config.check()?;
        let pools = Pools::new(data, &config)?;
        let cache = config.delta.as_ref().map(DeltaCache::open).transpose()?;
        let with_path = cache.as_ref().zip(config.delta.as_deref());
        with_path.map_or(Ok(()), |cache| check_cells(cache, data, &pools))?;
        let layer = layer.map_or_else(|| Layer::open(data, &config).map(Arc::new), Ok)?;
        let transform = Transform::new(&layer, &config)?;
        let genes = Genes::new(&layer, transform, with_path, &config)?;
        let carried = Carried::new(&layer, &config)?;
        let screen = Self {
            layer,
            cache,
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

    fn check_batch_size(&self) -> Result<(), Error> {
        let Self { genes, config, .. } = self;
        let width = genes
            .selected
            .len()
            .min(config.genes)
            .max(genes.for_evaluation.len())
            .max(self.carried.widest());
        if config.batch_size * width > MAX_BATCH_VALUES {
            let problem = format!("times {width} genes must be at most {MAX_BATCH_VALUES}");
            return Err(Error::setting("batch_size", problem));
        }
        Ok(())
    }

    /// What a batch would fail on, where that can be known now.
    fn check_held_values(&self) -> Result<(), Error> {
        let matrix = &self.layer.matrix;
        let Some(held) = matrix.held() else { return Ok(()) };
        let is_selected =
            |column| self.genes.selected.binary_search_by_key(&column, |gene| gene.column).is_ok();
        matrix.check_finite(held, self.pools.drawable(), |column| {
            self.transform.uses_all_genes() || is_selected(column)
        })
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
        lists.map(|cells| matrix.pick(cells, &mut picker, finish))
    }

    pub(crate) fn names_of(&self, cells: &[usize]) -> Vec<String> {
        // In a loop of their own, the waits for memory overlap.
        let names: Vec<_> = cells.iter().map(|&cell| self.layer.data.cell_name(cell)).collect();
        names.into_iter().map(Into::into).collect()
    }

    pub(crate) fn condition_ids(&self, ids: &[&[u32]]) -> Array2<u32> {
        Array2::from_shape_fn((ids.len(), self.pools.conditions.width()), |(row, part)| {
            ids[row][part]
        })
    }

    /// Of the cells and the genes that may be drawn, with `between` after the one and before the other.
    pub(crate) fn fingerprint(&self, between: u64) -> Fingerprint {
        let data = &self.layer.data;
        let names = self.genes.selected.iter().map(|gene| &data.gene_names()[gene.column as usize]);
        names.fold(self.pools.fingerprint(data).number(between), |fingerprint, name| {
            fingerprint.text(name)
        })
    }

    pub(crate) fn fingerprint_of_conditions(&self) -> u64 {
        let parts = self.pools.conditions.parts().iter();
        parts.fold(Fingerprint::new(), |fingerprint, part| fingerprint.text(part)).finish()
    }

    /// Of the values of evenly spaced cells, and of what is done to them.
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

fn check_cells(
    (cache, path): (&DeltaCache, &Path),
    data: &AnnData,
    pools: &Pools,
) -> Result<(), Error> {
    let names: Vec<_> = pools.drawable().map(|cell| data.cell_name(cell)).collect();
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

impl fmt::Debug for Screen {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Screen")
            .field("path", &self.layer.data.path())
            .finish_non_exhaustive()
    }
}
