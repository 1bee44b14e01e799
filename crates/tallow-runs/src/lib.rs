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
//!
//! # Images
//!
//! Another thread encodes and writes the images. Logging one waits only while 64 MiB of pixels or
//! 256 images are unwritten. `flush`, `end` and a drop wait for them, and `kill -9` loses them. An
//! image that cannot be written is left out, with one warning for its key.
//!
//! A key has up to 1,024 bytes. Give an image a key that no metric has, since TensorBoard has one
//! kind of data for a key.
//!
//! # Whether a run is running
//!
//! A run is `running` while its process holds the journal's file lock, which a forked child does
//! not inherit. On a file system without `flock` it is `running` while the journal has been touched
//! within two minutes, which its process does every 20 s; a second writer goes unnoticed there.
//!
//! # Thinned curves
//!
//! A metric of over 1,024 points is thinned to between 512 and 1,024 stretches. Each keeps its
//! least and greatest point and its first NaN or infinity, so no spike is lost. Smoothing is a
//! moving average over the stretches' means.
//!
//! # TensorBoard's event files
//!
//! Tallow writes these files and never reads them. They are TFRecord files of TensorBoard's
//! `Event`, one for each attempt of a run. Each begins with the `file_version` `brain.Event:2`. A
//! metric is a `simple_value`, which is an `f32`. An image is an `image` that holds its PNG file.
//! Params are the `hparams` plugin's `session_start_info`, as numbers where they are numbers. After
//! a resume, a `SessionLog` of `START` tells TensorBoard to drop the steps that are run again.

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
