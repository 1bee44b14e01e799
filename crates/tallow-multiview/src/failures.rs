//! The scenes that have failed to load, and how many of them are too many.

use std::collections::{BTreeMap, BTreeSet};

/// A sample of loads tells the share of damaged scenes once it has found this many.
const ENOUGH_TO_ESTIMATE: usize = 100;

/// A scene that has failed to load.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SceneFailure {
    /// Its name.
    pub scene: String,
    /// Why, the first time.
    pub cause: String,
    /// How often, batches that were loaded ahead included.
    pub count: u64,
}

/// Whether more than a few of `all` scenes are damaged or missing: a tenth, and at least three.
pub(crate) fn are_too_many(unusable: usize, all: usize) -> bool {
    unusable >= 3 && unusable.saturating_mul(10) >= all
}

#[derive(Default)]
pub(crate) struct Failures {
    by_scene: BTreeMap<usize, SceneFailure>,
    /// The training scenes that others have stood in for.
    replaced: BTreeSet<usize>,
    /// How often training has tried to load a scene.
    attempts: usize,
}

impl Failures {
    pub(crate) fn list(&self) -> Vec<SceneFailure> {
        self.by_scene.values().cloned().collect()
    }

    pub(crate) fn record(&mut self, scene: usize, name: String, cause: String) {
        let first = SceneFailure { scene: name, cause, count: 0 };
        self.by_scene.entry(scene).or_insert(first).count += 1;
    }

    pub(crate) fn count_attempt(&mut self) {
        self.attempts += 1;
    }

    /// Returns whether the scene is replaced for the first time.
    pub(crate) fn mark_replaced(&mut self, scene: usize) -> bool {
        self.replaced.insert(scene)
    }

    /// The number of replaced scenes, if they are too many of `scenes`. One rank of many sees only a
    /// part of a large dataset, so a large number is also judged against the attempts.
    pub(crate) fn too_many_replaced(&self, scenes: usize) -> Option<usize> {
        let replaced = self.replaced.len();
        let is_high_rate = replaced >= ENOUGH_TO_ESTIMATE && are_too_many(replaced, self.attempts);
        (are_too_many(replaced, scenes) || is_high_rate).then_some(replaced)
    }
}
