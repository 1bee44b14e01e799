//! Folders as people have them give what tidy ones give.

use std::os::unix::fs::{PermissionsExt, symlink};

use tallow_tfrecord::Compression;

use crate::Folder;

/// Renames files, litters every folder, makes it read-only, and leaves `data` a link to it all.
fn disarrange(folder: &Folder, renames: &[(&str, &str)]) {
    let real = folder.path("我的 data");
    std::fs::rename(folder.path("data"), &real).unwrap();
    symlink(&real, folder.path("data")).unwrap();
    for (from, to) in renames {
        std::fs::rename(real.join(from), real.join(to)).unwrap();
    }
    let files = tallow_files::walk(&real, |_| true).unwrap();
    for file in &files {
        let name = file.file_name().unwrap().to_str().unwrap();
        for litter in [
            ".DS_Store".into(),
            format!("._{name}"),
            format!("{name}.part"),
            format!("{name}.crdownload"),
        ] {
            std::fs::write(file.with_file_name(litter), b"\0\x05\x16\x07").unwrap();
        }
        let _ = symlink(&real, file.with_file_name("loop"));
    }
    symlink("itself", real.join("itself")).unwrap();
    for file in files {
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o444)).unwrap();
    }
}

#[test]
fn games_and_shards() {
    let folder = Folder::new();
    folder.write("data/a/one.sgf", "(;B[aa];W[bb])");
    folder.write_shard("data/train/a.tfrecord", Compression::None, (0..9).map(|n| vec![n; 3]));
    let results = || {
        ["go pack data --out out", "go batches data --split train --batch-size 2"]
            .map(|line| folder.json(line))
    };
    let mut tidy = results();
    // The shard, four unfinished downloads, and the link that leads nowhere.
    tidy[0][0]["left_out"] = 6.into();
    folder.write("data/a/one.sgf", "\u{feff}\r\n(;B[aa]\r\n\r\n;W[bb])\r\n");
    disarrange(
        &folder,
        &[("a/one.sgf", "a/第 一.SGF"), ("train/a.tfrecord", "train/a b.TFRECORD")],
    );
    assert_eq!(results(), tidy);
}

#[test]
fn scenes() {
    let folder = Folder::new();
    crate::scenes::write_scene(&folder, "data/scene", 3);
    let cameras = |path: &str| {
        let batches = folder.json(&format!("scenes batches {path} --bucket 4x4:2+1:1"));
        Vec::from_iter(
            batches.iter().map(|batch| [batch["c2w"].clone(), batch["intrinsics"].clone()]),
        )
    };
    let tidy = cameras("data");
    let text = std::fs::read_to_string(folder.path("data/scene/opencv_cameras.json")).unwrap();
    let text = text.replace("\"0.png", "\".\\\\0.png").replace("[1,", "[1.0,\r\n\r\n");
    folder.write("data/scene/opencv_cameras.json", format!("\u{feff}{text}\r\n"));
    disarrange(
        &folder,
        &[
            ("scene/1.png", "scene/1.PNG"),
            ("scene/opencv_cameras.json", "scene/opencv_cameras.JSON"),
            ("scene", "场 景"),
        ],
    );
    folder.write("list.txt", "\u{feff}\r\ndata\\场 景\\\r\n\r\n");
    assert_eq!([cameras("data"), cameras("list.txt")], [tidy.clone(), tidy]);
}

#[test]
fn colmap() {
    let folder = Folder::new();
    folder.write("data/sparse/0/cameras.txt", "\u{feff}# one\r\r1 PINHOLE 4.0 2 3 3 2 1\r");
    folder.write("data/sparse/0/images.txt", "1 1 0 0 0 0 0 0 1 in\\棋 1.png\r\n\r\n\r\n");
    folder.write("data/images/in/棋 1.PNG", "");
    disarrange(
        &folder,
        &[
            ("sparse/0/cameras.txt", "sparse/0/cameras.TXT"),
            ("sparse/0/images.txt", "sparse/0/images.TXT"),
        ],
    );
    assert_eq!(folder.json("scenes info data")[0]["views"], 1);
}

#[test]
fn attention_cursors_and_configs() {
    let folder = Folder::new();
    crate::cells::write_attention(&folder);
    folder.json("delta import attention --out tidy");
    std::fs::rename(folder.path("attention"), folder.path("data")).unwrap();
    folder.write("data/cells.txt", "\u{feff}a\r\n\r\nb \r\nc");
    disarrange(&folder, &[("values.npy", "values.NPY"), ("cells.txt", "cells.TXT")]);
    folder.json("delta import data --out untidy");
    assert_eq!(
        std::fs::read(folder.path("tidy")).unwrap(),
        std::fs::read(folder.path("untidy")).unwrap()
    );

    folder.write_shard("go/train/a.tfrecord", Compression::None, (0..9).map(|n| vec![n; 3]));
    let line = "go batches go --split train";
    let all = folder.json(&format!("{line} --batch-size 2"));
    folder.json(&format!("{line} --batch-size 2 --limit 1 --save-cursor cursor"));
    let cursor = std::fs::read_to_string(folder.path("cursor")).unwrap();
    folder.write("cursor", format!("\u{feff}{}", cursor.replace(",", ".0,\r\n\r\n")));
    folder.write("job.TOML", "\u{feff}[go]\r\n\r\nbatch_size = 2.0\r\n");
    assert_eq!(folder.json(&format!("{line} --config job.TOML --cursor cursor")), all[1..]);
}
