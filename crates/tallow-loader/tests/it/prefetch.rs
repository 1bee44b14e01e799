use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tallow_loader::{Dataset, Loader, Step};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Sixty numbers whose loading takes uneven time, and goes wrong at a chosen place.
#[derive(Default)]
struct Numbers {
    fails_at: Option<u64>,
    panics_at: Option<u64>,
    fingerprint: u64,
    loads: Arc<AtomicU64>,
}

impl Dataset for Numbers {
    type Batch = Vec<u64>;
    type Error = AnyError;

    fn samples(&self) -> u64 {
        60
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn load(&self, step: &Step) -> Result<Vec<u64>, AnyError> {
        self.loads.fetch_add(1, Ordering::SeqCst);
        let mut first = step.rows().next().unwrap();
        std::thread::sleep(Duration::from_micros(100 + first.rng.below(900) as u64));
        assert!(self.panics_at != Some(first.place), "planted panic");
        if self.fails_at == Some(first.place) {
            return Err("planted error".into());
        }
        Ok(step.rows().map(|row| row.index).collect())
    }
}

fn loader(numbers: Numbers, threads: usize, prefetch: usize) -> Loader<Numbers> {
    let mut config = crate::config(4, 0, 1);
    (config.threads, config.prefetch) = (threads, prefetch);
    Loader::new(numbers, config).unwrap()
}

#[test]
fn threads_and_depth_never_change_the_batches() {
    for (threads, prefetch) in [(1, 1), (4, 2), (3, 50)] {
        let loader = loader(Numbers::default(), threads, prefetch);
        let planned =
            loader.plan().epochs(0..2).map(|s| s.rows().map(|r| r.index).collect::<Vec<_>>());
        let mut batches = loader.epochs(0..2);
        assert!(batches.by_ref().map(Result::unwrap).eq(planned));
        assert!(batches.waited() > Duration::ZERO);
        assert_eq!((batches.cursor().epoch(), batches.cursor().place()), (2, 0));
    }
}

#[test]
fn the_cursor_counts_batches_handed_out_and_refuses_other_data() {
    let mut batches = loader(Numbers::default(), 2, 20).epochs(..);
    batches.nth(2).unwrap().unwrap();
    assert_eq!(batches.cursor().place(), 12);
    let other = loader(Numbers { fingerprint: 1, ..Numbers::default() }, 1, 1);
    let error = other.epochs(..).resume(&batches.cursor()).unwrap_err();
    assert!(matches!(error, tallow_loader::Error::ForeignCursor { .. }), "{error}");
}

#[test]
fn an_error_or_panic_arrives_at_its_batch_and_leaves_the_cursor_there() {
    for (numbers, message) in [
        (Numbers { fails_at: Some(20), ..Numbers::default() }, "planted error"),
        (
            Numbers { panics_at: Some(20), ..Numbers::default() },
            "loading the batch at place 20 of epoch 0 panicked: planted panic",
        ),
    ] {
        let mut batches = loader(numbers, 3, 10).epochs(..);
        assert!(batches.by_ref().take(5).all(|batch| batch.is_ok()));
        assert_eq!(batches.next().unwrap().unwrap_err().to_string(), message);
        assert!(batches.next().is_none());
        assert_eq!(batches.cursor().place(), 20);
    }
}

#[test]
fn prefetch_is_bounded_crosses_epochs_and_stops_on_drop() {
    let loads = Arc::new(AtomicU64::new(0));
    let mut batches =
        loader(Numbers { loads: loads.clone(), ..Numbers::default() }, 2, 5).epochs(..);
    batches.nth(14).unwrap().unwrap();
    for _ in 0..10_000 {
        if loads.load(Ordering::SeqCst) >= 20 {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    std::thread::sleep(Duration::from_millis(20));
    drop(batches);
    assert_eq!(loads.load(Ordering::SeqCst), 15 + 5);
    assert_eq!(Arc::strong_count(&loads), 1, "a worker still holds the dataset");
}
