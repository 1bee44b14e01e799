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
//!
//! # The device
//!
//! `speed` multiplies matrices of small whole numbers, and verifies that the product is exact. It
//! then times dense random ones, after a round that fills the memory pool, and every repeat must
//! equal the first. On a GPU they are 4,096 × 4,096, for a second each in `f32` and, where the card
//! has it, `bf16`. On a CPU they are 512 × 512. It also copies bytes to the device and back, and
//! compares them. Each rank's figures are in the report's `speeds`. A rank that its launcher has
//! bound to one core is a warning.
//!
//! `collective` verifies and times an all-reduce on the device: 64 MiB on GPUs, 4 MiB on CPUs. It
//! warns of a rank whose products run at under 75% of the other ranks' median (50% on a CPU), or
//! whose copies to or from a GPU run at under 50%. The warning names its host and card. With one
//! rank it is skipped, except on a GPU in a build with `nccl`: there it runs NCCL with a
//! communicator of one rank.
//!
//! # Findings
//!
//! Each dataset is examined on a seeded sample. These are the shares of that sample from which a
//! finding is a warning or a failure.
//!
//! | Data, and its sample | Finding | A warning from | Fails from |
//! | --- | --- | --- | --- |
//! | Tokens: 4,096 records of each split | Records that another split also has | 1% | |
//! | | Constant records | 1% | 90% of train |
//! | | Repeated records | 5% | All of train alike |
//! | | Rows that are over half padding, masked or a run of one id | 25% | |
//! | Token files: the same, of 4,096 rows | With rows of 128 or more, a copy is 64 tokens in common, wherever they begin | 10% shared, 25% repeated | |
//! | Token files: the start of 32 | An `eos` or `bos` that is never seen | Always | |
//! | Token files: all | Two files with the same size and excerpts | One pair | |
//! | | A source that an epoch repeats | Over 4 times | |
//! | Scenes: 384 views of 32 scenes | Blank images | 2% | 90% |
//! | | Repeated images | 2% | All alike |
//! | | Cameras that don't move | One scene | 90% |
//! | | A focal length under 0.1 or over 100 image widths | One scene | 90% |
//! | | A principal point over a fifth of a side from the centre, unless the poses fit | One scene | |
//! | | Depth that never reaches as far as the next camera, as in a wrong unit | One scene | |
//! | | Poses that don't fit the pictures | One scene | |
//! | Cells: 1,024 cells | No variation on the selected genes | | All alike |
//! | | Cells that are copies, or zero in every gene | 5% | |
//! | Cells: all of `obs` | Cells left out for having no label or no control | 1% | |
//! | | A condition, or a group's controls, with under 5 cells | One | |
//! | | A column that pairs disagree on, while `match` is not set and no column is matched by default | 10% of pairs | |
//!
//! Each sampled record is looked for among all that `shards` reads after it, so a leak into a large
//! train split is found as surely as one into a small. Only exact copies of records, images and
//! cells count.
//!
//! A column of `obs` counts if the controls have the targets' labels in it, and if it explains 5%
//! of the controls' variance or is named as a cell line, cell type, donor, patient or tissue.
//!
//! # Poses
//!
//! Up to 40 views of a scene are scaled to at most 384 pixels, and their corners are matched
//! without the poses. A match's error is its distance from its epipolar line, on the part that is
//! in front of both cameras. A pair needs 12 matches that move by 3 pixels or more.
//!
//! | The pairs' median errors | Verdict |
//! | --- | --- |
//! | Half are within 1.25 pixels | The poses fit. |
//! | They would be with the poses inverted, transposed or in the other axes (OpenGL's or OpenCV's), and three times smaller | A warning that names the convention. |
//! | Three quarters are over 2.5 pixels | A warning. |
//! | Anything else, or no pair has enough matches | The pictures can't tell. That is said, and is no warning. |
//!
//! A COLMAP model's own points are used in the same way, and decide unless the pictures clearly say
//! otherwise. Nothing here sees a wrong scale, or a mistake that moves every point along its line.
//!
//! # Tolerances
//!
//! `parity` compares the loss and each gradient with the CPU's, by norm. The bound is 0.1%, and a
//! gradient under 0.1% of the largest counts as that large. In `bf16` those two figures are 5% and
//! 1%. On Metal, the weights after `resume` may differ by a tenth of their change, by norm.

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
mod suite;
mod telemetry;
mod tokens;
mod tolerance;
mod training;

pub use baseline::Baseline;
pub use config::CheckConfig;
pub use device::DeviceChoice;
pub use error::Error;
pub use event::{Event, Progress};
pub use report::{Check, Loading, Report, Speed, Status, Training};
pub use run::run;
pub use suite::Suite;
