//! The check `labels`: compares a batch with the same records, read plainly and decoded by prost.

use anyhow::{Context, Result};
use tallow_tfrecord::{Reader, Record, Values};
use tallow_tokens::{TokenConfig, TokenRows};

use crate::finding::counted;
use crate::rows::{Opened, locate_record, real_numbers, verify_ids, verify_mask_for};

pub(super) fn verify(opened: &Opened, config: &TokenConfig) -> Result<String> {
    let batch = opened.splits[0].1.epoch(0).next().context("there is no batch")??;
    let rows = opened.data.train.dataset();
    for (row, &number) in real_numbers(&batch).iter().enumerate() {
        let ids = plain_ids(rows, config, number)?;
        let name = format!("record {number}");
        verify_ids(&batch, row, &ids, &name)?;
        verify_mask_for(rows, config, &batch, row, &ids, &name)?;
    }
    let alone = if rows.is_masked() { "" } else { " alone" };
    Ok(format!(
        "in {}, inputs are the stored ids, labels the same shifted by one, and the mask hides padding{alone}",
        counted(batch.real_rows, "row")
    ))
}

fn plain_ids(split: &TokenRows, config: &TokenConfig, number: u64) -> Result<Vec<i64>> {
    let (path, number) =
        locate_record(split, number).context("a batch names a record that no shard has")?;
    let mut reader = Reader::open(path)?;
    for _ in 0..number {
        reader.next_record()?;
    }
    ids_of(reader.next_record()?.context("a shard has lost records")?, config)
}

fn ids_of(record: Record<'_>, config: &TokenConfig) -> Result<Vec<i64>> {
    let mut ids = Vec::new();
    let decoded = record.append_ids(&config.feature, &mut ids);
    Ok(match (record.example()?.features.remove(&config.feature), config.dtype) {
        (Some(Values::Int64(ids)), _) => ids,
        (Some(Values::Bytes(arrays)), Some(dtype)) if decoded.is_err() => {
            let number =
                |bytes: &[u8]| bytes.iter().rfold(0, |high, &low| high << 8 | i64::from(low));
            arrays.concat().chunks(dtype.bytes() as usize).map(number).collect()
        }
        // Feature lists and tensors have no fast path that could differ.
        _ => ids.into_iter().map(i64::from).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::go::shards::{Shards, open_and_verify};
    use crate::rows::verify_mask;

    #[test]
    fn labels_that_are_not_shifted_and_a_wrong_mask_fail() {
        let (mut ids, mut batch) = crate::session::for_test(|session| {
            let (Shards { opened, config }, _) = open_and_verify(session)?;
            verify(&opened, &config)?;
            let batch = opened.splits[0].1.epoch(0).next().unwrap()?;
            anyhow::Ok((plain_ids(opened.data.train.dataset(), &config, 0)?, batch))
        })
        .unwrap();
        let cause = |outcome: Result<()>| outcome.unwrap_err().to_string();
        batch.labels = batch.inputs.clone();
        batch.mask.as_mut().unwrap()[(0, 5)] = 0;
        assert!(cause(verify_ids(&batch, 0, &ids, "record 0")).contains("labels of record 0"));

        let of_mask = |ids: &[i64]| cause(verify_mask(&batch, 0, ids, Some(0), false, "record 0"));
        assert!(of_mask(&ids).ends_with("hides a real label at position 5"));
        ids[3] = 0;
        assert!(of_mask(&ids).ends_with("counts padding at position 2"));
    }
}
