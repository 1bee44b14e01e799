use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, PathContext};

const SCHEMES: [&str; 6] = ["s3://", "s3a://", "gs://", "az://", "https://", "http://"];

/// Whether a path begins with `s3://`, `s3a://`, `gs://`, `az://`, `https://` or `http://`.
pub fn is_url(path: &Path) -> bool {
    let text = path.as_os_str().as_encoded_bytes();
    SCHEMES.iter().any(|scheme| text.starts_with(scheme.as_bytes()))
}

/// The path in a form that holds when the working folder changes. A URL stays as it is.
pub fn absolute(path: &Path) -> Result<PathBuf, Error> {
    if is_url(path) || path.as_os_str().is_empty() {
        return Ok(path.into());
    }
    std::path::absolute(path).at(path, "find")
}

/// Fails for a URL that may hold a secret, since paths go into messages and reports. The error
/// shows the rest of it. Any other path is fine.
pub fn check_url(path: &Path) -> Result<(), Error> {
    if !is_url(path) {
        return Ok(());
    }
    let text = path.to_string_lossy();
    let Some((scheme, rest)) = text.split_once("://") else {
        return Ok(());
    };
    let without_query = rest.split('?').next().unwrap_or(rest);
    // A password may hold a slash, which then seems to end a host whose port is no number.
    let authority = without_query.split('/').next().unwrap_or(rest);
    let is_no_port = |(_, port): (&str, &str)| !port.ends_with(']') && port.parse::<u16>().is_err();
    let has_user = authority.contains('@') || authority.rsplit_once(':').is_some_and(is_no_port);
    let shown = match without_query.rsplit_once('@') {
        Some((_, after)) if has_user => after,
        _ if rest.contains('?') => without_query,
        _ => return Ok(()),
    };
    let cause = "its URL has a user, a password or a query, which would reach messages and reports; \
                 give credentials in the storage's variables";
    Err(io::Error::new(io::ErrorKind::InvalidInput, cause))
        .at(format!("{scheme}://{shown}").as_ref(), "open")
}

/// Fails for a URL, which the system would take for a folder named `s3:`.
pub fn check_local(path: &Path) -> Result<(), Error> {
    check_url(path)?;
    if is_url(path) {
        let cause = "it is a URL; write to a local path, and then copy that";
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause)).at(path, "write");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_with_a_secret_is_refused_without_it() {
        for url in [
            "https://me:hush@host/a",
            "s3://key:hu/hush@host/a",
            "https://host/a?sig=hush@x",
            "az://hush@host/a",
        ] {
            let message = check_url(url.as_ref()).unwrap_err().to_string();
            assert!(message.contains("://host/a: ") && !message.contains("hu"), "{message}");
        }
        for path in ["s3://bucket/me@2x/a", "http://127.0.0.1:80/a@b", "http://[::1]/a@b", "what?"]
        {
            check_url(path.as_ref()).unwrap();
        }
    }
}
