use std::path::Path;

use crate::{Error, Example, Location, SequenceExample, Values, frame, ids, tensor};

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
    ///
    /// More slowly, it also takes a sequence example's feature list, and integers that
    /// `tf.io.serialize_tensor` wrote.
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
        let mut ids = Vec::new();
        for values in self.values_of(feature)? {
            for id in self.integers(feature, values)? {
                let Ok(id) = u32::try_from(id) else {
                    let position = ids.len();
                    return Err(Error::IdOutOfRange {
                        at: self.location(),
                        name: feature.into(),
                        position,
                        id,
                    });
                };
                ids.push(id);
            }
        }
        Ok(ids)
    }

    /// A feature, or else the steps of a feature list.
    fn values_of(&self, feature: &str) -> Result<Vec<Values>, Error> {
        let mut features = self.example()?.features;
        if let Some(values) = features.remove(feature) {
            return Ok(vec![values]);
        }
        let mut lists = self.sequence_example()?.feature_lists;
        lists.remove(feature).ok_or_else(|| Error::MissingFeature {
            at: self.location(),
            name: feature.into(),
            found: features.into_keys().chain(lists.into_keys()).collect(),
        })
    }

    fn integers(&self, feature: &str, values: Values) -> Result<Vec<i64>, Error> {
        let kind = values.kind();
        let integers = match values {
            Values::Int64(ids) => Some(ids),
            Values::Unset => Some(Vec::new()),
            Values::Bytes(tensors) => {
                let lists: Option<Vec<_>> =
                    tensors.iter().map(|bytes| tensor::integers(bytes)).collect();
                lists.map(|lists| lists.concat())
            }
            Values::Float(_) => None,
        };
        integers.ok_or_else(|| Error::NotIntegers {
            at: self.location(),
            name: feature.into(),
            kind,
        })
    }

    fn not_an_example(&self, cause: &prost::DecodeError) -> Error {
        Error::NotAnExample { at: self.location(), cause: cause.to_string() }
    }
}
