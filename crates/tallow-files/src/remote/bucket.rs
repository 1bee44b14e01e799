//! One bucket, container or host, and the patience that its requests get.

use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use object_store::list::PaginatedListOptions;
use object_store::path::Path as Key;
use object_store::{Attribute, GetOptions, GetResult, ObjectMeta, ObjectStoreExt, RetryConfig};

use super::aws::Keys;
use super::buffer::{Buffer, Buffers};
use super::client::{Builder, Client};
use super::fault::{Fault, credentials_advice};
use super::location::Location;
use super::lock::lock;
use super::service::Service;
use crate::traffic::{FETCHED_BYTES, REQUESTS};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A server that has never answered is more likely a wrong address than an outage.
const PATIENCE_AT_FIRST: Duration = Duration::from_secs(10);
/// A server that has just come back may not yet know its objects.
const RECOVERY: Duration = Duration::from_secs(15);
/// Once a request has been given up, all requests fail at once for this long. So a caller that
/// mistook the first failure for a missing file is stopped by the next one.
const GIVEN_UP_FOR: Duration = Duration::from_secs(30);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(20);

/// What tells one state of an object from another.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Version {
    pub(super) size: u64,
    /// Its ETag, or else its time.
    pub(super) tag: String,
}

impl Version {
    /// False where the server gave neither an ETag nor a time.
    pub(super) fn is_stated(&self) -> bool {
        self.tag != "0"
    }
}

impl From<&ObjectMeta> for Version {
    fn from(meta: &ObjectMeta) -> Self {
        // A listing and a reply may quote one tag differently.
        let tag =
            meta.e_tag.as_ref().map(|tag| tag.trim_start_matches("W/").trim_matches('"').into());
        Self {
            size: meta.size,
            tag: tag.unwrap_or_else(|| meta.last_modified.timestamp().to_string()),
        }
    }
}

pub(super) struct Bucket {
    root: String,
    service: Service,
    builder: Builder,
    keys: Keys,
    client: Client,
    /// A client that signs nothing. There is one only if the keys depend on a role that may be
    /// absent.
    unsigned: Option<Client>,
    refuses_head: AtomicBool,
    patience: Duration,
    has_answered: AtomicBool,
    trouble: Mutex<Trouble>,
}

#[derive(Default)]
struct Trouble {
    last_failure: Option<Instant>,
    last_warning: Option<Instant>,
    given_up: Option<(Instant, Fault)>,
}

impl Bucket {
    pub(super) fn new(location: &Location, patience: Duration) -> Result<Self, Fault> {
        // Retries are our own, since they must warn and outlast an outage.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let (builder, keys) = Builder::new(location, patience)?;
        let build = |builder: &Builder| {
            builder.build(once.clone()).map_err(|error| Fault::of(&error, location.service))
        };
        let client = build(&builder)?;
        let unsigned = match builder.unsigned() {
            Some(unsigned) if matches!(keys, Keys::Role(_)) => Some(build(&unsigned)?),
            _ => None,
        };
        Ok(Self {
            root: location.root.clone(),
            service: location.service,
            builder,
            keys,
            client,
            unsigned,
            refuses_head: false.into(),
            patience,
            has_answered: false.into(),
            trouble: Mutex::default(),
        })
    }

    pub(super) fn fault(&self, error: &object_store::Error) -> Fault {
        Fault::of(error, self.service)
    }

    async fn client(&self) -> &Client {
        match &self.unsigned {
            Some(unsigned) if self.keys.are_absent().await => unsigned,
            _ => &self.client,
        }
    }

    /// A part can only be sent again from within the library, so this client has its retries.
    pub(super) async fn client_for_upload(&self) -> Result<Client, Fault> {
        self.keys.renew(Instant::now()).await;
        if self.keys.are_absent().await {
            return Err(Fault::no_keys());
        }
        let retry = RetryConfig {
            max_retries: usize::MAX,
            retry_timeout: self.patience,
            ..RetryConfig::default()
        };
        self.builder.build(retry).map_err(|error| self.fault(&error))
    }

