//! The check `speed`: the device multiplies and copies without a fault, and how fast.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use tallow_loader::Rng;
use tallow_telemetry::Snapshot;

use super::choice;
use super::products::Products;
use super::properties::{card_name, cuda_ordinal, has_bf16, host_name, unless_emulated};
use crate::Speed;
use crate::finding::Finding;
use crate::session::Session;

const COPIES: usize = 3;

struct Workload {
    matrix_size: usize,
    /// How long matrix products are timed, for each type of number.
    product_time: Duration,
    copy_bytes: usize,
}

impl Workload {
    fn of(session: &Session<'_>) -> Self {
        let second = Duration::from_secs(1);
        if !session.device.is_cpu() {
            return Self { matrix_size: 4096, product_time: second, copy_bytes: 128 << 20 };
        }
        // Ranks are compared, which takes a steadier figure.
        let product_time = if session.ranks.count() > 1 { second } else { second / 5 };
        Self { matrix_size: 512, product_time, copy_bytes: 16 << 20 }
    }
}

/// Adds to `under_load` what the sampler read during the products.
pub(super) fn measure(session: &mut Session<'_>, under_load: &mut Vec<Snapshot>) -> Result<String> {
    unless_emulated(session, "has no speed to measure")?;
    let card = card(session);
    let own = measure_this_rank(session, &card, under_load);
    let own = own.with_context(|| format!("{card} on {} is not to be trusted", host_name()))?;
    let confined = tallow_train::core_warning().map(|warning| format!("{} {warning}", own.name()));
    let (speeds, confined): (Vec<_>, Vec<_>) =
        session.ranks.gather(&(own, confined))?.into_iter().unzip();

    let mut confined = confined.into_iter().flatten();
    if session.ranks.group.is_first()
        && let Some(first) = confined.next()
    {
        let others = match confined.count() {
            0 => String::new(),
            count => format!(" (and so for {count} more)"),
        };
        session.find([Finding::warning(first + &others)]);
    }
    let detail = describe(&speeds);
    session.report.speeds = speeds;
    Ok(detail)
}

fn card(session: &Session<'_>) -> String {
    let known = cuda_ordinal(&session.device)
        .and_then(|ordinal| session.sampler.as_ref()?.cuda_device(ordinal));
    known.map_or_else(|| choice::name(&session.device), |card| card_name(&card))
}

fn measure_this_rank(
    session: &Session<'_>,
    card: &str,
    under_load: &mut Vec<Snapshot>,
) -> Result<Speed> {
    let device = &session.device;
    let workload = Workload::of(session);
    let mut gflops = |dtype| -> Result<f64> {
        let products =
            Products { size: workload.matrix_size, dtype, device, multiply: &Tensor::matmul };
        products.verify_exact()?;
        let gflops = products.gflops(workload.product_time)?;
        if let Some(sampler) = &session.sampler {
            under_load.push(sampler.snapshot());
        }
        Ok(gflops)
    };
    let f32_gflops = gflops(DType::F32)?;
    let bf16_gflops = if has_bf16(device) { Some(gflops(DType::BF16)?) } else { None };
    let [to_device, from_device] =
        time_copies(workload.copy_bytes, device, |bytes| bytes.to_vec1())?;
    Ok(Speed {
        rank: session.ranks.group.shard().rank(),
        host: host_name(),
        card: card.into(),
        f32_gflops,
        bf16_gflops,
        to_device_bytes_per_second: to_device,
        from_device_bytes_per_second: from_device,
    })
}

/// The best bytes a second to the device and back, from memory that is not pinned.
fn time_copies(
    bytes: usize,
    device: &Device,
    fetch: impl Fn(&Tensor) -> candle_core::Result<Vec<u8>>,
) -> Result<[f64; 2]> {
    /// A prime, so that a block that lands in another's place shows.
    const PERIOD: usize = 65_521;

    let mut rng = Rng::new(&[0]);
    let sent = Vec::from_iter((0..PERIOD).map(|_| rng.next_u64() as u8)).repeat(bytes / PERIOD);
    let mut best = [Duration::MAX; 2];
    for _ in 0..COPIES {
        let start = Instant::now();
        let tensor = Tensor::from_slice(&sent, sent.len(), device)?;
        device.synchronize()?;
        let arrived = Instant::now();
        let returned = fetch(&tensor)?;
        best = [best[0].min(arrived - start), best[1].min(arrived.elapsed())];
        ensure!(returned == sent, "bytes that were copied to it came back changed");
    }
    Ok(best.map(|time| sent.len() as f64 / time.as_secs_f64()))
}

fn describe(speeds: &[Speed]) -> String {
    let lowest =
        |figure: fn(&Speed) -> Option<f64>| speeds.iter().filter_map(figure).reduce(f64::min);
    let mut products = Vec::new();
    if let Some(gflops) = lowest(|speed| Some(speed.f32_gflops)) {
        products.push(format!("{gflops:.0} GFLOP/s in f32"));
    }
    if let Some(gflops) = lowest(|speed| speed.bf16_gflops) {
        products.push(format!("{gflops:.0} GFLOP/s in bf16"));
    }
    let gigabytes = |figure| lowest(figure).unwrap_or_default() / 1e9;
    format!(
        "matrix products are exact, at {}; copies run at {:.1} GB/s to the device and {:.1} GB/s back{}",
        products.join(" and "),
        gigabytes(|speed| Some(speed.to_device_bytes_per_second)),
        gigabytes(|speed| Some(speed.from_device_bytes_per_second)),
        if speeds.len() > 1 { " (each the slowest rank's)" } else { "" }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_in_a_copy_is_found() {
        let with_flip = |bit: u8| {
            time_copies(1 << 18, &Device::Cpu, |tensor| {
                let mut bytes = tensor.to_vec1::<u8>()?;
                bytes[100_000] ^= bit;
                Ok(bytes)
            })
        };
        with_flip(0).unwrap();
        let error = with_flip(4).unwrap_err().to_string();
        assert!(error.contains("came back changed"), "{error}");
    }
}
