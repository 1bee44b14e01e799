//! Which rank takes which places of a step, in an order that has streams.
//!
//! A stream's home is the rank of its number, modulo the number of ranks. A rank takes the places
//! of its own streams, so it reads no others. Where those are more than its batch, the rest go to
//! the ranks that have too few.

use std::ops::Range;

use crate::Shard;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Taken {
    pub(crate) place: u64,
    /// Whether the place is of another rank's stream.
    pub(crate) is_stray: bool,
}

/// `places` are the step's real ones. In an epoch's last step, a rank may get less than a batch.
pub(crate) fn places_of_rank(
    places: Range<u64>,
    shard: Shard,
    batch_size: usize,
    stream_of: impl Fn(u64) -> u64,
) -> Vec<Taken> {
    let mut room = vec![batch_size; shard.world_size()];
    let mut own = Vec::with_capacity(batch_size);
    let mut strays = Vec::new();
    for place in places {
        let home = (stream_of(place) % room.len() as u64) as usize;
        if room[home] == 0 {
            strays.push(Taken { place, is_stray: true });
        } else {
            room[home] -= 1;
            own.extend((home == shard.rank()).then_some(Taken { place, is_stray: false }));
        }
    }
    let taken_before = room[..shard.rank()].iter().sum();
    own.extend(strays.into_iter().skip(taken_before).take(room[shard.rank()]));
    own
}
