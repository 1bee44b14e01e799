use std::fs;
use std::path::Path;

use ndarray::array;
use tallow_go::{GoConfig, GoDataset, Split, TokenBatch, TokenRows};
use tallow_loader::{Cursor, Dataset, Layout, Loader, LoaderConfig, Order, Samples, Shard, Step};
use tallow_tfrecord::{Compression, Example, Values, Writer};
use tempfile::TempDir;

fn write_shard(path: &Path, compression: Compression, records: impl IntoIterator<Item = Vec<i64>>) {
    let mut writer = Writer::create(path, compression).unwrap();
    for ids in records {
        writer.write(&Example::from_iter([("input_ids", Values::Int64(ids))]).encode()).unwrap();
    }
    writer.finish().unwrap();
}

const RECORDS: u64 = 174;

/// Twenty-one shards of unequal length. A record is its number, its shard, and its place there.
fn numbered(compression: Compression) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let mut numbers = 0..;
    for shard in 0..21 {
        let records =
            (0..shard * 7 % 18).zip(&mut numbers).map(|(place, number)| vec![number, shard, place]);
        write_shard(&dir.path().join(format!("train/{shard:02}.tfrecord")), compression, records);
    }
    std::os::unix::fs::symlink("train", dir.path().join("val")).unwrap();
    dir
}

fn open(dir: &TempDir, change: impl FnOnce(&mut GoConfig)) -> GoDataset {
    let mut config = GoConfig::default();
    (config.batch_size, config.keep_remainder, config.shuffle_buffer) = (4, true, 25);
    config.index_dir = Some(dir.path().join("index"));
    change(&mut config);
    GoDataset::open(dir.path(), config).unwrap()
}

fn numbers(batch: TokenBatch) -> Vec<u64> {
    assert!(batch.inputs.column(0).iter().map(|&id| u64::from(id)).eq(batch.rows.iter().copied()));
    assert_eq!(batch.inputs.column(1), batch.labels.column(0));
    batch.rows[..batch.real_rows].to_vec()
}

fn epoch(dataset: &GoDataset, split: Split, epoch: u64) -> Vec<u64> {
    dataset.split(split).unwrap().epoch(epoch).flat_map(|batch| numbers(batch.unwrap())).collect()
}

#[test]
fn train_is_reshuffled_and_the_same_in_sequence_whatever_the_compression() {
    let plain = numbered(Compression::None);
    let gzip = numbered(Compression::Gzip);
    let in_sequence = open(&plain, |config| config.sequential = true);
    for dataset in [&open(&plain, |_| {}), &in_sequence] {
        let mut order = epoch(dataset, Split::Train, 0);
        assert_ne!(order, epoch(dataset, Split::Train, 1));
        assert_ne!(order, epoch(dataset, Split::Val, 0));
        order.sort_unstable();
        assert_eq!(order, (0..RECORDS).collect::<Vec<_>>());
    }
    for (threads, prefetch) in [(1, 1), (4, 40)] {
        let inflated =
            open(&gzip, |config| (config.threads, config.prefetch) = (threads, prefetch));
        let both = inflated.train().unwrap().epochs(0..2).flat_map(|batch| numbers(batch.unwrap()));
        assert!(both.eq([0, 1].map(|e| epoch(&in_sequence, Split::Train, e)).concat()));
    }
}

#[test]
fn in_sequence_a_record_stays_within_its_window() {
    let dir = numbered(Compression::Zlib);
    let order =
        |window| epoch(&open(&dir, |config| config.shuffle_buffer = window), Split::Train, 3);
    let mut unpermuted = order(1);
    let mut permuted = order(25);
    assert_ne!(unpermuted, permuted);
    for windows in [&mut unpermuted, &mut permuted] {
        windows.chunks_mut(25).for_each(<[u64]>::sort_unstable);
    }
    assert_eq!(unpermuted, permuted);
}

#[test]
fn val_is_interleaved_and_never_shuffled() {
    let plain = epoch(&open(&numbered(Compression::None), |_| {}), Split::Val, 0);
    // Shard 0 is empty, and shards 1 to 4 hold 7, 14, 3 and 10 records.
    assert_eq!(plain[..5], [0, 7, 21, 24, 34]);
    assert_eq!(plain, epoch(&open(&numbered(Compression::Gzip), |c| c.seed = 9), Split::Val, 5));
}

