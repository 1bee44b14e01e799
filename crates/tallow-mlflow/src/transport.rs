//! HTTP: the address, credentials, timeouts and retries.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tallow_files::PathContext;
use ureq::http::{HeaderValue, Response, Uri};
use ureq::{Agent, RequestBuilder};

use crate::{ClientConfig, Error, tls};

const MAX_WAIT: Duration = Duration::from_secs(60);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    Get(&'a [(&'a str, &'a str)]),
    Post(&'a Value),
    PutFile(&'a Path),
}

#[derive(Clone)]
pub(crate) struct Transport {
    /// Scheme, host and path prefix, without credentials or a last slash.
    pub(crate) base: String,
    pub(crate) config: ClientConfig,
    headers: Vec<(&'static str, HeaderValue)>,
    /// Taken out of whatever a server says, since some echo the request.
    secrets: Vec<String>,
    agent: Agent,
}

impl Transport {
    pub(crate) fn new(uri: &str, config: ClientConfig) -> Result<Self, Error> {
        let (base, login) = split_uri(uri.trim())?;
        let login = config.basic_auth.clone().or(login).or(config.saved_login.clone());
        let basic = login
            .as_ref()
            .map(|(name, password)| BASE64_STANDARD.encode(format!("{name}:{password}")));
        let token = config.token.as_ref().map(|token| token.trim().to_owned());
        let mut headers = Vec::new();
        if let Some(basic) = &basic {
            headers.push(sensitive_header("authorization", &format!("Basic {basic}"))?);
        } else if let Some(token) = &token {
            headers.push(sensitive_header("authorization", &format!("Bearer {token}"))?);
        }
        if let Some(workspace) = &config.workspace {
            headers.push(sensitive_header("x-mlflow-workspace", workspace)?);
        }
        let secrets = [basic, token, login.map(|(_, password)| password)].into_iter().flatten();

        // A redirect is never followed, so no credential and no metric goes to another host.
        let mut agent = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("tallow-mlflow/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls::config(&config)?);
        if is_loopback(&base) {
            agent = agent.proxy(None);
        }
        let secrets = secrets.filter(|secret| !secret.is_empty()).collect();
        Ok(Self { base, config, headers, secrets, agent: agent.build().new_agent() })
    }

    /// For a request that can be repeated without harm.
    pub(crate) fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        request: Request<'_>,
    ) -> Result<T, Error> {
        self.retrying(|| self.call_once(path, request))
    }

    pub(crate) fn retrying<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        for failures in 0..self.config.retries {
            match attempt() {
                Err(error) if error.is_passing() => {
                    std::thread::sleep(self.wait_after(&error, failures))
                }
                outcome => return outcome,
            }
        }
        attempt()
    }

    /// The wait before a retry. It doubles with each failure, has jitter so that many runs don't
    /// retry at once, and is no less than the server asks for.
    pub(crate) fn wait_after(&self, error: &Error, earlier_failures: u32) -> Duration {
        let doubled =
            self.config.backoff.saturating_mul(1 << earlier_failures.min(16)).min(MAX_WAIT / 2);
        let jitter = (RandomState::new().hash_one(()) % 1000) as f64 / 2000.0;
        let asked =
            if let Error::Refused { retry_after, .. } = error { *retry_after } else { None };
        doubled.mul_f64(1.0 - jitter).max(asked.unwrap_or_default()).min(MAX_WAIT)
    }

    pub(crate) fn call_once<T: DeserializeOwned>(
        &self,
        path: &str,
        request: Request<'_>,
    ) -> Result<T, Error> {
        let url = format!("{}/api/2.0/{path}", self.base);
        let timeout = self.config.timeout;
        let response = match request {
            Request::Get(query) => self
                .prepare(self.agent.get(&url), timeout)
                .query_pairs(query.iter().copied())
                .call(),
            Request::Post(body) => self
                .prepare(self.agent.post(&url), timeout)
                .content_type("application/json")
                .send(body.to_string()),
            Request::PutFile(path) => {
                let file = File::open(path).at(path, "open")?;
                // An upload gets a second more for every 100 kB.
                let extra = Duration::from_secs(file.metadata().at(path, "read")?.len() / 100_000);
                self.prepare(self.agent.put(&url), timeout.saturating_add(extra)).send(&file)
            }
        };
        let unreachable = |cause: ureq::Error| match cause {
            ureq::Error::BodyExceedsLimit(limit) => Error::BadReply {
                url: url.clone(),
                cause: format!("it is over max_reply_bytes, {limit}"),
            },
            _ => Error::Unreachable { url: url.clone(), cause: self.scrubbed(&cause.to_string()) },
        };
        let mut response = response.map_err(unreachable)?;
        let body = response
            .body_mut()
            .with_config()
            .limit(self.config.max_reply_bytes)
            .read_to_vec()
            .map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(self.refusal(url, &response, &body));
        }
        // An upload is answered with `{}` by the Flask server, and with nothing by the FastAPI one.
        let is_bare = body.is_empty() && matches!(request, Request::PutFile(_));
        serde_json::from_slice(if is_bare { b"{}" } else { &body }).map_err(|cause| {
            let cause = tallow_files::identify(&body)
                .map_or_else(|| self.scrubbed(&cause.to_string()), str::to_owned);
            Error::BadReply { url, cause }
        })
    }

    fn prepare<B>(&self, mut request: RequestBuilder<B>, timeout: Duration) -> RequestBuilder<B> {
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        request.config().timeout_global(Some(timeout)).build()
    }

    fn refusal<B>(&self, url: String, response: &Response<B>, body: &[u8]) -> Error {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let status = response.status();
        let text = String::from_utf8_lossy(body);
        let message = match json["message"].as_str() {
            _ if status.is_redirection() => {
                "a redirect, which is not followed; give the server's final address"
            }
            Some(message) => message,
            None if body.is_empty() || text.trim_start().starts_with('<') => {
                status.canonical_reason().unwrap_or("")
            }
            None => &text,
        };
        let retry_after = response
            .headers()
            .get("retry-after")
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Error::Refused {
            url,
            status: status.as_u16(),
            code: self.scrubbed(json["error_code"].as_str().unwrap_or_default()),
            message: self.scrubbed(message),
            retry_after: retry_after.map(Duration::from_secs),
        }
    }

    fn scrubbed(&self, text: &str) -> String {
        let text =
            self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "…"));
        text.trim().chars().take(500).collect()
    }
}

