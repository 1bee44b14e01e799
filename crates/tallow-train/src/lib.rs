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
//!
//! # Copies of checkpoints
//!
//! A copy counts once its `checkpoint.json` is there, which is written last. Object storage has no
//! lock, so each checkpoint states which run it belongs to.
//!
//! | If | Then |
//! | --- | --- |
//! | The place has copies of another run than the folder's | A load is an error, and so is a first save without a load. |
//! | The folder is empty | The job goes on from the copies, as on a new node. If they were `named` otherwise than the job, that is an error. |
//! | Another job's copy appears while this one runs | This job goes on saving to its folder, but copies and removes nothing. Each save logs an error, and `wait_for_copies()` fails. |
//! | A copy's `checkpoint.json` cannot be read | A load is an error. |
//! | A copy's `checkpoint.json` is missing or damaged | It is passed over with a warning. If no checkpoint is whole, that is an error and never a fresh start. |
//! | A job was killed while it copied | The next job's copies remove what it left, the parts of an upload included. For that, a hidden `.tallow-upload-NAME` holds the id of each upload in parts while it lasts. |
//!
//! Two runs whose first checkpoints state no run cannot be told apart, unless one job is still
//! copying.
//!
//! # How ranks meet and stop
//!
//! torchrun holds `MASTER_PORT`, so rank 0 listens on that port plus 1,000 (minus 1,000 from 64,536
//! up), and only until all ranks have come. Where all are on one machine it listens on loopback.
//! The connections have no password or encryption, so use a trusted network. A build with `mpi`
//! meets in this way too, unless `mpirun` or `srun --mpi` started the ranks themselves.
//!
//! Rank 0 turns away a rank of another job, which it tells by `TORCHELASTIC_RUN_ID`,
//! `SLURM_JOB_ID`, `PBS_JOBID`, `LSB_JOBID` and `FLUX_JOB_ID`. Two jobs with the same ids, data,
//! seed and first weights cannot be told apart, so give those their own ports or `TALLOW_JOB_ID`.
//!
//! Rank 0 names a silent rank in a warning after 10 s, and again at each doubling of that time. The
//! other ranks warn after 60 s. Gradients are summed as `f32`, in buffers of 64 MiB. The ranks'
//! first connection to each other within NCCL has no time limit.
//!
//! The running statistics of candle's `BatchNorm` need no gradient. Each rank keeps its own, and
//! rank 0's are saved.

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
