//! Whether other processes keep candle's threads from the cores.
//!
//! candle's pool spins at the end of each operation until every worker is done. A worker that has
//! no core makes that wait last a whole time slice, which is far longer than most operations. The
//! calling thread is then faster alone. This changes the speed, and never a result.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How much more time the pool may waste than it has lately saved. A stall now and then stays below it.
const MOST_LOSS: Duration = Duration::from_millis(20);
/// How long the caller then works alone, before the pool gets another try.
const ALONE_FOR: Duration = Duration::from_millis(500);

thread_local! {
    static ACCOUNT: Cell<Account> = Cell::default();
}

#[derive(Clone, Copy, Default)]
struct Account {
    loss: Duration,
    alone_until: Option<Instant>,
}

impl Account {
    fn is_alone(self, now: Instant) -> bool {
        self.alone_until.is_some_and(|until| now < until)
    }

    /// The account after one operation. The caller's wait counts as lost time, and its work as
    /// saved time, which is the most that one worker can have saved.
    fn after(self, worked: Duration, waited: Duration, now: Instant) -> Self {
        let loss = (self.loss + waited).saturating_sub(worked);
        if loss > MOST_LOSS {
            return Self { loss: MOST_LOSS / 2, alone_until: Some(now + ALONE_FOR) };
        }
        Self { loss, alone_until: None }
    }
}

pub(super) fn is_high() -> bool {
    ACCOUNT.get().is_alone(Instant::now())
}

/// Records how long the caller worked on an operation's tasks, and how long it then waited for the
/// pool.
pub(super) fn note(worked: Duration, waited: Duration) {
    ACCOUNT.set(ACCOUNT.get().after(worked, waited, Instant::now()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_stalls_keep_the_pool_and_steady_ones_leave_it_for_a_while() {
        let now = Instant::now();
        let [short, stall] = [100, 4000].map(Duration::from_micros);
        let mut account = Account::default();
        for operation in 0..10_000 {
            let waited = if operation % 100 == 0 { stall } else { Duration::ZERO };
            account = account.after(short, waited, now);
            assert!(!account.is_alone(now));
        }
        for _ in 0..6 {
            account = account.after(short, stall, now);
        }
        assert!(account.is_alone(now) && !account.is_alone(now + ALONE_FOR));
    }
}
