use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::slices::flat;
use super::{Cpu, math, threads, vectorised};
use crate::embedding::Lookup;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Plain};

impl Backend<Cpu> for Lookup {
    /// candle's own lookup copies the rows as they are, with no need to widen the table.
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        self.forward(&Plain, inputs)
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        let ids = self.ids.on_host()?;
        let gradient = with_floats([pass.gradient()?], |all| self.table_gradient(&ids, all[0]))?;
        Ok(vec![Some(flat(gradient)?)])
    }
}

impl Lookup {
    /// Each task has some rows of the table, and adds their uses in order.
    fn table_gradient(&self, ids: &[u32], gradient: &[f32]) -> Vec<f32> {
        let width = self.width;
        let mut uses: Vec<(usize, usize)> = ids.iter().map(|&id| id as usize).zip(0..).collect();
        uses.sort_unstable();
        let first_use_from = |number: usize| uses.partition_point(|&(row, _)| row < number / width);
        threads::fill(self.count * width, threads::rows_task(width), |start, sums| {
            let own_uses = &uses[first_use_from(start)..first_use_from(start + sums.len())];
            vectorised!(for (row, token) in own_uses {
                math::add_to(&mut sums[row * width - start..], &gradient[token * width..][..width]);
            });
        })
    }
}
