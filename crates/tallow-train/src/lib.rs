//! Parts for your own candle training loop, so that a run survives being stopped and spreads over
//! several ranks. There is no trainer framework.
//!
//! ```
//! use candle_core::{DType, Tensor};
//! use tallow_loader::{LoaderConfig, Plan};
//! use tallow_train::{Checkpoint, Checkpoints, FusedAdamW, Group, Parameters, Schedule};
//!
//! # let folder = tempfile::tempdir()?;
//! let group = Group::join()?; // one rank, or all that the launcher started
//! let device = group.device()?;
//! let parameters = Parameters::new(42);
//! let model = tallow_ops::Linear::new(4, 1, parameters.builder(DType::F32, &device))?;
//! let schedule = Schedule::cosine(1e-2, 1000).with_warm_up(50);
//! let mut optimizer = FusedAdamW::new(&parameters, schedule)?.with_max_norm(1.0);
//!
//! let loss = Tensor::ones((8, 4), DType::F32, &device)?.apply(&model)?.sqr()?.mean_all()?;
//! let mut gradients = loss.backward()?;
//! group.average_gradients(&parameters, &mut gradients, 8.0)?;
//! optimizer.step(&gradients)?;
//!
//! # let batches = Plan::new(100, &LoaderConfig::default())?.epochs(..);
//! let mut checkpoints = Checkpoints::new(folder.path(), 3, &group);
//! let checkpoint = Checkpoint::new(optimizer.steps(), batches.cursor(), None, ());
//! checkpoints.save_with(&parameters, &[&optimizer], &checkpoint)?;
//! let resumed = checkpoints.load_with::<()>(&parameters, &mut [&mut optimizer])?;
//! assert_eq!(resumed.map(|checkpoint| checkpoint.step), Some(1));
//! group.finish();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Ranks that torchrun starts need no feature. Those of `mpirun` and `srun` need `mpi`. With `nccl`,
//! gradients stay on the GPUs.

mod accumulator;
mod backend;
mod checkpoint;
mod ema;
mod error;
mod export;
mod frozen;
mod fused_adamw;
mod group;
mod initial;
mod model_files;
mod moments;
mod parameters;
mod pretrained;
mod role;
mod save_times;
mod schedule;
mod sigterm;
mod state;
mod statistics;
mod tensor_file;
mod termination;

pub use accumulator::Accumulator;
pub use checkpoint::{Checkpoint, Checkpoints, Saved};
pub use ema::Ema;
pub use error::Error;
pub use fused_adamw::FusedAdamW;
pub use group::{Collective, Group, core_warning};
pub use parameters::Parameters;
pub use role::Role;
pub use save_times::SaveTimes;
pub use schedule::Schedule;
pub use state::{State, StateError};
pub use termination::Termination;
