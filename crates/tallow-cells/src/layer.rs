//! The matrix that batches come from. Datasets that differ only in other settings share it.

use std::sync::OnceLock;

use tallow_loader::fork_safe;

use crate::matrix::{Budget, Matrix};
use crate::preprocess::{Statistics, Tally};
use crate::{AnnData, Error, GrnConfig};

pub(crate) struct Layer {
    /// With this layer's genes.
    pub(crate) data: AnnData,
    pub(crate) matrix: Matrix,
    /// Without exponentials, and with them.
    statistics: [OnceLock<Statistics>; 2],
}

impl Layer {
    pub(crate) fn open(data: &AnnData, config: &GrnConfig) -> Result<Self, Error> {
        let data = data.with_genes_of(config.layer.as_deref())?;
        let matrix = Matrix::of_layer(&data, config.layer.as_deref())?;
        let matrix = fork_safe(|| matrix.hold_within(&Budget::new(config.memory)))?
            .map_within(config.map_bytes);
        Ok(Self { data, matrix, statistics: Default::default() })
    }

    /// From the store, or else from a pass over the matrix.
    pub(crate) fn statistics(&self, with_exponentials: bool) -> Result<&Statistics, Error> {
        let kept = &self.statistics[usize::from(with_exponentials)];
        if let Some(statistics) = kept.get() {
            return Ok(statistics);
        }
        let file = self.data.first_file();
        let statistics = match file.store.as_ref().filter(|_| self.data.files().len() == 1) {
            Some(store) => store.statistics(&*file.container, self.matrix.width)?,
            None => fork_safe(|| self.tally(with_exponentials))?,
        };
        Ok(kept.get_or_init(|| statistics))
    }

    fn tally(&self, with_exponentials: bool) -> Result<Statistics, Error> {
        if self.matrix.held().is_none() {
            log::info!(
                "{}: reading every cell once, for the median or the variable genes; a store from \
                 `tallow cells prepare` has them ready",
                self.data.path().display()
            );
        }
        let base = with_exponentials
            .then(|| self.data.first_file().logarithm_base().unwrap_or(std::f64::consts::E));
        let mut tally = Tally::new(self.matrix.width, base);
        self.matrix.for_each_window(|_, rows| {
            rows.lines().for_each(|cell| tally.add(cell));
            Ok(())
        })?;
        Ok(tally.finish())
    }
}
