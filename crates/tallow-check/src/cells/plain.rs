//! Compares a batch with the file, whose values are read through the HDF5 library's own
//! conversions and none of `tallow-anndata`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hdf5_pure::{Dataset, Datatype, DatatypeByteOrder, File, Group};
use tallow_cells::{AnnData, GrnBatch};
use tallow_files::{NumberKind, NumberType};

/// Bounds on the work: each pair may cost a compressed chunk to read, and in CSC each gene does.
const MOST_PAIRS: usize = 8;
const MOST_GENES_OF_CSC: usize = 64;
/// The ids of HDF5's filters from this one on are plugins, of which the library reads only LZF.
const FIRST_PLUGIN: u16 = 256;
const LZF: u16 = 32000;

/// Values by cell and gene. Those that a sparse matrix leaves out are zero.
type Entries = HashMap<(usize, u32), f64>;

/// Gives the number of pairs that were compared: none where the library cannot read the screen.
pub(super) fn verify(batch: &GrnBatch, data: &AnnData, layer: Option<&str>) -> Result<usize> {
    let pairs = batch.cells.len().min(MOST_PAIRS);
    let mut rows = Vec::new();
    for (row, &[source, target]) in batch.cells[..pairs].iter().enumerate() {
        rows.push((source, batch.src_cell_data.row(row)));
        rows.push((target, batch.tgt_cell_data.row(row)));
    }
    for (path, own_cells) in data.files() {
        let own_rows: Vec<_> = rows.iter().filter(|(cell, _)| own_cells.contains(cell)).collect();
        if own_rows.is_empty() {
            continue;
        }
        let Some((file, name)) = open(path, layer)? else { return Ok(0) };
        let cells: Vec<_> = own_rows.iter().map(|(cell, _)| cell - own_cells.start).collect();
        let mut genes = columns_in(path, batch, data, layer)?;
        let stored = read(&file, &name, &cells, &mut genes)
            .with_context(|| format!("{}: {name}", path.display()))?;
        for ((_, values), cell) in own_rows.into_iter().zip(cells) {
            for (&found, &gene) in values.iter().zip(&genes) {
                let expected = stored.get(&(cell, gene)).map_or(0.0, |&value| value as f32);
                ensure!(
                    found == expected,
                    "{}: gene {gene} of the cell {:?} is {expected}, but the batch has {found}",
                    path.display(),
                    data.cell_name(own_cells.start + cell)
                );
            }
        }
    }
    Ok(pairs)
}

/// The file and the layer's name in it, unless it is Zarr, or remote, or needs one of HDF5's plugins.
fn open(path: &Path, layer: Option<&str>) -> Result<Option<(File, String)>> {
    if path.is_dir() || tallow_files::is_url(path) {
        return Ok(None);
    }
    let file = File::open_streaming(path)?;
    let names = match layer {
        None | Some("X") => vec!["X".into()],
        Some(layer) => vec![format!("layers/{layer}"), "raw/X".into(), "raw.X".into()],
    };
    let is_there = |name: &String| file.group(name).is_ok() || file.dataset(name).is_ok();
    let name = names.into_iter().find(is_there).context("the layer is not in the file")?;
    let arrays =
        ["", "/data", "/indices", "/indptr"].map(|part| file.dataset(&format!("{name}{part}")));
    let is_plain =
        arrays.iter().flatten().flat_map(Dataset::filters).all(|id| id < FIRST_PLUGIN || id == LZF);
    Ok(is_plain.then_some((file, name)))
}

/// The batch's genes as one of the screen's files numbers them.
fn columns_in(
    path: &Path,
    batch: &GrnBatch,
    data: &AnnData,
    layer: Option<&str>,
) -> Result<Vec<u32>> {
    let mut columns = batch.input_gene_ids.to_vec();
    if data.files().len() == 1 {
        return Ok(columns);
    }
    let own = AnnData::open(path)?.with_genes_of(layer)?;
    if own.gene_names() != data.gene_names() {
        let by_name: HashMap<_, u32> = own.gene_names().iter().zip(0..).collect();
        for column in &mut columns {
            *column = *by_name
                .get(&data.gene_names()[*column as usize])
                .context("a file lacks a gene")?;
        }
    }
    Ok(columns)
}

/// The values of `cells`. Where the file is stored by gene, `genes` is cut to those that were read.
fn read(file: &File, name: &str, cells: &[usize], genes: &mut Vec<u32>) -> Result<Entries> {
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
