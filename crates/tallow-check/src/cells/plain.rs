//! Holds a batch against the file, read through the HDF5 library's own conversions and none of
//! `tallow-cells`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hdf5_pure::{Dataset, Datatype, DatatypeByteOrder, File, Group};
use tallow_cells::GrnBatch;
use tallow_files::{NumberKind, NumberType};

/// Each may cost a compressed chunk, and in CSC each gene does.
const MOST_PAIRS: usize = 8;
const MOST_GENES_OF_CSC: usize = 64;

/// Values by cell and gene. Those that a sparse matrix leaves out are zero.
type Entries = HashMap<(usize, u32), f64>;

/// Gives the number of pairs that were compared.
pub(super) fn verify(batch: &GrnBatch, path: &Path, layer: Option<&str>) -> Result<usize> {
    let pairs = &batch.cells[..batch.cells.len().min(MOST_PAIRS)];
    let mut genes = batch.input_gene_ids.to_vec();
    let name =
        layer.filter(|&layer| layer != "X").map_or("X".into(), |layer| format!("layers/{layer}"));
    let stored = read(path, &name, pairs.as_flattened(), &mut genes)
        .with_context(|| format!("{}: {name}", path.display()))?;

    let sides =
        [(&batch.src_cell_data, &batch.src_cell_id), (&batch.tgt_cell_data, &batch.tgt_cell_id)];
    for (side, (values, names)) in sides.into_iter().enumerate() {
        for (row, pair) in pairs.iter().enumerate() {
            for (&found, &gene) in values.row(row).iter().zip(&genes) {
                let expected = stored.get(&(pair[side], gene)).map_or(0.0, |&value| value as f32);
                ensure!(
                    found == expected,
                    "{}: gene {gene} of the cell {:?} is {expected}, but the batch has {found}",
                    path.display(),
                    names[row]
                );
            }
        }
    }
    Ok(pairs.len())
}

/// The values of `cells`. Where the file is stored by gene, `genes` is cut to those that were read.
fn read(path: &Path, name: &str, cells: &[usize], genes: &mut Vec<u32>) -> Result<Entries> {
    let file = File::open_streaming(path)?;
    let mut entries = Entries::new();
    let Ok(group) = file.group(name) else {
        let dense = file.dataset(name)?;
        for &cell in cells {
            let row = numbers(&dense, cell as u64, 1)?;
            entries.extend((0..).map(|gene| (cell, gene)).zip(row));
        }
        return Ok(entries);
    };
    let sparse = Sparse::open(&group)?;
    if sparse.is_by_gene {
        genes.truncate(MOST_GENES_OF_CSC);
        for &gene in &*genes {
            let line = sparse.line(gene.into())?.into_iter();
            let line = line.map(|(cell, value)| ((cell as usize, gene), value));
            entries.extend(line.filter(|((cell, _), _)| cells.contains(cell)));
        }
    } else {
        for &cell in cells {
            let line = sparse.line(cell as u64)?.into_iter();
            entries.extend(line.map(|(gene, value)| ((cell, gene as u32), value)));
        }
    }
    Ok(entries)
}

/// The library misreads 16-bit floats, so those alone are decoded by us.
fn numbers(dataset: &Dataset, first_row: u64, rows: u64) -> Result<Vec<f64>> {
    let Datatype::FloatingPoint { size: 2, byte_order, .. } = dataset.datatype()? else {
        return Ok(dataset.read_f64_rows(first_row, rows)?);
    };
    let halves = NumberType::new(NumberKind::Float, 2, byte_order == DatatypeByteOrder::BigEndian);
    Ok(halves.context("halves are unknown")?.decode(&dataset.read_raw_rows(first_row, rows)?))
}

struct Sparse {
    is_by_gene: bool,
    starts: Dataset,
    indices: Dataset,
    values: Dataset,
}

impl Sparse {
    fn open(group: &Group) -> Result<Self> {
        let attributes = group.attrs()?;
        let encoding = attributes.get("encoding-type").or(attributes.get("h5sparse_format"));
        Ok(Self {
            is_by_gene: encoding
                .and_then(|kind| kind.as_str())
                .is_some_and(|kind| kind.starts_with("csc")),
            starts: group.dataset("indptr")?,
            indices: group.dataset("indices")?,
            values: group.dataset("data")?,
        })
    }

    /// A row of CSR or a column of CSC. Values with the same index add up, as in SciPy.
    fn line(&self, line: u64) -> Result<HashMap<u64, f64>> {
        let bounds = self.starts.read_f64_rows(line, 2)?;
        let [start, end] = *bounds.first_chunk().context("indptr is too short")?;
        let count = (end - start) as u64;
        let indices = self.indices.read_f64_rows(start as u64, count)?;
        let values = numbers(&self.values, start as u64, count)?;
        let mut sums = HashMap::new();
        for (index, value) in indices.into_iter().zip(values) {
            *sums.entry(index as u64).or_default() += value;
        }
        Ok(sums)
    }
}
