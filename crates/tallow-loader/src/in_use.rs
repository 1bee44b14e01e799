//! Which data this process is iterating over, so that ranks can compare theirs unasked.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::{Cursor, Fingerprint, Shard};

static IN_USE: Mutex<Vec<Weak<InUse>>> = Mutex::new(Vec::new());

/// An iterator holds this for as long as it lives.
pub(crate) struct InUse {
    shard: Shard,
    fingerprint: u64,
}

impl InUse {
    /// `None` for an iterator that shares its data with no other rank.
    pub(crate) fn register(shard: Shard, cursor: &Cursor) -> Option<Arc<Self>> {
        if shard.world_size() == 1 {
            return None;
        }
        let fingerprint = Fingerprint::new()
            .number(cursor.fingerprint)
            .numbers(cursor.content)
            .numbers(cursor.cache);
        let in_use = Arc::new(Self { shard, fingerprint: fingerprint.finish() });
        let mut all = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&in_use));
        Some(in_use)
    }
}

/// For each live iterator of this shard, oldest first, a hash of its data and its order.
pub fn fingerprints_in_use(shard: Shard) -> Vec<u64> {
    let all = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    let live = all.iter().filter_map(Weak::upgrade);
    live.filter(|in_use| in_use.shard == shard).map(|in_use| in_use.fingerprint).collect()
}
