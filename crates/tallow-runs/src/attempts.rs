//! Which points and images a resume has superseded.
//!
//! An *attempt* is the part of a journal between two resume markers. Once an attempt has logged a
//! point, it supersedes two kinds of earlier points: all those after the step that it resumed from,
//! whose weights no longer exist; and, for each key that it logs, those from the first step at which
//! it logs that key. An image counts as a point of its key.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Entries, Entry, Error};

pub(crate) struct Attempts {
    /// For each attempt, what the later ones have run again.
    later: Vec<Repeated>,
    /// How far the journal was read.
    end: u64,
}

#[derive(Clone, Default)]
struct Repeated {
    after_step: Option<u64>,
    metrics: FirstSteps,
    images: FirstSteps,
}

/// For each key, the least step that was logged.
#[derive(Clone, Default)]
struct FirstSteps(HashMap<Arc<str>, u64>);

impl Attempts {
    pub(crate) fn read(mut entries: Entries) -> Result<Self, Error> {
        let mut resumed = Vec::<(u64, Repeated)>::new();
        for entry in &mut entries {
            match (entry, resumed.last_mut()) {
                (Ok(Entry::Resume { step, .. }), _) => resumed.push((step, Repeated::default())),
                (Ok(Entry::Points(points)), Some((after_step, repeated))) => {
                    repeated.after_step = Some(*after_step);
                    for point in points {
                        repeated.metrics.add(point.key, point.step);
                    }
                }
                (Ok(Entry::Image(image)), Some((after_step, repeated))) => {
                    repeated.after_step = Some(*after_step);
                    repeated.images.add(image.key, image.step);
                }
                (Ok(_) | Err(Error::Damaged { .. }), _) => {}
                (Err(error), _) => return Err(error),
            }
        }
        // Nothing supersedes the last attempt. Going backwards, each adds what it has run again.
        let mut later = vec![Repeated::default()];
        for (_, own) in resumed.into_iter().rev() {
            later.push(own.union(&later[later.len() - 1]));
        }
        later.reverse();
        Ok(Self { later, end: entries.offset() })
    }

    /// Where [`latest_entries`](Self::latest_entries) ends.
    #[cfg(feature = "tensorboard")]
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    /// Reads the same journal a second time, and leaves out the superseded points and images.
    pub(crate) fn latest_entries(
        self,
        entries: Entries,
    ) -> impl Iterator<Item = Result<Entry, Error>> {
        let mut later = self.later.into_iter();
        let mut repeated = later.next().unwrap_or_default();
        entries.until(self.end).filter_map(move |mut entry| {
            match &mut entry {
                Ok(Entry::Resume { .. }) => repeated = later.next().unwrap_or_default(),
                Ok(Entry::Points(points)) => {
                    points.retain(|point| {
                        !repeated.covers(&repeated.metrics, &point.key, point.step)
                    });
                }
                Ok(Entry::Image(image))
                    if repeated.covers(&repeated.images, &image.key, image.step) =>
                {
                    return None;
                }
                _ => {}
            }
            Some(entry)
        })
    }
}

impl Repeated {
    fn union(mut self, other: &Self) -> Self {
        self.after_step = self.after_step.into_iter().chain(other.after_step).min();
        self.metrics.add_all(&other.metrics);
        self.images.add_all(&other.images);
        self
    }

    fn covers(&self, first_steps: &FirstSteps, key: &str, step: u64) -> bool {
        self.after_step.is_some_and(|after| step > after)
            || first_steps.0.get(key).is_some_and(|&first| step >= first)
    }
}

impl FirstSteps {
    fn add(&mut self, key: Arc<str>, step: u64) {
        let first = self.0.entry(key).or_insert(step);
        *first = step.min(*first);
    }

    fn add_all(&mut self, other: &Self) {
        for (key, &step) in &other.0 {
            self.add(Arc::clone(key), step);
        }
    }
}
