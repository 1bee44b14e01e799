use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tallow_files::Split;
use tallow_loader::{Loader, fork_safe};

use crate::screen::Screen;
use crate::{
    AnnData, Census, ChangeScorer, Conditions, Error, Expression, GrnConfig, GrnSplit,
    OrderedCells, Unpaired,
};

/// A perturbation screen, and perhaps a cache of its cells' attention. Clones are cheap.
#[derive(Clone)]
pub struct GrnDataset(Arc<Screen>);

impl GrnDataset {
    /// Opens an `.h5ad` file, a Zarr folder, a [prepared](crate::prepare) store or a folder of
    /// those, and checks that it, the config and the cache fit each other. The matrix is loaded if
    /// it fits the config's `memory`.
    pub fn open(path: impl AsRef<Path>, config: GrnConfig) -> Result<Self, Error> {
        Self::open_all(&[path], config)
    }

    /// The same for [several files](AnnData::open_all) as one screen.
    pub fn open_all(paths: &[impl AsRef<Path>], config: GrnConfig) -> Result<Self, Error> {
        Ok(Self(Screen::new(&AnnData::open_all(paths)?, None, config)?.into()))
    }

    /// The same screen under other settings. The matrix is shared unless `layer`, `memory`,
    /// `map_bytes`, `empty_chunks` or `min_shared_genes` differs.
    pub fn with_config(&self, config: GrnConfig) -> Result<Self, Error> {
        let own = &self.0.config;
        let is_same_matrix = config.layer == own.layer
            && config.memory == own.memory
            && config.map_bytes == own.map_bytes
            && config.empty_chunks == own.empty_chunks
            && config.min_shared_genes == own.min_shared_genes;
        let layer = if is_same_matrix { Some(Arc::clone(&self.0.layer)) } else { None };
        Ok(Self(Screen::new(self.data(), layer, config)?.into()))
    }

    /// The cells that are not held out. A batch is one condition, unless the config mixes them: B
    /// of its cells and B controls, both drawn with replacement. To the loader, a whole batch is
    /// one sample.
    pub fn train(&self) -> Result<Loader<GrnSplit>, Error> {
        self.split(Split::Train)
    }

    /// Each cell of `hold_out` and `hold_out_within` once, in order, with a fixed control, on a fixed list of genes.
    pub fn validation(&self) -> Result<Loader<GrnSplit>, Error> {
        self.split(Split::Val)
    }

    /// Another name for [`validation`](Self::validation).
    pub fn evaluation(&self) -> Result<Loader<GrnSplit>, Error> {
        self.validation()
    }

    /// Each cell of the conditions in the config's `test` once, as in [`validation`](Self::validation).
    pub fn test(&self) -> Result<Loader<GrnSplit>, Error> {
        self.split(Split::Test)
    }

    /// One of [`train`](Self::train), [`validation`](Self::validation) and [`test`](Self::test). A
    /// split with no cell is an error.
    pub fn split(&self, split: Split) -> Result<Loader<GrnSplit>, Error> {
        if self.0.pools.targets.of(split).is_empty() {
            return Err(self.empty(split));
        }
        let config = match split {
            Split::Train => self.0.config.loader().with_batch_size(1),
            Split::Val | Split::Test => self.0.config.loader().for_held_out(),
        };
        Ok(Loader::new(GrnSplit::new(Arc::clone(&self.0), split)?, config)?)
    }

    /// The error for a split with no cell, which names the setting that decides it.
    fn empty(&self, split: Split) -> Error {
        match split {
            Split::Train if self.0.config.test.is_some() => Error::setting(
                "test",
                "leaves no condition to train on, with what is held out for validation",
            ),
            Split::Train => Error::setting("hold_out", "leaves no condition to train on"),
            Split::Val => Error::setting(
                "hold_out",
                "must name or share out a condition to evaluate on, or hold_out_within some cells",
            ),
            Split::Test => Error::setting(
                "test",
                "must name or share out a condition to test on, as in `test = 0.2`",
            ),
        }
    }

