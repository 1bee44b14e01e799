//! The check `labels` for token files: compares a batch with the parts of files that it came from.

use anyhow::{Context, Result, ensure};
use tallow_loader::Loader;
use tallow_tokens::{Pack, TokenBatch, TokenConfig, TokenRows};

use crate::finding::counted;
use crate::rows::{real_numbers, verify_ids, verify_mask_for};

pub(super) fn verify(loader: &Loader<TokenRows>, config: &TokenConfig) -> Result<String> {
    let batch = loader.epoch(0).next().context("there is no batch")??;
    for (row, &number) in real_numbers(&batch).iter().enumerate() {
        let pieces = loader.dataset().locate(number)?;
        let mut ids = Vec::new();
        for (file, tokens) in &pieces {
            ids.extend(file.read(tokens.clone())?.into_iter().map(i64::from));
        }
        let name = format!("row {number}");
        verify_ids(&batch, row, &ids, &name)?;
        verify_mask_for(loader.dataset(), config, &batch, row, &ids, &name)?;
        let ignores_eos = pieces.iter().any(|(file, _)| file.ignores_eos());
        let eos = if ignores_eos { None } else { config.eos };
        verify_segments(&batch, row, eos).with_context(|| format!("in {name}"))?;
    }
    let padding =
        if config.pack == Some(Pack::Fit) { ", and the mask hides the padding" } else { "" };
    let segments =
        if batch.segments.is_some() { "; positions restart with each document" } else { "" };
    Ok(format!(
        "in {}, inputs are the stored ids, labels the same shifted by one{padding}{segments}",
        counted(batch.real_rows, "row")
    ))
}

fn verify_segments(batch: &TokenBatch, row: usize, eos: Option<u32>) -> Result<()> {
    let (Some(positions), Some(segments)) = (&batch.positions, &batch.segments) else {
        return Ok(());
    };
    for at in (1..segments.ncols()).take_while(|&at| segments[(row, at)] != 0) {
        let restarts = segments[(row, at)] != segments[(row, at - 1)];
        let expected = if restarts { 0 } else { positions[(row, at - 1)] + 1 };
        ensure!(positions[(row, at)] == expected, "position {at} does not follow its segment");
        let follows_eos = Some(batch.inputs[(row, at - 1)]) == eos;
        ensure!(restarts || !follows_eos, "no document begins at position {at}, after `eos`");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn positions_that_go_on_and_a_missed_end_fail() {
        let mut batch = TokenBatch::default();
        batch.inputs = array![[5, 9, 6, 9]];
        batch.segments = Some(array![[1, 1, 2, 2]]);
        batch.positions = Some(array![[0, 1, 0, 1]]);
        verify_segments(&batch, 0, Some(9)).unwrap();
        assert!(
            verify_segments(&batch, 0, Some(5)).unwrap_err().to_string().contains("position 1")
        );
        batch.positions = Some(array![[0, 1, 2, 3]]);
        assert!(verify_segments(&batch, 0, None).unwrap_err().to_string().contains("position 2"));
    }
}
