use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use object_store::path::Path as Key;

use super::fault::Fault;
use super::service::Service;

/// A URL, taken apart.
#[derive(Clone, Debug)]
pub(super) struct Location {
    pub(super) service: Service,
    /// Such as `s3://bucket` or `https://host:8443`.
    pub(super) root: String,
    pub(super) key: Key,
}

impl Location {
    pub(super) fn of(url: &Path) -> Result<Self, Fault> {
        let invalid = |cause: &str| Fault::lasting(ErrorKind::InvalidInput, cause);
        let text = url.to_str().ok_or_else(|| invalid("its URL is not UTF-8"))?;
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty() {
            return Err(invalid("its URL names no bucket or host"));
        }
        let service = match scheme {
            "s3" | "s3a" => Service::S3,
            "gs" => Service::Google,
            "az" => Service::Azure,
            _ => Service::Web,
        };
        let parts = Vec::from_iter(key.split('/').filter(|part| !matches!(*part, "" | ".")));
        // A bucket's keys are written as they are, and a web address has escapes.
        let key = match service {
            Service::Web => Key::from_url_path(parts.join("/")),
            _ => Key::parse(parts.join("/")),
        };
        let key = key.map_err(|_| invalid("its URL has `..` or a control character"))?;
        Ok(Self { service, root: format!("{scheme}://{name}"), key })
    }

    /// The bucket, container or host.
    pub(super) fn name(&self) -> &str {
        self.root.split_once("://").map_or("", |(_, name)| name)
    }

    pub(super) fn url_of(&self, key: &Key) -> PathBuf {
        format!("{}/{key}", self.root).into()
    }
}
