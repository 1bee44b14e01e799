//! `tallow smi`.

mod csv;
mod tables;

use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use tallow_telemetry::{Error, Process, Sampler, Server, Snapshot, TelemetryConfig};

use crate::Usage;
use crate::output::Output;

/// Show every accelerator and the host, or serve them to Prometheus
#[derive(Args)]
#[command(after_help = "Examples:\n  tallow smi --watch\n  tallow smi --prometheus > devices.prom")]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print Prometheus's text format, which node_exporter's textfile collector takes
    #[arg(long, conflicts_with_all = ["json", "watch"])]
    prometheus: bool,
    /// Print again at every interval, until interrupted
    #[arg(long, visible_alias = "top")]
    watch: bool,
    /// Print CSV, with a header for each type of device
    #[arg(long, conflicts_with_all = ["json", "prometheus"])]
    csv: bool,
    /// The same as `serve --listen ADDRESS`; it wins over the other modes
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    prometheus_listen: Option<SocketAddr>,
    /// zml-smi's flag. The view is drawn with each reading here, so it has no effect
    #[arg(long, hide = true, value_name = "MS")]
    tui_refresh_rate: Option<u64>,
    #[command(flatten)]
    source: Source,
}

#[derive(Subcommand)]
enum Command {
    /// Answer Prometheus, on any path, until SIGINT or SIGTERM
    #[command(after_help = "Example:\n  tallow smi serve --listen 0.0.0.0:9747")]
    Serve {
        /// Port 0 lets the system choose; the address is printed
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9747", value_parser = address)]
        listen: SocketAddr,
    },
}

#[derive(Args)]
pub struct Source {
    /// The folder that holds sys/ and proc/, as a container mounts them
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// The time between readings, such as 2s; a bare number is milliseconds
    #[arg(long, visible_alias = "poll-interval", global = true, value_name = "TIME", default_value = "500ms", value_parser = interval)]
    interval: Duration,
    /// The TPU runtime's metrics service, called only where TPU chips are found
    #[arg(long, global = true, value_name = "ADDRESS", default_value = "127.0.0.1:8431", value_parser = address)]
    tpu_address: SocketAddr,
}

fn interval(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text))
}

/// `:9747` is every interface, as Prometheus's own exporters have it.
fn address(text: &str) -> Result<SocketAddr, String> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.into() };
    let found = whole.to_socket_addrs().map_err(|cause| format!("expected HOST:PORT ({cause})"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".into())
}

impl Source {
    /// A sampler that has its first readings.
    pub fn start(&self) -> Result<Sampler> {
        let mut config = TelemetryConfig::default();
        config.root = self.root.clone();
        config.interval = self.interval;
        config.tpu_address = self.tpu_address;
        let sampler = Sampler::start(config).map_err(|error| match error {
            Error::BadInterval { .. } => Usage(error.to_string()).into(),
            error => anyhow::Error::from(error),
        })?;
        sampler.wait_for_readings();
        Ok(sampler)
    }
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let listen = match self.command {
            Some(Command::Serve { listen }) => Some(listen),
            None => self.prometheus_listen,
        };
        let stop = if self.watch || listen.is_some() { Some(stop_signals()?) } else { None };
        let sampler = self.source.start()?;
        if let Some(listen) = listen {
            let server = Server::start(listen, sampler)?;
            let address = server.address();
            let url = format!("http://{address}/metrics");
            if output.is_json() {
                output.json(&json!({"address": address, "url": url}))?;
            } else {
                output.text(&format!("listening on {url}\n"))?;
            }
            output.finish()?;
            if let Some(stop) = stop {
                let _ = stop.recv();
            }
            return Ok(());
        }
        loop {
            self.print(sampler.snapshot(), output)?;
            output.finish()?;
            let Some(stop) = &stop else { return Ok(()) };
            if stop.recv_timeout(self.source.interval) != Err(RecvTimeoutError::Timeout) {
                return Ok(());
            }
        }
    }

    fn print(&self, snapshot: Snapshot, output: &mut Output) -> Result<()> {
        if output.is_json() {
            return output.json(&Json::of(snapshot));
        }
        if self.csv {
            return output.text(&csv::render(&snapshot));
        }
        if self.prometheus {
            return output.text(&snapshot.to_prometheus());
        }
        let text = tables::render(&snapshot);
        if !self.watch {
            output.text(&text)
        } else if std::io::stdout().is_terminal() {
            // Drawn over the last view, each line cleared to its end, so that nothing flickers.
            output.text(&format!("\x1b[H{}\x1b[J", text.replace('\n', "\x1b[K\n")))
        } else {
            output.text(&(text + "\n"))
        }
    }
}

/// A snapshot with the processes of all devices in one list, as zml-smi has them.
#[derive(Serialize)]
struct Json {
    #[serde(flatten)]
    snapshot: Snapshot,
    processes: Vec<ProcessOnDevice>,
}

#[derive(Serialize)]
struct ProcessOnDevice {
    device: usize,
    #[serde(flatten)]
    process: Process,
}

impl Json {
    fn of(mut snapshot: Snapshot) -> Self {
        let mut processes = Vec::new();
        for (index, device) in snapshot.devices.iter_mut().enumerate() {
            let own = device.processes.take().into_iter().flatten();
            processes.extend(own.map(|process| ProcessOnDevice { device: index, process }));
        }
        Self { snapshot, processes }
    }
}

fn stop_signals() -> Result<Receiver<()>> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let (sender, receiver) = channel();
    std::thread::Builder::new()
        .spawn(move || signals.forever().try_for_each(|_| sender.send(())))?;
    Ok(receiver)
}
