//! A matrix that is stored by gene, sorted into bands of cells in a scratch file.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use tallow_files::{PathContext, StoredFile};

use super::Expression;
use super::layout::windows_of;
use super::part::Part;
use crate::Error;

const BAND_ENTRIES: usize = 1 << 21;
/// For the entries that wait to be written, of all bands together.
const PENDING_BYTES: usize = 1 << 26;

/// A cell, a gene and a value's bits.
type Entry = [u32; 3];

pub(super) struct Spill {
    /// How many entries the cells before each have, and last the total.
    pub(super) starts: Vec<usize>,
    pub(super) bands: Vec<Range<usize>>,
    file: StoredFile,
}

/// A band's entries that are not written yet, and where they go.
struct Pending {
    first_byte: u64,
    entries: Vec<Entry>,
}

impl Spill {
    /// Takes two passes: one to count each cell's entries, and one to deal them out.
    pub(super) fn write(part: &Part, path: &Path) -> Result<Self, Error> {
        let starts = count(part)?;
        let bands = windows_of(part.cells, BAND_ENTRIES, |cell| starts[cell]);
        let file = File::create(path).at(path, "create")?;
        let flush = |pending: &mut Pending| {
            let bytes: &[u8] = bytemuck::cast_slice(&pending.entries);
            file.write_all_at(bytes, pending.first_byte).at(path, "write")?;
            pending.first_byte += bytes.len() as u64;
            pending.entries.clear();
            Ok::<_, Error>(())
        };
        let most_pending =
            (PENDING_BYTES / size_of::<Entry>() / bands.len().max(1)).clamp(1, 1 << 16);
        let empty = |band: &Range<usize>| Pending {
            first_byte: byte_of(starts[band.start]),
            entries: Vec::new(),
        };
        let mut pending: Vec<_> = bands.iter().map(empty).collect();
        part.for_each_window(|genes, columns| {
            for (gene, column) in genes.zip(columns.lines()) {
                for (cell, value) in column.entries() {
                    let pending =
                        &mut pending[bands.partition_point(|band| band.end <= cell as usize)];
                    pending.entries.push([cell, part.column_of(gene), value.to_bits()]);
                    if pending.entries.len() == most_pending {
                        flush(pending)?;
                    }
                }
            }
            Ok(())
        })?;
        pending.iter_mut().try_for_each(flush)?;
        Ok(Self { starts, bands, file: StoredFile::open(path)? })
    }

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

fn count(part: &Part) -> Result<Vec<usize>, Error> {
    let mut starts = vec![0; part.cells + 1];
    part.for_each_window(|_, columns| {
        columns.indices.iter().for_each(|&cell| starts[cell as usize + 1] += 1);
        Ok(())
    })?;
    for cell in 0..part.cells {
        starts[cell + 1] += starts[cell];
    }
    Ok(starts)
}

fn byte_of(entry: usize) -> u64 {
    (entry * size_of::<Entry>()) as u64
}
