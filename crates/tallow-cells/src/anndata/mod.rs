//! AnnData from version 0.6 on, in one file or many.

mod alignment;
mod column;
mod file;
mod frame;
mod labels;
mod names;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(crate) use self::alignment::{Alignment, GenesOfFile, LEFT_OUT};
pub(crate) use self::file::File;
pub(crate) use self::frame::{Frame, Joined};
pub use self::labels::Labels;
pub(crate) use self::labels::as_integer;
use self::names::Names;
use crate::error::listed;
use crate::matrix::Matrix;
use crate::{Error, Expression, Summary};

/// An open screen: `.h5ad` files, Zarr folders or [prepared](crate::prepare) stores. Columns and
/// matrices are read when they are asked for. Clones are cheap.
///
/// Cells count through the files in order. Those of a store count as they did in its source.
#[derive(Clone)]
pub struct AnnData {
    cells: Arc<Cells>,
    genes: Arc<Alignment>,
}

struct Cells {
    path: PathBuf,
    files: Vec<File>,
    /// Each file's first cell, and last the total.
    starts: Vec<usize>,
    all_names: OnceLock<Vec<String>>,
}

impl AnnData {
    /// Reads the names of the cells and the genes. A plain folder stands for the screens in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_all(&[path])
    }

    /// Several files as one screen, with the genes whose names are in all of them.
    pub fn open_all(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let first = paths.first().ok_or_else(|| Error::setting("a screen", "needs a file"))?;
        let mut files = Vec::<File>::new();
        let mut starts = vec![0];
        for path in paths {
            for path in file::find(path.as_ref())? {
                if files.iter().any(|file| file.path() == path) {
                    return Err(Error::invalid(&path, "it is given twice"));
                }
                let file = File::open(&path)?;
                starts.push(starts[files.len()] + file.cells());
                if u32::try_from(starts[files.len() + 1]).is_err() {
                    return Err(Error::invalid(&path, "the screen is past the limit of 2³² cells"));
                }
                files.push(file);
            }
        }
        warn_of_mixed_logarithms(&files);
        let genes = Alignment::new(&files, &vec!["var"; files.len()])?.into();
        let path = first.as_ref().into();
        Ok(Self { cells: Cells { path, files, starts, all_names: OnceLock::new() }.into(), genes })
    }

    /// The file, or the first of those that were given.
    pub fn path(&self) -> &Path {
        &self.cells.path
    }

    /// Each file with its cells.
    pub fn files(&self) -> impl ExactSizeIterator<Item = (&Path, Range<usize>)> {
        let cells = self.cells.starts.windows(2).map(|bounds| bounds[0]..bounds[1]);
        self.cells.files.iter().map(File::path).zip(cells)
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.cells.starts[self.cells.files.len()]
    }

    /// One of `obs_names`. They may repeat.
    ///
    /// # Panics
    /// If there is no such cell.
    pub fn cell_name(&self, cell: usize) -> &str {
        let (file, own) = self.locate(cell);
        let file = &self.cells.files[file];
        file.names.get(file.row_of(own))
    }

    /// All of `obs_names`. The first call copies them, at about 50 bytes a cell.
    pub fn cell_names(&self) -> &[String] {
        let copy = || (0..self.cells()).map(|cell| self.cell_name(cell).into()).collect();
        self.cells.all_names.get_or_init(copy)
    }

    /// `var_names`.
    pub fn gene_names(&self) -> &[String] {
        &self.genes.names
    }

    /// The names of the columns of `obs`, without its index.
    pub fn columns(&self) -> Result<Vec<String>, Error> {
        let mut columns = Vec::new();
        for file in &self.cells.files {
            let mut own = Frame::open(&*file.container, "obs")?.columns;
            own.retain(|name| !columns.contains(name));
            columns.extend(own);
        }
        Ok(columns)
    }

    /// The layers that every file has, with `raw` if it is there.
    pub fn layers(&self) -> Result<Vec<String>, Error> {
        self.in_every_file(File::layers)
    }

    /// The entries of `obsm` that every file has. A warning names the others.
    pub fn embeddings(&self) -> Result<Vec<String>, Error> {
        let shared = self.in_every_file(File::embeddings)?;
        for file in &self.cells.files {
            let mut others = file.embeddings()?;
            others.retain(|name| !shared.contains(name));
            if !others.is_empty() {
                log::warn!(
                    "{}: of obsm, {} are left out, since another file lacks them",
                    file.path().display(),
                    listed(&others)
                );
            }
        }
        Ok(shared)
    }

    /// A column of `obs`. If no file has it, the error lists those there are. If only some do, the
    /// others' values are missing.
    pub fn labels(&self, column: &str) -> Result<Labels, Error> {
        let labels = self.column(column)?.labels()?;
        Ok(match self.is_prepared() {
            true => labels.picked((0..self.cells()).map(|cell| self.row_of(cell))),
            false => labels,
        })
    }

    /// A column's labels with their numbers of cells, commonest first, in memory that does not grow
    /// with the cells. `None` if there are more than `most` labels.
    pub fn commonest(
        &self,
        column: &str,
        most: usize,
    ) -> Result<Option<Vec<(String, usize)>>, Error> {
        let mut counts = self.column(column)?.counts(most)?;
        if let Some(counts) = &mut counts {
            counts.sort_by(|(a, of_a), (b, of_b)| of_b.cmp(of_a).then(a.cmp(b)));
        }
        Ok(counts)
    }

    /// The screen with the genes of a layer. Only those of `raw` differ from its own.
    pub fn with_genes_of(&self, layer: Option<&str>) -> Result<Self, Error> {
        let frames = self.cells.files.iter().map(|file| Ok(file.locate(layer)?.1));
        let frames = frames.collect::<Result<Vec<_>, Error>>()?;
        let first = self.first_file();
        if let Some(other) =
            self.cells.files.iter().find(|file| file.layer_name(layer) != first.layer_name(layer))
        {
            let [own, firsts] = [other, first].map(|file| file.layer_name(layer));
            let cause = format!(
                "it gives the layer {own:?}, but {} gives {firsts:?}; set `layer`",
                first.path().display()
            );
            return Err(Error::invalid(other.path(), cause));
        }
        if self.genes.files.iter().map(|genes| &genes.frame).eq(&frames) {
            return Ok(self.clone());
        }
        let genes = Alignment::new(&self.cells.files, &frames)?.into();
        Ok(Self { cells: Arc::clone(&self.cells), genes })
    }

    /// `X`, a layer or `raw`, read into memory as sparse rows, on the current rayon pool. A value
    /// that is not finite is an error.
    pub fn expression(&self, layer: Option<&str>) -> Result<Expression, Error> {
        let matrix = Matrix::of_layer(&self.with_genes_of(layer)?, layer)?;
        let expression = matrix.load()?;
        matrix.check_finite(&expression, 0..self.cells(), |_| true)?;
        Ok(expression)
    }

    /// What is in such a matrix, from one pass in little memory. `progress` gets the part that is
    /// done, and the whole.
    pub fn summary(
        &self,
        layer: Option<&str>,
        progress: impl FnMut(u64, u64),
    ) -> Result<Summary, Error> {
        Matrix::of_layer(&self.with_genes_of(layer)?, layer)?.summary(progress)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (&File, &GenesOfFile)> {
        self.cells.files.iter().zip(&self.genes.files)
    }

    /// Whether any file is a prepared store, in which whatever cannot be read is damage.
    pub fn is_prepared(&self) -> bool {
        self.cells.files.iter().any(|file| file.store.is_some())
    }

    pub(crate) fn first_file(&self) -> &File {
        &self.cells.files[0]
    }

    /// A cell's row, counted through the files.
    pub(crate) fn row_of(&self, cell: usize) -> usize {
        let (file, own) = self.locate(cell);
        self.cells.starts[file] + self.cells.files[file].row_of(own)
    }

    /// A column of `obs`, by row.
    pub(crate) fn column(&self, name: &str) -> Result<Joined, Error> {
        let of_file = |file: &File| {
            let frame = Frame::open(&*file.container, "obs")?;
            let column =
                frame.has(name).then(|| frame.column_of(name, file.cells())).transpose()?;
            Ok(column.ok_or(file.cells()))
        };
        let columns = self.cells.files.iter().map(of_file).collect::<Result<Vec<_>, Error>>()?;
        if columns.iter().all(Result::is_err) {
            return Err(Error::missing(self.path(), "column", name, &self.columns()?));
        }
        for (file, _) in self.cells.files.iter().zip(&columns).filter(|(_, column)| column.is_err())
        {
            log::warn!(
                "{}: it lacks the column {name:?}, so its cells have no label there",
                file.path().display()
            );
        }
        Ok(Joined(columns))
    }

    /// The file, and the cell's number there.
    fn locate(&self, cell: usize) -> (usize, usize) {
        let file = self.cells.starts[1..].partition_point(|&end| end <= cell);
        (file, cell - self.cells.starts[file])
    }

    fn in_every_file(
        &self,
        list: impl Fn(&File) -> Result<Vec<String>, Error>,
    ) -> Result<Vec<String>, Error> {
        let mut names = list(self.first_file())?;
        for file in &self.cells.files[1..] {
            let own = list(file)?;
            names.retain(|name| own.contains(name));
        }
        Ok(names)
    }
}

fn warn_of_mixed_logarithms(files: &[File]) {
    let base = files[0].logarithm_base();
    if let Some(other) = files[1..].iter().find(|file| file.logarithm_base() != base) {
        log::warn!(
            "{}: its uns/log1p differs from that of {}, so their X may not be on one scale",
            other.path().display(),
            files[0].path().display()
        );
    }
}

impl fmt::Debug for AnnData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AnnData").field("path", &self.path()).finish_non_exhaustive()
    }
}
