//! Small files that claim huge sizes, each refused within a cap on memory and on processor time.

use std::io::Write;

use crate::Folder;

/// 512 MiB of data segment and 20 s.
const CAPS: &str = "ulimit -c 0; ulimit -d 524288; ulimit -t 20; export RAYON_NUM_THREADS=2";

#[track_caller]
fn refused(folder: &Folder, line: &str, file: &str, cause: &str) {
    let outcome = folder.run_under(CAPS, line);
    let said = outcome.stdout + &outcome.stderr;
    assert!(
        outcome.status == 1 && said.contains(file) && said.contains(cause),
        "{line}: {} {said}",
        outcome.status
    );
}

fn header(length: u64) -> Vec<u8> {
    let checksum =
        crc_fast::crc32_iscsi(&length.to_le_bytes()).rotate_right(15).wrapping_add(0xa282_ead8);
    [&length.to_le_bytes()[..], &checksum.to_le_bytes()].concat()
}

#[test]
fn records_that_claim_or_inflate_to_too_much() {
    let folder = Folder::new();
    folder.write("huge", header(1 << 60));
    refused(&folder, "records verify huge", "huge", "cut short");
    folder.write("false", header(1 << 30));
    refused(&folder, "records verify false", "false", "record 0");

    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    folder.write("bomb", [gzip(&header(2 << 30)), gzip(&[0; 1 << 20]).repeat(2048)].concat());
    refused(&folder, "records verify bomb", "bomb", "limit");
}

#[test]
fn games_that_nest_or_set_up_without_end() {
    let folder = Folder::new();
    folder.write("deep.sgf", "(;".repeat(3_000_000));
    refused(&folder, "go info deep.sgf", "deep.sgf", "line 1");
    folder.write("full.sgf", format!("(;SZ[52]AB{})", "[aa:ZZ]".repeat(500_000)));
    refused(&folder, "go info full.sgf", "full.sgf", "1048576");
}

#[test]
fn scenes_that_claim_too_many_pixels_cameras_or_brackets() {
    let folder = Folder::new();
    crate::scenes::write_scene(&folder, "scene", 2);
    let mut png = Vec::new();
    png::Encoder::new(&mut png, 60_000, 30_000)
        .write_header()
        .unwrap()
        .write_chunk(png::chunk::IDAT, &[0; 9])
        .unwrap();
    folder.write("scene/0.png", png);
    refused(&folder, "scenes batches scene --bucket 4x4:1+1:1", "0.png", "max_image_pixels");

    folder.write("scene/opencv_cameras.json", "[".repeat(5_000_000));
    refused(&folder, "scenes info scene", "opencv_cameras.json", "line 1");
    folder.write("colmap/sparse/cameras.bin", u64::MAX.to_le_bytes());
    folder.write("colmap/sparse/images.bin", u64::MAX.to_le_bytes());
    refused(&folder, "scenes info colmap", "cameras.bin", "camera 0");
}

#[test]
fn arrays_and_caches_that_claim_huge_shapes() {
    let folder = Folder::new();
    crate::cells::write_attention(&folder);
    folder.json("delta import attention --out cache");
    let mut cache = std::fs::read(folder.path("cache")).unwrap();
    let end = cache.len() - 4;
    cache[end - 8..end].fill(0xff);
    folder.write("cache", cache);
    refused(&folder, "delta info cache", "cache", "damaged");

    for shape in ["3, 16777216, 16777216", "18446744073709551615, 2, 9223372036854775808"] {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}");
        folder.write(
            "attention/values.npy",
            [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0], header.as_bytes()].concat(),
        );
        refused(&folder, "delta import attention --out new", "values.npy", "shape");
    }
}