#[test]
fn resumes_on_more_ranks_in_a_moved_copy() {
    for compression in [Compression::None, Compression::Gzip] {
        let here = numbered(compression);
        let there = numbered(compression);
        let run = |dir, world_size, cursor: Option<Cursor>, steps| {
            let rank = |rank| {
                let dataset =
                    open(dir, |config| config.shard = Shard::new(rank, world_size).unwrap());
                let batches = dataset.train().unwrap().epoch(1);
                let cursor = cursor.unwrap_or(batches.cursor());
                batches.resume(&cursor).unwrap()
            };
            let mut ranks: Vec<_> = (0..world_size).map(rank).collect();
            let turns = (0..world_size).cycle().take(steps * world_size);
            let seen: Vec<_> =
                turns.map_while(|r| ranks[r].next()).flat_map(|b| numbers(b.unwrap())).collect();
            (seen, ranks[0].cursor())
        };
        let (before, cursor) = run(&here, 2, None, 7);
        let (after, _) = run(&there, 3, Some(cursor), 1000);
        assert_eq!([before, after].concat(), epoch(&open(&here, |_| {}), Split::Train, 1));

        write_shard(&there.path().join("train/03.tfrecord"), compression, vec![vec![1, 2, 3]; 3]);
        let error = open(&there, |_| {}).train().unwrap().epoch(1).resume(&cursor).unwrap_err();
        assert!(matches!(error, tallow_loader::Error::ForeignCursor { .. }), "{error}");
    }
}

#[test]
fn a_step_loaded_alone_is_the_step_of_the_iterator() {
    let dir = numbered(Compression::Gzip);
    let train = open(&dir, |config| config.keep_remainder = false).train().unwrap();
    assert_eq!((train.steps_per_epoch(), train.plan().dropped_in(0)), (43, 2));
    let step = train.plan().epochs(2..).nth(6).unwrap();
    assert_eq!(train.dataset().load(&step).unwrap(), train.epoch(2).nth(6).unwrap().unwrap());
}

fn first_batch(
    records: &[&[i64]],
    change: impl FnOnce(&mut GoConfig),
) -> Result<TokenBatch, String> {
    let dir = tempfile::tempdir().unwrap();
    write_shard(
        &dir.path().join("train/a.tfrecord"),
        Compression::None,
        records.iter().map(|r| r.to_vec()),
    );
    let in_file_order = |config: &mut GoConfig| {
        config.shuffle = false;
        change(config);
    };
    let batch = open(&dir, in_file_order).train().and_then(|rows| rows.epoch(0).next().unwrap());
    batch.map_err(|error| error.to_string())
}

#[test]
fn padding_cutting_and_filler_are_masked() {
    let records: &[&[i64]] = &[&[1, 0, 3], &[4, 5], &[6, 7, 8, 9]];
    let batch = first_batch(records, |config| (config.pad, config.cut) = (true, true)).unwrap();
    assert_eq!(batch.inputs, array![[1, 0], [4, 5], [6, 7], [6, 7]]);
    assert_eq!(batch.labels, array![[0, 3], [5, 0], [7, 8], [7, 8]]);
    assert_eq!(batch.mask.as_ref().unwrap(), array![[1, 1], [1, 0], [1, 1], [0, 0]]);
    assert_eq!((batch.real_rows, batch.real_tokens()), (3, 5));
    let plain = first_batch(&records[..1], |c| (c.batch_size, c.keep_remainder) = (1, false));
    assert_eq!(plain.unwrap().mask, None);
}

#[test]
fn each_fault_has_its_own_message() {
    let fails = |records: &[&[i64]], change: fn(&mut GoConfig), part: &str| {
        let message = first_batch(records, change).unwrap_err();
        assert!(message.contains(part), "{message}");
    };
    fails(&[&[1, 2, 3], &[4, 5]], |_| {}, "record 1 at byte 40: 2 tokens, where seq_len + 1 is 3");
    fails(
        &[&[1, 2, 3]],
        |c| (c.seq_len, c.pad) = (Some(1), true),
        "3 tokens, where seq_len + 1 is 2",
    );
    fails(&[&[1]], |_| {}, "cannot make an input and a label");
    fails(&[&[1, -2]], |_| {}, "the id -2 at position 1");
    fails(&[&[1, 9]], |c| c.vocab_size = Some(9), "does not fit a vocabulary of 9");
    fails(
        &[&[1, 2]],
        |c| c.feature = "ids".into(),
        "no feature \"ids\"; the record has [\"input_ids\"]",
    );
    fails(&[&[1, 2]], |c| c.keep_remainder = false, "1 sample(s) cannot fill one step of 4");
    fails(&[], |_| {}, "expected shards with records in");
    let message = open(&tempfile::tempdir().unwrap(), |_| {}).train().unwrap_err().to_string();
    assert!(message.contains("has no train split"), "{message}");
}

