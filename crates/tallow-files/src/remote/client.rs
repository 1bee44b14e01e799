//! `object_store`'s clients, with the credentials and endpoints of the usual variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};

use super::location::Location;
use super::service::Service;

/// A reply that is slow but flows is waited for. One that is silent this long is asked for again.
const SILENCE: Duration = Duration::from_secs(20);

pub(super) fn build(
    location: &Location,
    retry: RetryConfig,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    // The three builders have the same methods and no trait.
    macro_rules! cloud {
        ($builder:expr, $key:ident, $prefix:literal) => {{
            let mut builder = $builder.with_retry(retry);
            for (key, value) in defaults($prefix) {
                builder = builder.with_config($key::Client(key), value);
            }
            Arc::new(builder.build()?)
        }};
    }
    let name = location.name();
    Ok(match location.service {
        Service::S3 => {
            cloud!(AmazonS3Builder::from_env().with_bucket_name(name), AmazonS3ConfigKey, "AWS")
        }
        Service::Google => cloud!(
            GoogleCloudStorageBuilder::from_env().with_bucket_name(name),
            GoogleConfigKey,
            "GOOGLE"
        ),
        Service::Azure => cloud!(
            MicrosoftAzureBuilder::from_env().with_container_name(name),
            AzureConfigKey,
            "AZURE"
        ),
        Service::Web => {
            let options = ClientOptions::new()
                .with_allow_http(location.root.starts_with("http://"))
                .with_timeout_disabled()
                .with_read_timeout(SILENCE);
            let builder = HttpBuilder::new().with_url(&location.root).with_client_options(options);
            Arc::new(builder.with_retry(retry).build()?)
        }
    })
}

/// The settings that differ from the library's own, where no variable sets them.
fn defaults(prefix: &str) -> impl Iterator<Item = (ClientConfigKey, String)> {
    let is_plain_endpoint = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        let name = name.to_string_lossy();
        name.starts_with(prefix)
            && name.contains("ENDPOINT")
            && value.as_encoded_bytes().starts_with(b"http://")
    };
    let all = [
        (ClientConfigKey::Timeout, "10min".into()),
        (ClientConfigKey::ReadTimeout, format!("{}s", SILENCE.as_secs())),
        // As other tools do, take an endpoint at its word.
        (ClientConfigKey::AllowHttp, std::env::vars_os().any(is_plain_endpoint).to_string()),
    ];
    let is_unset = move |key: &ClientConfigKey| {
        std::env::var_os(format!("{prefix}_{}", key.as_ref().to_uppercase())).is_none()
    };
    all.into_iter().filter(move |(key, _)| is_unset(key))
}
