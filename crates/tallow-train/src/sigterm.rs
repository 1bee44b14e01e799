//! Whether SIGTERM has been turned into a request, which a rank that waits for another cannot answer.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

pub(crate) static HAS_HAD_SIGTERM: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
