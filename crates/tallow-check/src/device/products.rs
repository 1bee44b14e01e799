//! Square matrix products: whether a device gets them right, and how fast.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use tallow_loader::Rng;

use crate::training::numbers;

/// Products between two waits for the device.
const ROUND: usize = 4;
/// bf16 holds every whole number up to this.
const BF16_EXACT: usize = 256;

pub(super) struct Products<'a> {
    /// Up to 16,384.
    pub(super) size: usize,
    /// `f32` or `bf16`.
    pub(super) dtype: DType,
    pub(super) device: &'a Device,
    pub(super) multiply: &'a dyn Fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>,
}

impl Products<'_> {
    /// Products of small whole numbers are exact in any order of summation, so one wrong element is
    /// a fault, never rounding.
    pub(super) fn verify_exact(&self) -> Result<()> {
        let [left, right] = self.whole_factors();
        let product = numbers(&(self.multiply)(&self.upload(&left)?, &self.upload(&right)?)?)?;

        // Freivalds's test: product · v = left · (right · v). No element of v is zero, so it sees
        // any row with one wrong element. The sums stay exact in `f64`.
        let mut rng = Rng::new(&[0]);
        let vector: Vec<_> = (0..self.size).map(|_| 1.0 + rng.below(255) as f64).collect();
        let expected = self.apply(&left, &self.apply(&right, &vector));
        let found = self.apply(&product, &vector);
        let wrong =
            found.iter().zip(&expected).filter(|(found, expected)| found != expected).count();
        ensure!(wrong == 0, "{} is wrong in {wrong} of its rows", self.name());
        Ok(())
    }

    /// Multiplies for `time`. Every result must equal the first.
    ///
    /// The factors are dense and random, since a card multiplies zeros faster than a job's numbers.
    pub(super) fn gflops(&self, time: Duration) -> Result<f64> {
        let left = self.upload(&self.dense_factor(0))?;
        let right = self.upload(&self.dense_factor(1))?;
        let first = (self.multiply)(&left, &right)?;
        // This round fills the memory pool, so that no later one times the driver's allocations.
        self.round(&left, &right, &first, 0)?;

        let mut spent = Duration::ZERO;
        let mut rounds = 0;
        while spent < time {
            rounds += 1;
            spent += self.round(&left, &right, &first, rounds)?;
        }
        let operations = 2.0 * (self.size as f64).powi(3) * (rounds * ROUND) as f64;
        Ok(operations / spent.as_secs_f64() / 1e9)
    }

    /// Gives the time of the products alone.
    fn round(
        &self,
        left: &Tensor,
        right: &Tensor,
        first: &Tensor,
        number: usize,
    ) -> Result<Duration> {
        let start = Instant::now();
        let mut products = Vec::new();
        for _ in 0..ROUND {
            products.push((self.multiply)(left, right)?);
        }
        self.device.synchronize()?;
        let time = start.elapsed();
        for (repeat, product) in (number * ROUND + 1..).zip(products) {
            let differs = product.ne(first)?.max(1)?.max(0)?.to_scalar::<u8>()? > 0;
            ensure!(!differs, "repeat {repeat} of {} gave another result", self.name());
        }
        Ok(time)
    }

    /// Two row-major matrices of whole numbers. For bf16 the right one is sparse, so that at most
    /// 256 terms of a sum are not zero.
    fn whole_factors(&self) -> [Vec<f32>; 2] {
        let size = self.size;
        let is_f32 = self.dtype == DType::F32;
        let largest = if is_f32 { 31 } else { 1 };
        let spacing = if is_f32 { 1 } else { size.div_ceil(BF16_EXACT) };
        let mut rng = Rng::new(&[size as u64]);
        let mut draw = || rng.below(2 * largest + 1) as f32 - largest as f32;
        let left = (0..size * size).map(|_| draw()).collect();
        let is_drawn = |at: usize| (at / size + at % size).is_multiple_of(spacing);
        let right = (0..size * size).map(|at| if is_drawn(at) { draw() } else { 0.0 }).collect();
        [left, right]
    }

    fn dense_factor(&self, seed: u64) -> Vec<f32> {
        let mut rng = Rng::new(&[seed]);
        (0..self.size * self.size).map(|_| 2.0 * rng.uniform() as f32 - 1.0).collect()
    }

    fn upload(&self, matrix: &[f32]) -> Result<Tensor> {
        Ok(Tensor::from_slice(matrix, (self.size, self.size), self.device)?.to_dtype(self.dtype)?)
    }

    fn apply(&self, matrix: &[f32], vector: &[f64]) -> Vec<f64> {
        let dot = |row: &[f32]| row.iter().zip(vector).map(|(&a, b)| f64::from(a) * b).sum();
        matrix.chunks(self.size).map(dot).collect()
    }

    fn name(&self) -> String {
        format!("a {0}×{0} matrix product in {1}", self.size, self.dtype.as_str())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const SIZE: usize = 300;
    const ONE_ROUND: Duration = Duration::from_nanos(1);

    /// With one element of one product off by one.
    fn run(dtype: DType, faulty_call: Option<usize>) -> Result<f64> {
        let calls = Cell::new(0);
        let multiply = |left: &Tensor, right: &Tensor| {
            let mut product = numbers(&left.matmul(right)?).unwrap();
            product[777] += f32::from(Some(calls.replace(calls.get() + 1)) == faulty_call);
            Tensor::from_vec(product, (SIZE, SIZE), &Device::Cpu)?.to_dtype(dtype)
        };
        let products = Products { size: SIZE, dtype, device: &Device::Cpu, multiply: &multiply };
        products.verify_exact()?;
        products.gflops(ONE_ROUND)
    }

    #[test]
    fn one_wrong_element_is_found_in_the_first_product_or_a_later_one() {
        for dtype in [DType::F32, DType::BF16] {
            let error = |call| run(dtype, Some(call)).unwrap_err().to_string();
            assert!(run(dtype, None).unwrap() > 0.0);
            assert!(error(0).ends_with("wrong in 1 of its rows"));
            assert!(error(4).starts_with("repeat 3 of") && error(8).starts_with("repeat 7 of"));
        }
    }

    #[test]
    fn the_factors_that_are_timed_hold_no_zeros() {
        let multiply = |left: &Tensor, right: &Tensor| {
            assert!(!numbers(left).unwrap().contains(&0.0));
            assert!(!numbers(right).unwrap().contains(&0.0));
            left.matmul(right)
        };
        let dtype = DType::BF16;
        let products = Products { size: SIZE, dtype, device: &Device::Cpu, multiply: &multiply };
        assert!(products.gflops(ONE_ROUND).unwrap() > 0.0);
    }

    #[test]
    fn the_products_that_fill_the_pool_are_not_timed() {
        const ALLOCATION: Duration = Duration::from_millis(300);

        // The pool grows for the first product, which is kept, and for those of one round.
        let calls = Cell::new(0);
        let multiply = |left: &Tensor, _: &Tensor| {
            if calls.replace(calls.get() + 1) <= ROUND {
                std::thread::sleep(ALLOCATION);
            }
            Ok(left.clone())
        };
        let dtype = DType::F32;
        let products = Products { size: SIZE, dtype, device: &Device::Cpu, multiply: &multiply };
        let operations = 2.0 * (SIZE.pow(3) * ROUND) as f64;
        let seconds = operations / products.gflops(ONE_ROUND).unwrap() / 1e9;
        assert!(seconds < ALLOCATION.as_secs_f64(), "{seconds}");
    }
}
