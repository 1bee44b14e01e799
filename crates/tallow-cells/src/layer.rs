//! The matrix that batches come from. Datasets that differ only in other settings share it.

use std::sync::OnceLock;

use tallow_anndata::internal::{Budget, Matrix, NOTES};
use tallow_loader::fork_safe;

use crate::preprocess::{Statistics, Tally};
use crate::{AnnData, Error, GrnConfig};

pub(crate) struct Layer {
    /// The screen, with this layer's genes.
    pub(crate) data: AnnData,
    pub(crate) matrix: Matrix,
    /// The statistics without those of the exponentials, and with them.
    statistics: [OnceLock<Statistics>; 2],
}

impl Layer {
    pub(crate) fn open(data: &AnnData, config: &GrnConfig) -> Result<Self, Error> {
        let data = with_genes_of_layer(data, config)?;
        let matrix = data.matrix(config.layer.as_deref())?;
        let matrix = fork_safe(|| matrix.hold_within(&Budget::new(config.memory)))?
            .map_within(config.map_bytes);
        Ok(Self { data, matrix, statistics: Default::default() })
    }

    /// The statistics that a store has ready, or else those of a pass over the matrix.
    pub(crate) fn statistics(&self, with_exponentials: bool) -> Result<&Statistics, Error> {
        let kept = &self.statistics[usize::from(with_exponentials)];
        if let Some(statistics) = kept.get() {
            return Ok(statistics);
        }
        let statistics = match self.data.stored_statistics()? {
            Some(numbers) => {
                Statistics::of_numbers(&numbers, self.matrix.width).ok_or_else(|| {
                    Error::invalid(self.data.path(), format!("{NOTES}/statistics: it is too short"))
                })?
            }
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
        let base = self.data.logarithm_bases().next().flatten().unwrap_or(std::f64::consts::E);
        let mut tally = Tally::new(self.matrix.width, with_exponentials.then_some(base));
        self.matrix.for_each_window(|_, rows| -> Result<(), Error> {
            for cell in rows.lines() {
                tally.add(cell);
            }
            Ok(())
        })?;
        Ok(tally.finish())
    }
}

/// The screen with the genes of the config's layer. It is an error if its files share few of them,
/// as when one has symbols and another Ensembl's ids.
pub(crate) fn with_genes_of_layer(data: &AnnData, config: &GrnConfig) -> Result<AnnData, Error> {
    let data = data.with_genes_of(config.layer.as_deref())?;
    let shared = data.gene_names().len();
    // A small panel beside whole transcriptomes is ordinary, so the smallest file is the measure.
    if let Some((path, own)) = data.genes_of_files().min_by_key(|&(_, own)| own)
        && (shared as f64) < config.min_shared_genes * own as f64
    {
        let cause = format!(
            "the {} files share only {shared} of this one's {own} genes; name the genes alike in all \
             (symbols or ids), or lower `min_shared_genes` from {} to train on those alone",
            data.files().len(),
            config.min_shared_genes
        );
        return Err(Error::invalid(path, cause));
    }
    Ok(data)
}
