//! Chooses the order for a config and a layout.

use std::sync::Arc;

use super::blocks::Blocks;
use super::epoch::Arrangement;
use super::full::Full;
use super::mixture::{Member, Mixture};
use super::sequence::{Interleaved, Sequential};
use crate::layout::{Files, Kind, Part};
use crate::{Error, Layout, LoaderConfig, Order};

/// The order that a config asks for, fitted to the data.
pub(crate) fn arrange(
    samples: u64,
    layout: Layout<'_>,
    config: &LoaderConfig,
) -> Result<Arc<dyn Arrangement>, Error> {
    let stored = match layout.0 {
        Kind::Mixed(parts) => return Ok(Arc::new(mix(samples, parts, config)?)),
        Kind::Stored(stored) => stored,
    };
    if config.order == Order::Blocks {
        return Ok(Arc::new(Blocks::new(samples, &stored, config)?));
    }
    match stored.files {
        Some(files) => interleave(samples, files),
        None => Ok(Arc::new(Full { samples })),
    }
}

fn interleave(samples: u64, files: Files) -> Result<Arc<dyn Arrangement>, Error> {
    let in_files = files.ranges.last().map_or(0, |file| file.end);
    if in_files != samples {
        let problem = format!("hold {in_files} samples, but the dataset has {samples}");
        return Err(Error::setting("the layout's files", problem));
    }
    match files.window_samples {
        None => Ok(Arc::new(Interleaved::new(&files.ranges, samples))),
        Some(0) => Err(Error::setting("shuffle_buffer", "must be at least 1")),
        Some(window_samples) => {
            Ok(Arc::new(Sequential { files: files.ranges.into(), window_samples }))
        }
    }
}

fn mix(samples: u64, parts: Vec<Part<'_>>, config: &LoaderConfig) -> Result<Mixture, Error> {
    let drawn = parts.iter().filter(|part| part.weight > 0).count() as u64;
    let each = config.clone().with_window_bytes(config.window_bytes.div_ceil(drawn));
    let mut members = Vec::new();
    let mut first_index = 0;
    for Part { weight, samples, layout } in parts {
        if weight > 0 {
            members.push(Member {
                weight,
                first_index,
                samples,
                arrangement: arrange(samples, layout, &each)?,
            });
        }
        first_index += samples;
    }
    Ok(Mixture::new(samples, members))
}
