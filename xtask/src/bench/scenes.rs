use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate, figures, median_of};
use crate::peers;

const DECODERS: [(&str, &str); 3] = [
    ("pillow", "DataLoader, Pillow"),
    ("draft", "DataLoader, Pillow's draft mode"),
    ("opencv", "DataLoader, OpenCV"),
];
const LEAST_PSNR_DB: f64 = 40.0;
const LEAST_JPEG_PSNR_DB: f64 = 35.0;
const KEY: &str = "views_per_s";

pub fn workload(bench @ Bench { sh, photos, .. }: &Bench<'_>) -> Result<PathBuf> {
    let python = peers::TORCH.python(sh)?;
    let mut hasher = DefaultHasher::new();
    photos.hash(&mut hasher);
    bench.workload(&format!("scenes-{:x}", hasher.finish()), |folder| {
        let photos = photos.iter().flat_map(|photos| ["--photos".as_ref(), photos.as_os_str()]);
        Ok(cmd!(sh, "{python} xtask/peers/scenes.py make {folder} {photos...}").run()?)
    })
}

pub fn raw_store(bench: &Bench<'_>) -> Result<PathBuf> {
    Ok(Store::prepare(bench, &workload(bench)?, "raw")?.path)
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::TORCH.python(sh)?;
    let folder = workload(bench)?;
    let raw = Store::prepare(bench, &folder, "raw")?;
    let jpeg = Store::prepare(bench, &folder, "jpeg")?;
    for (scenes, least_db) in
        [(&folder, LEAST_PSNR_DB), (&raw.path, LEAST_PSNR_DB), (&jpeg.path, LEAST_JPEG_PSNR_DB)]
    {
        let quality =
            figures(&cmd!(sh, "{python} xtask/peers/scenes.py psnr {scenes} --tallow {tallow}"))?;
        eprintln!("{} against Pillow's full decode: {quality}", scenes.display());
        let is_close = quality["least_psnr_db"].as_f64() >= Some(least_db);
        ensure!(is_close, "our pixels differ from Pillow's: {quality}");
    }

    let ours =
        |scenes, flags: &[&str]| cmd!(sh, "{tallow} bench scenes {scenes} {flags...} --json");
    let rows = [
        (format!("Scene batches, raw store ({})", raw.cost), ours(&raw.path, &[])),
        ("The same, scaled to 224 × 224".into(), ours(&raw.path, &["--height=224", "--width=224"])),
        (format!("Scene batches, JPEG store ({})", jpeg.cost), ours(&jpeg.path, &[])),
        ("Scene batches, from the folder".into(), ours(&folder, &[])),
    ];
    let theirs = DECODERS.map(|(decoder, _)| {
        cmd!(sh, "{python} xtask/peers/scenes.py time {folder} --decoder {decoder}")
    });
    let rounds =
        alternate(&Vec::from_iter(rows.iter().map(|(_, command)| command).chain(&theirs)))?;
    let (our_rounds, their_rounds) = rounds.split_at(rows.len());
    let compare = |name: &str, ours: &[Value], decoder: usize| {
        let case = Case { name, peer: DECODERS[decoder].1, key: KEY, unit: "views/s" };
        case.of(ours, KEY, &their_rounds[decoder])
    };
    let speeds =
        their_rounds.iter().map(|rounds| median_of(rounds, KEY)).collect::<Result<Vec<_>>>()?;
    let fastest = (0..speeds.len()).max_by(|&a, &b| speeds[a].total_cmp(&speeds[b])).unwrap_or(0);
    let beside_fastest =
        rows.iter().zip(our_rounds).map(|((name, _), ours)| compare(name, ours, fastest));
    beside_fastest
        .chain([compare("The same, beside a full decode", &our_rounds[rows.len() - 1], 0)])
        .collect()
}

struct Store {
    path: PathBuf,
    /// Its size, and how long it took to make.
    cost: String,
}

impl Store {
    fn prepare(
        Bench { sh, tallow, data, .. }: &Bench<'_>,
        folder: &Path,
        pixels: &str,
    ) -> Result<Self> {
        let path = data.join(format!("scenes.{pixels}"));
        let start = Instant::now();
        let made = figures(&cmd!(
            sh,
            "{tallow} scenes prepare {folder} --out {path} --size 256x256 --pixels {pixels} --json"
        ))?;
        let seconds = start.elapsed().as_secs_f64();
        let megabytes = made["bytes"].as_f64().context("the store has no size")? / 1e6;
        Ok(Self { path, cost: format!("{megabytes:.0} MB, made beforehand in {seconds:.1} s") })
    }
}
