//! The block order, on a source that counts what it reads.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tallow_loader::{
    Cursor, Layout, LoaderConfig, Order, Plan, Rng, Row, Samples, Shard, Source, SourceError,
};

#[derive(Default)]
pub struct Counts {
    reads: Mutex<Vec<u64>>,
    held: AtomicU64,
    most_held: AtomicU64,
}

impl Counts {
    pub fn bytes(&self) -> u64 {
        self.reads.lock().unwrap().iter().sum()
    }
}

/// A sample is its index.
pub struct Disk {
    offsets: Vec<u64>,
    /// If any, these are all the samples, and each file is read from its start.
    unseekable: Vec<Range<u64>>,
    counts: Arc<Counts>,
}

struct InMemory(Range<u64>, u64, Arc<Counts>);

impl Drop for InMemory {
    fn drop(&mut self) {
        self.2.held.fetch_sub(self.1, SeqCst);
    }
}

impl Disk {
    pub fn new(
        sizes: impl IntoIterator<Item = u64>,
        file: Option<u64>,
        counts: &Arc<Counts>,
    ) -> Self {
        let mut offsets = vec![0];
        sizes.into_iter().for_each(|size| offsets.push(offsets[offsets.len() - 1] + size));
        let samples = offsets.len() as u64 - 1;
        let files = |length: u64| {
            (0..samples).step_by(length as usize).map(move |at| at..samples.min(at + length))
        };
        Self {
            offsets,
            unseekable: file.into_iter().flat_map(files).collect(),
            counts: Arc::clone(counts),
        }
    }

    /// `decoded` is how far an unseekable file has been read.
    fn read(&self, samples: Range<u64>, decoded: &mut u64) -> InMemory {
        let bytes_from =
            |start: u64| self.offsets[samples.end as usize] - self.offsets[start as usize];
        let start = match self.unseekable.iter().find(|file| file.contains(&samples.start)) {
            Some(file) if (file.start..=samples.start).contains(decoded) => *decoded,
            Some(file) => file.start,
            None => samples.start,
        };
        *decoded = samples.end;
        self.counts.reads.lock().unwrap().push(bytes_from(start));
        let bytes = bytes_from(samples.start);
        self.counts.most_held.fetch_max(self.counts.held.fetch_add(bytes, SeqCst) + bytes, SeqCst);
        InMemory(samples, bytes, Arc::clone(&self.counts))
    }
}

impl Source for Disk {
    type Sample = u64;

    fn samples(&self) -> u64 {
        self.offsets.len() as u64 - 1
    }

    fn fingerprint(&self) -> u64 {
        0
    }

    fn get(&self, row: &Row) -> Result<u64, SourceError> {
        let read = match row.run() {
            Some(run) => {
                run.read(self, |samples, at| Ok::<_, SourceError>(self.read(samples, at)))?
            }
            None => self.read(row.index..row.index + 1, &mut 0).into(),
        };
        assert!(read.0.contains(&row.index));
        Ok(row.index)
    }

    fn layout(&self) -> Layout<'_> {
        Layout::new(|index| self.offsets[index as usize], self.unseekable.clone())
    }

    fn read_ahead(&self, row: &Row) {
        if let Some(run) = row.run() {
            run.read_if_free(self, |samples, at| Ok::<_, ()>(self.read(samples, at)));
        }
    }
}

pub fn in_blocks(batch_size: usize, rank: usize, ranks: usize) -> LoaderConfig {
    crate::config(batch_size, rank, ranks)
        .with_order(Order::Blocks)
        .with_keep_remainder(true)
        .with_threads(2)
}

pub fn epoch(samples: Samples<u64>, config: LoaderConfig) -> Vec<u64> {
    let batches = samples.loader(config).unwrap().epoch(1).map(Result::unwrap);
    batches.flat_map(|batch| batch.samples.into_iter().take(batch.real_rows)).collect()
}

#[test]
fn any_data_and_settings_give_each_sample_once() {
    let mut rng = Rng::new(&[1]);
    for _ in 0..150 {
        let sizes: Vec<_> = (0..=rng.below(400)).map(|_| rng.below(9).pow(3) as u64).collect();
        let file = (rng.below(2) == 0).then(|| 1 + rng.below(90) as u64);
        let ranks = 1 + rng.below(5);
        let config = in_blocks(1 + rng.below(7), 0, 1)
            .with_streams(1 + rng.below(9))
            .with_window_bytes(1 << rng.below(20))
            .with_shuffle(rng.below(4) > 0);
        let rank = |rank| {
            let disk = Disk::new(sizes.clone(), file, &Arc::default());
            epoch(Samples::new(disk), config.clone().with_shard(Shard::new(rank, ranks).unwrap()))
        };
        let mut seen: Vec<_> = (0..ranks).flat_map(rank).collect();
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..sizes.len() as u64), "{config:?}");
    }
}

