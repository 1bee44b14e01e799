use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use half::f16;
use ndarray::Array3;
use rayon::prelude::*;
use tallow_files::{Bytes, Entry, Pattern, StoredFile};

use crate::directory::{Cell, Directory, FORMAT};
use crate::kernel::{Kernel, Subset};
use crate::matrix::{Column, Matrix, Value};
use crate::{Error, Precision};

/// The most numbers in one result, which is 16 GiB.
const MAX_RESULT: usize = 1 << 32;

/// Calls a method that is generic over the types in which this cache stores columns and values.
macro_rules! as_stored {
    ($cache:ident.$method:ident($($argument:expr),*)) => {
        match ($cache.directory.column_bytes(), $cache.directory.precision) {
            (2, Precision::F16) => $cache.$method::<u16, f16>($($argument),*),
            (2, Precision::F32) => $cache.$method::<u16, f32>($($argument),*),
            (_, Precision::F16) => $cache.$method::<u32, f16>($($argument),*),
            (_, Precision::F32) => $cache.$method::<u32, f32>($($argument),*),
        }
    };
}

/// An open cache: for each named cell, a sparse genes × genes matrix.
///
/// The file is memory-mapped, so ranks on one machine share it, and it may be far larger than
/// memory. Each cell is verified when it is first used. Replacing the file, as
/// [`DeltaWriter`](crate::DeltaWriter) and `mv` do, is safe while it is open. Cutting or
/// overwriting it in place, as `cp` does, makes every later call an error.
pub struct DeltaCache {
    path: PathBuf,
    file: Bytes,
    directory: Directory,
    by_name: HashMap<String, usize>,
    is_sound: Vec<OnceLock<bool>>,
}

