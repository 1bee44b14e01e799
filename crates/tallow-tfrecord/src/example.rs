//! The messages as users see them. prost stays out of the public API, so that its version can move.

use std::collections::BTreeMap;

use prost::{DecodeError, Message};

use crate::proto::{self, Kind};

/// The values of one feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// An `int64_list`.
    Int64(Vec<i64>),
    /// A `float_list`.
    Float(Vec<f32>),
    /// A `bytes_list`.
    Bytes(Vec<Vec<u8>>),
    /// A feature with no list, which TensorFlow reads as empty or missing.
    Unset,
}

impl Values {
    /// `int64`, `float`, `bytes` or `unset`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Int64(_) => "int64",
            Self::Float(_) => "float",
            Self::Bytes(_) => "bytes",
            Self::Unset => "unset",
        }
    }

    fn from_proto(feature: proto::Feature) -> Self {
        match feature.kind {
            Some(Kind::Int64(list)) => Self::Int64(list.value),
            Some(Kind::Float(list)) => Self::Float(list.value),
            Some(Kind::Bytes(list)) => Self::Bytes(list.value),
            None => Self::Unset,
        }
    }

    fn to_proto(&self) -> proto::Feature {
        let kind = match self.clone() {
            Self::Int64(value) => Some(Kind::Int64(proto::Int64List { value })),
            Self::Float(value) => Some(Kind::Float(proto::FloatList { value })),
            Self::Bytes(value) => Some(Kind::Bytes(proto::BytesList { value })),
            Self::Unset => None,
        };
        proto::Feature { kind }
    }
}

/// A `tf.train.Example`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Example {
    /// The features by name.
    pub features: BTreeMap<String, Values>,
}

impl Example {
    /// The bytes of a record. Equal examples give equal bytes.
    pub fn encode(&self) -> Vec<u8> {
        proto::Example { features: Some(features_to_proto(&self.features)) }.encode_to_vec()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(Self { features: features_from_proto(proto::Example::decode(bytes)?.features) })
    }
}

impl<Name: Into<String>> FromIterator<(Name, Values)> for Example {
    fn from_iter<I: IntoIterator<Item = (Name, Values)>>(features: I) -> Self {
        Self {
            features: features.into_iter().map(|(name, values)| (name.into(), values)).collect(),
        }
    }
}

/// A `tf.train.SequenceExample`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SequenceExample {
    /// The features of the whole sequence.
    pub context: BTreeMap<String, Values>,
    /// The features that have values at each step.
    pub feature_lists: BTreeMap<String, Vec<Values>>,
}

impl SequenceExample {
    /// The bytes of a record. Equal examples give equal bytes.
    pub fn encode(&self) -> Vec<u8> {
        let lists = self.feature_lists.iter().map(|(name, steps)| {
            let feature = steps.iter().map(Values::to_proto).collect();
            (name.clone(), proto::FeatureList { feature })
        });
        let feature_lists = Some(proto::FeatureLists { feature_list: lists.collect() });
        let context = Some(features_to_proto(&self.context));
        proto::SequenceExample { context, feature_lists }.encode_to_vec()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let message = proto::SequenceExample::decode(bytes)?;
        let lists = message.feature_lists.unwrap_or_default().feature_list.into_iter();
        let feature_lists = lists
            .map(|(name, list)| (name, list.feature.into_iter().map(Values::from_proto).collect()))
            .collect();
        Ok(Self { context: features_from_proto(message.context), feature_lists })
    }
}

fn features_to_proto(features: &BTreeMap<String, Values>) -> proto::Features {
    let feature = features.iter().map(|(name, values)| (name.clone(), values.to_proto())).collect();
    proto::Features { feature }
}

fn features_from_proto(features: Option<proto::Features>) -> BTreeMap<String, Values> {
    let features = features.unwrap_or_default().feature.into_iter();
    features.map(|(name, feature)| (name, Values::from_proto(feature))).collect()
}