    /// Each control and each target that is not held out, once an epoch, shuffled and with no
    /// pairing. To the loader, a whole batch is one sample, and one batch an epoch may end in filler.
    pub fn unpaired(&self) -> Result<Loader<Unpaired>, Error> {
        let config = self.0.config.loader().with_batch_size(1);
        Ok(Loader::new(Unpaired::new(Arc::clone(&self.0))?, config)?)
    }

    /// Each control once, in order, on the genes of [`validation`](Self::validation). A model predicts a
    /// held-out condition from these.
    pub fn controls(&self) -> Result<Loader<OrderedCells>, Error> {
        let config = self.0.config.loader().for_held_out();
        Ok(Loader::new(OrderedCells::controls(Arc::clone(&self.0))?, config)?)
    }

    /// Each cell once, in order, on all selected genes. These are the cells that a cache of attention
    /// must have. The held-out cells are among them, so don't train on it.
    pub fn all(&self) -> Result<Loader<OrderedCells>, Error> {
        let config = self.0.config.loader().for_held_out();
        Ok(Loader::new(OrderedCells::all(Arc::clone(&self.0))?, config)?)
    }

    /// A scorer of predictions for a split's conditions. Making it takes one pass over the screen.
    pub fn scorer(&self, split: Split) -> Result<ChangeScorer, Error> {
        if self.0.pools.targets.of(split).is_empty() {
            return Err(self.empty(split));
        }
        ChangeScorer::new(Arc::clone(&self.0), split)
    }

    /// The table behind `condition_id`. It covers the whole file, whatever is selected.
    pub fn conditions(&self) -> &Conditions {
        &self.0.pools.conditions
    }

    /// The columns in which a pair agrees: the config's, or else those that were chosen for it.
    pub fn matched_columns(&self) -> &[String] {
        &self.0.pools.groups.columns
    }

    /// The table behind a carried column's [codes](crate::Annotations::codes), sorted, by number if
    /// all are numbers. It covers the whole file. `None` unless the config's `obs` has the column.
    pub fn carried_labels(&self, column: &str) -> Option<&[String]> {
        self.0.carried.labels(column)
    }

    /// The labels of the conditions of which any cell is held out for validation, sorted.
    pub fn held_out(&self) -> Vec<&str> {
        self.conditions_in(Split::Val)
    }

    /// The labels of the conditions that have a cell in a split, sorted.
    pub fn conditions_in(&self, split: Split) -> Vec<&str> {
        self.0.pools.targets.of(split).iter().map(|pool| pool.label.as_str()).collect()
    }

    /// Which of the selected cells are targets, controls, or left out.
    #[doc(hidden)]
    pub fn census(&self) -> Census<'_> {
        self.0.pools.census()
    }

    /// The columns of the genes that batches may have.
    pub fn selected_genes(&self) -> impl ExactSizeIterator<Item = u32> {
        self.0.genes.selected.iter().map(|gene| gene.column)
    }

    /// The file, with the names of its cells and of the layer's genes.
    pub fn data(&self) -> &AnnData {
        &self.0.layer.data
    }

    /// Whether the matrix is held in memory. If not, each batch reads its cells from the disk.
    pub fn is_in_memory(&self) -> bool {
        self.0.layer.matrix.held().is_some()
    }

    /// The rows of some cells, in that order, with their values as they are stored.
    pub fn rows(&self, cells: &[usize]) -> Result<Expression, Error> {
        Ok(self.0.layer.matrix.rows(cells)?)
    }

    /// The whole matrix as it is stored. The first call loads it, whatever `memory` says.
    pub fn expression(&self) -> Result<&Expression, Error> {
        Ok(fork_safe(|| self.0.layer.matrix.hold())?)
    }
}

impl fmt::Debug for GrnDataset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("GrnDataset").field(&self.0).finish()
    }
}
