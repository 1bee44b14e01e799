//! The data frames `obs` and `var`, and the tables in `obsm`.

use std::ops::ControlFlow;

use serde_json::Value;

use crate::column::{Column, Values};
use crate::container::Container;
use crate::error::listed;
use crate::names::Names;
use crate::{Error, lost_chunks};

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
        let index: String;
        let mut columns;
        if is_records {
            columns = file.array(name)?.fields();
            index = columns.first().cloned().unwrap_or_default();
        } else if file.is_group(name) {
            let attributes = file.attributes(name)?;
            index = attributes.get("_index").and_then(Value::as_str).unwrap_or("_index").into();
            // A slash in a column's name nests it, so only the attribute has such names whole.
            columns = match attributes.get("column-order").and_then(names_in) {
                Some(ordered) => ordered,
                None => file.members(name)?,
            };
        } else {
            let found = listed(&file.members("")?);
            let cause = format!("an AnnData file has {name:?}, but this one has {found}");
            return Err(Error::invalid(file.path(), cause));
        }
        columns.retain(|column| *column != index && column != "__categories");
        Ok(Self { file, name, index, columns, is_records })
    }

    /// The index: the names of the cells or the genes.
    pub(crate) fn names(&self) -> Result<Names, Error> {
        let column = if self.is_records {
            Column { values: self.values(&self.index)?, categories: None }
        } else {
            self.column(&self.index)?
        };
        column.array().check_length()?;
        if u32::try_from(column.len()).is_err() {
            return Err(column.array().invalid("it is past the limit of 2³² cells or genes"));
        }
        match column.categories {
            Some(_) => column.check_chunks()?,
            None => lost_chunks::check_index(column.array())?,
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

    /// Opens a column, which must have `rows` rows.
    pub(crate) fn column_of(&self, column: &str, rows: usize) -> Result<Column, Error> {
        if !self.has(column) {
            return Err(Error::missing(self.file.path(), "column", column, &self.columns));
        }
        let found = self.column(column)?;
        if found.len() != rows {
            let cause = format!("it has {} values for {rows} cells", found.len());
            return Err(self.file.invalid(&self.path_of(column), cause));
        }
        Ok(found)
    }

    /// Opens a column, with its categories from wherever the file's version of anndata keeps them.
    fn column(&self, column: &str) -> Result<Column, Error> {
        let beside_codes = self.path_of(&format!("{column}/categories"));
        let values;
        let categories_at;
        if self.is_records {
            values = self.values(column)?;
            categories_at = format!("uns/{column}_categories");
        } else if self.file.has(&beside_codes) {
            values = self.values(&format!("{column}/codes"))?;
            categories_at = beside_codes;
        } else {
            values = self.values(column)?;
            categories_at = self.path_of(&format!("__categories/{column}"));
        }
        if !self.file.has(&categories_at) {
            return Ok(Column { values, categories: None });
        }
        let categories = Values::open(self.file, &categories_at)?.as_categories()?;
        Ok(Column { values, categories: Some(categories) })
    }

    fn values(&self, column: &str) -> Result<Values, Error> {
        if self.is_records {
            Ok(Values::Plain(self.file.array(self.name)?.into_field(column)?))
        } else {
            Values::open(self.file, &self.path_of(column))
        }
    }

    /// A column's path within the file.
    fn path_of(&self, column: &str) -> String {
        format!("{}/{column}", self.name)
    }
}

/// The texts of an attribute that is a list of them, or a single one.
fn names_in(attribute: &Value) -> Option<Vec<String>> {
    let list = attribute.as_array().map_or(std::slice::from_ref(attribute), Vec::as_slice);
    list.iter().map(|name| name.as_str().map(Into::into)).collect()
}
