//! Whether the machine has a role, which its metadata service knows.

use std::time::{Duration, Instant};

use object_store::aws::AwsCredentialProvider;
use tokio::sync::Mutex;

use super::variables::is_on;
use crate::remote::fault::Fault;
use crate::remote::service::Service;

/// The service answers within milliseconds where there is one.
const PATIENCE: Duration = Duration::from_secs(2);

pub(in crate::remote) struct Role {
    lookup: AwsCredentialProvider,
    answer: Mutex<Option<Answer>>,
}

#[derive(Clone, Copy)]
struct Answer {
    is_absent: bool,
    when: Instant,
}

impl Role {
    pub(super) fn new(lookup: AwsCredentialProvider) -> Self {
        Self { lookup, answer: Mutex::default() }
    }

    pub(super) async fn is_absent(&self) -> bool {
        let mut answer = self.answer.lock().await;
        match *answer {
            Some(known) => known.is_absent,
            None => answer.insert(self.ask().await).is_absent,
        }
    }

    /// Asks again if there seemed to be no role, since the service may have been out of reach for a
    /// moment. True if a role has turned up since `sent`.
    pub(super) async fn renew(&self, sent: Instant) -> bool {
        let mut answer = self.answer.lock().await;
        if answer.is_some_and(|known| known.is_absent && known.when < sent) {
            *answer = Some(self.ask().await);
        }
        answer.is_some_and(|known| !known.is_absent && known.when > sent)
    }

    async fn ask(&self) -> Answer {
        let is_absent = is_on("AWS_EC2_METADATA_DISABLED") || !self.answers().await;
        Answer { is_absent, when: Instant::now() }
    }

    async fn answers(&self) -> bool {
        match tokio::time::timeout(PATIENCE, self.lookup.get_credential()).await {
            Ok(Ok(_)) => true,
            // The service throttles a node whose ranks all start at once, so a 429 shows that it is
            // there.
            Ok(Err(error)) => Fault::of(&error, Service::S3).status == Some(429),
            Err(_) => false,
        }
    }
}
