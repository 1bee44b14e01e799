use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

/// Why sampling or serving could not start. A failing device is no error: see
/// [`Backend::problem`](crate::Backend::problem).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// The root is no folder.
    #[error("{path}: cannot list the folder that should hold sys/ and proc/: {cause}")]
    Root { path: PathBuf, cause: io::Error },
    /// The interval is out of range.
    #[error("the interval must be from 10 ms to a day, not {interval:?}")]
    BadInterval { interval: Duration },
    /// The address is taken, or not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    /// The system gave no thread.
    #[error("cannot start a thread for telemetry: {cause}")]
    Thread { cause: io::Error },
}
