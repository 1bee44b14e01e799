//! The switches that send operations to their plain twins.

use std::cell::Cell;
use std::sync::LazyLock;

/// Set to anything but 0, it sends every operation of the process along the plain path.
pub(crate) const PLAIN_PATH_VARIABLE: &str = "TALLOW_PLAIN_PATH";

static IS_ALWAYS_PLAIN: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os(PLAIN_PATH_VARIABLE).is_some_and(|value| !value.is_empty() && value != "0")
});

thread_local! {
    static IS_PLAIN: Cell<bool> = const { Cell::new(false) };
}

/// Makes the operations that `work` calls on this thread use their plain twins, which are made of
/// candle's operations, in place of Tallow's kernels. `TALLOW_PLAIN_PATH=1` in the environment does
/// that for a whole program.
pub fn on_plain_path<T>(work: impl FnOnce() -> T) -> T {
    on_path(true, work)
}

pub(crate) fn on_path<T>(is_plain: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_PLAIN.set(self.0);
        }
    }

    let _restore = Restore(IS_PLAIN.replace(is_plain));
    work()
}

pub(crate) fn is_on_plain_path() -> bool {
    IS_PLAIN.get() || *IS_ALWAYS_PLAIN
}
