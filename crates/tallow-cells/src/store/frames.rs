//! Copies `obs` and `var` into a store.

use serde_json::json;
use tallow_anndata::internal::{StoredColumn, StoredFrame, is_safe_name};
use tallow_files::{NumberKind, NumberType};

use super::writer::{Dtype, Writer, encoded_as};
use crate::{AnnData, Error, Labels};

/// `cells` are in the order of the store's rows.
pub(super) fn write_obs(writer: &mut Writer, data: &AnnData, cells: &[u32]) -> Result<(), Error> {
    let source = StoredFrame::obs(data)?;
    let rows = cells.iter().map(|&cell| source.row_of(cell as usize) as u32).collect();
    let frame = FrameCopy { name: "obs", source, rows, is_strict: data.is_prepared() };
    frame.write(writer, |row| data.cell_name(cells[row] as usize))
}

/// The columns are the first file's.
pub(super) fn write_var(writer: &mut Writer, data: &AnnData) -> Result<(), Error> {
    let source = StoredFrame::var(data)?;
    let genes = data.gene_names();
    let rows = (0..genes.len()).map(|gene| source.row_of(gene) as u32).collect();
    let frame = FrameCopy { name: "var", source, rows, is_strict: data.is_prepared() };
    frame.write(writer, |row| &genes[row])
}

struct FrameCopy<'a> {
    name: &'static str,
    source: StoredFrame<'a>,
    /// The source's row for each of the store's.
    rows: Vec<u32>,
    /// Whether a column that cannot be read is an error. Otherwise it is left out with a warning.
    is_strict: bool,
}

impl FrameCopy<'_> {
    fn write<'a>(
        &self,
        writer: &mut Writer,
        name_of_row: impl Fn(usize) -> &'a str,
    ) -> Result<(), Error> {
        let index = if is_safe_name(&self.source.index) { &self.source.index } else { "_index" };
        // The group is written last, since its attributes list the columns that could be copied.
        // Until then this entry keeps the writer from making a plain group in its place.
        writer.metadata.insert(self.name.into(), 0);
        writer.strings(&format!("{}/{index}", self.name), self.rows.len(), name_of_row)?;
        let mut written = Vec::new();
        for column in self.source.columns.iter().filter(|column| *column != index) {
            let path = format!("{}/{column}", self.name);
            match self.source.column(column) {
                Ok(_) if !is_safe_name(column) => {
                    log::warn!("{path} is left out: no folder can have that name");
                }
                Ok(values) => {
                    self.write_column(writer, &path, values)?;
                    written.push(column);
                }
                Err(error) if self.is_strict => return Err(error.into()),
                Err(error) => log::warn!("{path} is left out: {error}"),
            }
        }
        let mut attributes = encoded_as("dataframe");
        attributes["_index"] = index.into();
        attributes["column-order"] = json!(written);
        writer.group(self.name, attributes)
    }

    fn write_column(
        &self,
        writer: &mut Writer,
        path: &str,
        column: StoredColumn,
    ) -> Result<(), Error> {
        match column {
            StoredColumn::Numbers(numbers, bytes) => {
                self.write_numbers(writer, path, dtype_of(numbers), &bytes)
            }
            StoredColumn::Booleans(bytes) => {
                self.write_numbers(writer, path, Dtype("bool", 1), &bytes)
            }
            StoredColumn::Labels(labels) => self.write_categorical(writer, path, &labels),
        }
    }

    fn write_numbers(
        &self,
        writer: &mut Writer,
        path: &str,
        dtype: Dtype,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let Dtype(_, size) = dtype;
        writer.list(path, dtype, self.rows.len(), |range| {
            let mut chunk = Vec::new();
            for &row in &self.rows[range] {
                chunk.extend_from_slice(&bytes[row as usize * size..][..size]);
            }
            chunk
        })
    }

    fn write_categorical(
        &self,
        writer: &mut Writer,
        path: &str,
        labels: &Labels,
    ) -> Result<(), Error> {
        let mut attributes = encoded_as("categorical");
        attributes["ordered"] = false.into();
        writer.group(path, attributes)?;
        writer.strings(&format!("{path}/categories"), labels.names.len(), |code| {
            &labels.names[code]
        })?;
        let dtype = integers_for(labels.names.len());
        let Dtype(_, size) = dtype;
        writer.list(&format!("{path}/codes"), dtype, self.rows.len(), |range| {
            let mut chunk = Vec::new();
            for &row in &self.rows[range] {
                let code = labels.codes[row as usize].map_or(-1, i64::from);
                chunk.extend_from_slice(&code.to_le_bytes()[..size]);
            }
            chunk
        })
    }
}

fn dtype_of(numbers: NumberType) -> Dtype {
    let by_size = match numbers.kind() {
        NumberKind::Signed => ["int8", "int16", "int32", "int64"],
        NumberKind::Unsigned => ["uint8", "uint16", "uint32", "uint64"],
        NumberKind::Float => ["", "float16", "float32", "float64"],
    };
    Dtype(by_size[numbers.bytes().ilog2() as usize], numbers.bytes())
}

/// The narrowest signed type for the codes of so many labels.
fn integers_for(labels: usize) -> Dtype {
    match labels {
        ..0x80 => Dtype("int8", 1),
        0x80..0x8000 => Dtype("int16", 2),
        0x8000..0x8000_0000 => Dtype("int32", 4),
        _ => Dtype("int64", 8),
    }
}
