//! A column of a data frame, in each way that anndata has stored one, read a window at a time.

use std::ops::{ControlFlow, Range};

use crate::container::{Array, Container};
use crate::{Error, lost_chunks};

pub(crate) struct Column {
    pub(crate) values: Values,
    /// In a categorical column, the labels that the values are codes of.
    pub(crate) categories: Option<Vec<Option<String>>>,
}

pub(crate) enum Values {
    Plain(Array),
    /// One of pandas's nullable arrays: its values, and its mask.
    Nullable(Array, Array),
}

impl Column {
    pub(crate) fn len(&self) -> usize {
        self.values.array().rows()
    }

    pub(crate) fn array(&self) -> &Array {
        self.values.array()
    }

    /// Fails if a chunk is missing that cannot have been all fill.
    pub(crate) fn check_chunks(&self) -> Result<(), Error> {
        lost_chunks::check_column(self.array(), self.categories.as_ref().map(Vec::len))
    }

    /// The array, if that is all there is to the column, and it holds numbers or booleans.
    pub(crate) fn as_numbers(&self) -> Option<&Array> {
        match (&self.values, &self.categories) {
            (Values::Plain(array), None) if array.element.numbers().is_some() => Some(array),
            _ => None,
        }
    }

    /// As [`as_numbers`](Self::as_numbers), but it takes the array.
    pub(crate) fn into_numbers(self) -> Option<Array> {
        match (self.values, self.categories) {
            (Values::Plain(array), None) if array.element.numbers().is_some() => Some(array),
            _ => None,
        }
    }

    /// Hands over each row's label in order, until `visit` breaks.
    pub(crate) fn for_each(
        &self,
        mut visit: impl FnMut(Option<&str>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        for rows in self.values.array().windows() {
            let flow = match &self.categories {
                None => {
                    self.values.texts(rows)?.iter().map(Option::as_deref).try_for_each(&mut visit)
                }
                Some(categories) => {
                    self.labels(categories, rows)?.into_iter().try_for_each(&mut visit)
                }
            };
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The categories that the codes of some rows stand for. The code −1 is a missing value.
    fn labels<'a>(
        &self,
        categories: &'a [Option<String>],
        rows: Range<usize>,
    ) -> Result<Vec<Option<&'a str>>, Error> {
        let mut labels = Vec::with_capacity(rows.len());
        for (row, code) in rows.clone().zip(self.values.codes(rows)?) {
            if code == -1.0 || code.is_nan() {
                labels.push(None);
                continue;
            }
            let is_whole = code as usize as f64 == code;
            if !is_whole || code as usize >= categories.len() {
                let count = categories.len();
                let cause =
                    format!("row {row} has the code {code}, but there are {count} categories");
                return Err(self.array().invalid(cause));
            }
            labels.push(categories[code as usize].as_deref());
        }
        Ok(labels)
    }
}

impl Values {
    pub(crate) fn open(file: &dyn Container, name: &str) -> Result<Self, Error> {
        if !file.is_group(name) {
            return Ok(Self::Plain(open_list(file, name)?));
        }
        let values = open_list(file, &format!("{name}/values"))?;
        let mask = open_list(file, &format!("{name}/mask"))?;
        Ok(Self::Nullable(values, mask))
    }

    /// All values, as the categories of a column.
    pub(crate) fn as_categories(&self) -> Result<Vec<Option<String>>, Error> {
        self.array().check_length()?;
        lost_chunks::check_categories(self.array())?;
        let mut texts = Vec::new();
        for rows in self.array().windows() {
            texts.extend(self.texts(rows)?);
        }
        Ok(texts)
    }

    fn array(&self) -> &Array {
        let (Self::Plain(array) | Self::Nullable(array, _)) = self;
        array
    }

    fn texts(&self, rows: Range<usize>) -> Result<Vec<Option<String>>, Error> {
        match self {
            Self::Plain(array) => array.texts(rows),
            Self::Nullable(values, mask) => {
                let with_mask = values.texts(rows.clone())?.into_iter().zip(mask.numbers(rows)?);
                Ok(with_mask.map(|(value, masked)| value.filter(|_| masked == 0.0)).collect())
            }
        }
    }

    /// Some rows as a categorical column's codes: NaN where one is masked, and infinite where it is no number.
    fn codes(&self, rows: Range<usize>) -> Result<Vec<f64>, Error> {
        if let Self::Plain(array) = self {
            return array.numbers(rows);
        }
        let code = |text: Option<String>| {
            text.map_or(f64::NAN, |text| text.parse().unwrap_or(f64::INFINITY))
        };
        Ok(self.texts(rows)?.into_iter().map(code).collect())
    }
}

fn open_list(file: &dyn Container, name: &str) -> Result<Array, Error> {
    let array = file.array(name)?;
    array.check_list()?;
    Ok(array)
}
