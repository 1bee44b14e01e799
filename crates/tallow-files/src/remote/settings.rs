//! These belong to a machine rather than to a dataset, so they are environment variables.

use std::io::ErrorKind;
use std::time::Duration;

use bytesize::ByteSize;

use super::fault::Fault;

const MOST_REQUESTS: usize = 4096;

pub(super) struct Settings {
    pub(super) cache_bytes: u64,
    pub(super) memory_bytes: u64,
    pub(super) requests: usize,
    /// How long a request is retried.
    pub(super) patience: Duration,
}

impl Settings {
    pub(super) fn from_variables() -> Result<Self, Fault> {
        let bytes = |text: &str| text.parse().ok().map(|ByteSize(bytes)| bytes);
        let count =
            |text: &str| text.parse().ok().filter(|count| (1..=MOST_REQUESTS).contains(count));
        let time = |text: &str| humantime::parse_duration(text).ok();
        Ok(Self {
            cache_bytes: variable("TALLOW_REMOTE_CACHE", "16GiB", bytes)?,
            memory_bytes: variable("TALLOW_REMOTE_MEMORY", "384MiB", bytes)?,
            requests: variable("TALLOW_REMOTE_REQUESTS", "64", count)?,
            patience: variable("TALLOW_REMOTE_PATIENCE", "10min", time)?,
        })
    }
}

fn variable<T>(name: &str, default: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Fault> {
    let text = std::env::var(name).ok().filter(|text| !text.trim().is_empty());
    let text = text.as_deref().unwrap_or(default).trim();
    let wrong = || format!("{name} is {text:?}, and should be like {default}");
    parse(text).ok_or_else(|| Fault::lasting(ErrorKind::InvalidInput, wrong()))
}
