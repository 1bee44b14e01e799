//! Which points the server has already. Its SQL stores keep a repeated point once, but its file
//! store keeps it twice, so a point that may have arrived is looked for before it is sent.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dbg_log::Point;

use crate::batch::Item;
use crate::{Error, RemoteRun};

/// A point's step, its time and its value's bits.
type Identity = (u64, u64, u64);

pub(crate) struct Stored {
    run: RemoteRun,
    /// The server's points, for each key whose history has been fetched.
    histories: HashMap<Arc<str>, HashSet<Identity>>,
}

impl Stored {
    pub(crate) fn in_run(run: RemoteRun) -> Self {
        Self { run, histories: HashMap::new() }
    }

    /// The items without the points that the server has. `history` fetches a run's points of one key.
    pub(crate) fn lacking(
        &mut self,
        items: &[Item],
        history: impl Fn(&str, &str) -> Result<Vec<Point>, Error>,
    ) -> Result<Vec<Item>, Error> {
        let mut lacking = Vec::new();
        for item in items {
            match item {
                Item::Metric(point) if self.has(point, &history)? => {}
                _ => lacking.push(item.clone()),
            }
        }
        Ok(lacking)
    }

    /// A point after its key's latest one is new, so most keys' histories are never fetched.
    fn has(
        &mut self,
        point: &Point,
        history: impl Fn(&str, &str) -> Result<Vec<Point>, Error>,
    ) -> Result<bool, Error> {
        let wanted @ (step, timestamp_ms, _) = identity(point);
        if self.run.latest.get(&*point.key).is_none_or(|&latest| (step, timestamp_ms) > latest) {
            return Ok(false);
        }
        let stored = match self.histories.entry(Arc::clone(&point.key)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(history(&self.run.id, &point.key)?.iter().map(identity).collect())
            }
        };
        Ok(stored.contains(&wanted))
    }
}

/// The point's identity after a server has stored it and given it back.
fn identity(point: &Point) -> Identity {
    let value = match point.value {
        value if value.is_nan() => f64::NAN,
        // Adding zero drops the sign of a zero.
        value => value.clamp(f64::MIN, f64::MAX) + 0.0,
    };
    (point.step.min(i64::MAX as u64), point.timestamp_ms, value.to_bits())
}
