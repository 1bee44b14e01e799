//! The four datasets open, split, shard and resume through the same calls.

use std::collections::BTreeSet;
use std::fmt::Debug;

use hdf5_pure::FileBuilder;
use tallow_cells::{GrnBatch, GrnConfig, GrnDataset};
use tallow_go::{GoConfig, GoDataset};
use tallow_loader::{Dataset, Loader, Shard};
use tallow_multiview::{SceneBatch, SceneConfig, SceneDataset};
use tallow_tfrecord::Compression;
use tallow_tokens::{TokenBatch, TokenConfig, TokenDataset};

use crate::Folder;
use crate::scenes::write_scene;

/// The names of the samples in a batch, which no other sample of the data has.
type Names<Batch> = fn(&Batch) -> Vec<String>;

fn batches<D: Dataset<Error: Debug>>(
    loader: &Loader<D>,
    epoch: u64,
    names: Names<D::Batch>,
) -> Vec<Vec<String>> {
    loader.epoch(epoch).map(|batch| names(&batch.unwrap())).collect()
}

/// A macro, since the datasets share the names of their calls and not a trait.
macro_rules! assert_one_shape {
    ($Dataset:ty, $Config:ty, $path:expr, $settings:expr, $names:expr) => {{
        let config: $Config = toml::from_str($settings).unwrap();
        let config = config.with_seed(3).with_threads(1);
        let open = |config| <$Dataset>::open(&$path, config).unwrap();
        let dataset = open(config.clone());

        // The splits share no sample, and the held-out ones are the same for any seed and epoch.
        let train = batches(&dataset.train().unwrap(), 0, $names);
        let validation = batches(&dataset.validation().unwrap(), 0, $names);
        let test = batches(&dataset.test().unwrap(), 0, $names);
        let splits = [&train, &validation, &test].map(|split| BTreeSet::from_iter(split.concat()));
        assert!(splits.iter().all(|split| !split.is_empty()));
        let distinct = BTreeSet::from_iter(splits.iter().flatten()).len();
        assert_eq!(distinct, splits.iter().map(BTreeSet::len).sum::<usize>());
        assert_eq!(validation.concat().len(), splits[1].len());
        let reseeded = open(config.clone().with_seed(4));
        assert_eq!(batches(&reseeded.validation().unwrap(), 1, $names), validation);
        assert_eq!(batches(&reseeded.test().unwrap(), 1, $names), test);

        // Two ranks take the batches of one in turn.
        assert!(train.len() >= 4);
        for rank in 0..2 {
            let sharded = open(config.clone().with_shard(Shard::new(rank, 2).unwrap()));
            let expected = Vec::from_iter(train.chunks_exact(2).map(|step| step[rank].clone()));
            assert_eq!(batches(&sharded.train().unwrap(), 0, $names), expected);
        }

        // A cursor goes on in a dataset that is opened anew.
        let mut begun = dataset.train().unwrap().epoch(0);
        begun.next().unwrap().unwrap();
        let resumed = open(config).train().unwrap().epoch(0).resume(&begun.cursor()).unwrap();
        let names: Names<_> = $names;
        assert_eq!(Vec::from_iter(resumed.map(|batch| names(&batch.unwrap()))), train[1..]);
    }};
}

fn first_ids(batch: &TokenBatch) -> Vec<String> {
    batch.inputs.column(0).iter().take(batch.real_rows).map(u32::to_string).collect()
}

fn scenes(batch: &SceneBatch) -> Vec<String> {
    batch.scenes[..batch.real_rows].into()
}

fn targets(batch: &GrnBatch) -> Vec<String> {
    batch.tgt_cell_id[..batch.real_rows].into()
}

/// Four controls, and four cells of each of six conditions.
fn write_screen(folder: &Folder) {
    let cells = Vec::from_iter((0..28).map(|cell| format!("cell{cell}")));
    let conditions = ["ctrl", "A", "B", "C", "D", "E", "F"].repeat(4);
    let mut file = FileBuilder::new();
    file.create_dataset("X").with_u8_data(&Vec::from_iter(0..56)).with_shape(&[28, 2]);
    let mut obs = file.create_group("obs");
    obs.create_dataset("_index")
        .with_vlen_strings(&Vec::from_iter(cells.iter().map(String::as_str)));
    obs.create_dataset("condition").with_vlen_strings(&conditions);
    let mut var = file.create_group("var");
    var.create_dataset("_index").with_vlen_strings(&["g0", "g1"]);
    file.add_group(obs.finish());
    file.add_group(var.finish());
    file.write(folder.path("screen.h5ad")).unwrap();
}

#[test]
fn every_dataset_opens_splits_shards_and_resumes_through_the_same_calls() {
    let folder = Folder::new();
    for (split, first) in [("train", 0), ("val", 100), ("test", 200)] {
        folder.write_ids(&format!("tokens/{split}.bin"), first..first + 19);
        let records = (0..9).map(|record| vec![i64::from(first) + record, 1, 2]);
        folder.write_shard(&format!("go/{split}/0.tfrecord"), Compression::None, records);
    }
    for scene in 0..16 {
        write_scene(&folder, &format!("scenes/{scene}"), 3);
    }
    write_screen(&folder);

    let settings = "batch_size = 2\nseq_len = 2\ndtype = 'u16'";
    assert_one_shape!(TokenDataset, TokenConfig, folder.path("tokens"), settings, first_ids);

    let settings = format!("batch_size = 2\nindex_dir = {:?}", folder.path("cache"));
    assert_one_shape!(GoDataset, GoConfig, folder.path("go"), &settings, first_ids);

    let settings = "validation = 0.2\ntest = 0.2\n\
        buckets = [{ size = { height = 4, width = 4 }, inputs = 1, targets = 1, batch_size = 1 }]";
    assert_one_shape!(SceneDataset, SceneConfig, folder.path("scenes"), settings, scenes);

    let settings =
        "batch_size = 2\ngenes = 2\nbatches_per_condition = 1\nhold_out = ['A']\ntest = ['B']";
    assert_one_shape!(GrnDataset, GrnConfig, folder.path("screen.h5ad"), settings, targets);
}
