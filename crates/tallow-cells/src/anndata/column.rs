//! A column of a data frame, in each way that anndata has stored one, read a window at a time.

use std::ops::{ControlFlow, Range};

use crate::Error;
use crate::container::{Array, Container};

pub(crate) struct Column {
    pub(super) values: Values,
    /// If the values are codes.
    pub(super) categories: Option<Vec<Option<String>>>,
}

pub(super) enum Values {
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

    /// The array, if that is all there is to the column, and it holds numbers or booleans.
    pub(crate) fn as_numbers(&self) -> Option<&Array> {
        match (&self.values, &self.categories) {
            (Values::Plain(array), None) => array.element.numbers().map(|_| array),
            _ => None,
        }
    }

    pub(crate) fn into_numbers(self) -> Option<Array> {
        self.as_numbers()?;
        if let Values::Plain(array) = self.values { Some(array) } else { None }
    }

    /// Hands over each row's label in order, until `visit` has had enough.
    pub(super) fn for_each(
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

    fn labels<'a>(
        &self,
        categories: &'a [Option<String>],
        rows: Range<usize>,
    ) -> Result<Vec<Option<&'a str>>, Error> {
        let label = |(row, code): (usize, f64)| match categories.get(code as usize) {
            _ if code == -1.0 || code.is_nan() => Ok(None),
            Some(label) if code as usize as f64 == code => Ok(label.as_deref()),
            _ => Err(self.array().invalid(format!(
                "row {row} has the code {code}, but there are {} categories",
                categories.len()
            ))),
        };
        rows.clone().zip(self.values.codes(rows)?).map(label).collect()
    }
}

impl Values {
    pub(super) fn open(file: &dyn Container, name: &str) -> Result<Self, Error> {
        let list = |name: &str| {
            let array = file.array(name)?;
            array.check_list().map(|()| array)
        };
        Ok(match file.is_group(name) {
            true => {
                Self::Nullable(list(&format!("{name}/values"))?, list(&format!("{name}/mask"))?)
            }
            false => Self::Plain(list(name)?),
        })
    }

    pub(super) fn all_texts(&self) -> Result<Vec<Option<String>>, Error> {
        self.array().check_length()?;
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

    /// NaN where one is missing.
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
