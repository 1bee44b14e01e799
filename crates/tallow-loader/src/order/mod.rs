//! Which sample is at each place of an epoch. An order is arithmetic, and touches no data.

mod arrange;
mod blocks;
mod epoch;
mod full;
mod homes;
mod interleave;
mod mixture;
mod recent;
mod schedule;
mod sequence;
mod windows;

pub(crate) use self::arrange::arrange;
pub(crate) use self::epoch::{Arrangement, EpochOrder, Span};
pub(crate) use self::full::Full;
pub(crate) use self::homes::{Taken, places_of_rank};
