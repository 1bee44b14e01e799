//! A profile's keys, which are fetched again before they expire and when they are refused.

use std::io::ErrorKind;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::command::{Issued, keys_from};
use super::profile::Profile;
use crate::remote::fault::Fault;

/// Keys are refreshed this long before they expire, or halfway there if they have less than twice that.
const MARGIN: Duration = Duration::from_secs(5 * 60);
/// Keys that state no expiry are read again this often, since some tools rewrite the credentials
/// file as its keys age.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5 * 60);
/// These two waits keep every request from asking a source that gives expired keys, or that fails.
const LEAST_LIFE: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(in crate::remote) struct ProfileKeys(Mutex<Option<Held>>);

#[derive(Debug)]
struct Held {
    keys: Arc<AwsCredential>,
    /// This and `refresh_at` use the wall clock, which also runs while the machine sleeps.
    expires: Option<SystemTime>,
    refresh_at: SystemTime,
    asked: Instant,
    changed: Instant,
    /// Why the last refresh failed.
    failure: Option<Fault>,
}

impl ProfileKeys {
    async fn current(&self) -> Result<Arc<AwsCredential>, Fault> {
        let mut held = self.0.lock().await;
        let held = match &mut *held {
            Some(held) => held,
            none => none.insert(Held::new(fetch().await?)),
        };
        if SystemTime::now() >= held.refresh_at {
            held.refresh().await;
        }
        let has_expired = held.expires.is_some_and(|end| SystemTime::now() >= end);
        match &held.failure {
            // The job waits, so that the user can sign in again.
            Some(fault) if has_expired => Err(Fault::passing(fault)),
            _ => Ok(Arc::clone(&held.keys)),
        }
    }

    pub(super) async fn renew(&self, sent: Instant) -> bool {
        let mut held = self.0.lock().await;
        let Some(held) = &mut *held else { return false };
        if held.asked < sent {
            held.refresh().await;
        }
        held.changed > sent
    }
}

impl Held {
    fn new(Issued { keys, expires }: Issued) -> Self {
        let now = SystemTime::now();
        let left = expires.map(|end| end.duration_since(now).unwrap_or_default());
        let life = left.map_or(BETWEEN_LOOKS, |left| left - MARGIN.min(left / 2));
        Self {
            keys: Arc::new(keys),
            expires,
            refresh_at: now + life.max(LEAST_LIFE),
            asked: Instant::now(),
            changed: Instant::now(),
            failure: None,
        }
    }

    async fn refresh(&mut self) {
        match fetch().await {
            Ok(issued) if issued.keys == *self.keys => {
                *self = Self { changed: self.changed, ..Self::new(issued) };
            }
            Ok(issued) => *self = Self::new(issued),
            Err(fault) => {
                if self.failure.is_none() {
                    log::warn!("{fault}; the keys in hand are used while they last");
                }
                self.failure = Some(fault);
                self.asked = Instant::now();
                self.refresh_at = SystemTime::now() + AFTER_FAILURE;
            }
        }
    }
}

#[async_trait]
impl CredentialProvider for ProfileKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let keys = self.current().await;
        keys.map_err(|fault| object_store::Error::Generic { store: "S3", source: Box::new(fault) })
    }
}

async fn fetch() -> Result<Issued, Fault> {
    let fetching = tokio::task::spawn_blocking(|| {
        let profile = Profile::read()?;
        keys_of(&profile).map_err(|cause| {
            let text = format!("the AWS profile {:?} gives no keys: {cause}", profile.name);
            Fault::lasting(ErrorKind::Other, text)
        })
    });
    fetching.await.unwrap_or_else(|_| Err(Fault::panicked()))
}

fn keys_of(profile: &Profile) -> Result<Issued, String> {
    let issued = if profile.signs_in() {
        let mut aws = Command::new("aws");
        aws.args(["configure", "export-credentials", "--format", "process"]);
        keys_from(aws.arg(format!("--profile={}", profile.name))).map_err(|cause| {
            format!(
                "`aws configure export-credentials` {cause}; it takes version 2.9 or later of \
                 AWS's command, and for single sign-on `aws sso login`"
            )
        })?
    } else if let Some(key_id) = profile.get("aws_access_key_id") {
        let secret =
            profile.get("aws_secret_access_key").ok_or("it has no aws_secret_access_key")?;
        let token = profile.get("aws_session_token").map(String::from);
        let keys = AwsCredential { key_id: key_id.into(), secret_key: secret.into(), token };
        Issued { keys, expires: None }
    } else {
        let line = profile.get("credential_process").ok_or("it has no aws_access_key_id")?;
        let issued = keys_from(Command::new("/bin/sh").args(["-c", line]));
        issued.map_err(|cause| format!("its credential_process {cause}"))?
    };
    // The library panics on what cannot stand in a header.
    let in_headers = [Some(&issued.keys.key_id), issued.keys.token.as_ref()];
    if !in_headers.iter().flatten().all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err("its key or token has a space or a character that is not ASCII".into());
    }
    Ok(issued)
}
