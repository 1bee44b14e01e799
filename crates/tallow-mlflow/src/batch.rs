//! Requests to `runs/log-batch`, within the server's limits.

use dbg_log::Point;
use serde_json::{Value, json};

use crate::messages::{metric_json, pair_json};

const MAX_ITEMS: usize = 1000;
const MAX_PAIRS: usize = 100;
/// The server's limit is 1 MB.
const MAX_BYTES: usize = 900_000;

#[derive(Clone, Debug)]
pub(crate) enum Item {
    Metric(Point),
    Param(String, String),
    Tag(String, String),
}

impl Item {
    pub(crate) fn kind_and_key(&self) -> (&'static str, &str) {
        match self {
            Self::Metric(point) => ("metric", &point.key),
            Self::Param(key, _) => ("param", key),
            Self::Tag(key, _) => ("tag", key),
        }
    }

    /// An upper bound on its size as JSON, where a control character takes six bytes.
    fn most_bytes(&self) -> usize {
        120 + 6 * match self {
            Self::Metric(point) => point.key.len(),
            Self::Param(key, value) | Self::Tag(key, value) => key.len() + value.len(),
        }
    }
}

/// Cuts `items` into as few requests as the limits allow, in order.
pub(crate) fn requests(mut items: &[Item]) -> impl Iterator<Item = &[Item]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let mut pairs = 0;
        let mut fitting = 0;
        for item in items.iter().take(MAX_ITEMS) {
            bytes += item.most_bytes();
            pairs += usize::from(!matches!(item, Item::Metric(_)));
            if bytes > MAX_BYTES || pairs > MAX_PAIRS {
                break;
            }
            fitting += 1;
        }
        // An item that is too large goes alone. With no item left, this gives `None`.
        items.split_off(..fitting.max(1))
    })
}

/// Whether `more` further items would leave a request no room for its bookmark.
pub(crate) fn would_overflow(items: &[Item], more: usize) -> bool {
    !items.is_empty() && items.len() + more >= MAX_ITEMS
}

pub(crate) fn body(run_id: &str, items: &[Item]) -> Value {
    let mut metrics = Vec::new();
    let mut params = Vec::new();
    let mut tags = Vec::new();
    for item in items {
        match item {
            Item::Metric(point) => metrics.push(metric_json(point)),
            Item::Param(key, value) => params.push(pair_json(key, value)),
            Item::Tag(key, value) => tags.push(pair_json(key, value)),
        }
    }
    json!({"run_id": run_id, "metrics": metrics, "params": params, "tags": tags})
}