#[test]
fn a_pointer_or_an_error_page_is_named_by_every_reader() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    for (text, cause) in
        [(pointer, "Git LFS"), ("\u{feff}\r\n<!DOCTYPE html><html>(; 404 )</html>", "HTML")]
    {
        for (file, line) in [
            ("a.tfrecord", "records info a.tfrecord"),
            ("a.SGF", "go info a.SGF"),
            ("scene/opencv_cameras.json", "scenes info scene"),
            ("scene/1.png", "scenes batches scene --bucket 4x4:1+1:1"),
            ("list.txt", "scenes info list.txt"),
            ("a.h5ad", "cells info a.h5ad"),
            ("attention/indices.npy", "delta import attention --out new"),
            ("attention/cells.txt", "delta import attention --out new"),
            ("cache", "delta info cache"),
            ("job.toml", "check --config job.toml"),
            ("report.json", "check --baseline report.json"),
        ] {
            let folder = Folder::new();
            crate::scenes::write_scene(&folder, "scene", 2);
            crate::cells::write_attention(&folder);
            folder.write(file, text);
            refused(&folder, line, file, cause);
        }
    }
}

#[test]
fn a_parquet_file_that_inflates_to_too_much() {
    let folder = Folder::new();
    folder.write("bomb.parquet", include_bytes!("../../../../fixtures/tokens/bomb.parquet"));
    refused(&folder, "tokens convert bomb.parquet --out out", "bomb.parquet", "past the limit");
}

/// The first is too large as it is inflated, and the second once its ids are widened.
#[test]
fn arrow_files_that_inflate_to_too_much() {
    let folder = Folder::new();
    folder.write("wide.arrow", include_bytes!("../../../../fixtures/tokens/bomb.arrow"));
    refused(&folder, "tokens convert wide.arrow --out out", "wide.arrow", "memory");
    folder.write("narrow.arrow", include_bytes!("../../../../fixtures/tokens/narrow-bomb.arrow"));
    refused(&folder, "tokens convert narrow.arrow --out out", "narrow.arrow", "no memory");
}

fn copy_folder(from: &std::path::Path, to: &std::path::Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[test]
fn an_embedding_that_claims_huge_rows() {
    let folder = Folder::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/screens/2.zarr");
    copy_folder(fixture.as_ref(), &folder.path("a.zarr"));
    folder.write("a.zarr/obsm/.zgroup", r#"{"zarr_format": 2}"#);
    let claim = |rows_in_chunk: usize, columns: usize| {
        let array = serde_json::json!({
            "zarr_format": 2, "shape": [24, columns], "chunks": [rows_in_chunk, columns], "dtype": "|u1",
            "fill_value": 1, "order": "C", "filters": null, "compressor": {"id": "zlib", "level": 1},
        });
        folder.write("a.zarr/obsm/wide/.zarray", array.to_string());
    };
    let reading = [
        "cells prepare a.zarr --out store",
        "cells batches a.zarr --obsm wide --batch-size 1",
        "cells batches a.zarr --obsm wide --batch-size 1 --unpaired",
    ];
    claim(1, 1 << 24);
    for line in reading.into_iter().chain(["cells info a.zarr"]) {
        refused(&folder, line, "obsm/wide", "2²⁰ columns");
    }
    claim(24, 1 << 20);
    // `prepare` leaves out, with a warning, an embedding that it cannot read.
    for (line, status) in reading.into_iter().zip([0, 1, 1]) {
        let outcome = folder.run_under(&CAPS.replace("524288", "262144"), line);
        assert!(
            outcome.status == status && outcome.stderr.contains("no memory"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn batches_that_are_within_the_limits_but_not_the_memory() {
    let folder = Folder::new();
    folder.write_ids("ids.bin", (0..1 << 17).map(|id| (id % 999) as u16));
    crate::scenes::write_scene(&folder, "scene", 2);
    crate::cells::write_screen(&folder, ["a", "b", "c"], 1000);
    for line in [
        "tokens batches ids.bin --dtype u16 --seq-len 65536 --batch-size 8192 --keep-remainder",
        "tokens batches ids.bin --dtype u16 --seq-len 1 --batch-size 16777216 --keep-remainder",
        "scenes batches scene --bucket 16384x16384:1+1:1",
        "scenes batches scene --bucket 512x512:1+1:1000 --keep-remainder",
        "cells batches screen.h5ad --batch-size 200000",
        "cells batches screen.h5ad --batch-size 200000 --unpaired --keep-remainder",
    ] {
        refused(&folder, line, "a batch needs", "lower the batch size");
    }
}
