//! Copies `obs` and `var` into a store.

use serde_json::json;
use tallow_files::NumberKind;

use super::writer::{Dtype, Writer, encoded_as, is_safe};
use crate::anndata::{Frame, Joined, LEFT_OUT};
use crate::container::{Array, Element};
use crate::{AnnData, Error, Labels};

enum Copied {
    /// A column that is numbers of one type in every file.
    Numbers(Dtype, Vec<u8>),
    Labels(Labels),
}

/// `cells` are in the order of the store's rows.
pub(super) fn write_obs(writer: &mut Writer, data: &AnnData, cells: &[u32]) -> Result<(), Error> {
    let frame = FrameCopy {
        name: "obs",
        is_strict: data.is_prepared(),
        index: Frame::open(&*data.first_file().container, "obs")?.index,
        rows: cells.iter().map(|&cell| data.row_of(cell as usize) as u32).collect(),
    };
    frame.write(
        writer,
        |row| data.cell_name(cells[row] as usize),
        data.columns()?,
        |name| data.column(name),
    )
}

/// The columns are the first file's.
pub(super) fn write_var(writer: &mut Writer, data: &AnnData) -> Result<(), Error> {
    let (file, genes) = data.parts().next().expect("a screen has a file");
    let source = Frame::open(&*file.container, genes.frame)?;
    let is_shared = |&gene: &u32| {
        genes.columns.as_ref().is_none_or(|columns| columns[gene as usize] != LEFT_OUT)
    };
    let frame = FrameCopy {
        name: "var",
        is_strict: data.is_prepared(),
        index: source.index.clone(),
        rows: (0..genes.count as u32).filter(is_shared).collect(),
    };
    let column = |name: &str| Ok(Joined(vec![Ok(source.column_of(name, genes.count)?)]));
    frame.write(writer, |row| &data.gene_names()[row], source.columns.clone(), column)
}

struct FrameCopy {
    name: &'static str,
    index: String,
    /// The source's row for each of the store's.
    rows: Vec<u32>,
    /// Whether a column that cannot be read is an error.
    is_strict: bool,
}

impl FrameCopy {
    fn write<'a>(
        &self,
        writer: &mut Writer,
        name_of_row: impl Fn(usize) -> &'a str,
        columns: Vec<String>,
        open: impl Fn(&str) -> Result<Joined, Error>,
    ) -> Result<(), Error> {
        let index = if is_safe(&self.index) { &self.index } else { "_index" };
        // Marked as written, since its attributes list the columns that could be copied.
        writer.metadata.insert(self.name.into(), 0);
        writer.strings(&format!("{}/{index}", self.name), self.rows.len(), name_of_row)?;
        let mut written = Vec::new();
        for column in columns.into_iter().filter(|column| column != index) {
            match open(&column).and_then(|joined| read(&joined)) {
                Ok(_) if !is_safe(&column) => {
                    log::warn!("{}/{column} is left out: no folder can have that name", self.name)
                }
                Err(error) if self.is_strict => return Err(error),
                Err(error) => log::warn!("{}/{column} is left out: {error}", self.name),
                Ok(copied) => {
                    self.write_column(writer, &format!("{}/{column}", self.name), copied)?;
                    written.push(column);
                }
            }
        }
        let mut attributes = encoded_as("dataframe");
        attributes["_index"] = index.into();
        attributes["column-order"] = json!(written);
        writer.group(self.name, attributes)
    }

    fn write_column(&self, writer: &mut Writer, name: &str, copied: Copied) -> Result<(), Error> {
        let rows = &self.rows;
        match copied {
            Copied::Numbers(dtype @ Dtype(_, size), bytes) => {
                writer.list(name, dtype, rows.len(), |some| {
                    rows[some]
                        .iter()
                        .flat_map(|&row| &bytes[row as usize * size..][..size])
                        .copied()
                        .collect()
                })
            }
            Copied::Labels(Labels { names, codes }) => {
                let mut attributes = encoded_as("categorical");
                attributes["ordered"] = false.into();
                writer.group(name, attributes)?;
                writer.strings(&format!("{name}/categories"), names.len(), |code| &names[code])?;
                let dtype = integers_for(names.len());
                let code = |&row: &u32| {
                    codes[row as usize]
                        .map_or(-1, i64::from)
                        .to_le_bytes()
                        .into_iter()
                        .take(dtype.1)
                };
                writer.list(&format!("{name}/codes"), dtype, rows.len(), |some| {
                    rows[some].iter().flat_map(code).collect()
                })
            }
        }
    }
}

fn read(joined: &Joined) -> Result<Copied, Error> {
    let arrays: Option<Vec<_>> =
        joined.0.iter().map(|column| column.as_ref().ok()?.as_numbers()).collect();
    let are_alike =
        |arrays: &Vec<&Array>| arrays.iter().all(|array| array.element == arrays[0].element);
    let Some((dtype, arrays)) =
        arrays.filter(are_alike).and_then(|arrays| Some((dtype_of(&arrays[0].element)?, arrays)))
    else {
        return Ok(Copied::Labels(joined.labels()?));
    };
    let mut bytes = Vec::new();
    for array in arrays {
        for rows in array.windows() {
            bytes.extend(array.bytes(rows)?);
        }
    }
    Ok(Copied::Numbers(dtype, bytes))
}

fn dtype_of(element: &Element) -> Option<Dtype> {
    let numbers = element.numbers().filter(|numbers| !numbers.is_big_endian())?;
    let names = match (element, numbers.kind()) {
        (Element::Bool(_), _) => return (numbers.bytes() == 1).then_some(Dtype("bool", 1)),
        (_, NumberKind::Signed) => ["int8", "int16", "int32", "int64"],
        (_, NumberKind::Unsigned) => ["uint8", "uint16", "uint32", "uint64"],
        (_, NumberKind::Float) => ["", "float16", "float32", "float64"],
    };
    Some(Dtype(names[numbers.bytes().ilog2() as usize], numbers.bytes()))
}

fn integers_for(labels: usize) -> Dtype {
    match labels {
        ..0x80 => Dtype("int8", 1),
        0x80..0x8000 => Dtype("int16", 2),
        0x8000..0x8000_0000 => Dtype("int32", 4),
        _ => Dtype("int64", 8),
    }
}
