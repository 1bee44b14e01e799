use std::path::PathBuf;

/// Why a checkpoint could not be saved or loaded, or the ranks could not work together.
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
    /// A launcher started several ranks, and this build cannot join them.
    #[error(
        "this is one of {ranks} ranks, but the build lacks the feature `mpi`, so each would \
         train its own model; build with `--features mpi`"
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
}
