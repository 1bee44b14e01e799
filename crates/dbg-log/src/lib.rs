//! Scoped training metrics, as easy as `dbg!`, averaged and handed to a [`Sink`]. Does no I/O.
//!
//! ```
//! use dbg_log::{Logger, MemorySink};
//!
//! let sink = MemorySink::default();
//! let log = Logger::new(sink.clone());
//! let attention = log.scope("attn"); // cheap: keep it in the layer
//!
//! for step in 1..=10 {
//!     let _train = log.scope("train").enter();
//!     attention.add("entropy", step);
//!     log.max("peak", move || step * 2); // deferred until the commit
//!     log.commit_or_warn(step);
//! }
//! log.end()?;
//! assert_eq!(sink.series("train/attn/entropy"), [(10, 5.5)]);
//! assert_eq!(sink.series("train/peak"), [(10, 20.0)]);
//! # Ok::<(), dbg_log::Error>(())
//! ```
//!
//! With the feature `candle`, a scalar tensor is a value too. It is reduced on its device, and one
//! copy brings all keys to the host at a report.
//!
//! # Reports
//!
//! `commit(step)` ends a step. When the step reaches or passes a multiple of `every` (default 10;
//! never step 0), each key's values since the last report become one point, at the last step that
//! fed it. `flush`, `end` and a drop report what is left. Values that no commit has followed go to
//! the last step, or to the next if their key has a point there already. `Window::LastStep` reports
//! the reporting step's values alone, and never runs the other steps' closures.
//!
//! A report makes one copy to the host for each device, which is the only time that logging waits
//! for one. The exception is an `i16` or `i32` tensor on CUDA, which is copied at once. Closures
//! run in the scope where they were given.

mod accumulator;
mod config;
mod error;
mod guard;
mod keys;
mod logger;
mod memory;
mod outlet;
mod params;
mod passwords;
mod reduce;
mod scope;
mod sink;
mod state;
#[cfg(feature = "candle")]
mod tensor;
mod value;

pub use config::{LogConfig, Window};
pub use error::{Error, Failure};
pub use guard::Guard;
pub use logger::Logger;
pub use memory::MemorySink;
#[doc(hidden)]
pub use passwords::without_passwords;
pub use reduce::Reduce;
pub use scope::{Metric, Scope};
pub use sink::{Point, Sink, SinkError, Status};
pub use value::Value;
