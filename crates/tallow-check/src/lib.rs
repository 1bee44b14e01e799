//! Proves that data, device and logging work together, by training small models on them.
//!
//! This is the library behind `tallow check`. Each [`Suite`] runs on a sample that it makes, or on
//! the data that the [`CheckConfig`] names.
//!
//! ```no_run
//! use tallow_check::{CheckConfig, Suite};
//!
//! let mut config = CheckConfig::default();
//! config.suites = vec![Suite::Go];
//! config.go_dir = Some("data/go".into());
//! let report = tallow_check::run(&config, &mut |_| {})?;
//! assert!(report.passed);
//! # Ok::<(), tallow_check::Error>(())
//! ```

mod cells;
mod config;
mod coverage;
mod device;
mod error;
mod go;
mod layers;
mod learning;
mod metrics;
mod report;
mod run;
mod scenes;
mod session;
mod telemetry;
mod training;

pub use config::{CheckConfig, Suite};
pub use device::DeviceChoice;
pub use error::Error;
pub use report::{Check, Report, Status, Training};
pub use run::run;
pub use session::Progress;
