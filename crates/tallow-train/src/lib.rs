//! Parts for your own candle training loop, so that a run survives being stopped and spreads over
//! several ranks. There is no trainer framework.
//!
//! ```
//! use candle_core::{DType, Tensor};
//! use candle_nn::Optimizer;
//! use tallow_loader::{LoaderConfig, Plan};
//! use tallow_train::{AdamW, Checkpoint, Checkpoints, Group, Parameters};
//!
//! # let folder = tempfile::tempdir()?;
//! let group = Group::join()?; // one rank, or all that mpirun started
//! let (device, parameters) = (group.device()?, Parameters::new(42));
//! let model = candle_nn::linear(4, 1, parameters.builder(DType::F32, &device))?;
//! let mut optimizer = AdamW::new_lr(parameters.vars(), 1e-2)?;
//!
//! let loss = Tensor::ones((8, 4), DType::F32, &device)?.apply(&model)?.sqr()?.mean_all()?;
//! let mut gradients = loss.backward()?;
//! group.average_gradients(&parameters, &mut gradients, 8.0)?;
//! parameters.clip_gradients(&mut gradients, 1.0)?;
//! optimizer.step(&gradients)?;
//!
//! # let batches = Plan::new(100, &LoaderConfig::default())?.epochs(..);
//! let mut checkpoints = Checkpoints::new(folder.path(), 3, &group);
//! checkpoints.save(&parameters, &[&optimizer], &Checkpoint::new(1, batches.cursor(), None, ()))?;
//! let resumed = checkpoints.load::<()>(&parameters, &mut [&mut optimizer])?;
//! assert_eq!(resumed.map(|checkpoint| checkpoint.step), Some(1));
//! group.finish();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Several ranks need the feature `mpi`, or a [`Collective`] of your own.

mod adamw;
mod checkpoint;
mod error;
mod group;
mod parameters;
mod tensor_file;
mod termination;

pub use adamw::AdamW;
pub use checkpoint::{Checkpoint, Checkpoints};
pub use error::Error;
pub use group::{Collective, Group};
pub use parameters::Parameters;
pub use termination::Termination;
