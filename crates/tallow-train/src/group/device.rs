//! Which GPU a rank takes.

use candle_core::Device;

use crate::Error;

pub(super) fn open_cuda(local_rank: usize) -> Result<Device, Error> {
    let count = match tallow_cuda::count()? {
        0 => count_by_opening(local_rank + 1),
        count => count,
    };
    if count == 0 {
        return Err(Error::NoGpu);
    }
    let ordinal = local_rank % count;
    if count <= local_rank {
        log::info!("local rank {local_rank} sees {count} GPU(s), and takes number {ordinal}");
    }
    Ok(tallow_cuda::open(ordinal)?)
}

/// For a program that has turned on candle's feature `cuda` alone. candle does not tell how many
/// GPUs there are, but the driver tells which are not there.
fn count_by_opening(most: usize) -> usize {
    const MISSING: [&str; 3] =
        ["CUDA_ERROR_INVALID_DEVICE", "CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY"];

    let is_missing = |ordinal| match tallow_cuda::open(ordinal) {
        Ok(_) => false,
        Err(cause) => MISSING.iter().any(|name| cause.to_string().contains(name)),
    };
    (1..=most).rev().find(|&count| !is_missing(count - 1)).unwrap_or(0)
}
