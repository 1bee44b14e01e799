//! `.h5ad` files, from anndata 0.6 on.

mod expression;
mod frame;

use std::fmt;
use std::path::Path;

pub use self::expression::Expression;
use self::frame::Frame;
pub use self::frame::Labels;
use crate::Error;
use crate::hdf5::Hdf5;

/// An open `.h5ad` file. Columns and matrices are read when they are asked for.
pub struct AnnData {
    file: Hdf5,
    cell_names: Vec<String>,
    gene_names: Vec<String>,
}

impl AnnData {
    /// Reads the names of the cells and the genes.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = Hdf5::open(path.as_ref())?;
        let [cell_names, gene_names] = ["obs", "var"].map(|name| Frame::open(&file, name)?.index());
        Ok(Self { cell_names: cell_names?, gene_names: gene_names?, file })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// `obs_names`. They may repeat.
    pub fn cell_names(&self) -> &[String] {
        &self.cell_names
    }

    /// `var_names`.
    pub fn gene_names(&self) -> &[String] {
        &self.gene_names
    }

    /// The names of the columns of `obs`, without its index.
    pub fn columns(&self) -> Result<Vec<String>, Error> {
        Ok(Frame::open(&self.file, "obs")?.columns)
    }

    /// A column of `obs`. If there is none such, the error lists those there are.
    pub fn labels(&self, column: &str) -> Result<Labels, Error> {
        let labels = Frame::open(&self.file, "obs")?.labels(column)?;
        if labels.codes.len() != self.cell_names.len() {
            let cause =
                format!("it has {} values for {} cells", labels.codes.len(), self.cell_names.len());
            return Err(self.file.invalid(&format!("obs/{column}"), cause));
        }
        Ok(labels)
    }

    /// `X`, or a layer, read into memory as sparse rows, on the current rayon pool.
    pub fn expression(&self, layer: Option<&str>) -> Result<Expression, Error> {
        let name = layer
            .filter(|&layer| layer != "X")
            .map_or("X".into(), |layer| format!("layers/{layer}"));
        if !self.has(&name) {
            let layers = if self.file.is_group("layers") {
                self.file.members("layers")?
            } else {
                Vec::new()
            };
            return Err(Error::missing(self.path(), "layer", layer.unwrap_or("X"), &layers));
        }
        Expression::read(&self.file, &name, [self.cell_names.len(), self.gene_names.len()])
    }

    fn has(&self, name: &str) -> bool {
        self.file.is_group(name) || self.file.is_array(name)
    }
}

impl fmt::Debug for AnnData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AnnData").field("path", &self.path()).finish_non_exhaustive()
    }
}
