//! Follows a web server's redirects, and goes straight to their target the next time.
//!
//! A hub limits how often it is asked, while the storage that it points to does not.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION, RANGE};
use reqwest::{Method, Url};

use super::fault::Fault;
use super::lock::lock;
use super::transport::header;

const MOST_REDIRECTS: usize = 10;
/// A signed target takes a kilobyte or two. Past this many, all are forgotten.
const MOST_TARGETS: usize = 1 << 14;
const HUGGING_FACE: &str = "https://huggingface.co";

/// Where a redirect led. It is locked while it is renewed, so that one request asks the hub and the others wait.
type Target = Arc<tokio::sync::Mutex<Url>>;

pub(super) struct Redirects {
    /// It must follow no redirect itself.
    client: HttpClient,
    hub: Option<Hub>,
    targets: Mutex<HashMap<Url, Target>>,
}

/// The one server that gets `HF_TOKEN`.
struct Hub {
    address: Url,
    authorization: HeaderValue,
}

impl Hub {
    fn from_variables() -> Result<Option<Self>, Fault> {
        let variable = |name| std::env::var(name).ok().filter(|text| !text.trim().is_empty());
        let Some(token) = variable("HF_TOKEN") else { return Ok(None) };
        let address = Url::parse(variable("HF_ENDPOINT").as_deref().unwrap_or(HUGGING_FACE));
        let address = address.map_err(|_| invalid("HF_ENDPOINT is not a URL"))?;
        let authorization = HeaderValue::from_str(&format!("Bearer {}", token.trim()));
        let mut authorization = authorization.map_err(|_| invalid("HF_TOKEN is not a token"))?;
        authorization.set_sensitive(true);
        Ok(Some(Self { address, authorization }))
    }
}

impl Redirects {
    pub(super) fn new(client: HttpClient) -> Result<Self, Fault> {
        Ok(Self { client, hub: Hub::from_variables()?, targets: Mutex::default() })
    }

    /// The last reply, and where it came from.
    async fn follow(
        &self,
        request: &HttpRequest,
        mut url: Url,
    ) -> Result<(HttpResponse, Url), HttpError> {
        for _ in 0..=MOST_REDIRECTS {
            let reply = self.client.execute(self.addressed_to(request, &url)?).await?;
            let is_redirect = matches!(reply.status().as_u16(), 301..=303 | 307 | 308);
            let location = match header(&reply, LOCATION.as_str()) {
                Some(location) if is_redirect => location,
                _ => return Ok((reply, url)),
            };
            let next = url.join(location).map_err(|_| invalid("it redirects to no valid URL"))?;
            if next.scheme() != "https" && next.scheme() != url.scheme() {
                return Err(invalid("it redirects to an address that is not HTTPS").into());
            }
            url = next;
        }
        Err(invalid(&format!("it redirects more than {MOST_REDIRECTS} times")).into())
    }

    fn addressed_to(&self, request: &HttpRequest, url: &Url) -> Result<HttpRequest, Fault> {
        let mut request = request.clone();
        *request.uri_mut() =
            url.as_str().parse().map_err(|_| invalid("it redirects to no valid URL"))?;
        if let Some(hub) = &self.hub
            && hub.address.origin() == url.origin()
        {
            request.headers_mut().insert(AUTHORIZATION, hub.authorization.clone());
        }
        Ok(request)
    }

    /// `None` if the target has expired or is gone. One that is only busy is still the right one.
    async fn ask_target(&self, request: &HttpRequest, target: Url) -> Option<HttpResponse> {
        let (reply, _) = self.follow(request, target).await.ok()?;
        matches!(reply.status().as_u16(), 200..=299 | 429 | 503).then_some(reply)
    }

    fn remember(&self, asked: Url, target: Url) {
        let mut targets = lock(&self.targets);
        if targets.len() >= MOST_TARGETS {
            targets.clear();
        }
        targets.insert(asked, Arc::new(target.into()));
    }
}

#[async_trait]
impl HttpService for Redirects {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let asked = Url::parse(&request.uri().to_string());
        let asked = asked.map_err(|_| invalid("its URL is not valid"))?;
        // A look at a file asks what is there now, and an old target may hold an old version.
        if is_look(&request) {
            lock(&self.targets).remove(&asked);
        }
        let known = lock(&self.targets).get(&asked).cloned();
        let Some(known) = known else {
            let (reply, target) = self.follow(&request, asked.clone()).await?;
            if target != asked && reply.status().is_success() {
                self.remember(asked, target);
            }
            return Ok(reply);
        };
        let tried = known.lock().await.clone();
        if let Some(reply) = self.ask_target(&request, tried.clone()).await {
            return Ok(reply);
        }
        let mut target = known.lock().await;
        if *target != tried {
            let renewed = target.clone();
            drop(target);
            return Ok(self.follow(&request, renewed).await?.0);
        }
        let (reply, renewed) = self.follow(&request, asked).await?;
        if reply.status().is_success() {
            *target = renewed;
        }
        Ok(reply)
    }
}

/// A target's query is a secret.
impl std::fmt::Debug for Redirects {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Redirects").finish_non_exhaustive()
    }
}

/// `HEAD`, or the request for one byte that stands in for it.
fn is_look(request: &HttpRequest) -> bool {
    request.method() == Method::HEAD
        || request.headers().get(RANGE).is_some_and(|range| range == "bytes=0-0")
}

fn invalid(cause: &str) -> Fault {
    Fault::lasting(ErrorKind::Other, cause)
}