#[test]
fn damage_after_indexing_is_found_when_read() {
    let dir = numbered(Compression::None);
    let train = open(&dir, |_| {}).train().unwrap();
    let path = dir.path().join("train/05.tfrecord");
    let mut bytes = fs::read(&path).unwrap();
    bytes[40 + 20] ^= 1;
    fs::write(&path, bytes).unwrap();
    let message = train.epoch(0).find_map(Result::err).unwrap().to_string();
    assert!(
        message.ends_with("05.tfrecord, record 1 at byte 40: data checksum mismatch"),
        "{message}"
    );
}

#[test]
fn the_block_order_gives_each_record_once_whatever_the_threads_and_compression() {
    for compression in [Compression::None, Compression::Gzip] {
        let dir = numbered(compression);
        let order = |threads| {
            let config = GoConfig::default()
                .with_order(Order::Blocks)
                .with_streams(3)
                .with_window_bytes(3000);
            let config = config
                .with_batch_size(6)
                .with_threads(threads)
                .with_index_dir(dir.path().join("index"));
            epoch(&GoDataset::open(dir.path(), config).unwrap(), Split::Train, 1)
        };
        let mut alone = order(1);
        assert!(alone == order(4) && !alone.is_sorted());
        alone.sort_unstable();
        assert_eq!(alone, Vec::from_iter(0..RECORDS));
    }
}

#[test]
fn records_are_a_source_like_any_other() {
    let dir = numbered(Compression::Gzip);
    let records = Samples::new(open(&dir, |_| {}).records(Split::Train).unwrap());
    let (rest, _) = records.map(|ids, _| Ok(u64::from(ids[0]))).split(0.5, 0).unwrap();
    let expected = |index: u64| [2 * index, 2 * index + 1];
    let config = LoaderConfig::default().with_batch_size(87);
    let loader = rest.clone().loader(config.clone().with_order(Order::Blocks)).unwrap();
    let mut found = loader.epoch(0).next().unwrap().unwrap().samples;
    found.sort_unstable();
    assert!((0..).zip(found).all(|(index, number)| expected(index).contains(&number)));
    let at_random = rest.loader(config).unwrap().epoch(0).next().unwrap();
    assert!(at_random.unwrap_err().to_string().contains("use the block order"));
}

/// As the manual says, it passes on the step and the layout.
struct Wrapper(Loader<TokenRows>);

impl Dataset for Wrapper {
    type Batch = TokenBatch;
    type Error = tallow_tokens::Error;

    fn samples(&self) -> u64 {
        self.0.dataset().samples()
    }

    fn fingerprint(&self) -> u64 {
        self.0.dataset().fingerprint()
    }

    fn load(&self, step: &Step) -> Result<TokenBatch, Self::Error> {
        self.0.dataset().load(step)
    }

    fn layout(&self) -> Layout<'_> {
        self.0.dataset().layout()
    }
}

#[test]
fn a_wrapper_gives_the_same_batches_and_reads_a_window_once() {
    let dir = numbered(Compression::Gzip);
    let train = open(&dir, |config| config.shuffle_buffer = RECORDS).train().unwrap();
    let expected: Vec<_> = train.epoch(0).map(Result::unwrap).collect();
    let config = train.config().clone().with_prefetch(1);
    let mut batches = Loader::new(Wrapper(train), config).unwrap().epoch(0).map(Result::unwrap);
    // By then every shard has had a turn, so none needs to be opened again.
    let mut found: Vec<_> = batches.by_ref().take(40).collect();
    fs::remove_dir_all(dir.path().join("train")).unwrap();
    found.extend(batches);
    assert_eq!(found, expected);
}
