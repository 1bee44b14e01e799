//! Where the ids of a TFRecord are.

use tallow_files::Upcoming;
use tallow_loader::Fingerprint;
use tallow_tfrecord::{Record, Values};

use crate::dtype::NoId;
use crate::{Dtype, Error};

#[derive(Debug)]
pub(crate) struct Feature {
    pub(crate) name: String,
    /// For a feature that holds an array's raw bytes.
    pub(crate) dtype: Option<Dtype>,
}

impl Feature {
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
        let invalid = |problem: String| {
            let at = record.location();
            Error::invalid(&at.path, format!("record {} at byte {}: {problem}", at.record, at.byte))
        };
        for bytes in arrays {
            if !(bytes.len() as u64).is_multiple_of(dtype.bytes()) {
                return Err(invalid(format!(
                    "{} bytes are no whole number of {dtype}",
                    bytes.len()
                )));
            }
            dtype.decode(&bytes, &mut Upcoming::default(), ids).map_err(
                |NoId(position, number)| {
                    invalid(format!("token {position} is {number} as {dtype}, which is no id"))
                },
            )?;
        }
        Ok(())
    }
}
