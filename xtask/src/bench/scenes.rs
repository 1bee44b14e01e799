use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate, figures, median};
use crate::peers;

const DECODERS: [(&str, &str); 3] = [
    ("pillow", "DataLoader, Pillow"),
    ("draft", "DataLoader, Pillow's draft mode"),
    ("opencv", "DataLoader, OpenCV"),
];
const LEAST_PSNR_DB: f64 = 40.0;

pub fn workload(bench @ Bench { sh, photos, .. }: &Bench<'_>) -> Result<PathBuf> {
    let (python, mut hasher) = (peers::TORCH.python(sh)?, DefaultHasher::new());
    photos.hash(&mut hasher);
    bench.workload(&format!("scenes-{:x}", hasher.finish()), |folder| {
        let photos = photos.iter().flat_map(|photos| ["--photos".as_ref(), photos.as_os_str()]);
        Ok(cmd!(sh, "{python} xtask/peers/scenes.py make {folder} {photos...}").run()?)
    })
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let (python, folder) = (peers::TORCH.python(sh)?, workload(bench)?);
    let quality =
        figures(&cmd!(sh, "{python} xtask/peers/scenes.py psnr {folder} --tallow {tallow}"))?;
    eprintln!("against Pillow's full decode: {quality}");
    ensure!(
        quality["least_psnr_db"].as_f64() >= Some(LEAST_PSNR_DB),
        "our pixels differ from Pillow's: {quality}"
    );

    let [a, b, c] = DECODERS.map(|(decoder, _)| {
        cmd!(sh, "{python} xtask/peers/scenes.py time {folder} --decoder {decoder}")
    });
    let rounds = alternate(&[&cmd!(sh, "{tallow} bench scenes {folder} --json"), &a, &b, &c])?;
    let compare = |name, decoder: usize| {
        Case { name, peer: DECODERS[decoder].1, key: "views_per_s", unit: "views/s" }.of(
            &rounds[0],
            "views_per_s",
            &rounds[decoder + 1],
        )
    };
    let all = (0..DECODERS.len())
        .map(|decoder| compare("Scene batches", decoder))
        .collect::<Result<Vec<_>>>()?;
    let fastest = all.into_iter().min_by(|a, b| median(&a.ratios).total_cmp(&median(&b.ratios)));
    Ok(vec![fastest.context("there is no decoder")?, compare("The same, beside a full decode", 0)?])
}
