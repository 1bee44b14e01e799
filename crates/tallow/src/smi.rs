//! `tallow smi`.

use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use tallow_telemetry::{Device, Error, Host, Sampler, Server, Snapshot, TelemetryConfig};

use crate::Usage;
use crate::output::Output;
use crate::table::{Table, printable};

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
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(Subcommand)]
enum Command {
    /// Answer /metrics until SIGINT or SIGTERM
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
    #[arg(long, global = true, value_name = "TIME", default_value = "500ms", value_parser = interval)]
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
        (config.root, config.interval, config.tpu_address) =
            (self.root.clone(), self.interval, self.tpu_address);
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
        let stop = (self.watch || self.command.is_some()).then(stop_signals).transpose()?;
        let sampler = self.source.start()?;
        if let Some(Command::Serve { listen }) = self.command {
            let server = Server::start(listen, sampler)?;
            let (address, url) = (server.address(), format!("http://{}/metrics", server.address()));
            if output.is_json() {
                output.json(&json!({"address": address, "url": url}))?;
            } else {
                output.text(&format!("listening on {url}\n"))?;
            }
            output.finish()?;
            stop.map(|stop| stop.recv());
            return Ok(());
        }
        loop {
            self.print(&sampler.snapshot(), output)?;
            output.finish()?;
            let waited = stop.as_ref().map(|stop| stop.recv_timeout(self.source.interval));
            if waited != Some(Err(RecvTimeoutError::Timeout)) {
                return Ok(());
            }
        }
    }

    fn print(&self, snapshot: &Snapshot, output: &mut Output) -> Result<()> {
        if output.is_json() {
            return output.json(snapshot);
        }
        if self.prometheus {
            return output.text(&snapshot.to_prometheus());
        }
        let text = tables(snapshot);
        match (self.watch, std::io::stdout().is_terminal()) {
            // Drawn over the last one, each line cleared to its end, so that nothing flickers.
            (true, true) => output.text(&format!("\x1b[H{}\x1b[J", text.replace('\n', "\x1b[K\n"))),
            (true, false) => output.text(&(text + "\n")),
            (false, _) => output.text(&text),
        }
    }
}

fn stop_signals() -> Result<Receiver<()>> {
    let (mut signals, (sender, receiver)) =
        (signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?, channel());
    std::thread::Builder::new()
        .spawn(move || signals.forever().try_for_each(|_| sender.send(())))?;
    Ok(receiver)
}

fn tables(Snapshot { devices, host, backends, .. }: &Snapshot) -> String {
    let (mut of_devices, mut of_host) = (Table::default(), Table::default());
    devices.iter().enumerate().for_each(|(place, device)| of_devices.push(row(place, device)));
    of_host.push(host_row(host));
    let mut text =
        if devices.is_empty() { "no accelerator was found\n".into() } else { of_devices.render() };
    text += &format!("\n{}", of_host.render());
    for backend in backends {
        text.extend(
            backend
                .problem
                .iter()
                .map(|problem| format!("{}: {}\n", backend.kind, printable(problem))),
        );
    }
    text
}

fn row(place: usize, device: &Device) -> [(&'static str, String); 9] {
    let limit = device.power_limit_watts.map_or(String::new(), |limit| format!(" / {limit:.0}"));
    [
        ("device", Some(place.to_string())),
        ("type", Some(device.kind.to_string())),
        ("name", device.name.clone()),
        ("busy", device.utilization_percent.map(busy)),
        ("memory", memory(device.memory_used_bytes, device.memory_total_bytes)),
        ("power", device.power_watts.map(|watts| format!("{watts:.0}{limit} W"))),
        ("temp", device.temperature_celsius.map(|celsius| format!("{celsius:.0} °C"))),
        ("fan", device.fan_speed_percent.map(|percent| format!("{percent:.0}%"))),
        ("clock", device.clock_graphics_mhz.map(|mhz| format!("{mhz} MHz"))),
    ]
    .map(or_dash)
}

fn host_row(host: &Host) -> [(&'static str, String); 4] {
    let used = host
        .memory_total_bytes
        .zip(host.memory_available_bytes)
        .map(|(total, free)| total.saturating_sub(free));
    let load = [host.load_1, host.load_5, host.load_15]
        .into_iter()
        .map(|load| Some(format!("{:.2}", load?)));
    [
        ("host", host.cpu_cores.map(|cores| format!("{cores} cores"))),
        ("busy", host.cpu_utilization_percent.map(busy)),
        ("memory", memory(used, host.memory_total_bytes)),
        ("load", load.collect::<Option<Vec<_>>>().map(|load| load.join(" "))),
    ]
    .map(or_dash)
}

fn or_dash((name, cell): (&'static str, Option<String>)) -> (&'static str, String) {
    (name, cell.unwrap_or_else(|| "-".into()))
}

fn busy(percent: f64) -> String {
    format!("{} {percent:3.0}%", bar(percent / 100.0))
}

fn memory(used: Option<u64>, total: Option<u64>) -> Option<String> {
    let [used, total] =
        [used, total].map(|bytes| bytes.map(|bytes| bytes as f64 / f64::from(1 << 30)));
    match (used, total) {
        (Some(used), Some(total)) => {
            Some(format!("{} {used:.1} / {total:.1} GiB", bar(used / total)))
        }
        (Some(used), None) => Some(format!("{used:.1} GiB")),
        (None, total) => total.map(|total| format!("- / {total:.1} GiB")),
    }
}

fn bar(share: f64) -> String {
    let full = ((share * 10.0).round() as usize).min(10);
    "█".repeat(full) + &"░".repeat(10 - full)
}