    async fn ask(&self, key: &Key, options: GetOptions) -> Result<GetResult, Fault> {
        self.client().await.store.get_opts(key, options).await.map_err(|error| self.fault(&error))
    }

    /// A reply that states an object's size and version. Some servers refuse `HEAD`, as does a
    /// target that was signed for `GET`.
    async fn look_at(&self, key: &Key) -> Result<GetResult, Fault> {
        if !self.refuses_head.load(Ordering::Relaxed) {
            match self.ask(key, GetOptions::new().with_head(true)).await {
                Err(Fault { status: Some(400 | 401 | 403 | 405 | 501), .. }) => {}
                outcome => return outcome,
            }
            REQUESTS.fetch_add(1, Ordering::Relaxed);
        }
        let reply = match self.ask(key, GetOptions::new().with_range(Some(0..1_u64))).await {
            // The object is empty, or the server serves no ranges.
            Err(Fault { status: Some(416) | None, may_pass: false, .. }) => {
                self.ask(key, GetOptions::new()).await
            }
            // Some servers say this of a folder.
            Err(Fault { status: Some(405), .. }) => {
                Err(Fault::lasting(ErrorKind::NotFound, "there is no such object"))
            }
            outcome => outcome,
        };
        self.refuses_head.fetch_or(reply.is_ok(), Ordering::Relaxed);
        reply
    }

