//! Cells' values on a batch's genes.

use ndarray::Array2;

use crate::Error;
use crate::genes::Gene;
use crate::matrix::Matrix;
use crate::preprocess::Transform;

pub(crate) struct Subset<'a> {
    matrix: &'a Matrix,
    transform: Transform,
    genes: &'a [Gene],
    /// Each of the screen's genes among those. All others share one spare place, which spares a
    /// branch for each entry.
    places: Vec<u32>,
}

impl<'a> Subset<'a> {
    pub(crate) fn new(matrix: &'a Matrix, transform: Transform, genes: &'a [Gene]) -> Self {
        let mut places = vec![genes.len() as u32; matrix.width];
        genes.iter().zip(0..).for_each(|(gene, place)| places[gene.column as usize] = place);
        Self { matrix, transform, genes, places }
    }

    pub(crate) fn read(&self, cells: &[usize]) -> Result<Array2<f32>, Error> {
        let width = self.genes.len();
        let mut all = vec![0.0; cells.len() * width];
        let mut with_spare = vec![0.0; width + 1];
        self.matrix.for_each_of(cells, |position, line| {
            let cell = cells[position];
            if self.transform.uses_all_genes() {
                self.matrix.check_finite_line(cell, line, |_| true)?;
            }
            with_spare.fill(0.0);
            line.entries()
                .for_each(|(gene, value)| with_spare[self.places[gene as usize] as usize] = value);
            let row = &mut all[position * width..][..width];
            row.copy_from_slice(&with_spare[..width]);
            self.transform.apply(line, row);
            self.check_finite(cell, &with_spare, row)
        })?;
        Ok(Array2::from_shape_vec((cells.len(), width), all).expect("there is a row for each cell"))
    }

    fn check_finite(&self, cell: usize, stored: &[f32], row: &[f32]) -> Result<(), Error> {
        if row.iter().fold(true, |all, value| all & value.is_finite()) {
            return Ok(());
        }
        let place = row.iter().position(|value| !value.is_finite()).unwrap_or_default();
        Err(self.matrix.not_finite(cell, self.genes[place].column, stored[place]))
    }
}
