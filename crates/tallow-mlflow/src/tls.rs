use std::path::Path;
use std::sync::Arc;

use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use crate::{ClientConfig, Error};

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
)]
pub(crate) fn config(config: &ClientConfig) -> Result<TlsConfig, Error> {
    let mut tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .disable_verification(config.insecure_tls);
    if let Some(path) = &config.server_cert_path {
        let (certificates, _) = read_pem(path)?;
        tls = tls.root_certs(RootCerts::new_with_certs(&certificates));
    }
    if let Some(path) = &config.client_cert_path {
        let (chain, key) = read_pem(path)?;
        let key = key.ok_or_else(|| lacks(path, "private key"))?;
        tls = tls.client_cert(Some(ClientCert::new_with_certs(&chain, key)));
    }
    Ok(tls.build())
}

fn read_pem(
    path: &Path,
) -> Result<(Vec<Certificate<'static>>, Option<PrivateKey<'static>>), Error> {
    let mut certificates = Vec::new();
    let mut key = None;
    for item in parse_pem(&tallow_files::read_bounded(path, 1 << 26)?) {
        match item.map_err(|_| lacks(path, "sound contents"))? {
            PemItem::Certificate(certificate) => certificates.push(certificate),
            PemItem::PrivateKey(found) => key = Some(found),
            _ => {}
        }
    }
    if certificates.is_empty() { Err(lacks(path, "certificate")) } else { Ok((certificates, key)) }
}

fn lacks(path: &Path, what: &str) -> Error {
    let path = path.into();
    let expected = "a PEM file".into();
    let found = format!("no {what}");
    tallow_files::Error::WrongKind { path, expected, found }.into()
}
