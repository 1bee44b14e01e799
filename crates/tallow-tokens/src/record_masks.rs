//! The features of TFRecords that say which of a record's ids count as labels.

use std::sync::Arc;

use tallow_tfrecord::{IndexedFile, Record, Values};

use crate::feature::{Feature, invalid_record};
use crate::mask::{self, MaskKind};
use crate::{Error, TokenConfig};

/// The names of those features, which every record of a source must have.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecordMasks(Vec<(String, MaskKind)>);

impl RecordMasks {
    /// Those that the first record has, with a value for each id. A class label has only one.
    pub(crate) fn of_first_record(
        shards: &[Arc<IndexedFile>],
        config: &TokenConfig,
    ) -> Result<Self, Error> {
        let shard = match shards.iter().find(|shard| shard.records() > 0) {
            Some(first) if config.loss_masks => first,
            _ => return Ok(Self::default()),
        };
        let block = shard.stream().read(0..1)?;
        let record = block.get(0).expect("the block holds record 0");
        let mut ids = Vec::new();
        // A record without ids is reported when its row is loaded.
        if Feature::of(config).append_ids(record, &mut ids).is_err() {
            return Ok(Self::default());
        }
        let mut names = mask::names_beside(&config.feature);
        names
            .retain(|(name, _)| values(record, name).is_some_and(|found| found.len() == ids.len()));
        Ok(Self(names))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether they hide more than padding.
    pub(crate) fn has_loss_mask(&self) -> bool {
        self.0.iter().any(|(_, kind)| *kind != MaskKind::Padding)
    }

    /// Appends, for each of the record's `ids`, whether it counts as a label.
    pub(crate) fn append_counts(
        &self,
        record: Record<'_>,
        ids: &[u32],
        counts: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let before = counts.len();
        counts.resize(before + ids.len(), 1);
        for (name, kind) in &self.0 {
            let values = values(record, name).unwrap_or_default();
            mask::hide(*kind, &values, ids, &mut counts[before..]).map_err(|cause| {
                let lift = "to train without masks, set `loss_masks = false`";
                invalid_record(record, format!("the feature {name:?} {cause}; {lift}"))
            })?;
        }
        Ok(())
    }
}

/// `None` if the record has no such feature of numbers.
fn values(record: Record<'_>, name: &str) -> Option<Vec<i64>> {
    // The decoder of ids is much faster than that of a whole example, but takes no negative number.
    let mut unsigned = Vec::new();
    if record.append_ids(name, &mut unsigned).is_ok() {
        return Some(unsigned.into_iter().map(i64::from).collect());
    }
    match record.example().ok()?.features.remove(name)? {
        Values::Int64(values) => Some(values),
        Values::Float(weights) => {
            Some(weights.into_iter().map(|weight| i64::from(weight != 0.0)).collect())
        }
        _ => None,
    }
}
