//! Which of a row's stored ids are padding.

use crate::TokenConfig;

/// Padding that a row gets when it is filled is known by its position. This is for what is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Padding {
    pub(crate) id: u32,
    /// For an id that is text too: in a run of at least so many, all but the first are padding.
    shortest_run: Option<usize>,
}

impl Padding {
    /// In a stream, two ends of text in a row are an empty document.
    pub(crate) fn in_stream(config: &TokenConfig, is_masked: bool) -> Option<Self> {
        Self::new(config, is_masked, 3)
    }

    pub(crate) fn in_records(config: &TokenConfig, is_masked: bool) -> Option<Self> {
        Self::new(config, is_masked, 2)
    }

    /// With a mask the id may end each turn of a chat, even where `eos` is not set.
    fn new(config: &TokenConfig, is_masked: bool, shortest_run: usize) -> Option<Self> {
        let is_text_too = is_masked || config.pads_with_text();
        Some(Self { id: config.pad_id?, shortest_run: is_text_too.then_some(shortest_run) })
    }

    /// `mask` has a byte for each of the `ids` but the first. This sets it to 0 for padding.
    pub(crate) fn hide(self, ids: &[u32], mask: &mut [u8]) {
        let Some(shortest_run) = self.shortest_run else {
            for (counts, &id) in mask.iter_mut().zip(ids.iter().skip(1)) {
                *counts = u8::from(id != self.id);
            }
            return;
        };
        let mut start = 0;
        for run in ids.chunk_by(|id, next| id == next) {
            if run[0] == self.id && run.len() >= shortest_run {
                mask[start..start + run.len() - 1].fill(0);
            }
            start += run.len();
        }
    }

    /// How many ids come before any padding at the end.
    pub(crate) fn length_without(self, ids: &[u32]) -> usize {
        let run = ids.iter().rev().take_while(|&&id| id == self.id).count();
        match self.shortest_run {
            None => ids.len() - run,
            Some(shortest_run) if run >= shortest_run => ids.len() - run + 1,
            Some(_) => ids.len(),
        }
    }
}
