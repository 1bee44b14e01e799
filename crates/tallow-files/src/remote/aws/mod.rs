//! Where S3's keys come from: the variables, else a profile, else the machine's role, else nowhere.

mod command;
mod profile;
mod profile_keys;
mod role;
mod variables;

use std::sync::Arc;
use std::time::Instant;

use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};

use self::profile::Profile;
use self::profile_keys::ProfileKeys;
use self::role::Role;
use self::variables::{is_on, variable};
use super::fault::Fault;
use super::service::Service;

pub(super) enum Keys {
    /// The library has them from the variables, or has been told to sign nothing.
    Given,
    Profile(Arc<ProfileKeys>),
    Role(Role),
}

impl Keys {
    /// Adds a profile's keys, region and endpoint to what the variables have set.
    pub(super) fn find(mut builder: AmazonS3Builder) -> Result<(Self, AmazonS3Builder), Fault> {
        let is_set = |setting| builder.get_config_value(&setting).is_some();
        let has_keys = is_set(Setting::AccessKeyId) || is_set(Setting::SecretAccessKey);
        let has_web_identity = is_set(Setting::WebIdentityTokenFile) && is_set(Setting::RoleArn);
        let is_in_container = is_set(Setting::ContainerCredentialsRelativeUri)
            || is_set(Setting::ContainerCredentialsFullUri);
        let has_region = is_set(Setting::Region);
        let has_endpoint = is_set(Setting::Endpoint) || is_set(Setting::S3Endpoint);
        let skips_signature = is_on("AWS_SKIP_SIGNATURE");

        let profile = Profile::read()?;
        if !has_region && let Some(region) = profile.get("region") {
            builder = builder.with_region(region);
        }
        if !has_endpoint && let Some(endpoint) = profile.get("endpoint_url") {
            builder = builder.with_endpoint(endpoint);
            if endpoint.starts_with("http://") && variable("AWS_ALLOW_HTTP").is_none() {
                builder = builder.with_allow_http(true);
            }
        }
        if has_keys && profile.is_chosen {
            log::warn!(
                "AWS_ACCESS_KEY_ID is set, so the keys of AWS_PROFILE are not used; unset it for keys that are refreshed"
            );
        }
        if has_keys || skips_signature || (has_web_identity && !profile.is_chosen) {
            return Ok((Self::Given, builder));
        }
        if profile.gives_keys() {
            let keys = Arc::new(ProfileKeys::default());
            return Ok((Self::Profile(Arc::clone(&keys)), builder.with_credentials(keys)));
        }
        if has_web_identity || is_in_container {
            return Ok((Self::Given, builder));
        }
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let store = builder.clone().with_retry(once).build();
        let store = store.map_err(|error| Fault::of(&error, Service::S3))?;
        let lookup = Arc::clone(store.credentials());
        Ok((Self::Role(Role::new(lookup)), builder))
    }

    /// Whether no keys were found. Requests then go unsigned, which will do for a public bucket.
    pub(super) async fn are_absent(&self) -> bool {
        match self {
            Self::Role(role) => role.is_absent().await,
            _ => false,
        }
    }

    /// Looks for new keys after a request that began at `sent` was refused. True if there are some.
    pub(super) async fn renew(&self, sent: Instant) -> bool {
        match self {
            Self::Given => false,
            Self::Profile(keys) => keys.renew(sent).await,
            Self::Role(role) => role.renew(sent).await,
        }
    }
}
