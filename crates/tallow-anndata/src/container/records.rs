//! The fields of a list of records, in which anndata 0.6 keeps `obs`, `var` and `obsm`.

use std::ops::Range;

use tallow_files::StoredFile;

use super::storage::Storage;
use super::{Array, Element};
use crate::Error;

/// One field of an array of records, stored as some bytes of each record.
struct FieldStorage {
    records: Box<dyn Storage>,
    record_bytes: usize,
    bytes: Range<usize>,
}

impl Array {
    pub(crate) fn fields(&self) -> Vec<String> {
        let Element::Record(_, fields) = &self.element else { return Vec::new() };
        fields.iter().map(|field| field.name.clone()).collect()
    }

    /// One field as an array of its own.
    pub(crate) fn into_field(self, name: &str) -> Result<Self, Error> {
        let unusable = || {
            self.invalid(format!(
                "its field {name:?} holds neither fixed-length strings nor numbers"
            ))
        };
        let Element::Record(record_bytes @ 1.., ref fields) = self.element else {
            return Err(unusable());
        };
        let field = fields.iter().find(|field| field.name == name).ok_or_else(unusable)?;
        let bytes = field.first_byte..field.first_byte.saturating_add(field.element.bytes());
        if bytes.end > record_bytes || self.shape.len() != 1 {
            return Err(unusable());
        }
        let mut shape = vec![self.rows()];
        let element = match field.element.clone() {
            Element::Text | Element::Record(..) | Element::Other(_) => return Err(unusable()),
            Element::Numbers(numbers, count) => {
                shape.push(count);
                Element::Number(numbers)
            }
            single => single,
        };
        let name = format!("{}/{name}", self.name);
        let storage = Box::new(FieldStorage { records: self.storage, record_bytes, bytes });
        Ok(Self { shape, element, storage, name, maps: None, ..self })
    }
}

impl Storage for FieldStorage {
    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, String> {
        let records = self.records.bytes(rows)?;
        Ok(records
            .chunks_exact(self.record_bytes)
            .flat_map(|record| &record[self.bytes.clone()])
            .copied()
            .collect())
    }

    fn strings(&self, _: Range<usize>) -> Result<Vec<String>, String> {
        Err("a field's strings must have a fixed length".into())
    }

    fn plain_chunk(&self, _: usize) -> Option<(&StoredFile, u64)> {
        None
    }

    fn check_holds(&self, rows: usize) -> Result<(), String> {
        self.records.check_holds(rows)
    }
}
