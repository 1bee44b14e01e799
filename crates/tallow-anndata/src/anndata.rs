//! AnnData from version 0.6 on, in one file or many.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::alignment::{Alignment, GenesOfFile};
use crate::error::listed;
use crate::file::File;
use crate::find::find_screens;
use crate::frame::Frame;
use crate::joined::{Joined, OfFile};
use crate::matrix::Matrix;
use crate::{Error, Expression, Labels, Summary};

/// An open screen: `.h5ad` files, Zarr folders or stores from `tallow cells prepare`. Columns and
/// matrices are read when they are asked for. Clones are cheap.
///
/// Cells count through the files in order. Those of a store count as they did in its source.
#[derive(Clone)]
pub struct AnnData {
    cells: Arc<Cells>,
    genes: Arc<Alignment>,
    has_empty_chunks: bool,
}

struct Cells {
    path: PathBuf,
    files: Vec<File>,
    /// Each file's first cell, followed by the number of all cells.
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
        let Some(first) = paths.first() else {
            return Err(Error::BadArgument {
                argument: "a screen",
                problem: "needs a file".into(),
            });
        };
        let mut files = Vec::<File>::new();
        let mut starts = vec![0];
        let mut total = 0;
        for path in paths {
            for path in find_screens(path.as_ref())? {
                if files.iter().any(|file| file.path() == path) {
                    return Err(Error::invalid(&path, "it is given twice"));
                }
                let file = File::open(&path)?;
                total += file.cells();
                if u32::try_from(total).is_err() {
                    return Err(Error::invalid(&path, "the screen is past the limit of 2³² cells"));
                }
                starts.push(total);
                files.push(file);
            }
        }
        let genes = Alignment::new(&files, &vec!["var"; files.len()])?;
        let cells =
            Cells { path: first.as_ref().into(), files, starts, all_names: OnceLock::new() };
        Ok(Self { cells: cells.into(), genes: genes.into(), has_empty_chunks: false })
    }

    /// The screen with every missing Zarr chunk of a matrix or a column read as its fill value. By
    /// default a missing chunk is an error where it is more likely lost than empty.
    #[must_use]
    pub fn with_empty_chunks(&self, has_empty_chunks: bool) -> Self {
        Self { has_empty_chunks, ..self.clone() }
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

    /// Each file with the number of its own genes, of which the screen has those that all files share.
    pub fn genes_of_files(&self) -> impl ExactSizeIterator<Item = (&Path, usize)> {
        let counts = self.genes.files.iter().map(|genes| genes.count);
        self.cells.files.iter().map(File::path).zip(counts)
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
            for name in &shared {
                crate::matrix::check_claimed_width(&*file.container, &format!("obsm/{name}"))?;
            }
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
        let by_row = self.column(column)?.labels()?;
        if !self.is_prepared() {
            return Ok(by_row);
        }
        Ok(by_row.picked((0..self.cells()).map(|cell| self.row_of(cell))))
    }

    /// As [`labels`](Self::labels), but it is an error if any file lacks the column.
    pub fn labels_in_every_file(&self, column: &str) -> Result<Labels, Error> {
        if self.cells.files.len() > 1 {
            for file in &self.cells.files {
                let frame = Frame::open(&*file.container, "obs")?;
                if !frame.has(column) {
                    return Err(Error::missing(file.path(), "column", column, &frame.columns));
                }
            }
        }
        self.labels(column)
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
            counts.sort_by(|(a, a_cells), (b, b_cells)| b_cells.cmp(a_cells).then(a.cmp(b)));
        }
        Ok(counts)
    }

    /// The screen with the genes of a layer. Only `raw` has other genes than `X`.
    pub fn with_genes_of(&self, layer: Option<&str>) -> Result<Self, Error> {
        let mut frames = Vec::new();
        for file in &self.cells.files {
            let (_, frame) = file.locate(layer)?;
            frames.push(frame);
        }
        self.check_one_layer(layer)?;
        if self.genes.files.iter().map(|genes| &genes.frame).eq(&frames) {
            return Ok(self.clone());
        }
        let genes = Alignment::new(&self.cells.files, &frames)?.into();
        Ok(Self { genes, ..self.clone() })
    }

    /// `X`, a layer or `raw`, read into memory as sparse rows, on the current rayon pool. A value
    /// that is not finite is an error.
    pub fn expression(&self, layer: Option<&str>) -> Result<Expression, Error> {
        let matrix = self.with_genes_of(layer)?.matrix(layer)?;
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
        self.with_genes_of(layer)?.matrix(layer)?.summary(progress)
    }

    /// Whether any file is a prepared store, in which whatever cannot be read is damage.
    pub fn is_prepared(&self) -> bool {
        self.cells.files.iter().any(|file| file.store.is_some())
    }

    /// Opens a layer, whose genes the screen [must have](Self::with_genes_of). No value is read yet.
    #[doc(hidden)]
    pub fn matrix(&self, layer: Option<&str>) -> Result<Matrix, Error> {
        self.checked(Matrix::of_layer(&self.cells.files, &self.genes, layer)?)
    }

    /// Opens an entry of `obsm`. No value is read yet.
    #[doc(hidden)]
    pub fn embedding(&self, name: &str) -> Result<Matrix, Error> {
        self.checked(Matrix::of_embedding(&self.cells.files, name)?)
    }

    /// The name of the layer that is read when `layer` is asked for.
    #[doc(hidden)]
    pub fn layer_name<'a>(&'a self, layer: Option<&'a str>) -> &'a str {
        self.first_file().layer_name(layer)
    }

    /// For each file, the base of the logarithm if `uns/log1p` says that one was taken.
    #[doc(hidden)]
    pub fn logarithm_bases(&self) -> impl Iterator<Item = Option<f64>> {
        self.cells.files.iter().map(File::logarithm_base)
    }

    /// The statistics that were stored with the screen, if it is a single store.
    #[doc(hidden)]
    pub fn stored_statistics(&self) -> Result<Option<Vec<f64>>, Error> {
        match &self.cells.files[..] {
            [File { store: Some(store), container, .. }] => {
                store.statistics(&**container).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn first_file(&self) -> &File {
        &self.cells.files[0]
    }

    pub(crate) fn genes_of_first_file(&self) -> &GenesOfFile {
        &self.genes.files[0]
    }

    /// A cell's row, counted through the files.
    pub(crate) fn row_of(&self, cell: usize) -> usize {
        let (file, own) = self.locate(cell);
        self.cells.starts[file] + self.cells.files[file].row_of(own)
    }

    /// A column of `obs`, by row.
    pub(crate) fn column(&self, name: &str) -> Result<Joined, Error> {
        let mut parts = Vec::new();
        for file in &self.cells.files {
            let frame = Frame::open(&*file.container, "obs")?;
            if frame.has(name) {
                let column = frame.column_of(name, file.cells())?;
                if !self.has_empty_chunks {
                    column.check_chunks()?;
                }
                parts.push(OfFile::Present(column.into()));
            } else {
                parts.push(OfFile::Absent(file.cells()));
            }
        }
        if parts.iter().all(OfFile::is_absent) {
            return Err(Error::missing(self.path(), "column", name, &self.columns()?));
        }
        for (file, part) in self.cells.files.iter().zip(&parts) {
            if part.is_absent() {
                log::warn!(
                    "{}: it lacks the column {name:?}, so its cells have no label there",
                    file.path().display()
                );
            }
        }
        Ok(Joined(parts))
    }

    fn checked(&self, matrix: Matrix) -> Result<Matrix, Error> {
        if !self.has_empty_chunks {
            matrix.check_chunks()?;
        }
        Ok(matrix)
    }

    /// Fails if the files would give different layers, as a store of one layer beside a plain file does.
    fn check_one_layer(&self, layer: Option<&str>) -> Result<(), Error> {
        let expected = self.layer_name(layer);
        for file in &self.cells.files {
            let found = file.layer_name(layer);
            if found != expected {
                let cause = format!(
                    "it gives the layer {found:?}, but {} gives {expected:?}; set `layer`",
                    self.first_file().path().display()
                );
                return Err(Error::invalid(file.path(), cause));
            }
        }
        Ok(())
    }

    /// The number of the file that has a cell, and the cell's number in that file.
    fn locate(&self, cell: usize) -> (usize, usize) {
        let file = self.cells.starts[1..].partition_point(|&end| end <= cell);
        (file, cell - self.cells.starts[file])
    }

    /// The names that `list` gives for every file.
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

impl fmt::Debug for AnnData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AnnData").field("path", &self.path()).finish_non_exhaustive()
    }
}
