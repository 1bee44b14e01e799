//! Whether a matrix is held in memory, and how it gets there.

use bytesize::ByteSize;

use super::part::{BY_GENE, Part};
use super::{Expression, Matrix};
use crate::Error;

const DEFAULT_BUDGET_BYTES: u64 = 256 << 20;
/// With no budget set, a compressed matrix may take this much of the job's memory. Eight ranks then
/// take half of it.
const SHARE_IF_COMPRESSED: u64 = 16;
/// A larger matrix takes so long to load that a store is the better way.
const MOST_BYTES_IF_COMPRESSED: u64 = 8 << 30;
const ENTRY_BYTES: u64 = 8;

const REMEDY: &str = "run `tallow cells prepare` once and use its store, or raise `memory`";

/// The memory that matrices may still take.
pub struct Budget {
    left_bytes: u64,
    /// The same for a matrix that is slow to read by cell. It is more only by default.
    left_bytes_if_slow: u64,
    /// Whether the user has set it. The default is exceeded for a matrix that cannot be read by cell.
    is_set: bool,
}

impl Budget {
    /// A budget of so many bytes, or the default one.
    pub fn new(bytes: Option<u64>) -> Self {
        if let Some(bytes) = bytes {
            return Self { left_bytes: bytes, left_bytes_if_slow: bytes, is_set: true };
        }
        let share = tallow_files::memory_limit() / SHARE_IF_COMPRESSED;
        Self {
            left_bytes: DEFAULT_BUDGET_BYTES,
            left_bytes_if_slow: share.clamp(DEFAULT_BUDGET_BYTES, MOST_BYTES_IF_COMPRESSED),
            is_set: false,
        }
    }

    /// Takes off what a matrix already holds.
    pub fn count(&mut self, matrix: &Matrix) {
        let bytes = matrix.held.get().map_or(0, bytes_of);
        self.left_bytes = self.left_bytes.saturating_sub(bytes);
        self.left_bytes_if_slow = self.left_bytes_if_slow.saturating_sub(bytes);
    }
}

fn bytes_of(whole: &Expression) -> u64 {
    whole.nonzero() as u64 * ENTRY_BYTES
}

impl Matrix {
    /// Loads the matrix if it fits in the budget. If it is slow to read from the disk, and
    /// stays there or takes much memory, a warning says what a store would gain.
    pub fn hold_within(mut self, budget: &Budget) -> Result<Self, Error> {
        let hindered = self.parts.iter().find_map(|part| Some((part, part.hindrance()?)));
        let most_bytes =
            if hindered.is_some() { budget.left_bytes_if_slow } else { budget.left_bytes };
        let most_entries = (most_bytes / ENTRY_BYTES) as usize;
        // A dense matrix may fit once its zeros are dropped. Finding out takes a pass over it,
        // which is worthwhile only if reading cells from the disk would be slow.
        let may_fit = self.entries() <= most_entries
            || (hindered.is_some() && self.sparse_entries() <= most_entries);
        if may_fit && let Some(whole) = self.load_at_most(most_entries)? {
            if let Some((part, hindrance)) = hindered
                && bytes_of(&whole) > budget.left_bytes
            {
                let size = ByteSize(bytes_of(&whole));
                let cause = format!(
                    "{hindrance}; so each rank holds it in {size} of memory, which `tallow cells \
                     prepare` would save"
                );
                log::warn!("{}", part.invalid(cause));
            }
            self.held = whole.into();
            return Ok(self);
        }
        let too_large = format!("it does not fit in {}", ByteSize(most_bytes));
        if let Some(part) = self.parts.iter().find(|part| part.layout.is_by_gene()) {
            let problem = format!("{too_large}, and {BY_GENE}");
            if budget.is_set {
                return Err(part.invalid(format!("{problem}; {REMEDY}")));
            }
            log::warn!(
                "{}",
                part.invalid(format!("{problem}, so it is held all the same; {REMEDY}"))
            );
            self.hold()?;
        } else if let Some((part, hindrance)) = hindered {
            log::warn!("{}", part.invalid(format!("{too_large}, and {hindrance}; {REMEDY}")));
        }
        Ok(self)
    }

    /// Maps the files of a matrix that is not held, if it has at most so many bytes.
    pub fn map_within(mut self, most_bytes: u64) -> Self {
        if self.held.get().is_some() {
            return self;
        }
        let arrays: Vec<_> = self.parts.iter_mut().flat_map(|part| part.layout.arrays()).collect();
        let sizes = arrays.iter().map(|array| array.rows().saturating_mul(array.row_bytes()));
        if sizes.fold(0, usize::saturating_add) as u64 <= most_bytes {
            for array in arrays {
                array.map();
            }
        }
        self
    }

    /// The whole matrix, which is kept from here on.
    pub fn hold(&self) -> Result<&Expression, Error> {
        if let Some(held) = self.held.get() {
            return Ok(held);
        }
        let loaded = self.load()?;
        Ok(self.held.get_or_init(|| loaded))
    }

    pub(crate) fn load(&self) -> Result<Expression, Error> {
        self.load_at_most(usize::MAX)?.ok_or_else(|| self.parts[0].too_large())
    }

    /// The whole matrix, or `None` if it has more than `most_entries` or the system refuses the memory.
    fn load_at_most(&self, most_entries: usize) -> Result<Option<Expression>, Error> {
        if let [part] = &self.parts[..]
            && part.layout.is_by_gene()
        {
            return part.load_by_gene().map(Some);
        }
        let Some(mut whole) = Expression::with_room(self.sparse_entries()) else { return Ok(None) };
        let mut is_too_large = false;
        let outcome = self.for_each_window(|_, rows| {
            is_too_large = whole.nonzero() + rows.nonzero() > most_entries;
            if is_too_large {
                return Err(self.parts[0].too_large());
            }
            whole.append(rows);
            Ok(())
        });
        // That error only served to end the pass.
        if is_too_large {
            return Ok(None);
        }
        outcome?;
        Ok(Some(whole))
    }

    fn entries(&self) -> usize {
        self.parts.iter().map(Part::entries).fold(0, usize::saturating_add)
    }

    fn sparse_entries(&self) -> usize {
        self.parts
            .iter()
            .filter(|part| part.is_sparse())
            .map(Part::entries)
            .fold(0, usize::saturating_add)
    }
}