fn sensitive_header(name: &'static str, text: &str) -> Result<(&'static str, HeaderValue), Error> {
    let Ok(mut value) = HeaderValue::try_from(text) else {
        let problem = "holds a character that HTTP does not allow".into();
        return Err(Error::BadSetting { setting: name, problem });
    };
    value.set_sensitive(true);
    Ok((name, value))
}

/// Splits a URI into the server's address, and the name and password if it has them. No error repeats
/// the URI, since it may hold a password.
fn split_uri(uri: &str) -> Result<(String, Option<(String, String)>), Error> {
    let bad =
        |problem: &str| Error::BadSetting { setting: "the tracking URI", problem: problem.into() };
    let (scheme, rest) = uri.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    if scheme != "http" && scheme != "https" {
        return Err(bad(
            "is no server: it must begin with http:// or https://, or be `databricks`; for a `file:` or \
             `sqlite:` store, start `mlflow server` on it",
        ));
    }
    let (login, address) = match rest.rsplit_once('@') {
        Some((login, address)) => (Some(login), address),
        None => (None, rest),
    };
    let base = format!("{scheme}://{}", address.trim_end_matches('/'));
    let has_host = |uri: Uri| uri.host().is_some_and(|host| !host.is_empty());
    if login.is_some_and(|login| login.contains('/'))
        || base.contains(['?', '#'])
        || !base.parse().is_ok_and(has_host)
    {
        return Err(bad(
            "should be http[s]://[NAME:PASSWORD@]HOST[:PORT][/PREFIX], with special characters escaped",
        ));
    }
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
    Ok((base, login.map(|(name, password)| (decoded(name), decoded(password)))))
}

fn is_loopback(base: &str) -> bool {
    let uri: Uri = base.parse().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
