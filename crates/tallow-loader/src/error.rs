/// Why batches could not be planned or handed out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// The rank is not one of the ranks.
    #[error("rank {rank} is not among {world_size} rank(s), which are counted from 0")]
    BadShard { rank: usize, world_size: usize },
    /// A launcher's variable is missing or no number.
    #[error("the launcher's variable {name} should be a number, but is {value:?}")]
    BadVariable { name: &'static str, value: String },
    /// A setting is out of range.
    #[error("{setting} {problem}")]
    BadSetting { setting: &'static str, problem: String },
    /// There are no samples.
    #[error("the dataset has no samples")]
    Empty,
    /// The samples don't fill one step.
    #[error(
        "{samples} sample(s) cannot fill one step of {batch_size} on each of {world_size} \
         rank(s); lower the batch size, use fewer ranks, or keep the remainder"
    )]
    TooSmall { samples: u64, batch_size: usize, world_size: usize },
    /// The cursor was saved on other data or in another order.
    #[error(
        "the cursor was saved on other data or weights, or with another seed or order (its fingerprint is \
         {found:016x}, this loader's is {expected:016x}); restore those, or if the change is meant, go on from its \
         epoch and place with `Cursor::ignoring_data` (--ignore-data)"
    )]
    ForeignCursor { found: u64, expected: u64 },
    /// The cursor points outside the epochs that were asked for.
    #[error(
        "the cursor is at place {place} of epoch {epoch}, but these batches start at epoch \
         {first_epoch} and an epoch has {samples} places"
    )]
    CursorOutOfRange { epoch: u64, place: u64, first_epoch: u64, samples: u64 },
    /// The dataset's code panicked on a worker thread.
    #[error("loading the batch at place {place} of epoch {epoch} panicked: {message}")]
    Panic { epoch: u64, place: u64, message: String },
    /// The system gave no threads.
    #[error("cannot start the loader's threads: {cause}")]
    Threads { cause: String },
    /// A launcher gave this process a rank, but not the number of ranks.
    #[error(
        "{name} is {value:?}, so a launcher started this process, but no variable gives the number \
         of ranks that goes with it; set RANK and WORLD_SIZE"
    )]
    UnknownLauncher { name: &'static str, value: String },
    /// The cursor was saved on the same samples with other values.
    #[error(
        "the cursor was saved on these samples, but their content has changed since (other values, \
         images, layer or feature); restore it, or if the change is meant, resume with \
         `Cursor::ignoring_content` (--ignore-content)"
    )]
    ChangedContent,
    /// The cursor was saved on the same samples with another cache.
    #[error(
        "the cursor was saved with a cache (`delta`) that had other values for these samples; use \
         that cache, or if the change is meant, resume with `Cursor::ignoring_content` \
         (--ignore-content)"
    )]
    ChangedCache,
    /// The iterator's workers were started by another process.
    #[error(
        "these batches were started before the process forked, and a fork has none of their \
         threads; start new ones here, and resume those from the cursor"
    )]
    Forked,
    /// The cursor is of these data in the other kind of order.
    #[error(
        "the cursor was saved in another order; set `order = \"{order}\"` (--order {order}) to resume it"
    )]
    OtherOrder { order: &'static str },
    /// The process may not have the memory for a batch, beside those that are loaded ahead.
    #[error(
        "a batch needs {} MiB, and this process may not have so much more memory; lower the batch \
         size, or `prefetch` and `threads`",
        bytes.div_ceil(1 << 20)
    )]
    OutOfMemory { bytes: u64 },
    /// A batch could not be copied to its device.
    #[error("the batch at place {place} of epoch {epoch} did not reach the device: {cause}")]
    Upload { epoch: u64, place: u64, cause: String },
}

impl Error {
    pub(crate) fn setting(setting: &'static str, problem: impl Into<String>) -> Self {
        Self::BadSetting { setting, problem: problem.into() }
    }
}
