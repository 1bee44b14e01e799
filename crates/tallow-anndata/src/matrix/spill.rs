//! A matrix that is stored by gene, sorted into bands of cells in a scratch file.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tallow_files::{PathContext, StoredFile};

use super::Expression;
use super::windows::windows_of;
use crate::Error;

/// About how many entries a band has.
const BAND_ENTRIES: usize = 1 << 21;
/// The memory for the entries that wait to be written, of all bands together.
const PENDING_BYTES: usize = 1 << 26;

/// A cell, a gene and a value's bits.
type Entry = [u32; 3];

/// The scratch file. Its bands lie in order, and the entries within a band in any order.
pub(super) struct Spill {
    /// For each cell the number of entries before it, followed by the number of all entries.
    pub(super) starts: Vec<usize>,
    pub(super) bands: Vec<Range<usize>>,
    file: StoredFile,
}

/// Takes entries in any order, and writes each into its cell's band.
pub(super) struct SpillWriter {
    path: PathBuf,
    file: File,
    starts: Vec<usize>,
    bands: Vec<Range<usize>>,
    pending: Vec<Pending>,
    /// A band's pending entries are written once they are this many.
    most_pending: usize,
}

/// A band's entries that are not written yet, and where they go.
struct Pending {
    first_byte: u64,
    entries: Vec<Entry>,
}

impl SpillWriter {
    /// `starts` is as in [`Spill::starts`].
    pub(super) fn create(path: &Path, starts: Vec<usize>) -> Result<Self, Error> {
        let bands = windows_of(starts.len() - 1, BAND_ENTRIES, |cell| starts[cell]);
        let mut pending = Vec::new();
        for band in &bands {
            pending.push(Pending { first_byte: byte_of(starts[band.start]), entries: Vec::new() });
        }
        let most_pending =
            (PENDING_BYTES / size_of::<Entry>() / bands.len().max(1)).clamp(1, 1 << 16);
        let file = File::create(path).at(path, "create")?;
        Ok(Self { path: path.into(), file, starts, bands, pending, most_pending })
    }

    pub(super) fn push(&mut self, cell: u32, gene: u32, value: f32) -> Result<(), Error> {
        let band = self.bands.partition_point(|band| band.end <= cell as usize);
        let entries = &mut self.pending[band].entries;
        entries.push([cell, gene, value.to_bits()]);
        if entries.len() == self.most_pending {
            self.flush(band)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Spill, Error> {
        for band in 0..self.bands.len() {
            self.flush(band)?;
        }
        Ok(Spill { starts: self.starts, bands: self.bands, file: StoredFile::open(&self.path)? })
    }

    fn flush(&mut self, band: usize) -> Result<(), Error> {
        let pending = &mut self.pending[band];
        let bytes: &[u8] = bytemuck::cast_slice(&pending.entries);
        self.file.write_all_at(bytes, pending.first_byte).at(&self.path, "write")?;
        pending.first_byte += bytes.len() as u64;
        pending.entries.clear();
        Ok(())
    }
}

impl Spill {
    /// The rows of one of [`bands`](Self::bands).
    pub(super) fn read_band(&self, cells: &Range<usize>) -> Result<Expression, Error> {
        let path = self.file.path();
        let mut entries = vec![Entry::default(); self.starts[cells.end] - self.starts[cells.start]];
        let first_byte = byte_of(self.starts[cells.start]);
        self.file.read_at(first_byte, bytemuck::cast_slice_mut(&mut entries)).at(path, "read")?;
        let entry =
            |&[cell, gene, bits]: &Entry| (cell as usize - cells.start, gene, f32::from_bits(bits));
        Expression::of_entries(cells.len(), entries.iter().map(entry))
            .ok_or_else(|| Error::invalid(path, "there is too little memory"))
    }
}

fn byte_of(entry: usize) -> u64 {
    (entry * size_of::<Entry>()) as u64
}
