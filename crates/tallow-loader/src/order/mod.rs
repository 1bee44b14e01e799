//! Which sample is at each place of an epoch. An order is arithmetic, and touches no data.

mod blocks;
mod epoch;
mod full;
mod homes;
mod interleave;
mod mixture;
mod recent;
mod schedule;
mod windows;

use std::sync::Arc;

use self::blocks::Blocks;
pub(crate) use self::epoch::{Arrangement, EpochOrder, Span};
pub(crate) use self::full::Full;
pub(crate) use self::homes::{Taken, places_of_rank};
pub(crate) use self::interleave::Interleave;
use self::mixture::{Member, Mixture};
pub(crate) use self::recent::Recent;
pub(crate) use self::windows::Windows;
use crate::layout::{Kind, Part};
use crate::{Error, Layout, LoaderConfig, Order};

/// The order that a config asks for, fitted to the data.
pub(crate) fn arrange(
    samples: u64,
    layout: Layout<'_>,
    config: &LoaderConfig,
) -> Result<Arc<dyn Arrangement>, Error> {
    Ok(match (layout.0, config.order) {
        (Kind::Stored(_), Order::Auto | Order::Full) => Arc::new(Full { samples }),
        (Kind::Stored(stored), Order::Blocks) => Arc::new(Blocks::new(samples, &stored, config)?),
        (Kind::Mixed(parts), _) => Arc::new(mix(samples, parts, config)?),
    })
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
