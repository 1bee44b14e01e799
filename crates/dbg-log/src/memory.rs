use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::state::lock;
use crate::{Point, Sink, SinkError, Status};

/// A sink that keeps everything, for tests of code that logs. Clones share their contents.
#[derive(Clone, Debug, Default)]
pub struct MemorySink(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    points: Vec<Point>,
    params: BTreeMap<String, String>,
    tags: BTreeMap<String, String>,
    status: Option<Status>,
}

impl MemorySink {
    /// Every point so far, in order.
    pub fn all_points(&self) -> Vec<Point> {
        lock(&self.0).points.clone()
    }

    /// One key's steps and values.
    pub fn series(&self, key: &str) -> Vec<(u64, f64)> {
        let contents = lock(&self.0);
        contents
            .points
            .iter()
            .filter(|point| *point.key == *key)
            .map(|point| (point.step, point.value))
            .collect()
    }

    /// The params so far.
    pub fn params(&self) -> BTreeMap<String, String> {
        lock(&self.0).params.clone()
    }

    /// The tags so far.
    pub fn tags(&self) -> BTreeMap<String, String> {
        lock(&self.0).tags.clone()
    }

    /// How the run ended, if it has.
    pub fn status(&self) -> Option<Status> {
        lock(&self.0).status
    }
}

impl Sink for MemorySink {
    fn points(&mut self, points: &[Point]) {
        lock(&self.0).points.extend_from_slice(points);
    }

    fn param(&mut self, key: &str, value: &str) {
        lock(&self.0).params.insert(key.into(), value.into());
    }

    fn tag(&mut self, key: &str, value: &str) {
        lock(&self.0).tags.insert(key.into(), value.into());
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        Ok(())
    }

    fn end(&mut self, status: Status) -> Result<(), SinkError> {
        lock(&self.0).status = Some(status);
        Ok(())
    }
}
