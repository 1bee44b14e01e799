//! Whether SIGTERM has been caught. A rank that waits for another never gets back to the training
//! loop to see the request, so it looks at this flag.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

pub(crate) static HAS_HAD_SIGTERM: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
