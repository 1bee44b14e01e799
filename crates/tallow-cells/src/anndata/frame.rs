//! The data frames `obs` and `var`.

use std::collections::{BTreeMap, HashMap};

use crate::Error;
use crate::hdf5::Hdf5;

/// A column as text, however it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Labels {
    /// The labels that cells have, each once, in order of appearance.
    pub names: Vec<String>,
    /// For each cell, its label's place in `names`, or `None` where the value is missing.
    pub codes: Vec<Option<u32>>,
}

impl Labels {
    /// How many cells have each label.
    pub fn counts(&self) -> BTreeMap<&str, usize> {
        let mut counts = vec![0; self.names.len()];
        self.codes.iter().flatten().for_each(|&code| counts[code as usize] += 1);
        self.names.iter().map(String::as_str).zip(counts).collect()
    }

    fn of<'a>(texts: impl Iterator<Item = Option<&'a String>>) -> Self {
        let (mut names, mut known) = (Vec::new(), HashMap::new());
        let mut code_of = |text: &'a String| {
            *known.entry(text).or_insert_with(|| {
                names.push(text.clone());
                names.len() as u32 - 1
            })
        };
        let codes = texts.map(|text| text.map(&mut code_of)).collect();
        Self { names, codes }
    }
}

pub(super) struct Frame<'a> {
    file: &'a Hdf5,
    name: &'a str,
    index: String,
    pub(super) columns: Vec<String>,
    /// In anndata 0.6 a frame is one array of records, whose first field is the index.
    is_records: bool,
}

impl<'a> Frame<'a> {
    pub(super) fn open(file: &'a Hdf5, name: &'a str) -> Result<Self, Error> {
        let is_records = file.is_array(name);
        let (index, mut columns) = if is_records {
            let fields = file.array(name)?.fields();
            (fields.first().cloned().unwrap_or_default(), fields)
        } else if file.is_group(name) {
            let attributes = file.attributes(name)?;
            let index = attributes.get("_index").and_then(|index| index.as_str());
            // A slash in a column's name nests it, so only the attribute has such names whole.
            let ordered = attributes.get("column-order").and_then(|order| order.as_strings());
            (
                index.unwrap_or("_index").into(),
                ordered.map_or_else(|| file.members(name), |names| Ok(names.into()))?,
            )
        } else {
            let found = crate::error::listed(&file.members("")?);
            return Err(Error::invalid(
                &file.path,
                format!("an AnnData file has {name:?}, but this one has {found}"),
            ));
        };
        columns.retain(|column| *column != index && column != "__categories");
        Ok(Self { file, name, index, columns, is_records })
    }

    pub(super) fn index(&self) -> Result<Vec<String>, Error> {
        if self.is_records || self.file.is_array(&self.place(&self.index)) {
            return Ok(self
                .plain(&self.index)?
                .into_iter()
                .map(Option::unwrap_or_default)
                .collect());
        }
        let Labels { names, codes } = self.read(&self.index)?;
        Ok(codes
            .into_iter()
            .map(|code| code.map_or_else(String::new, |code| names[code as usize].clone()))
            .collect())
    }

    pub(super) fn labels(&self, column: &str) -> Result<Labels, Error> {
        if column != self.index && !self.columns.iter().any(|name| name == column) {
            return Err(Error::missing(&self.file.path, "column", column, &self.columns));
        }
        self.read(column)
    }

    fn read(&self, column: &str) -> Result<Labels, Error> {
        let categories = [
            self.place(&format!("{column}/categories")),
            self.place(&format!("__categories/{column}")),
            format!("uns/{column}_categories"),
        ];
        let candidates = if self.is_records { &categories[2..] } else { &categories[..2] };
        let Some(found) =
            candidates.iter().find(|name| self.file.is_array(name) || self.file.is_group(name))
        else {
            return Ok(Labels::of(self.plain(column)?.iter().map(Option::as_ref)));
        };
        let codes = self.plain(&if *found == categories[0] {
            format!("{column}/codes")
        } else {
            column.into()
        })?;
        let categories = texts(self.file, found)?;
        let label = |(row, code): (usize, &Option<String>)| match code.as_deref().unwrap_or("-1") {
            "-1" => Ok(None),
            code => code
                .parse()
                .ok()
                .and_then(|code: usize| categories.get(code))
                .map(Option::as_ref)
                .ok_or_else(|| {
                    let cause = format!(
                        "row {row} has the code {code}, but there are {} categories",
                        categories.len()
                    );
                    self.file.invalid(&self.place(column), cause)
                }),
        };
        Ok(Labels::of(
            codes.iter().enumerate().map(label).collect::<Result<Vec<_>, _>>()?.into_iter(),
        ))
    }

    fn plain(&self, column: &str) -> Result<Vec<Option<String>>, Error> {
        if self.is_records {
            self.file.array(self.name)?.field(column)
        } else {
            texts(self.file, &self.place(column))
        }
    }

    fn place(&self, column: &str) -> String {
        format!("{}/{column}", self.name)
    }
}

/// An array, or one of pandas's nullable arrays: a group of `values` and `mask`.
fn texts(file: &Hdf5, name: &str) -> Result<Vec<Option<String>>, Error> {
    if !file.is_group(name) {
        return file.array(name)?.texts();
    }
    let values = file.array(&format!("{name}/values"))?.texts()?;
    let mask = file.array(&format!("{name}/mask"))?.numbers(0..values.len())?;
    Ok(values
        .into_iter()
        .zip(mask)
        .map(|(value, masked)| value.filter(|_| masked == 0.0))
        .collect())
}
