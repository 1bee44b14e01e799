//! Which run a checkpoint belongs to.
//!
//! The logger's run id cannot say: there may be none, and it changes when a job moves to another node.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    /// Drawn at a run's first save, and handed on from each checkpoint to the next. `None` in a run
    /// whose first checkpoints have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<String>,
    /// What the user calls the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
}

impl Origin {
    pub(super) fn of_new_run() -> Self {
        let id = RandomState::new().hash_one((SystemTime::now(), std::process::id()));
        Self { id: Some(format!("{id:016x}")), name: None }
    }
}