    pub(super) async fn head(&self, key: &Key) -> Result<Version, Fault> {
        let reply = self.patiently(|| self.look_at(key)).await?;
        // A web server may answer with a page of its own for a folder, or for what is missing.
        let kind = reply.attributes.get(&Attribute::ContentType);
        if self.service == Service::Web && kind.is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(Fault::lasting(ErrorKind::NotFound, "it is a web page"));
        }
        Ok(Version::from(&reply.meta))
    }

    /// Every object below a prefix, at any depth. Each page is retried by itself.
    pub(super) async fn list(&self, prefix: &Key) -> Result<Vec<ObjectMeta>, Fault> {
        let has_prefix = prefix.parts().next().is_some();
        let folder = has_prefix.then(|| format!("{prefix}/"));
        let mut objects = Vec::new();
        let mut page_token: Option<String> = None;
        loop {
            let ask_for_page = || async {
                let Some(pages) = &self.client().await.pages else {
                    return Err(Fault::lasting(ErrorKind::Unsupported, "HTTPS has no listing"));
                };
                let options =
                    PaginatedListOptions { page_token: page_token.clone(), ..Default::default() };
                let page = pages.list_paginated(folder.as_deref(), options).await;
                page.map_err(|error| self.fault(&error))
            };
            let page = self.patiently(ask_for_page).await?;
            objects.extend(page.result.objects);
            let next = page.page_token.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(objects);
            }
            if next == page_token {
                let text = "the server gives the same page of its listing again and again";
                return Err(Fault::lasting(ErrorKind::Other, text));
            }
            page_token = next;
        }
    }

    /// Bytes of that version, or an error.
    pub(super) async fn get(
        &self,
        key: &Key,
        version: &Version,
        bytes: Range<u64>,
        buffers: &'static Buffers,
    ) -> Result<Buffer, Fault> {
        let get = || async {
            match self.get_once(key, version, bytes.clone(), buffers).await {
                Err(fault) if fault.kind != ErrorKind::NotFound => Err(fault),
                Err(_) if self.is_recovering() => {
                    Err(Fault { kind: ErrorKind::NotFound, ..Fault::passing("it is not there") })
                }
                Err(_) => Err(Fault::changed()),
                found => found,
            }
        };
        self.patiently(get).await
    }

    async fn get_once(
        &self,
        key: &Key,
        version: &Version,
        bytes: Range<u64>,
        buffers: &'static Buffers,
    ) -> Result<Buffer, Fault> {
        let length = bytes.end - bytes.start;
        let range = if length < version.size { Some(bytes) } else { None };
        let options = GetOptions::new().with_range(range);
        let reply = self.ask(key, options).await?;
        if Version::from(&reply.meta) != *version {
            return Err(Fault::changed());
        }
        self.receive(reply, buffers.take(length as usize)?).await
    }

    /// Reads the reply's body, which must fill the buffer exactly.
    async fn receive(&self, reply: GetResult, mut body: Buffer) -> Result<Buffer, Fault> {
        let mut chunks = reply.into_stream();
        let mut received = 0;
        while let Some(chunk) = chunks.try_next().await.map_err(|error| self.fault(&error))? {
            FETCHED_BYTES.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            let start = received;
            received += chunk.len();
            let Some(destination) = body.get_mut(start..received) else { break };
            destination.copy_from_slice(&chunk);
        }
        if received != body.len() {
            return Err(Fault::passing(format!("a reply had {received} bytes of {}", body.len())));
        }
        Ok(body)
    }

    pub(super) async fn delete(&self, key: &Key) -> Result<(), Fault> {
        self.patiently(|| async {
            self.client().await.store.delete(key).await.map_err(|error| self.fault(&error))
        })
        .await
    }

    /// Retries a request whose failure may be temporary. The waits double and have jitter, so that
    /// the ranks don't all retry at once.
    pub(super) async fn patiently<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let start = Instant::now();
        let mut wait = FIRST_WAIT;
        loop {
            self.check_not_given_up()?;
            match self.with_fresh_keys(&request).await {
                Err(fault) if fault.may_pass => self.note_failure(fault, start.elapsed())?,
                outcome => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return outcome;
                }
            }
            let jitter = 0.5 + (RandomState::new().hash_one(start) % 512) as f64 / 1024.0;
            tokio::time::sleep(wait.mul_f64(jitter)).await;
            wait = LONGEST_WAIT.min(2 * wait);
        }
    }

    /// A request that is refused is sent once more, if there are other keys by then.
    async fn with_fresh_keys<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        request: &impl Fn() -> F,
    ) -> Result<T, Fault> {
        let is_unsigned = self.keys.are_absent().await;
        let sent = Instant::now();
        REQUESTS.fetch_add(1, Ordering::Relaxed);
        let refusal = match request().await {
            Err(fault) if fault.kind == ErrorKind::ConnectionRefused => fault,
            outcome => return outcome,
        };
        if self.keys.renew(sent).await {
            REQUESTS.fetch_add(1, Ordering::Relaxed);
            return request().await;
        }
        Err(if is_unsigned { Fault::no_keys() } else { refusal })
    }

    pub(super) fn check_not_given_up(&self) -> Result<(), Fault> {
        match &lock(&self.trouble).given_up {
            Some((when, fault)) if when.elapsed() < GIVEN_UP_FOR => Err(fault.clone()),
            _ => Ok(()),
        }
    }

    fn is_recovering(&self) -> bool {
        lock(&self.trouble).last_failure.is_some_and(|when| when.elapsed() < RECOVERY)
    }

    /// Warns now and then, and fails once the patience is spent.
    fn note_failure(&self, fault: Fault, waited: Duration) -> Result<(), Fault> {
        let is_reply = fault.kind == ErrorKind::ResourceBusy;
        let has_answered = self.has_answered.fetch_or(is_reply, Ordering::Relaxed) || is_reply;
        let patience =
            if has_answered { self.patience } else { self.patience.min(PATIENCE_AT_FIRST) };
        let mut trouble = lock(&self.trouble);
        if fault.kind != ErrorKind::NotFound {
            trouble.last_failure = Some(Instant::now());
        }
        if waited >= patience {
            let advice = match self.service {
                _ if has_answered => "TALLOW_REMOTE_PATIENCE sets how long to wait",
                Service::Web => "check the address",
                service => credentials_advice(service),
            };
            let text = format!("{}, for {} s; {advice}", fault.text, waited.as_secs());
            let fault = Fault::lasting(ErrorKind::TimedOut, text);
            trouble.given_up = Some((Instant::now(), fault.clone()));
            return Err(fault);
        }
        if trouble.last_warning.is_none_or(|when| when.elapsed() >= BETWEEN_WARNINGS) {
            trouble.last_warning = Some(Instant::now());
            let left = (patience - waited).as_secs();
            log::warn!(
                "{}: {}; waiting, and trying again for up to {left} s",
                self.root,
                fault.text
            );
        }
        Ok(())
    }
}
