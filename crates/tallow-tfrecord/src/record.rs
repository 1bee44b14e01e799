use std::path::Path;

use crate::{Error, Example, Location, SequenceExample, Values, frame, ids};

/// One record whose checksums hold. It knows where it is, so its errors say so.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub(crate) frame: &'a [u8],
    pub(crate) path: &'a Path,
    pub(crate) number: u64,
    pub(crate) byte: u64,
}

impl<'a> Record<'a> {
    /// The record's bytes.
    pub fn data(&self) -> &'a [u8] {
        frame::data(self.frame)
    }

    /// Its file, number and offset.
    pub fn location(&self) -> Location {
        Location { path: self.path.to_owned(), record: self.number, byte: self.byte }
    }

    /// The record as a `tf.train.Example`. Of a sequence example, this is the context.
    pub fn example(&self) -> Result<Example, Error> {
        Example::decode(self.data()).map_err(|cause| self.not_an_example(&cause))
    }

    /// The record as a `tf.train.SequenceExample`. A plain example is one with no feature lists.
    pub fn sequence_example(&self) -> Result<SequenceExample, Error> {
        SequenceExample::decode(self.data()).map_err(|cause| self.not_an_example(&cause))
    }

    /// Appends an example's int64 feature to `ids`. This is the fast path for tokens: it decodes
    /// with vector instructions, allocates nothing, and does not look inside other features.
    pub fn append_ids(&self, feature: &str, ids: &mut Vec<u32>) -> Result<(), Error> {
        let before = ids.len();
        if ids::append(self.data(), feature, ids).is_some() {
            return Ok(());
        }
        ids.truncate(before);
        ids.extend(self.ids_by_prost(feature)?);
        Ok(())
    }

    /// Takes whatever the fast path declines, and finds the words for what is wrong.
    fn ids_by_prost(&self, feature: &str) -> Result<Vec<u32>, Error> {
        let (at, name) = (|| self.location(), || feature.to_owned());
        let mut example = self.example()?;
        match example.features.remove(feature) {
            Some(Values::Int64(ids)) => (ids.into_iter().enumerate())
                .map(|(position, id)| {
                    u32::try_from(id).map_err(|_| Error::IdOutOfRange {
                        at: at(),
                        name: name(),
                        position,
                        id,
                    })
                })
                .collect(),
            Some(Values::Unset) => Ok(Vec::new()),
            Some(other) => Err(Error::NotIntegers { at: at(), name: name(), kind: other.kind() }),
            None => {
                let found = example.features.into_keys().collect();
                Err(Error::MissingFeature { at: at(), name: name(), found })
            }
        }
    }

    fn not_an_example(&self, cause: &prost::DecodeError) -> Error {
        Error::NotAnExample { at: self.location(), cause: cause.to_string() }
    }
}
