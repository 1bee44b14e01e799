//! Where the ids of a TFRecord are.

use tallow_files::Upcoming;
use tallow_loader::Fingerprint;
use tallow_tfrecord::{Record, Values};

use crate::dtype::NoId;
use crate::{Dtype, Error, TokenConfig};

#[derive(Debug)]
pub(crate) struct Feature {
    name: String,
    /// For a feature that holds an array's raw bytes.
    dtype: Option<Dtype>,
}

impl Feature {
    pub(crate) fn of(config: &TokenConfig) -> Self {
        Self { name: config.feature.clone(), dtype: config.dtype }
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new().text(&self.name).numbers(self.dtype.map(Dtype::bytes))
    }

    pub(crate) fn append_ids(&self, record: Record<'_>, ids: &mut Vec<u32>) -> Result<(), Error> {
        let Err(error) = record.append_ids(&self.name, ids) else { return Ok(()) };
        let (Some(dtype), tallow_tfrecord::Error::NotIntegers { .. }) = (self.dtype, &error) else {
            return Err(error.into());
        };
        let Some(Values::Bytes(arrays)) = record.example()?.features.remove(&self.name) else {
            return Err(error.into());
        };
        for bytes in arrays {
            if !(bytes.len() as u64).is_multiple_of(dtype.bytes()) {
                let problem = format!("{} bytes are no whole number of {dtype}", bytes.len());
                return Err(invalid_record(record, problem));
            }
            if let Err(NoId(position, number)) = dtype.decode(&bytes, &mut Upcoming::default(), ids)
            {
                let problem = format!("token {position} is {number} as {dtype}, which is no id");
                return Err(invalid_record(record, problem));
            }
        }
        Ok(())
    }
}

pub(crate) fn invalid_record(record: Record<'_>, problem: String) -> Error {
    let at = record.location();
    Error::invalid(&at.path, format!("record {} at byte {}: {problem}", at.record, at.byte))
}
