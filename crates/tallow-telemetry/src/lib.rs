//! One reading of every accelerator and of the host, for Prometheus and for a training run.
//!
//! NVIDIA, AMD, Intel, AWS Neuron and Google TPU devices are read with no vendor SDK at build
//! time. A reading that a device lacks is `None`, never zero.
//!
//! ```
//! use tallow_telemetry::{Sampler, TelemetryConfig};
//!
//! # let root = tempfile::tempdir()?;
//! let mut config = TelemetryConfig::default();
//! # config.root = root.path().into();
//! let sampler = Sampler::start(config)?; // polls in the background until it is dropped
//! sampler.wait_for_readings();
//!
//! let snapshot = sampler.snapshot(); // never waits for a driver
//! for device in &snapshot.devices {
//!     println!("{:?} uses {:?} bytes", device.name, device.memory_used_bytes);
//! }
//! print!("{}", snapshot.to_prometheus());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`record`] puts the readings beside a run's metrics, and [`Server`] answers Prometheus.
//! TPU memory and duty cycle need the feature `tpu`.
//!
//! # How each kind of device is read
//!
//! - A card under MIG is one device, with no utilisation. One that the process may not open is left
//!   out.
//! - Xid errors count from when the sampler starts. Health calls can hold up the driver, so after a
//!   slow one the sampler rests nine times as long, up to 2 s. `record` makes none.
//! - An AMD card that the kernel has put to sleep is shown as `asleep`, and its sensors are not
//!   read, since that may wake it.
//! - An APU keeps most of its data in shared memory (GTT), which is shown beside its own.
//! - Intel's mainline drivers don't state the total memory. The card's largest BAR stands in, which
//!   is the next power of two. Without resizable BAR there is no total.
//! - AMD's PCIe traffic is an upper bound: the driver counts packets, and each is taken as full.
//! - Intel's used memory and utilisation are summed over the processes that can be seen, which
//!   without root are the user's own. A new process may take up to a minute to count on a very
//!   large machine.
//! - A Neuron core is a device. Each shows its whole chip's total and used memory, so a sum over
//!   devices counts a chip once for each core. The `zml_device_neuron_` series are the core's own.
//!   Utilisation comes every 5 s.
//! - A TPU has readings only while a job runs. The library needs the feature `tpu` for them.
//! - A driver that is missing or unusable is tried again every 30 s. A card that is added later to
//!   a working one needs a restart.
//!
//! Each device and each slow call has its own thread, so a hung driver delays neither a scrape nor
//! another device. A reading that is 3 s overdue is dropped. `backends` in the JSON, and the
//! table's last lines, say what is wrong.

mod backend;
mod board;
mod config;
mod error;
mod files;
mod health;
mod host;
mod ordinal;
mod probe;
mod prometheus;
mod readings;
mod recorder;
mod sampler;
mod server;
mod snapshot;

pub use config::TelemetryConfig;
pub use error::Error;
pub use health::{ClockReason, Health, Process};
pub use recorder::{Recorder, record};
pub use sampler::Sampler;
pub use server::Server;
pub use snapshot::{Backend, Device, DeviceType, Host, NeuronMemory, Snapshot};
