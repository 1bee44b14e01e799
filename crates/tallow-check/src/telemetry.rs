//! The suite `telemetry`: the endpoint answers, and the training device is the one that is read.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device, DeviceLocation, Tensor};
use tallow_telemetry::{DeviceType, Sampler, Server, TelemetryConfig};

use crate::session::Session;
use crate::skip::Skip;

pub(crate) const CHECKS: &[&str] = &["endpoint", "memory"];

const ALLOCATION_BYTES: usize = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// Reads often, since a suite trains for only seconds.
pub(crate) fn start_sampler() -> Result<Sampler> {
    let mut config = TelemetryConfig::default();
    config.interval = Duration::from_millis(200);
    Ok(Sampler::start(config)?)
}

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let sampler = session.obtain("endpoint", |session| {
        let sampler = session.sampler.clone().map_or_else(start_sampler, Ok)?;
        sampler.wait_for_readings();
        Ok((sampler.clone(), scrape(sampler)?))
    })?;
    let DeviceLocation::Cuda { gpu_id } = session.device.location() else {
        let reason = if session.device.is_cpu() {
            "the device is the CPU"
        } else {
            "the device has no telemetry"
        };
        session.skip("memory", reason);
        return None;
    };
    session.check("memory", |session| verify_memory(&sampler, &session.device, gpu_id))
}

fn verify_memory(sampler: &Sampler, device: &Device, ordinal: usize) -> Result<String> {
    let backends = sampler.snapshot().backends;
    let nvml = backends.into_iter().find(|backend| backend.kind == DeviceType::Cuda);
    if let Some(problem) = nvml.and_then(|backend| backend.problem) {
        bail!(problem);
    }
    let card = sampler
        .cuda_device(ordinal)
        .with_context(|| format!("NVML does not show cuda:{ordinal}; see `tallow smi`"))?;
    let name = card.name.unwrap_or_default();
    if card.memory_total_bytes.is_none() {
        bail!(Skip(format!("{name} reports no memory of its own")));
    }
    // The pool keeps what training has freed, and would serve the allocation unseen by NVML.
    tallow_cuda::gpu(device)?.context("the device is no GPU")?.release_memory()?;
    sampler.wait_for_new_readings();

    let used = || sampler.cuda_device(ordinal)?.memory_used_bytes;
    let allocate = || {
        let tensor = Tensor::zeros(ALLOCATION_BYTES, DType::U8, device)?;
        device.synchronize()?;
        Ok(tensor)
    };
    Ok(format!("{name}: {}", memory_rises(used, allocate, PATIENCE)?))
}

fn scrape(sampler: Sampler) -> Result<String> {
    let server = Server::start(([127, 0, 0, 1], 0).into(), sampler.clone())?;
    let mut stream = TcpStream::connect(server.address())?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    let answer = std::io::read_to_string(stream)?;
    let (head, body) = answer.split_once("\r\n\r\n").context("the answer is not HTTP")?;
    ensure!(head.starts_with("HTTP/1.1 200 "), "the endpoint answered {head:?}");

    let series = parse(body)?;
    let snapshot = sampler.snapshot();
    let memory = series.get("zml_host_memory_total_bytes").copied();
    ensure!(
        memory == snapshot.host.memory_total_bytes.map(|bytes| bytes as f64),
        "the host's memory is served as {memory:?}"
    );
    let devices = series.keys().filter(|name| name.starts_with("zml_device_info{")).count();
    ensure!(
        devices == snapshot.devices.len(),
        "{devices} of {} devices are served",
        snapshot.devices.len()
    );
    let problems = snapshot
        .backends
        .iter()
        .filter_map(|backend| Some(format!("; {}: {}", backend.kind, backend.problem.as_ref()?)));
    Ok(format!(
        "a scrape gave {} series, of the host and {devices} device(s){}",
        series.len(),
        String::from_iter(problems)
    ))
}

/// Each series, with its labels as they are written, and its value.
fn parse(text: &str) -> Result<HashMap<&str, f64>> {
    let mut series = HashMap::new();
    let mut families = HashSet::new();
    let mut family = "";
    for line in text.lines().filter(|line| !line.starts_with("# HELP ")) {
        let (name, value) =
            line.rsplit_once(' ').with_context(|| format!("{line:?} has no value"))?;
        if let Some(name) = name.strip_prefix("# TYPE ") {
            ensure!(families.insert(name), "{name} has two headers");
            family = name;
            continue;
        }
        ensure!(name.split('{').next() == Some(family), "{line:?} stands outside its family");
        let value = value.parse().with_context(|| format!("{line:?} has no number"))?;
        ensure!(series.insert(name, value).is_none(), "{name} stands twice");
    }
    Ok(series)
}

/// Half of the allocation is enough, since other processes may free memory meanwhile.
fn memory_rises<T>(
    used: impl Fn() -> Option<u64>,
    allocate: impl FnOnce() -> Result<T>,
    patience: Duration,
) -> Result<String> {
    let before = used().context("its used memory is not reported")?;
    let start = Instant::now();
    let _held = allocate()?;
    loop {
        let rise = used().unwrap_or(0).saturating_sub(before) >> 20;
        let asked = ALLOCATION_BYTES as u64 >> 20;
        let detail = format!("used memory rose by {rise} MiB with an allocation of {asked} MiB");
        if rise >= asked / 2 {
            return Ok(detail);
        } else if start.elapsed() >= patience {
            bail!(detail);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_broken_page_fails() {
        assert_eq!(
            parse("# HELP a x y\n# TYPE a gauge\na{b=\"c d\"} 2\n").unwrap()["a{b=\"c d\"}"],
            2.0
        );
        for (rest, cause) in [
            ("a 1\na 2", "stands twice"),
            ("b 1", "stands outside its family"),
            ("a one", "has no number"),
            ("a", "has no value"),
            ("# TYPE a gauge", "has two headers"),
        ] {
            let error = parse(&format!("# TYPE a gauge\n{rest}")).unwrap_err().to_string();
            assert!(error.contains(cause), "{rest}: {error}");
        }
    }

    #[test]
    #[cfg(feature = "cuda")]
    fn memory_rises_though_the_pool_holds_more_than_is_asked_for() {
        let device = tallow_cuda::open(0).unwrap();
        drop(Tensor::zeros(2 * ALLOCATION_BYTES, DType::U8, &device).unwrap());
        device.synchronize().unwrap();
        let sampler = start_sampler().unwrap();
        sampler.wait_for_readings();
        let detail = verify_memory(&sampler, &device, 0).unwrap();
        assert!(detail.contains("used memory rose by"), "{detail}");
    }

    #[test]
    fn memory_that_does_not_rise_fails() {
        let outcome = |rise: u64| {
            let used = Cell::new(1 << 30);
            memory_rises(
                || Some(used.get()),
                || Ok(used.replace(used.get() + rise)),
                Duration::ZERO,
            )
        };
        outcome(256 << 20).unwrap();
        let error = outcome(1 << 20).unwrap_err().to_string();
        assert!(error.contains("rose by 1 MiB"), "{error}");
    }
}
