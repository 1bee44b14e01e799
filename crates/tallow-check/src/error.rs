/// Why the check could not run at all. What goes wrong within a suite is in the report instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    /// The ranks could not be joined.
    #[error(transparent)]
    Ranks(#[from] tallow_train::Error),
    /// An exchange failed on this rank. The process must exit, so that the others are ended too.
    #[error("this rank can no longer keep in step with the others")]
    LostRanks,
    /// A file is not a check's `report.json`.
    #[error("{path}: not a report of `tallow check`: {cause}")]
    NotAReport { path: std::path::PathBuf, cause: String },
}
