//! Artifacts and images on their way. They wait in a queue of their own, so one that fails holds up
//! no point.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::outbox::Outbox;
use crate::{Client, Error, RemoteRun};

const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Uploads {
    /// By their names on the server.
    waiting: BTreeMap<String, Upload>,
    /// Why an upload failed in the last try.
    pub(crate) failure: Option<Error>,
    /// When to try again, and how long that wait is.
    pause: Option<(Instant, Duration)>,
}

struct Upload {
    /// The latest file for its name.
    file: PathBuf,
    /// Where the first entry for its name begins in the journal.
    offset: u64,
}

impl Uploads {
    pub(crate) fn add(&mut self, name: String, file: PathBuf, offset: u64) {
        let offset = self.waiting.get(&name).map_or(offset, |earlier| earlier.offset);
        self.waiting.insert(name, Upload { file, offset });
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn first_offset(&self) -> Option<u64> {
        self.waiting.values().map(|upload| upload.offset).min()
    }

    pub(crate) fn is_due(&self) -> bool {
        self.pause.is_none_or(|(until, _)| Instant::now() >= until)
    }

    /// Tries each waiting upload once. The rest are skipped if the server stops answering.
    pub(crate) fn send(&mut self, client: &Client, remote: &RemoteRun, outbox: &mut Outbox) {
        let mut failure = None;
        self.waiting.retain(|name, upload| {
            if let Some(Error::Unreachable { .. }) = failure {
                return true;
            }
            let Err(error) = client.upload_artifact(remote, name, &upload.file) else {
                return false;
            };
            if is_final(&error) {
                outbox.refuse(warning(name, "stays on disk only", &error));
                return false;
            }
            outbox.warn(warning(name, "is not on the server yet", &error));
            failure = Some(error);
            true
        });
        let wait = self.pause.map_or(FIRST_WAIT, |(_, wait)| LONGEST_WAIT.min(2 * wait));
        self.pause = failure.is_some().then(|| (Instant::now() + wait, wait));
        self.failure = failure;
    }
}

/// A run may have an image in every step, so their warnings name no file, and merge into few.
fn warning(name: &str, fate: &str, error: &Error) -> String {
    // An artifact's name has no slash.
    if !name.contains('/') {
        return format!("the artifact {name:?} {fate}: {error}");
    }
    match error {
        Error::Refused { status, .. } => format!("an image {fate}: status {status}"),
        Error::Unreachable { cause, .. } => format!("an image {fate}: no answer: {cause}"),
        _ => format!("an image {fate}: {error}"),
    }
}

fn is_final(error: &Error) -> bool {
    matches!(
        error,
        Error::NoUploads { .. }
            | Error::File(_)
            | Error::BadSetting { .. }
            | Error::Refused { status: 400 | 404 | 405 | 413, .. }
    )
}
