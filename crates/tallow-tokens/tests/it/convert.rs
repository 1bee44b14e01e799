use std::fs;
use std::path::Path;

use tallow_tokens::{Converted, Dtype, convert};

use crate::{Folder, all_ids, fixture};

fn run(folder: &Folder, inputs: &[&Path], column: &str) -> Result<Converted, String> {
    convert(inputs, folder.path("out"), column, |_, _| {}).map_err(|error| error.to_string())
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
    for name in ["snappy.parquet", "file.arrow", "saved/cache-0.arrow"] {
        let whole = fs::read(fixture(name)).unwrap();
        for cut in 0..whole.len() {
            let path = folder.write("in/cut", &whole[..cut]);
            assert!(run(&folder, &[&path], "input_ids").is_err(), "{name} cut at {cut}");
        }
    }
    assert_eq!(all_ids(&folder.open(&folder.path("out")).unwrap()), [1, 70000]);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);

    fs::remove_file(folder.path("out.idx")).unwrap();
    assert!(
        run(&folder, &[&fixture("saved")], "input_ids").unwrap_err().contains("another prefix")
    );
}
