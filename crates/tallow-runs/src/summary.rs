use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::attempts::Attempts;
use crate::{Entry, Error, LoggedImage, RunInfo, Sample, Series};

/// What a run has logged, small enough to show. Its metrics are of the
/// [latest points](RunInfo::latest_points).
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Its params.
    pub params: BTreeMap<String, Param>,
    /// Its tags, as last set.
    pub tags: BTreeMap<String, String>,
    /// Its metrics, of at most 100 kB each.
    pub metrics: BTreeMap<Arc<str>, Series>,
    /// Its images by key and step, each as last logged.
    pub images: BTreeMap<Arc<str>, BTreeMap<u64, LoggedImage>>,
    /// The names of its artifacts.
    pub artifacts: BTreeSet<String>,
    /// The step after which each resume went on.
    pub resumed: Vec<u64>,
    /// The parts of its journal that could not be read.
    pub damage: Vec<Error>,
}

/// Each value that a param has had. It is shown as `0.1, then 0.01 after step 500`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Param {
    /// The value that it was first given.
    pub first: String,
    /// Any others, each with the step that the run had then reached or was resumed after.
    pub changes: Vec<(u64, String)>,
}

impl Param {
    /// Its value now.
    pub fn last(&self) -> &str {
        self.changes.last().map_or(&self.first, |(_, value)| value)
    }
}

impl fmt::Display for Param {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.first)?;
        let mut changes = self.changes.iter();
        changes.try_for_each(|(step, value)| write!(formatter, ", then {value} after step {step}"))
    }
}

impl Summary {
    /// Reads the whole journal.
    pub fn read(run: &RunInfo) -> Result<Self, Error> {
        let mut summary = Self::default();
        let mut step = 0;
        for entry in Attempts::read(run.entries()?)?.latest_entries(run.entries()?) {
            match entry {
                Ok(entry) => summary.add(entry, &mut step),
                Err(damage @ Error::Damaged { .. }) => summary.damage.push(damage),
                Err(error) => return Err(error),
            }
        }
        Ok(summary)
    }

    fn add(&mut self, entry: Entry, reached: &mut u64) {
        match entry {
            Entry::Points(points) => {
                for point in points {
                    *reached = point.step.max(*reached);
                    let sample = Sample { step: point.step, value: point.value };
                    self.metrics.entry(point.key).or_default().push(sample);
                }
            }
            Entry::Param { key, value } => {
                let new = || Param { first: value.clone(), changes: Vec::new() };
                let param = self.params.entry(key).or_insert_with(new);
                if param.last() != value {
                    param.changes.push((*reached, value));
                }
            }
            Entry::Tag { key, value } => {
                self.tags.insert(key, value);
            }
            Entry::Artifact { name } => {
                self.artifacts.insert(name);
            }
            Entry::Image(image) => {
                self.images.entry(Arc::clone(&image.key)).or_default().insert(image.step, image);
            }
            Entry::Resume { step, .. } => {
                *reached = step;
                self.resumed.push(step);
            }
            Entry::Start { .. } | Entry::End { .. } => {}
        }
    }
}
