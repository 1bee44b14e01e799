//! `object_store`'s clients, with the credentials and endpoints of the usual variables.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::HttpClient;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

use super::aws::Keys;
use super::fault::Fault;
use super::location::Location;
use super::redirects::Redirects;
use super::service::Service;
use super::transport::{Connector, Pause};

/// A reply that is slow but flows is waited for. One that is silent this long is asked for again.
const SILENCE: Duration = Duration::from_secs(20);
const CONNECTING: Duration = Duration::from_secs(5);

pub(super) struct Client {
    pub(super) store: Arc<dyn ObjectStore>,
    /// `None` on the web, which has no listing.
    pub(super) pages: Option<Arc<dyn PaginatedListStore>>,
    /// `None` on the web, which is only read.
    pub(super) parts: Option<Arc<dyn MultipartStore>>,
}

impl Client {
    fn of_cloud(store: impl ObjectStore + PaginatedListStore + MultipartStore) -> Self {
        let store = Arc::new(store);
        Self { pages: Some(store.clone()), parts: Some(store.clone()), store }
    }
}

/// Makes one bucket's clients, which share its keys and its pauses.
pub(super) enum Builder {
    S3(Box<AmazonS3Builder>),
    Google(Box<GoogleCloudStorageBuilder>),
    Azure(Box<MicrosoftAzureBuilder>),
    Web(Box<HttpBuilder>),
}

impl Builder {
    pub(super) fn new(location: &Location, patience: Duration) -> Result<(Self, Keys), Fault> {
        // The three builders have the same methods and no trait.
        macro_rules! with_defaults {
            ($builder:expr, $key:ident, $prefix:literal) => {{
                let mut builder = $builder;
                for (key, value) in defaults($prefix) {
                    builder = builder.with_config($key::Client(key), value);
                }
                builder
            }};
        }
        let name = location.name();
        let pause = Arc::new(Pause::new(&location.root, patience));
        let mut connector = Connector { pause, region: None, client: None };
        match location.service {
            Service::S3 => {
                let builder = AmazonS3Builder::from_env().with_bucket_name(name);
                let (keys, builder) =
                    Keys::find(with_defaults!(builder, AmazonS3ConfigKey, "AWS"))?;
                let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
                connector.region = Some(region.unwrap_or_else(|| "us-east-1".into()));
                Ok((Self::S3(builder.with_http_connector(connector).into()), keys))
            }
            Service::Google => {
                let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(name);
                let builder = with_defaults!(builder, GoogleConfigKey, "GOOGLE");
                Ok((Self::Google(builder.with_http_connector(connector).into()), Keys::Given))
            }
            Service::Azure => {
                let builder = MicrosoftAzureBuilder::from_env().with_container_name(name);
                let builder = with_defaults!(builder, AzureConfigKey, "AZURE");
                Ok((Self::Azure(builder.with_http_connector(connector).into()), Keys::Given))
            }
            Service::Web => {
                connector.client = Some(web_client()?);
                let builder = HttpBuilder::new().with_url(&location.root);
                Ok((Self::Web(builder.with_http_connector(connector).into()), Keys::Given))
            }
        }
    }

    pub(super) fn build(&self, retry: RetryConfig) -> object_store::Result<Client> {
        Ok(match self {
            Self::S3(builder) => Client::of_cloud(builder.clone().with_retry(retry).build()?),
            Self::Google(builder) => Client::of_cloud(builder.clone().with_retry(retry).build()?),
            Self::Azure(builder) => Client::of_cloud(builder.clone().with_retry(retry).build()?),
            Self::Web(builder) => Client {
                store: Arc::new(builder.clone().with_retry(retry).build()?),
                pages: None,
                parts: None,
            },
        })
    }

    /// A builder for requests without keys. Only S3 has one.
    pub(super) fn unsigned(&self) -> Option<Self> {
        let Self::S3(builder) = self else { return None };
        Some(Self::S3(builder.clone().with_skip_signature(true).into()))
    }
}

/// A client that leaves redirects to [`Redirects`]. The library's own would follow them unseen.
fn web_client() -> Result<HttpClient, Fault> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("tallow/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECTING)
        .read_timeout(SILENCE)
        .http1_only();
    // A compressed reply would not state the file's size.
    let client = builder.no_gzip().no_brotli().no_zstd().no_deflate().build();
    let client = client.map_err(|cause| Fault::lasting(ErrorKind::Other, cause))?;
    Ok(HttpClient::new(Redirects::new(HttpClient::new(client))?))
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
        // As in other tools, an endpoint that begins with `http://` allows plain HTTP.
        (ClientConfigKey::AllowHttp, std::env::vars_os().any(is_plain_endpoint).to_string()),
    ];
    let is_unset = move |key: &ClientConfigKey| {
        std::env::var_os(format!("{prefix}_{}", key.as_ref().to_uppercase())).is_none()
    };
    all.into_iter().filter(move |(key, _)| is_unset(key))
}
