//! The data frames `obs` and `var`, and the tables in `obsm`.

use std::ops::ControlFlow;

use serde_json::Value;

use super::column::{Column, Values};
use super::labels::Coder;
use super::{Labels, Names};
use crate::Error;
use crate::container::Container;

pub(crate) struct Frame<'a> {
    file: &'a dyn Container,
    name: &'a str,
    pub(crate) index: String,
    pub(crate) columns: Vec<String>,
    /// In anndata 0.6 a frame is one array of records, whose first field is the index.
    is_records: bool,
}

impl<'a> Frame<'a> {
    pub(crate) fn open(file: &'a dyn Container, name: &'a str) -> Result<Self, Error> {
        let is_records = file.is_array(name);
        let (index, mut columns) = if is_records {
            let fields = file.array(name)?.fields();
            (fields.first().cloned().unwrap_or_default(), fields)
        } else if file.is_group(name) {
            let attributes = file.attributes(name)?;
            let index = attributes.get("_index").and_then(Value::as_str).unwrap_or("_index");
            // A slash in a column's name nests it, so only the attribute has such names whole.
            let ordered = attributes.get("column-order").and_then(names_in);
            (index.into(), ordered.map_or_else(|| file.members(name), Ok)?)
        } else {
            let found = crate::error::listed(&file.members("")?);
            return Err(Error::invalid(
                file.path(),
                format!("an AnnData file has {name:?}, but this one has {found}"),
            ));
        };
        columns.retain(|column| *column != index && column != "__categories");
        Ok(Self { file, name, index, columns, is_records })
    }

    pub(crate) fn names(&self) -> Result<Names, Error> {
        let column = match self.is_records {
            true => Column { values: self.values(&self.index)?, categories: None },
            false => self.column(&self.index)?,
        };
        column.array().check_length()?;
        if u32::try_from(column.len()).is_err() {
            return Err(column.array().invalid("it is past the limit of 2³² cells or genes"));
        }
        let mut names = Names::default();
        column.for_each(|name| {
            names.push(name.unwrap_or_default());
            ControlFlow::Continue(())
        })?;
        names.shrink_to_fit();
        Ok(names)
    }

    pub(crate) fn has(&self, column: &str) -> bool {
        column == self.index || self.columns.iter().any(|name| name == column)
    }

    /// Fails unless it has so many rows.
    pub(crate) fn column_of(&self, column: &str, rows: usize) -> Result<Column, Error> {
        if !self.has(column) {
            return Err(Error::missing(self.file.path(), "column", column, &self.columns));
        }
        let found = self.column(column)?;
        if found.len() != rows {
            let cause = format!("it has {} values for {rows} cells", found.len());
            return Err(self.file.invalid(&self.place(column), cause));
        }
        Ok(found)
    }

    fn column(&self, column: &str) -> Result<Column, Error> {
        let own = self.place(&format!("{column}/categories"));
        let (values, categories) = if self.is_records {
            (self.values(column)?, format!("uns/{column}_categories"))
        } else if self.file.has(&own) {
            (self.values(&format!("{column}/codes"))?, own)
        } else {
            (self.values(column)?, self.place(&format!("__categories/{column}")))
        };
        let read = || Values::open(self.file, &categories)?.all_texts();
        Ok(Column { values, categories: self.file.has(&categories).then(read).transpose()? })
    }

    fn values(&self, column: &str) -> Result<Values, Error> {
        match self.is_records {
            true => Ok(Values::Plain(self.file.array(self.name)?.into_field(column)?)),
            false => Values::open(self.file, &self.place(column)),
        }
    }

    fn place(&self, column: &str) -> String {
        format!("{}/{column}", self.name)
    }
}

fn names_in(attribute: &Value) -> Option<Vec<String>> {
    let list = attribute.as_array().map_or(std::slice::from_ref(attribute), Vec::as_slice);
    list.iter().map(|name| name.as_str().map(Into::into)).collect()
}

/// A column of several files, end to end. Where a file lacks it, that many values are missing.
pub(crate) struct Joined(pub(crate) Vec<Result<Column, usize>>);

impl Joined {
    pub(crate) fn labels(&self) -> Result<Labels, Error> {
        let rows =
            self.0.iter().map(|column| column.as_ref().map_or_else(|&rows| rows, Column::len));
        let mut codes = Vec::with_capacity(rows.sum());
        let mut coder = Coder::new(self.0.len() > 1);
        for column in &self.0 {
            match column {
                Ok(column) => column.for_each(|label| {
                    codes.push(label.map(|label| coder.code(label)));
                    ControlFlow::Continue(())
                })?,
                Err(rows) => codes.resize(codes.len() + rows, None),
            }
        }
        Ok(Labels { names: coder.into_names(), codes })
    }

    /// Each label with its number of rows, or `None` if there are more than `most` labels.
    pub(super) fn counts(&self, most: usize) -> Result<Option<Vec<(String, usize)>>, Error> {
        let mut counts = Vec::new();
        let mut coder = Coder::new(self.0.len() > 1);
        for column in self.0.iter().flatten() {
            column.for_each(|label| {
                if let Some(code) = label.map(|label| coder.code(label)) {
                    counts.resize(coder.len(), 0);
                    counts[code as usize] += 1;
                }
                if coder.len() > most { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        Ok((coder.len() <= most).then(|| coder.into_names().into_iter().zip(counts).collect()))
    }
}
