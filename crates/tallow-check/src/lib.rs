//! Proves that data, device and logging work together, by training small models on them.
//!
//! This is the library behind `tallow check`. Each [`Suite`] runs on synthetic data, or on
//! the data that the [`CheckConfig`] names.
//!
//! ```
//! use tallow_check::{CheckConfig, Suite};
//!
//! # let folder = tempfile::tempdir()?;
//! let mut config = CheckConfig::default();
//! config.suites = vec![Suite::Metrics];
//! # config.runs = tallow_runs::Runs::in_folder(folder.path());
//! if let Some(report) = tallow_check::run(&config, &mut |_| {})? {
//!     report.write(&folder)?; // report.json, junit.xml and report.html
//!     assert!(report.passed);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod baseline;
mod cells;
mod config;
mod coverage;
mod device;
mod error;
mod event;
mod finding;
mod go;
mod layers;
mod learning;
mod loading;
mod metrics;
mod operations;
mod parity;
mod ranks;
mod report;
mod resume;
mod rows;
mod run;
mod scenes;
mod session;
mod skip;
mod telemetry;
mod tokens;
mod tolerance;
mod training;

pub use baseline::Baseline;
pub use config::{CheckConfig, Suite};
pub use device::DeviceChoice;
pub use error::Error;
pub use event::{Event, Progress};
pub use report::{Check, Loading, Report, Speed, Status, Training};
pub use run::run;
