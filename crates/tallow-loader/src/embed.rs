/// Makes the settings of a config's field `loader`, a [`LoaderConfig`](crate::LoaderConfig), read
/// like the config's own: `config.with_seed(1)` and `config.seed`.
///
/// ```
/// use tallow_loader::{LoaderConfig, embed_loader_config};
///
/// #[derive(Default, serde::Deserialize)]
/// struct AudioConfig {
///     sample_rate: u32,
///     #[serde(flatten, deserialize_with = "LoaderConfig::deserialize_flat")]
///     loader: LoaderConfig,
/// }
/// embed_loader_config!(AudioConfig);
///
/// assert_eq!(AudioConfig::default().with_seed(7).loader.seed, 7);
/// let config: AudioConfig = serde_json::from_str(r#"{"sample_rate": 16000, "seed": 3}"#)?;
/// assert_eq!((config.sample_rate, config.seed), (16000, 3));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[macro_export]
macro_rules! embed_loader_config {
    ($config:ty) => {
        impl $config {
            $crate::embed_loader_config!(@setter with_batch_size, batch_size: usize);
            $crate::embed_loader_config!(@setter with_seed, seed: u64);
            $crate::embed_loader_config!(@setter with_shuffle, shuffle: bool);
            $crate::embed_loader_config!(@setter with_order, order: $crate::Order);
            $crate::embed_loader_config!(@setter with_streams, streams: usize);
            $crate::embed_loader_config!(@setter with_window_bytes, window_bytes: u64);
            $crate::embed_loader_config!(@setter with_keep_remainder, keep_remainder: bool);
            $crate::embed_loader_config!(@setter with_shard, shard: $crate::Shard);
            $crate::embed_loader_config!(@setter with_threads, threads: usize);
            $crate::embed_loader_config!(@setter with_prefetch, prefetch: usize);
        }

        impl ::std::ops::Deref for $config {
            type Target = $crate::LoaderConfig;

            fn deref(&self) -> &Self::Target {
                &self.loader
            }
        }

        impl ::std::ops::DerefMut for $config {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.loader
            }
        }
    };
    (@setter $setter:ident, $field:ident: $type:ty) => {
        #[doc = concat!("Sets the loader's `", stringify!($field), "`.")]
        #[must_use]
        pub fn $setter(mut self, value: $type) -> Self {
            self.loader.$field = value;
            self
        }
    };
}
