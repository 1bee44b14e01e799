//! Row statistics of the difference of two sparse matrices, within a subset of the genes.
//!
//! Each pair of rows goes through three steps: keep the entries in the subset's columns, pair those
//! that share a column, and reduce. Vector code rounds as the plain code does, so every processor
//! gives the same bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod limits;
mod plain;
mod reduce;
mod subset;
#[cfg(test)]
mod tests;

pub(crate) use self::plain::Kernel;
use self::plain::keep;
pub(crate) use self::subset::Subset;
use crate::matrix::{Column, Matrix, Value};

impl<C: Column, V: Value> Kernel<'_, C, V> {
    /// Fills `stats`, one for each gene of the subset. The matrices are sound.
    pub(crate) fn run(&mut self, pair: [Matrix<'_, C, V>; 2], stats: &mut [[f32; 4]]) {
        #[cfg(target_arch = "x86_64")]
        if avx512::run(self, pair, stats) || avx2::run(self, pair, stats) {
            return;
        }
        self.run_with(pair, stats, keep, |_| {}, V::widen, reduce::moments);
    }
}
