use std::ops::ControlFlow;

use tallow_runs::RunInfo;

use crate::mirror::Mirror;
use crate::{Client, Error};

/// What a [`sync`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Synced {
    /// The server's id for the run.
    pub mlflow_run_id: String,
    /// Points that were sent.
    pub sent_points: u64,
    /// Points, params, tags and artifacts that the server would not take, and damaged parts
    /// of the journal. Each cause is also one warning.
    pub refused: u64,
}

/// Sends what the server does not have yet of a run, which may be ended, dead or still running.
/// It is safe to repeat, and to call beside the run's own mirror.
///
/// An artifact that cannot be uploaded for now is an error, once all else has been sent.
///
/// `progress` is told how many of the journal's bytes are sent, and of how many.
pub fn sync(
    client: &Client,
    run: &RunInfo,
    mut progress: impl FnMut(u64, u64),
) -> Result<Synced, Error> {
    let mut mirror = Mirror::new(client.clone(), run.clone(), false);
    mirror.pass(true, &mut |sent, all| {
        progress(sent, all);
        ControlFlow::Continue(())
    })?;
    if let Some(failure) = mirror.uploads.failure {
        return Err(failure);
    }
    Ok(Synced {
        mlflow_run_id: mirror.mlflow_run_id.unwrap_or_default(),
        sent_points: mirror.outbox.sent_points,
        refused: mirror.outbox.refused,
    })
}