/// Each step's samples over all ranks, with a draw of each one's generator, and then the cursor.
fn steps(ranks: usize, from: Option<Cursor>, count: usize) -> (Vec<Vec<(u64, u64)>>, Cursor) {
    let mut all = Vec::<Vec<_>>::new();
    let mut cursors = Vec::new();
    for rank in 0..ranks {
        let steps = Plan::new(10_007, &in_blocks(48 / ranks, rank, ranks)).unwrap().epochs(2..3);
        let from = from.unwrap_or(steps.cursor());
        let mut steps = steps.resume(&from).unwrap();
        for (number, step) in steps.by_ref().take(count).enumerate() {
            all.resize(all.len().max(number + 1), Vec::new());
            all[number].extend(
                step.rows().filter(|row| row.real).map(|mut row| (row.index, row.rng.next_u64())),
            );
            all[number].sort_unstable();
        }
        cursors.push(steps.cursor());
    }
    assert!(cursors.iter().all(|cursor| *cursor == cursors[0]));
    (all, cursors[0])
}

#[test]
fn a_cursor_goes_from_8_ranks_to_3_and_every_step_is_that_of_one_rank() {
    let (before, cursor) = steps(8, None, 77);
    let (after, _) = steps(3, Some(cursor), usize::MAX);
    let (alone, _) = steps(1, None, usize::MAX);
    assert_eq!([before, after].concat(), alone);
    let mut indices: Vec<_> = alone.concat().into_iter().map(|(index, _)| index).collect();
    indices.sort_unstable();
    assert!(indices.into_iter().eq(0..10_007));

    let config = in_blocks(6, 0, 8);
    for other in [
        config.clone().with_order(Order::Full),
        config.clone().with_streams(32),
        config.with_window_bytes(1 << 22),
    ] {
        let error = Plan::new(10_007, &other).unwrap().epochs(..).resume(&cursor).unwrap_err();
        assert!(matches!(error, tallow_loader::Error::ForeignCursor { .. }), "{error}");
    }
}

#[test]
fn each_rank_reads_about_its_share_in_long_runs() {
    for (ranks, file) in [(8, None), (3, None), (8, Some(100))] {
        for rank in 0..ranks {
            let counts = Arc::default();
            let disk = Disk::new(vec![100; 64_000], file, &counts);
            epoch(Samples::new(disk), in_blocks(8, rank, ranks).with_window_bytes(2_000_000));
            let share = 6_400_000 / ranks as u64;
            assert!(
                counts.bytes() * 10 <= share * 13,
                "rank {rank} of {ranks}: {}",
                counts.bytes()
            );
            let in_runs: u64 =
                counts.reads.lock().unwrap().iter().filter(|&&bytes| bytes >= 2000).sum();
            assert!(in_runs * 10 >= share * 9, "rank {rank} of {ranks}: {in_runs}");
        }
    }
}

#[test]
fn what_is_held_stays_within_the_window_however_long_some_samples_are() {
    let counts = Arc::default();
    let sizes =
        (0..60_000).map(|index| if index < 50_000 { 100 } else { [1000, 20_000][index / 59_000] });
    epoch(
        Samples::new(Disk::new(sizes, None, &counts)),
        in_blocks(8, 0, 1).with_streams(8).with_window_bytes(500_000),
    );
    assert!((150_000..=500_000).contains(&counts.most_held.load(SeqCst)), "{:?}", counts.most_held);
    assert_eq!((counts.bytes(), counts.held.load(SeqCst)), (34_000_000, 0));
}

#[test]
fn a_read_ahead_that_comes_too_late_reads_nothing() {
    let counts = Arc::default();
    let disk = || Disk::new(vec![100; 1000], None, &counts);
    let config = in_blocks(8, 0, 1).with_streams(2).with_window_bytes(8000);
    let mut steps = Samples::new(disk()).loader(config).unwrap().plan().epochs(0..1);
    let first = steps.next().unwrap().rows().next().unwrap();
    let later = steps.nth(100).unwrap().rows().next().unwrap();
    disk().read_ahead(&first);
    assert_eq!(counts.bytes(), 0);
    disk().read_ahead(&later);
    assert!(counts.bytes() > 0);
}

#[test]
fn the_order_is_that_of_the_second_implementation() {
    let stored: Vec<u64> =
        serde_json::from_str(include_str!("../../../../fixtures/blocks.json")).unwrap();
    let disk = Disk::new((0..90).map(|index| 1 + index % 7), None, &Arc::default());
    assert_eq!(
        epoch(Samples::new(disk), in_blocks(1, 0, 1).with_streams(4).with_window_bytes(300)),
        stored
    );
}
