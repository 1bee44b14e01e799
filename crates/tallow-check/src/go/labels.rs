//! The check `labels`: holds a batch against the same records, read plainly and decoded by prost.

use anyhow::{Context, Result, ensure};
use ndarray::s;
use tallow_go::GoBatch;
use tallow_tfrecord::{Reader, Values};

use super::shards::{Opened, locate};
use crate::finding::counted;
use crate::training::first_batches;

pub(super) fn verify(opened: &Opened) -> Result<String> {
    let batch = first_batches(&opened.splits[0].1, 1)?.pop().context("there is no batch")?;
    for (row, &number) in batch.records[..batch.real_rows].iter().enumerate() {
        let ids = plain_ids(opened, number)?;
        verify_ids(&batch, row, &ids)?;
        verify_mask(&batch, row, &ids, opened.pad_id)?;
    }
    Ok(format!(
        "in {}, inputs are the stored ids, labels the same shifted by one, and the mask hides padding alone",
        counted(batch.real_rows, "row")
    ))
}

fn plain_ids(opened: &Opened, number: u64) -> Result<Vec<i64>> {
    let found = locate(opened.data.train.dataset(), number);
    let (path, number) = found.context("a batch names a record that no shard has")?;
    let mut reader = Reader::open(path)?;
    for _ in 0..number {
        reader.next_record()?;
    }
    let record = reader.next_record()?.context("a shard has lost records")?;
    Ok(match record.example()?.features.remove(&opened.feature) {
        Some(Values::Int64(ids)) => ids,
        _ => Vec::new(),
    })
}

fn verify_ids(batch: &GoBatch, row: usize, ids: &[i64]) -> Result<()> {
    let length = ids.len().saturating_sub(1).min(batch.inputs.ncols());
    for (name, array, shift) in [("inputs", &batch.inputs, 0), ("labels", &batch.labels, 1)] {
        let found = array.slice(s![row, ..length]).into_iter().map(|&id| i64::from(id));
        let stored = ids.iter().copied().skip(shift).take(length);
        ensure!(
            found.eq(stored),
            "the {name} of record {} are not its stored ids",
            batch.records[row]
        );
    }
    Ok(())
}

/// A label counts if it is stored and is not padding. With no mask, all count.
fn verify_mask(batch: &GoBatch, row: usize, ids: &[i64], pad_id: Option<u32>) -> Result<()> {
    for position in 0..batch.labels.ncols() {
        let is_real = ids.get(position + 1).is_some_and(|&id| Some(id) != pad_id.map(i64::from));
        let counts = batch.mask.as_ref().is_none_or(|mask| mask[(row, position)] == 1);
        ensure!(
            counts == is_real,
            "the mask of record {} {} at position {position}",
            batch.records[row],
            if counts { "counts padding" } else { "hides a real label" }
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::go::shards::open_and_verify;

    #[test]
    fn labels_that_are_not_shifted_and_a_wrong_mask_fail() {
        let (mut ids, mut batch) = crate::session::for_test(|session| {
            let (opened, _) = open_and_verify(session)?;
            verify(&opened)?;
            let batch = first_batches(&opened.splits[0].1, 1)?.remove(0);
            anyhow::Ok((plain_ids(&opened, 0)?, batch))
        })
        .unwrap();
        let cause = |outcome: Result<()>| outcome.unwrap_err().to_string();
        batch.labels = batch.inputs.clone();
        assert!(cause(verify_ids(&batch, 0, &ids)).contains("labels of record 0"));

        batch.mask.as_mut().unwrap()[(0, 5)] = 0;
        assert!(
            cause(verify_mask(&batch, 0, &ids, Some(0)))
                .ends_with("hides a real label at position 5")
        );
        ids[3] = 0;
        assert!(
            cause(verify_mask(&batch, 0, &ids, Some(0))).ends_with("counts padding at position 2")
        );
    }
}
