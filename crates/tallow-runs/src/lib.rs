//! A run's journal on disk: the default [`Sink`](dbg_log::Sink), which needs no server.
//!
//! A journal is append-only and checksummed, and is written off the training thread. Cut at any
//! byte, it opens with every whole entry.
//!
//! ```
//! use dbg_log::Logger;
//! use tallow_runs::{RunStatus, Runs};
//!
//! # let folder = tempfile::tempdir()?;
//! let runs = Runs::in_folder(folder.path()); // or `Runs::default()`
//! let log = Logger::new(runs.create("go", "baseline")?);
//! log.add("loss", 0.5);
//! log.commit_or_warn(1);
//! log.end()?;
//!
//! let run = runs.find("baseline")?;
//! assert_eq!(run.status, RunStatus::Finished);
//! assert_eq!(run.points()?.next().unwrap()?.value, 0.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Summary`] is what a run has logged, thinned for showing. With the feature `tensorboard`,
//! `EventFiles` writes a run for TensorBoard.

mod attempts;
mod entry;
mod error;
mod frame;
mod image;
mod image_writer;
mod journal;
mod reader;
mod run;
mod runs;
mod series;
mod summary;
#[cfg(feature = "tensorboard")]
mod tensorboard;
mod writer;

pub use entry::Entry;
pub use error::Error;
pub use image::{Image, LoggedImage};
pub use journal::Journal;
pub use reader::Entries;
pub use run::{RunInfo, RunStatus};
pub use runs::Runs;
pub use series::{Sample, Series, Stretch};
pub use summary::{Param, Summary};
#[cfg(feature = "tensorboard")]
pub use tensorboard::EventFiles;
