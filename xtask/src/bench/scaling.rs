//! Tallow beside itself: on one thread and on two, and at one size and ten times it.

use std::fmt::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xshell::{Cmd, cmd};

use super::comparison::{alternate, figures, median_of};
use super::{Bench, delta, files, scenes, tokens};

pub fn threads(bench: &Bench<'_>) -> Result<String> {
    let Bench { sh, tallow, .. } = bench;
    let mut text = String::from("| Path | Two threads against one |\n| --- | --- |\n");
    for (name, command, data, key) in [
        ("Token batches", "tokens", tokens::workload(bench, "tokens", &[])?, "tokens_per_s"),
        ("Scene batches", "scenes", scenes::workload(bench)?, "views_per_s"),
        ("Delta statistics", "delta", delta::workload(bench, "300")?.join("cache"), "pairs_per_s"),
    ] {
        let [one, two] = ["1", "2"]
            .map(|threads| cmd!(sh, "{tallow} bench {command} {data} --threads {threads} --json"));
        let rounds = alternate(&[&one, &two])?;
        writeln!(
            text,
            "| {name} | {:.1}× |",
            median_of(&rounds[1], key)? / median_of(&rounds[0], key)?
        )?;
    }
    Ok(text)
}

type Job = for<'a> fn(&Bench<'a>, u32) -> Result<Cmd<'a>>;

/// What is done, its usual size, and the command that does it at a size.
const JOBS: &[(&str, u32, Job)] = &[
    ("An epoch of records", 131_072, |bench @ Bench { sh, tallow, .. }, records| {
        let shards = sh.read_dir(tokens::workload(bench, "tokens", &[])?.join("train"))?;
        let folder = bench.workload(&format!("records-{records}"), |folder| {
            let train = sh.create_dir(folder.join("train"))?;
            let links = 0..records / 4096;
            Ok(links.zip(shards.iter().cycle()).try_for_each(|(link, shard)| {
                symlink(shard, train.join(format!("{link}.tfrecord")))
            })?)
        })?;
        Ok(cmd!(sh, "{tallow} bench tokens {folder} --json"))
    }),
    ("Opening indexed shards", 1000, |bench @ Bench { sh, tallow, .. }, count| {
        let folder = small_shards(bench, count)?;
        Ok(cmd!(sh, "{tallow} go batches {folder} --split train --limit 1 --json"))
    }),
    ("Packing games", 5000, |bench @ Bench { sh, tallow, data, .. }, count| {
        let games = files::games(bench, count)?;
        Ok(cmd!(sh, "{tallow} go pack {games} --out {data}/packed --json"))
    }),
    ("Opening scenes of 100 views", 1000, |bench @ Bench { sh, tallow, .. }, count| {
        let folder = many_scenes(bench, count)?;
        Ok(cmd!(sh, "{tallow} scenes batches {folder} --bucket 64x64:2+1:1 --limit 1 --json"))
    }),
    ("Opening cells", 100_000, |bench @ Bench { sh, tallow, .. }, cells| {
        let screen = files::screen(bench, cells)?;
        Ok(cmd!(sh, "{tallow} cells batches {screen} --memory 0 --batch-size 1 --limit 1 --json"))
    }),
    ("Preparing cells", 100_000, |bench @ Bench { sh, tallow, data, .. }, cells| {
        let screen = files::screen(bench, cells)?;
        Ok(cmd!(sh, "{tallow} cells prepare {screen} --out {data}/screen.store --json"))
    }),
    ("Logging steps of 100 keys", 100_000, |Bench { sh, tallow, .. }, steps| {
        Ok(cmd!(sh, "{tallow} bench log --json --steps").arg(steps.to_string()))
    }),
];

pub fn growth(bench: &Bench<'_>) -> Result<String> {
    let mut text = String::from(
        "| Job | Size | Time | Peak memory | At ten times the size |\n| --- | --- | --- | --- | --- |\n",
    );
    for &(name, size, job) in JOBS {
        let usual = bench.timed(None, job(bench, size)?);
        let large = bench.timed(None, job(bench, 10 * size)?);
        let rounds = alternate(&[&usual, &large])?;
        let cost = |side: usize| {
            anyhow::Ok((
                median_of(&rounds[side], "seconds")?,
                median_of(&rounds[side], "peak_rss_mb")?,
            ))
        };
        let ((seconds, megabytes), (more_seconds, more_megabytes)) = (cost(0)?, cost(1)?);
        writeln!(
            text,
            "| {name} | {size} | {seconds:.2} s | {megabytes:.0} MB | {more_seconds:.2} s, {more_megabytes:.0} MB |"
        )?;
    }

    let (Bench { sh, tallow, .. }, shards) = (bench, small_shards(bench, 1000)?);
    let soak = figures(&cmd!(sh, "{tallow} bench soak {shards} --steps 1000000 --batch 4 --json"))?;
    text += "\n| A loader with logging and telemetry | After 100,000 steps | After a million |\n| --- | --- | --- |\n";
    for (name, key, unit) in [
        ("Memory, MB", "rss_bytes", 1e6),
        ("Threads", "threads", 1.0),
        ("Open files", "open_files", 1.0),
    ] {
        let [early, late] =
            [0, 1].map(|when| soak[key][when].as_f64().context("the soak gave no figure"));
        writeln!(text, "| {name} | {:.0} | {:.0} |", early? / unit, late? / unit)?;
    }
    Ok(text)
}

/// Copies of one shard with two short records.
fn small_shards(bench @ Bench { sh, tallow, .. }: &Bench<'_>, count: u32) -> Result<PathBuf> {
    bench.workload(&format!("shards-{count}"), |folder| {
        sh.write_file(folder.join("games.sgf"), "(;B[aa];W[bb];B[cc])(;B[dd];W[ee];B[ff])")?;
        cmd!(
            sh,
            "{tallow} go pack {folder}/games.sgf --out {folder}/packed --seq-len 8 --split 1/0/0"
        )
        .ignore_stdout()
        .run()?;
        let shard = sh.read_binary_file(folder.join("packed/train/part-00000.tfrecord"))?;
        Ok((0..count).try_for_each(|copy| {
            sh.write_file(folder.join(format!("train/{copy}.tfrecord")), &shard)
        })?)
    })
}

/// Each has its own camera file. They share their images.
fn many_scenes(bench @ Bench { sh, .. }: &Bench<'_>, count: u32) -> Result<PathBuf> {
    let images = scenes::workload(bench)?.join("scene0000/images");
    let frame = |x: i32| json!({"file_path": format!("images/{:04}.jpg", x % 10), "transform_matrix": [[1, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, 0]]});
    let cameras =
        json!({"w": 1280, "h": 720, "fl_x": 1000, "frames": Value::from_iter((0..100).map(frame))})
            .to_string();
    bench.workload(&format!("many-scenes-{count}"), |folder| {
        for scene in (0..count).map(|scene| folder.join(scene.to_string())) {
            sh.write_file(scene.join("transforms.json"), &cameras)?;
            symlink(&images, scene.join("images"))?;
        }
        Ok(())
    })
}
