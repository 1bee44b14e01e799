//! Neuron utilisation, which only `neuron-monitor` tells: a line of JSON every five seconds.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::TelemetryConfig;
use crate::probe::{Outcome, Probe, Role};

const PERIOD: Duration = Duration::from_secs(5);
const RESTART_AFTER: Duration = Duration::from_secs(30);
const MAX_LINE_BYTES: u64 = 16 << 20;

/// `None` where there is no core, or the program is not installed.
pub(super) fn probe(config: &TelemetryConfig, cores: usize) -> Option<Probe> {
    if cores == 0 {
        return None;
    }
    let program = config.neuron_monitor.clone().or_else(installed)?;
    let mut monitor = Monitor::start(&program);
    let mut started = Instant::now();
    Some(Probe::new(Role::Extra(PERIOD), 0..cores, "neuron-monitor", move || {
        let running = monitor.as_mut().map_err(|cause| format!("{}: {cause}", program.display()));
        let outcome = running.and_then(|monitor| monitor.read(cores));
        if outcome.is_err() && started.elapsed() > RESTART_AFTER {
            monitor = Monitor::start(&program);
            started = Instant::now();
        }
        outcome
    }))
}

fn installed() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/opt/aws/neuron/bin".into()]);
    folders.map(|folder| folder.join("neuron-monitor")).find(|program| program.is_file())
}

struct Monitor {
    child: Child,
    /// The newest line that has not been taken.
    line: Arc<Mutex<Option<Vec<u8>>>>,
}

impl Monitor {
    fn start(program: &Path) -> io::Result<Self> {
        let mut child = Command::new(program)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let output = child.stdout.take();
        let monitor = Self { child, line: Arc::default() };
        let newest = Arc::clone(&monitor.line);
        let output = BufReader::new(output.ok_or(io::ErrorKind::BrokenPipe)?);
        let thread = std::thread::Builder::new().name("tallow-smi".into());
        thread.spawn(move || keep_newest_report(output, &newest))?;
        Ok(monitor)
    }

    fn read(&mut self, cores: usize) -> Outcome {
        let Some(line) = self.line.lock().unwrap_or_else(PoisonError::into_inner).take() else {
            return match self.child.try_wait() {
                Ok(Some(status)) => Err(format!("it ended with {status}")),
                _ => Ok(None),
            };
        };
        let report = serde_json::from_slice(&line)
            .map_err(|cause| format!("its report is no JSON: {cause}"))?;
        let percents = utilisation(&report, cores).ok_or("its report lacks neuron_runtime_data")?;
        Ok(Some(Box::new(move |_, devices| {
            for (device, &percent) in devices.iter_mut().zip(&percents) {
                device.utilization_percent = Some(percent);
            }
        })))
    }
}

/// Reads until the program's output ends. A line that is no JSON object is passed over.
fn keep_newest_report(mut output: impl BufRead, newest: &Mutex<Option<Vec<u8>>>) {
    loop {
        let mut line = Vec::new();
        let read = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        if matches!(read, Ok(0) | Err(_)) {
            return;
        }
        if line.starts_with(b"{") {
            *newest.lock().unwrap_or_else(PoisonError::into_inner) = Some(line);
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A core that no runtime holds is idle. A logical core may be several of those that sysfs lists.
fn utilisation(report: &Value, cores: usize) -> Option<Vec<f64>> {
    let width =
        report["neuron_hardware_info"]["logical_neuroncore_config"].as_u64().unwrap_or(1).max(1);
    let runtimes = report["neuron_runtime_data"].as_array()?;
    let of_core = |core: u64| {
        let path = format!(
            "/report/neuroncore_counters/neuroncores_in_use/{}/neuroncore_utilization",
            core / width
        );
        let shares = runtimes.iter().filter_map(|runtime| runtime.pointer(&path)?.as_f64());
        shares.fold(0.0, |sum, share| sum + share).min(100.0)
    };
    Some((0..cores as u64).map(of_core).collect())
}
