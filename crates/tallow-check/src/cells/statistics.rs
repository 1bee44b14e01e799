//! Compares a batch's `z_stats` with the dense delta, reduced by candle.

use anyhow::{Context, Result, ensure};
use candle_core::{D, Device, Tensor};
use ndarray::{Array3, ArrayView3, s};
use tallow_delta::DeltaCache;

use super::screen::Screen;

/// The most numbers in the dense delta, and the most genes on its side.
const MOST_NUMBERS: usize = 1 << 23;
const MOST_SIDE: usize = 2048;
/// As a share of a row's largest magnitude. The dense side sums in `f32`.
const TOLERANCE: f32 = 1e-4;

pub(super) fn verify(screen: &Screen, cache: &DeltaCache, device: &Device) -> Result<String> {
    let batch =
        screen.changed(|config| config.genes = config.genes.of(MOST_SIDE).into())?.first_batch()?;
    let names = screen.dataset.data().gene_names();
    let mut genes = batch.input_gene_ids.to_vec();
    if let Some(cached) = cache.gene_names()
        && cached != names
    {
        for gene in &mut genes {
            let in_cache = cached.iter().position(|name| *name == names[*gene as usize]);
            *gene = in_cache.context("the cache lacks a gene")? as u32;
        }
    }
    let side = genes.len();
    let pairs = (MOST_NUMBERS / side.pow(2)).clamp(1, batch.cells.len());
    let dense =
        cache.lookup_delta(&batch.src_cell_id[..pairs], &batch.tgt_cell_id[..pairs], &genes)?;
    let sparse = batch.z_stats.as_ref().context("the batch has no z_stats")?;
    let worst = compare(sparse.slice(s![..pairs, .., ..]), &dense, device)?;
    Ok(format!(
        "equal to those of the dense {pairs} × {side} × {side} delta, reduced on the device, within {worst:.1e} of each row's scale"
    ))
}

fn compare(sparse: ArrayView3<'_, f32>, dense: &Array3<f32>, device: &Device) -> Result<f32> {
    let dense = Tensor::from_iter(dense.iter().copied(), device)?.reshape(dense.shape())?;
    let parts = [
        dense.mean(D::Minus1)?,
        dense.var(D::Minus1)?.sqrt()?,
        dense.max(D::Minus1)?,
        dense.min(D::Minus1)?,
    ];
    let expected = Tensor::stack(&parts, 2)?.flatten_to(1)?.to_vec2::<f32>()?;
    let mut worst = 0.0;
    for (row, (found, expected)) in sparse.rows().into_iter().zip(expected).enumerate() {
        let scale = expected[2].abs().max(expected[3].abs()).max(f32::MIN_POSITIVE);
        for (found_value, expected_value) in found.iter().zip(&expected) {
            let error = (found_value - expected_value).abs() / scale;
            ensure!(
                error <= TOLERANCE,
                "row {row} has the statistics {found}, but the dense delta's are {expected:?}"
            );
            worst = error.max(worst);
        }
    }
    Ok(worst)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn statistics_that_leave_out_the_zeros_fail() {
        let outcome = |stats: [f32; 4]| {
            compare(ndarray::arr3(&[[stats]]).view(), &array![[[0.0, 2.0, 4.0]]], &Device::Cpu)
        };
        outcome([2.0, 2.0, 4.0, 0.0]).unwrap();
        for wrong in [[2.0, 2.0, 4.0, 2.0], [f32::NAN, 2.0, 4.0, 0.0]] {
            let error = outcome(wrong).unwrap_err().to_string();
            assert!(error.ends_with("the dense delta's are [2.0, 2.0, 4.0, 0.0]"), "{error}");
        }
    }
}