impl DeltaCache {
    /// Reads the names of the cells and genes, and none of the matrices.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if !matches!(Entry::at(path)?, Entry::File(_)) {
            return Err(Error::invalid(
                path,
                "expected a cache file; `tallow delta import` makes one",
            ));
        }
        let stored = StoredFile::open(path)?;
        let file = stored.lend(Pattern::Dense)?;
        FORMAT.check_header(path, &file[..file.len().min(256)])?;
        let damaged = |cause: &str| Error::Damaged { path: path.into(), cause: cause.into() };
        let directory = Directory::decode(&file)
            .ok_or_else(|| damaged("it is cut short, or its directory has changed"))?;
        let by_name: HashMap<_, _> =
            directory.cells.iter().map(|cell| cell.name.clone()).zip(0..).collect();
        if by_name.len() != directory.cells.len() {
            return Err(damaged("two cells have one name"));
        }
        Ok(Self {
            path: path.into(),
            file,
            is_sound: vec![OnceLock::new(); by_name.len()],
            directory,
            by_name,
        })
    }

    /// The cells' names, in the order in which they were written.
    pub fn cell_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.directory.cells.iter().map(|cell| cell.name.as_str())
    }

    /// Whether it has this cell.
    pub fn contains(&self, cell: &str) -> bool {
        self.by_name.contains_key(cell)
    }

    /// The CRC-32 of a cell's matrix as it is stored, or `None` if there is no such cell. The matrix
    /// is not read.
    pub fn checksum(&self, cell: &str) -> Option<u32> {
        Some(self.directory.cells[*self.by_name.get(cell)?].checksum)
    }

    /// The side of each matrix.
    pub fn genes(&self) -> usize {
        self.directory.genes
    }

    /// The genes' names, if the writer was given them.
    pub fn gene_names(&self) -> Option<&[String]> {
        self.directory.gene_names.as_deref()
    }

    /// The most entries in any row.
    pub fn top_k(&self) -> usize {
        self.directory.top_k
    }

    /// How values are stored.
    pub fn precision(&self) -> Precision {
        self.directory.precision
    }

    /// The size of the file.
    pub fn bytes(&self) -> u64 {
        self.file.len() as u64
    }

    /// Verifies these cells now rather than at their first use, on the current rayon pool.
    pub fn verify(&self, cells: &[impl AsRef<str>]) -> Result<(), Error> {
        let cells = self.find(cells)?;
        self.file.while_unchanged(|| as_stored!(self.verify_as(&cells)))?
    }

    /// Target minus source for each pair, with rows and columns both restricted to `genes`, in the
    /// order given: (pairs, genes, genes).
    pub fn lookup_delta(
        &self,
        sources: &[impl AsRef<str>],
        targets: &[impl AsRef<str>],
        genes: &[u32],
    ) -> Result<Array3<f32>, Error> {
        let (pairs, subset) = self.request(sources, targets, genes)?;
        self.result([pairs.len(), genes.len(), genes.len()], |deltas| {
            as_stored!(self.deltas_as(&pairs, &subset, deltas))
        })
    }

    /// Mean, standard deviation (divided by n − 1), max and min over each row of
    /// [`lookup_delta`](Self::lookup_delta), zeros included: (pairs, genes, 4). The dense array is
    /// never built. Pairs are spread over the current rayon pool.
    pub fn row_stats(
        &self,
        sources: &[impl AsRef<str>],
        targets: &[impl AsRef<str>],
        genes: &[u32],
    ) -> Result<Array3<f32>, Error> {
        let (pairs, subset) = self.request(sources, targets, genes)?;
        self.result([pairs.len(), genes.len(), 4], |stats| {
            as_stored!(self.stats_as(&pairs, &subset, stats))
        })
    }

    fn request(
        &self,
        sources: &[impl AsRef<str>],
        targets: &[impl AsRef<str>],
        genes: &[u32],
    ) -> Result<(Vec<[usize; 2]>, Subset), Error> {
        if sources.len() != targets.len() {
            let cause =
                format!("{} sources cannot pair with {} targets", sources.len(), targets.len());
            return Err(Error::invalid(&self.path, cause));
        }
        let pairs =
            self.find(sources)?.into_iter().zip(self.find(targets)?).map(Into::into).collect();
        let subset =
            Subset::new(genes, self.genes()).map_err(|cause| Error::invalid(&self.path, cause))?;
        Ok((pairs, subset))
    }

    fn find(&self, cells: &[impl AsRef<str>]) -> Result<Vec<usize>, Error> {
        let mut numbers = Vec::with_capacity(cells.len());
        for cell in cells.iter().map(AsRef::as_ref) {
            let Some(&number) = self.by_name.get(cell) else {
                return Err(Error::UnknownCell { path: self.path.clone(), cell: cell.into() });
            };
            numbers.push(number);
        }
        Ok(numbers)
    }

    fn result(
        &self,
        shape: [usize; 3],
        fill: impl FnOnce(&mut [f32]) -> Result<(), Error>,
    ) -> Result<Array3<f32>, Error> {
        if shape.into_iter().fold(1, usize::saturating_mul) > MAX_RESULT {
            let cause =
                format!("a result of shape {shape:?} is past the limit of {MAX_RESULT} numbers");
            return Err(Error::invalid(&self.path, cause));
        }
        let Ok(zeros) = bytemuck::try_zeroed_vec(shape.iter().product()) else {
            let cause = format!("this process has no memory for a result of shape {shape:?}");
            return Err(Error::invalid(&self.path, cause));
        };
        let mut array = Array3::from_shape_vec(shape, zeros).expect("it has that size");
        self.file.while_unchanged(|| fill(array.as_slice_mut().unwrap_or_default()))??;
        Ok(array)
    }

    fn matrix<C: Column, V: Value>(&self, cell: usize) -> Result<Matrix<'_, C, V>, Error> {
        let Cell { ref name, start, bytes, checksum } = self.directory.cells[cell];
        let stored = &self.file[start as usize..][..bytes as usize];
        let verify = |matrix: &Matrix<'_, C, V>| {
            self.file.will_read(start as usize..start as usize + stored.len());
            crc32fast::hash(stored) == checksum && matrix.is_sound()
        };
        if let Some(matrix) = Matrix::new(stored, self.genes())
            && *self.is_sound[cell].get_or_init(|| verify(&matrix))
        {
            return Ok(matrix);
        }
        Err(Error::Damaged {
            path: self.path.clone(),
            cause: format!("cell {name:?}, at byte {start}, is not as it was written"),
        })
    }

    fn verify_as<C: Column, V: Value>(&self, cells: &[usize]) -> Result<(), Error> {
        first_error(cells.par_iter().map(|&cell| self.matrix::<C, V>(cell).map(drop)))
    }

    fn stats_as<C: Column, V: Value>(
        &self,
        pairs: &[[usize; 2]],
        subset: &Subset,
        stats: &mut [f32],
    ) -> Result<(), Error> {
        let by_pair = stats.as_chunks_mut().0.par_chunks_mut(subset.sorted.len()).zip(pairs);
        first_error(by_pair.map_init(
            || Kernel::<C, V>::new(subset),
            |kernel, (stats, &[source, target])| {
                kernel.run([self.matrix(source)?, self.matrix(target)?], stats);
                Ok(())
            },
        ))
    }

    fn deltas_as<C: Column, V: Value>(
        &self,
        pairs: &[[usize; 2]],
        subset: &Subset,
        deltas: &mut [f32],
    ) -> Result<(), Error> {
        let width = subset.sorted.len();
        let mut positions = vec![None; self.genes()];
        for &(gene, position) in &subset.sorted {
            positions[gene] = Some(position);
        }
        first_error(deltas.par_chunks_mut(width * width).zip(pairs).map(|(delta, pair)| {
            for (&cell, sign) in pair.iter().zip([-1.0, 1.0]) {
                let matrix = self.matrix::<C, V>(cell)?;
                for &(gene, row_position) in &subset.sorted {
                    let Some(row) = matrix.row(gene) else { continue };
                    let first = row_position * width;
                    for (column, &value) in row.columns.iter().zip(row.values) {
                        if let Some(position) = positions[column.index()] {
                            delta[first + position] += sign * value.into();
                        }
                    }
                }
            }
            Ok(())
        }))
    }
}

/// The first error by position, so that the error does not depend on timing.
fn first_error(outcomes: impl ParallelIterator<Item = Result<(), Error>>) -> Result<(), Error> {
    outcomes.find_map_first(Result::err).map_or(Ok(()), Err)
}

impl fmt::Debug for DeltaCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("DeltaCache").field("path", &self.path).finish_non_exhaustive()
    }
}
