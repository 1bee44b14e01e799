use std::fs;
use std::path::Path;

use tallow_tokens::{ConvertConfig, Converted, Dtype, Pack, TokenDataset, convert};

use crate::{Folder, all_ids, epoch, fixture};

fn run(folder: &Folder, inputs: &[&Path], column: &str) -> Result<Converted, String> {
    let config = ConvertConfig::default().with_column(column);
    convert(inputs, folder.path("out"), &config, |_, _| {}).map_err(|error| error.to_string())
}

#[test]
fn every_container_gives_the_bytes_that_megatron_would_write() {
    let folder = Folder::new();
    let rows: [&[u32]; _] = [&[], &[5, 6, 7], &[1], &[], &[65535, 2], &[8, 9, 8, 9], &[]];
    folder.megatron("expected", &rows.map(|ids| vec![ids.to_vec()]));
    let read = |prefix| {
        ["bin", "idx"].map(|end| fs::read(folder.path(prefix).with_extension(end)).unwrap())
    };
    for name in ["snappy.parquet", "zstd.parquet", "file.arrow", "saved"] {
        let converted = run(&folder, &[&fixture(name)], "input_ids").unwrap();
        assert_eq!((converted.tokens, converted.documents), (10, 7), "{name}");
        assert_eq!(read("out"), read("expected"), "{name}");
    }
}

#[test]
fn a_late_wide_id_widens_all() {
    let folder = Folder::new();
    run(&folder, &[&fixture("zstd.parquet"), &fixture("wide.parquet")], "input_ids").unwrap();
    let file = folder.open(&folder.path("out")).unwrap();
    assert_eq!((file.dtype(), file.documents()), (Dtype::I32, Some(9)));
    assert_eq!(all_ids(&file), [5, 6, 7, 1, 65535, 2, 8, 9, 8, 9, 1, 70000]);
    run(&folder, &[&fixture("unsigned.parquet")], "input_ids").unwrap();
    assert_eq!(all_ids(&folder.open(&folder.path("out")).unwrap()), [3_000_000_000]);
}

#[test]
fn a_failure_is_named_and_leaves_the_earlier_pair() {
    let folder = Folder::new();
    run(&folder, &[&fixture("wide.parquet")], "input_ids").unwrap();
    for (name, column, cause) in [
        ("null.parquet", "input_ids", "null.parquet: at row 1: a null"),
        ("negative.parquet", "input_ids", "at row 1: -100 at position 1"),
        ("snappy.parquet", "tokens", "one of text, input_ids"),
        ("file.arrow", "tokens", "one of text, input_ids"),
        ("snappy.parquet", "text", "no lists of integers"),
        ("file.arrow", "text", "no lists of integers"),
        ("dates.parquet", "input_ids", "no lists of integers"),
        ("floats.npy", "input_ids", "found a NumPy array"),
    ] {
        let error = run(&folder, &[&fixture(name)], column).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    // A cut file lacks its signature, or is too short to hold a footer at all, or lacks its end.
    for (name, signature_bytes, least_bytes, too_short, without_end) in [
        ("snappy.parquet", 4, 8, "file too small", "Corrupt footer"),
        ("file.arrow", 6, 10, "it is cut short, at", "does not contain correct footer"),
        ("saved/cache-0.arrow", 4, 10, "it is cut short, at", "its end marker is missing"),
    ] {
        let whole = fs::read(fixture(name)).unwrap();
        for cut in 0..whole.len() {
            let path = folder.write("in/cut", &whole[..cut]);
            let error = run(&folder, &[&path], "input_ids").unwrap_err();
            let cause = match cut {
                _ if cut < signature_bytes => "expected Parquet or Arrow",
                _ if cut < least_bytes => too_short,
                _ => without_end,
            };
            assert!(error.contains(cause), "{name} cut at {cut}: {error}");
        }
    }
    assert_eq!(all_ids(&folder.open(&folder.path("out")).unwrap()), [1, 70000]);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);

    fs::remove_file(folder.path("out.idx")).unwrap();
    assert!(
        run(&folder, &[&fixture("saved")], "input_ids").unwrap_err().contains("another prefix")
    );
}

#[test]
fn padding_is_left_out_and_labels_and_masks_become_the_loss_mask() {
    let folder = Folder::new();
    for name in ["labels.parquet", "shifted.parquet", "assistant.parquet", "completion.arrow"] {
        let converted = run(&folder, &[&fixture(name)], "input_ids").unwrap();
        assert_eq!((converted.tokens, converted.loss_tokens), (9, 6), "{name}");
        assert_eq!(fs::read(folder.path("out.bin.loss")).unwrap(), [1, 1, 0, 0, 1, 1, 0, 1, 1]);
        let config = folder.config(8).with_pack(Pack::Concat);
        let rows = epoch(&TokenDataset::open(folder.path("out"), config).unwrap().train().unwrap());
        assert_eq!(rows[0].ids, [1, 2, 3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(rows[0].mask, [1, 0, 0, 1, 1, 0, 1, 1]);
    }

    // The new output has no mask, so the earlier one's must go.
    let unmasked = ConvertConfig::default().with_loss_masks(false);
    let converted = convert(&[fixture("labels.parquet")], folder.path("out"), &unmasked, |_, _| {});
    assert_eq!(converted.unwrap().tokens, 12);
    assert!(!folder.path("out.bin.loss").exists());

    let error = run(&folder, &[&fixture("targets.parquet")], "input_ids").unwrap_err();
    assert!(error.contains("at row 0: \"labels\" has 1 values for 4 ids"), "{error}");
}

#[test]
fn a_folder_gives_each_row_once_and_one_split() {
    let folder = Folder::new();
    let rows = fs::read(fixture("file.arrow")).unwrap();
    folder.write("cached/web-train.arrow", &rows);
    folder.write("cached/cache-2197b7a2.arrow", &rows);
    folder.write("cached/_temporary/a.arrow", &rows);
    folder.write("cached/_temporary/state.json", r#"{"_data_files": [{"filename": "a.arrow"}]}"#);
    folder.write("held/validation-0.arrow", &rows);
    for name in ["cached", "held"] {
        assert_eq!(run(&folder, &[&folder.path(name)], "input_ids").unwrap().documents, 7);
    }
    folder.write("held/test-0.arrow", &rows);
    assert!(run(&folder, &[&folder.path("held")], "input_ids").unwrap_err().contains("each apart"));
}

#[test]
fn progress_moves_within_a_file() {
    let folder = Folder::new();
    let input = fixture("snappy.parquet");
    let bytes = input.metadata().unwrap().len();
    let mut seen = Vec::new();
    let progress = |done, total| seen.push((done, total));
    convert(&[input], folder.path("out"), &ConvertConfig::default(), progress).unwrap();
    // Its seven rows are in groups of three.
    assert_eq!(seen, [3 * bytes / 7, 6 * bytes / 7, bytes, bytes].map(|done| (done, bytes)));
}
