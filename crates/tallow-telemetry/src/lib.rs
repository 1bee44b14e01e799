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
