use std::path::{Path, PathBuf};

/// Why a step could not be taken, a checkpoint could not be saved or loaded, or the ranks could not work together.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
    #[error(transparent)]
    Launcher(#[from] tallow_loader::Error),
    /// A file is not as it was written.
    #[error("{path}: damaged: {cause}")]
    Damaged { path: PathBuf, cause: String },
    /// A sound file belongs to another model. Nothing was loaded.
    #[error("{path}: does not fit this model: {}", differences.join("; "))]
    Mismatch { path: PathBuf, differences: Vec<String> },
    /// The user's own state does not go through JSON.
    #[error("{path}: the run's own state {problem}")]
    State { path: PathBuf, problem: String },
    /// Another process saves into the same folder.
    #[error("{path}: another process is saving checkpoints here; give each job its own folder")]
    Busy { path: PathBuf },
    /// The place for copies holds a checkpoint that is not this run's. Nothing was loaded or removed.
    #[error("{path}: {problem}; give each run its own place for copies")]
    SharedPlace { path: PathBuf, problem: String },
    /// A launcher started several ranks, and this build cannot join them.
    #[error(
        "this is one of {ranks} ranks, but the build lacks the feature `mpi`, so each would \
         train its own model; build with `--features mpi`, or set MASTER_ADDR and MASTER_PORT as \
         torchrun does"
    )]
    NoMpi { ranks: usize },
    /// MPI does not join the ranks that the launcher started.
    #[error(
        "the launcher's variables say {launcher} rank(s), but MPI has joined {mpi}; start with \
         the mpirun of the MPI that this was built with, or with `srun --mpi=pmix`"
    )]
    RankCount { launcher: usize, mpi: usize },
    /// Something that must be the same on all ranks is not.
    #[error("the ranks disagree on {what}")]
    Disagreement { what: String },
    /// An argument is out of range.
    #[error("{argument} {problem}")]
    BadArgument { argument: &'static str, problem: String },
    /// The system refused a signal handler.
    #[error("cannot watch for SIGTERM: {cause}")]
    Signal { cause: std::io::Error },
    /// Parameters that are not frozen got no gradient. No weight was changed.
    #[error(
        "no gradient reaches {} of {trained} parameters: {}; the likely cause is one of candle's \
         fused operations (LayerNorm, RmsNorm, softmax_last_dim, rope, sdpa) or a `detach`, which \
         cut the backward pass; use those of tallow-ops, freeze what is not to be trained, or name \
         what some steps do not use in `with_optional_gradients`",
        names.len(),
        first_few(names)
    )]
    NoGradient { names: Vec<String>, trained: usize },
    /// A folder has no checkpoint of the kind that is asked for.
    #[error("{path}: holds no {wanted}")]
    NoCheckpoint { path: PathBuf, wanted: &'static str },
    /// The ranks did not find each other at `MASTER_ADDR`.
    #[error("the ranks cannot meet at {address}: {problem}")]
    Meeting { address: String, problem: String },
    /// A build for CUDA has no GPU to train on.
    #[error(
        "this build trains on CUDA, but the driver finds no GPU; see what `nvidia-smi` and \
         CUDA_VISIBLE_DEVICES say, or build without the feature `cuda` to train on the CPU"
    )]
    NoGpu,
}

impl Error {
    pub(crate) fn argument(argument: &'static str, problem: impl Into<String>) -> Self {
        Self::BadArgument { argument, problem: problem.into() }
    }

    /// `Ok` if there are no differences.
    pub(crate) fn unless_fitting(path: &Path, mut differences: Vec<String>) -> Result<(), Self> {
        const MOST: usize = 50;
        if differences.len() > MOST {
            let more = differences.drain(MOST..).count();
            differences.push(format!("and {more} more"));
        }
        if differences.is_empty() {
            Ok(())
        } else {
            Err(Self::Mismatch { path: path.into(), differences })
        }
    }
}

pub(crate) fn first_few(names: &[String]) -> String {
    const MOST: usize = 4;
    let shown = names[..names.len().min(MOST)].join(", ");
    if names.len() > MOST { format!("{shown} and {} more", names.len() - MOST) } else { shown }
}
