//! Sees each reply's headers, which `object_store` leaves out of its errors.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use reqwest::header::{LOCATION, RETRY_AFTER};

use super::fault::Fault;
use super::lock::lock;

/// A longer pause gets a warning.
const QUIET_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_REGION: usize = 64;

/// The wait that a server has asked for with `Retry-After`. It holds for all requests to that server.
#[derive(Debug)]
pub(super) struct Pause {
    root: String,
    longest: Duration,
    until: Mutex<Instant>,
}

impl Pause {
    pub(super) fn new(root: &str, longest: Duration) -> Self {
        Self { root: root.into(), longest, until: Instant::now().into() }
    }

    async fn wait(&self) {
        loop {
            let left = lock(&self.until).saturating_duration_since(Instant::now());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }

    fn extend(&self, asked: Duration) {
        let wait = asked.min(self.longest);
        let Some(end) = Instant::now().checked_add(wait) else { return };
        let mut until = lock(&self.until);
        if wait > QUIET_PAUSE && *until <= Instant::now() {
            log::warn!("{}: the server asks for a pause; waiting {} s", self.root, wait.as_secs());
        }
        *until = end.max(*until);
    }
}

#[derive(Clone, Debug)]
pub(super) struct Connector {
    pub(super) pause: Arc<Pause>,
    /// For S3, the region that requests are signed for.
    pub(super) region: Option<String>,
    /// In place of the library's own client.
    pub(super) client: Option<HttpClient>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = match &self.client {
            Some(client) => client.clone(),
            None => ReqwestConnector::default().connect(options)?,
        };
        let pause = Arc::clone(&self.pause);
        Ok(HttpClient::new(Transport { client, pause, region: self.region.clone() }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    pause: Arc<Pause>,
    region: Option<String>,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.pause.wait().await;
        let reply = self.client.execute(request).await?;
        if matches!(reply.status().as_u16(), 408 | 429 | 500..=599)
            && let Some(asked) = header(&reply, RETRY_AFTER.as_str()).and_then(wait_in)
        {
            self.pause.extend(asked);
        }
        if let Some(fault) = self.region.as_deref().and_then(|own| wrong_region(&reply, own)) {
            return Err(fault.into());
        }
        Ok(reply)
    }
}

pub(super) fn header<'a>(reply: &'a HttpResponse, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

/// `Retry-After` is a number of seconds, or a date.
fn wait_in(retry_after: &str) -> Option<Duration> {
    if let Ok(seconds) = retry_after.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = chrono::DateTime::parse_from_rfc2822(retry_after).ok()?;
    SystemTime::from(date).duration_since(SystemTime::now()).ok()
}

/// S3 reports a wrong region by a redirect with no location, or by refusing the signature and
/// naming another region.
fn wrong_region(reply: &HttpResponse, own: &str) -> Option<Fault> {
    let is_name = |region: &&str| {
        (1..=LONGEST_REGION).contains(&region.len())
            && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let stated = header(reply, "x-amz-bucket-region").filter(is_name);
    let other = stated.filter(|region| *region != own);
    let text = match (reply.status().as_u16(), other) {
        (301 | 307 | 400, Some(region)) => {
            format!("the bucket is in the region {region}, not {own}; set AWS_REGION={region}")
        }
        (301, None) if !reply.headers().contains_key(LOCATION) => {
            format!("the bucket is in another region than {own}; set AWS_REGION")
        }
        _ => return None,
    };
    Some(Fault::lasting(ErrorKind::Other, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(wait_in("120"), Some(Duration::from_secs(120)));
        assert!(wait_in("Fri, 31 Dec 9999 23:59:59 GMT").is_some());
        for no_wait in ["Fri, 31 Dec 1999 23:59:59 GMT", "-1", "1e99", "", "soon"] {
            assert_eq!(wait_in(no_wait), None);
        }
    }
}
