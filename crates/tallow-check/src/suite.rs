use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A group of checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Suite {
    /// The device opens, computes and is healthy. It always runs; naming it examines every card.
    Device,
    /// Token shards, and a small causal transformer.
    Go,
    /// Posed photos, and a small model that predicts views.
    Scenes,
    /// A perturbation screen with attention deltas, and a small model that predicts cells.
    Cells,
    /// Device and host readings, and their endpoint.
    Telemetry,
    /// The points of the other suites, read back from the journal and from MLflow.
    Metrics,
    /// Token files, and the transformer of `go`.
    Tokens,
}

impl Suite {
    pub(crate) const NAMES: &[(Self, &str)] = &[
        (Self::Device, "device"),
        (Self::Go, "go"),
        (Self::Scenes, "scenes"),
        (Self::Cells, "cells"),
        (Self::Telemetry, "telemetry"),
        (Self::Metrics, "metrics"),
        (Self::Tokens, "tokens"),
    ];

    pub(crate) fn is_on_every_rank(self) -> bool {
        !matches!(self, Self::Telemetry | Self::Metrics)
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Suite {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(&(suite, _)) = Self::NAMES.iter().find(|(_, name)| *name == text) {
            return Ok(suite);
        }
        let names: Vec<_> = Self::NAMES.iter().map(|(_, name)| *name).collect();
        Err(format!("the suites are {}", names.join(", ")))
    }
}
