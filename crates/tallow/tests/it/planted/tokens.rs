use tallow_loader::Rng;
use tallow_tfrecord::Compression;

use super::Found;
use crate::Folder;

fn record(number: u64) -> Vec<i64> {
    let mut rng = Rng::new(&[number]);
    (0..17).map(|_| 1 + rng.below(60) as i64).collect()
}

fn shards(train: impl Iterator<Item = Vec<i64>>, val: impl Iterator<Item = Vec<i64>>) -> Folder {
    let folder = Folder::new();
    folder.write_shard("go/train/a.tfrecord", Compression::None, train);
    folder.write_shard("go/val/a.tfrecord", Compression::Gzip, val);
    folder
}

fn with_train(train: impl Fn(u64) -> Vec<i64>) -> Folder {
    shards((0..40).map(train), (100..110).map(record))
}

fn data(folder: &Folder, flags: &str) -> Found {
    Found::by(folder, "go", &format!("--go go {flags}"), "data")
}

#[test]
fn sound_records_pass_with_warnings_denied() {
    data(&with_train(record), "--deny-warnings").is_clean(&["sample of 40 of train, 10 of val"]);
}

#[test]
fn records_that_are_all_zero_or_all_alike_fail() {
    data(&with_train(|_| vec![0; 17]), "").fails(&[
        "40 of 40",
        "constant",
        "record 0 of go/train/a.tfrecord",
        "id 0",
    ]);
    data(&with_train(|_| record(1)), "").fails(&["all 40 sampled train records are alike"]);
}

#[test]
fn some_constant_or_repeated_records_are_a_warning() {
    let some_constant = with_train(|number| if number == 7 { vec![3; 17] } else { record(number) });
    data(&some_constant, "").warns(&["1 of 40", "record 7 of go/train/a.tfrecord", "id 3"]);
    data(&with_train(|number| record(number % 20)), "").warns(&[
        "20 of 40",
        "repeated",
        "equals record 20 of",
    ]);
}

#[test]
fn a_copy_of_train_in_val_is_found_wherever_the_sample_falls() {
    let folder = shards((0..20_000).map(record), (15_000..15_010).map(record));
    let words =
        ["10 of 10 sampled val records (100%) are also in train", "record 15000 of go/train/a"];
    data(&folder, "").warns(&words);
    data(&folder, "--deny-warnings").fails(&words);
}

#[test]
fn rows_that_are_mostly_padding_are_found_with_or_without_a_mask() {
    let folder = with_train(|number| [&record(number)[..5], &[0; 12]].concat());
    data(&folder, "").warns(&["40 of 40", "mostly padding", "`pad_id = 0`"]);
    folder.write("job.toml", "[go]\npad_id = 0");
    data(&folder, "--config job.toml").warns(&["mostly padding", "shorten `seq_len`"]);
}

#[test]
fn loading_takes_the_job_s_settings_and_its_step_time() {
    let folder = with_train(record);
    folder.write("job.toml", "[go]\nbatch_size = 5\nthreads = 3");
    let loading =
        |flags| Found::by(&folder, "go", &format!("--go go --config job.toml {flags}"), "loading");
    let words =
        ["batches/s of 5 × 16 tokens, on 3 threads as rank 0 of 4", "peak memory", "keeps up"];
    loading("--world-size 4 --step-time 1h").is_clean(&words);
    loading("--step-time 1ns").warns(&["does not keep up"]);
    loading("--world-size 9 --deny-warnings")
        .fails(&["would not start", "cannot fill one step of 5"]);
    folder.fails("check --step-time 120", 2, "such as 120ms");
}

#[test]
fn a_cursor_notices_another_feature() {
    let folder = with_train(record);
    folder.json("go batches go --split train --batch-size 2 --limit 1 --save-cursor cursor");
    folder.write("job.toml", "[go]\nfeature = \"other\"\nseq_len = 16");
    folder.fails(
        "go batches go --split train --cursor cursor --config job.toml",
        1,
        "content has changed",
    );
}
