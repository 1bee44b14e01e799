//! Learns a flow from control cells to perturbed ones, and scores it on the conditions that are held
//! out. Stop it at any moment, and the same command line goes on.

mod encoder;
mod model;

use std::path::PathBuf;

use anyhow::{Context, Result};
use candle_core::{DType, Device};
use clap::Parser;
use ndarray::{ArrayView2, s};
use tallow_cells::{BatchGenes, ChangeScore, GrnConfig, GrnDataset, Selection, Split};
use tallow_mlflow::{Run, RunConfig, Status};
use tallow_ops::Noise;
use tallow_train::{
    Checkpoint, Checkpoints, FusedAdamW, Group, Parameters, SaveTimes, Saved, Schedule,
};

use crate::model::Flow;

/// Train a flow from control cells to perturbed cells, and score it on held-out conditions
#[derive(Parser)]
struct Arguments {
    /// An .h5ad file, a Zarr folder or a store
    screen: PathBuf,
    /// The folder for the cache of attention and the checkpoints
    out: PathBuf,
    /// The conditions to predict, joined by commas
    #[arg(long, value_delimiter = ',', required_unless_present = "config")]
    hold_out: Vec<String>,
    /// TOML with a table `cells`
    #[arg(long)]
    config: Option<PathBuf>,
    #[arg(long, default_value_t = 10_000)]
    steps: u64,
    /// The learning rate at its peak
    #[arg(long, default_value_t = 3e-3)]
    lr: f64,
    /// Decides the first weights, the pairs and the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Steps between checkpoints
    #[arg(long, default_value_t = 1000)]
    save_every: u64,
}

fn main() -> Result<()> {
    tallow_ops::keep_freed_memory();
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let arguments = Arguments::parse();
    let group = Group::alone();
    let device = group.device()?;
    let screen = open_with_attention(&arguments, &device)?;

    let parameters = Parameters::new(arguments.seed);
    let model = Flow::new(&screen, parameters.builder(DType::F32, &device))?;
    let schedule = Schedule::cosine(arguments.lr, arguments.steps);
    // A screen has few cells of each condition, and without a strong decay the model learns their noise.
    let mut optimizer = FusedAdamW::new(&parameters, schedule)?.with_weight_decay(1.0);
    let mut save_times = SaveTimes::every(arguments.save_every, &group)?;
    let mut checkpoints = Checkpoints::new(arguments.out.join("checkpoints"), 2, &group);
    let saved = checkpoints.load_with(&parameters, &mut [&mut optimizer])?;
    let mut batches = screen.train()?.epochs(..);
    if let Some(saved) = &saved {
        batches = batches.resume(&saved.cursor).with_context(|| {
            format!("{} holds another job's checkpoint; name a new folder", arguments.out.display())
        })?;
    }
    let mut batches = batches.on_device(&device)?;
    // Opened last, so that a refused resume does not mark the earlier run as failed.
    let log = open_log(&arguments, saved.as_ref())?;

    while optimizer.steps() < arguments.steps
        && let Some(batch) = batches.next().transpose()?
    {
        let step = optimizer.steps() + 1;
        let loss = model.loss(&batch, &Noise::new(arguments.seed).at_step(step))?;
        optimizer.backward_step(&loss)?;
        log.add("train/loss", &loss);
        log.commit_or_warn(step);
        if save_times.is_due(step)? || step == arguments.steps {
            log.flush_or_warn();
            let checkpoint = Checkpoint::new(step, batches.cursor(), log.id(), ());
            checkpoints.save_with(&parameters, &[&optimizer], &checkpoint)?;
        }
        if save_times.is_stopping() {
            log.end_as(Status::Killed)?;
            return Ok(());
        }
    }

    let without_graph = Flow::new(&screen, parameters.inference_builder(DType::F32, &device))?;
    let ChangeScore { pearson, baseline, conditions, .. } =
        score(&without_graph, &screen, &device)?;
    log.write(optimizer.steps(), [("val/pearson", pearson), ("val/baseline", baseline)]);
    log.end()?;
    for (condition, pearson) in conditions {
        println!("{condition:24} {pearson:.3}");
    }
    println!(
        "Pearson of the mean change: {pearson:.3}; the training conditions' mean: {baseline:.3}"
    );
    Ok(())
}

/// The screen, with `z_stats` and with the labels of the columns in which its pairs agree.
fn open_with_attention(arguments: &Arguments, device: &Device) -> Result<GrnDataset> {
    let config = config(arguments)?;
    let screen = GrnDataset::open(&arguments.screen, config.clone())?;
    // This fails now if nothing is held out.
    screen.validation()?;
    let cache = arguments.out.join("attention.delta");
    let checkpoints = arguments.out.join("checkpoints");
    if !checkpoints.exists() || Saved::all(&checkpoints)?.is_empty() {
        log::info!("filling {}", cache.display());
        encoder::fill_cache(&screen, &cache, device)?;
    }
    Ok(screen.with_config(config.with_delta(cache).with_obs(screen.matched_columns()))?)
}

fn config(arguments: &Arguments) -> Result<GrnConfig> {
    #[derive(serde::Deserialize)]
    struct File {
        cells: GrnConfig,
    }

    let mut config = GrnConfig::default();
    if let Some(path) = &arguments.config {
        let file = toml::from_str::<File>(&tallow_files::read_text(path)?);
        config = file.with_context(|| path.display().to_string())?.cells;
    }
    if !arguments.hold_out.is_empty() {
        config = config.with_hold_out(Selection::Names(arguments.hold_out.clone()));
    }
    // The model has a weight for each gene, so every batch needs the same ones.
    Ok(config.with_genes(BatchGenes::All).with_seed(arguments.seed))
}

fn open_log(arguments: &Arguments, saved: Option<&Checkpoint>) -> Result<Run> {
    let name = arguments.out.file_name().unwrap_or_default().to_string_lossy();
    let log = Run::open("cells", &name, saved.and_then(Checkpoint::run), RunConfig::from_env())?;
    log.param("steps", &arguments.steps)?;
    log.param("lr", &arguments.lr)?;
    log.param("seed", &arguments.seed)?;
    Ok(log)
}

/// Predicts every control under every held-out condition.
fn score(model: &Flow, screen: &GrnDataset, device: &Device) -> Result<ChangeScore> {
    let mut scorer = screen.scorer(Split::Val)?;
    for controls in screen.controls()?.epoch(0).on_device(device)? {
        let controls = controls?;
        let real = controls.real_rows;
        for condition in screen.held_out() {
            let ids = screen.conditions().ids(condition).context("no such condition")?;
            let predicted = model.predict(&controls, &ids)?.flatten_all()?.to_vec1()?;
            let predicted = ArrayView2::from_shape(controls.host.cell_data.dim(), &predicted)?;
            scorer.add(condition, &controls.host.cells[..real], predicted.slice(s![..real, ..]))?;
        }
    }
    Ok(scorer.score()?)
}
