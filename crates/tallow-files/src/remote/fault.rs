//! Why a request failed, in words that hold no secret.
//!
//! The library's own messages quote the request's URL and the reply's body, and either may hold a
//! token. So only a status, an error code and the innermost cause are taken from them.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, ErrorKind};

use object_store::RetryError;
use object_store::client::{HttpError, HttpErrorKind};

use super::service::Service;

/// A variable whose name has one of these holds a secret.
const SECRET_WORDS: [&str; 5] = ["SECRET", "TOKEN", "KEY", "SAS", "PASSWORD"];
const SHORTEST_SECRET: usize = 6;

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) kind: ErrorKind,
    pub(super) text: String,
    pub(super) may_pass: bool,
    /// The HTTP status of the reply, if one came.
    pub(super) status: Option<u16>,
}

impl Fault {
    pub(super) fn lasting(kind: ErrorKind, text: impl Display) -> Self {
        Self { kind, text: text.to_string(), may_pass: false, status: None }
    }

    pub(super) fn passing(text: impl Display) -> Self {
        Self { kind: ErrorKind::TimedOut, text: text.to_string(), may_pass: true, status: None }
    }

    pub(super) fn panicked() -> Self {
        Self::lasting(ErrorKind::Other, "the request ended in a panic")
    }

    pub(super) fn only_read() -> Self {
        Self::lasting(ErrorKind::Unsupported, "HTTPS is only read")
    }

    pub(super) fn source_ended() -> Self {
        Self::lasting(ErrorKind::UnexpectedEof, "its source ended early")
    }

    pub(super) fn no_keys() -> Self {
        let text = "the bucket is not open to all, and no keys were found, nor a role of this \
                    machine; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        Self::lasting(ErrorKind::ConnectionRefused, text)
    }

    /// Its kind is one that no reader mistakes for damaged data, which a reader might skip.
    pub(super) fn changed() -> Self {
        let text =
            "it was changed or removed after it was opened; start again to read the new data";
        Self::lasting(ErrorKind::StaleNetworkFileHandle, text)
    }

    pub(super) fn of(error: &object_store::Error, service: Service) -> Self {
        let outermost: &(dyn Error + 'static) = error;
        let chain = || std::iter::successors(Some(outermost), |&error| error.source());
        if let Some(own) = chain().find_map(|error| error.downcast_ref::<Self>()) {
            return own.clone();
        }
        let reply = chain().find_map(|error| error.downcast_ref::<RetryError>());
        if let Some(reply) = reply
            && let Some(status) = reply.status()
        {
            let status = status.as_u16();
            let code = code_in(reply.body().unwrap_or_default());
            return Self { status: Some(status), ..Self::of_reply(status, code, service) };
        }
        let cause = without_secrets(chain().last().unwrap_or(outermost).to_string());
        match chain().find_map(|error| error.downcast_ref::<HttpError>()).map(HttpError::kind) {
            None | Some(HttpErrorKind::InvalidRequest) => Self::lasting(ErrorKind::Other, cause),
            Some(_) if cause.contains("certificate") => Self::lasting(ErrorKind::Other, cause),
            Some(_) => Self::passing(format!("no whole reply came: {cause}")),
        }
    }

    fn of_reply(status: u16, code: Option<&str>, service: Service) -> Self {
        let reply = code.map_or(format!("HTTP {status}"), |code| format!("HTTP {status}, {code}"));
        match (status, code) {
            (408 | 429 | 500 | 502..=599, _) | (_, Some("RequestTimeout")) => {
                let text = format!("the server is busy or failing ({reply})");
                Self { kind: ErrorKind::ResourceBusy, ..Self::passing(text) }
            }
            (_, Some("NoSuchBucket" | "ContainerNotFound")) => Self::lasting(
                ErrorKind::AddrNotAvailable,
                format!("there is no such bucket ({reply})"),
            ),
            (404 | 410, _) => Self::lasting(ErrorKind::NotFound, "there is no such object"),
            (416, _) => Self::changed(),
            (_, Some("ExpiredToken")) if service == Service::S3 => {
                let text = format!(
                    "the keys have expired ({reply}); exported keys are never refreshed, so unset \
                     AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and name a profile in AWS_PROFILE"
                );
                Self::lasting(ErrorKind::ConnectionRefused, text)
            }
            (401 | 403, _) | (_, Some("ExpiredToken" | "InvalidToken")) => {
                let text = format!(
                    "the credentials were refused ({reply}); {}",
                    credentials_advice(service)
                );
                Self::lasting(ErrorKind::ConnectionRefused, text)
            }
            (301, _)
            | (_, Some("AuthorizationHeaderMalformed" | "IllegalLocationConstraintException"))
                if service == Service::S3 =>
            {
                let text = format!("the bucket is in another region ({reply}); set AWS_REGION");
                Self::lasting(ErrorKind::Other, text)
            }
            _ => Self::lasting(ErrorKind::Other, format!("the server refused ({reply})")),
        }
    }
}

impl Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Error for Fault {}

/// The library retries no error of this kind, and [`Fault::of`] finds the fault within.
impl From<Fault> for HttpError {
    fn from(fault: Fault) -> Self {
        Self::new(HttpErrorKind::InvalidRequest, fault)
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::new(fault.kind, fault.text)
    }
}

pub(super) fn credentials_advice(service: Service) -> &'static str {
    match service {
        Service::S3 => {
            "check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL"
        }
        Service::Google => {
            "check GOOGLE_APPLICATION_CREDENTIALS; a public bucket takes GOOGLE_SKIP_SIGNATURE=true"
        }
        Service::Azure => {
            "check AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or another credential; a \
             public container takes AZURE_SKIP_SIGNATURE=true"
        }
        Service::Web => {
            "only what is public can be read over HTTPS, and what HF_TOKEN opens on Hugging Face"
        }
    }
}

/// All three clouds put a word such as `SlowDown` between these tags.
fn code_in(body: &str) -> Option<&str> {
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    (code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(code)
}

fn without_secrets(mut text: String) -> String {
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        let is_secret = SECRET_WORDS.iter().any(|word| name.to_string_lossy().contains(word));
        if is_secret && value.len() >= SHORTEST_SECRET {
            text = text.replace(&*value, "…");
        }
    }
    text
}

/// Names the URL in a fault.
pub(super) fn at<T>(
    path: &std::path::Path,
    action: &'static str,
    outcome: Result<T, Fault>,
) -> Result<T, crate::Error> {
    crate::PathContext::at(outcome.map_err(io::Error::from), path, action)
}
