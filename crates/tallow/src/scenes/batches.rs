use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use ndarray::{Array, Array2, Array4, ArrayView2, Axis, RemoveAxis, concatenate, s};
use serde_json::json;
use tallow_multiview::{Bucket, Poses, SceneBatch, SceneConfig, SceneDataset, Views};

use crate::Usage;
use crate::batches::{BatchFlags, Part, nested};
use crate::output::Output;
use crate::table::abridged;

/// Print one epoch's batches, as a model would get them
#[derive(Args)]
#[command(
    after_help = "Example:\n  tallow scenes batches data/scenes --bucket 224x224:6+2:4 --limit 3 --png sheets"
)]
pub struct Arguments {
    /// One scene, a folder of them, a file that lists them, or a store
    dir: PathBuf,
    /// A shape of batch; give several to draw among them
    #[arg(long, value_name = "HxW:INPUTS+TARGETS:BATCH", num_args = 1..)]
    bucket: Vec<Bucket>,
    /// The frame of the poses: world, first or mean [default: mean]
    #[arg(long)]
    poses: Option<Poses>,
    /// Load depth maps
    #[arg(long)]
    depth: bool,
    /// Load masks
    #[arg(long)]
    masks: bool,
    /// JSON that fixes each scene's views, such as pixelSplat's evaluation index
    #[arg(long, value_name = "FILE")]
    frames: Option<PathBuf>,
    /// How often an epoch draws each scene [default: 1]
    #[arg(long, value_name = "N")]
    samples_per_scene: Option<u32>,
    /// The share of the scenes to hold out for validation, such as 0.05 [default: 0]
    #[arg(long, value_name = "SHARE")]
    validation: Option<f64>,
    /// The share of the scenes to hold out for the final test [default: 0]
    #[arg(long, value_name = "SHARE")]
    test: Option<f64>,
    /// Fail on a scene that cannot be loaded, instead of replacing it
    #[arg(long)]
    strict: bool,
    /// Write a contact sheet of each batch into this folder
    #[arg(long, value_name = "DIR")]
    png: Option<PathBuf>,
    #[command(flatten)]
    flags: BatchFlags,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let scenes = SceneDataset::open(&self.dir, self.config()?)?;
        let loader = match self.flags.split {
            Part::One(split) => scenes.split(split)?,
            Part::All => scenes.all()?,
        };
        let mut number = 0;
        self.flags.for_each(&loader, output, |output, batch| {
            if let Some(folder) = &self.png {
                let path = folder.join(format!("batch-{number:05}.png"));
                tallow_files::check_replaceable(&path, "picture", |head| {
                    head.starts_with(b"\x89PNG")
                })?;
                tallow_files::write_atomically(path, &batch.contact_sheet())?;
                number += 1;
            }
            print(output, &batch)
        })
    }

    fn config(&self) -> Result<SceneConfig> {
        let mut config = self.flags.config_file()?.scenes()?;
        if self.flags.batch_size.is_some() {
            let advice =
                "the batch size of scenes is the last number of --bucket, as in 224x224:6+2:4";
            return Err(Usage(advice.into()).into());
        }
        self.flags.apply(&mut config.loader)?;
        config.poses = self.poses.unwrap_or(config.poses);
        config.depth |= self.depth;
        config.masks |= self.masks;
        config.frames = self.frames.clone().or(config.frames);
        config.samples_per_scene = self.samples_per_scene.unwrap_or(config.samples_per_scene);
        config.validation = self.validation.unwrap_or(config.validation);
        config.test = self.test.unwrap_or(config.test);
        if self.flags.split == Part::All {
            config.validation = 0.0;
            config.test = 0.0;
        }
        config.strict |= self.strict;
        if !self.bucket.is_empty() {
            config.buckets.clone_from(&self.bucket);
        }
        if config.buckets.is_empty() {
            let advice = "give a --bucket such as 224x224:6+2:4, or a --config that has buckets";
            return Err(Usage(advice.into()).into());
        }
        Ok(config)
    }
}

fn print(output: &mut Output, batch: &SceneBatch) -> Result<()> {
    let SceneBatch { bucket, inputs, targets, scenes, replaced, .. } = batch;
    let real = batch.real_rows;
    let paths = |views: &Views| views.paths.map(|path| path.display().to_string());
    let mut line = json!({
        "bucket": bucket,
        "scenes": scenes[..real],
        "replaced": replaced[..real],
        "images": nested(&joined(&paths(inputs), &paths(targets))?, real),
        "frames": nested(&joined(&inputs.frames, &targets.frames)?, real),
        "intrinsics": nested(&joined(&inputs.intrinsics, &targets.intrinsics)?, real),
        "c2w": nested(&joined(&inputs.c2w, &targets.c2w)?, real),
        "transform": nested(&batch.transform, real),
        "scale": nested(&batch.scale, real),
        "flipped": batch.flipped[..real],
        "filler": scenes.len() - real,
    });
    if let Some((inputs, targets)) = inputs.depth.as_ref().zip(targets.depth.as_ref()) {
        line["mean_depth"] = json!(nested(&each_view(&joined(inputs, targets)?, mean_depth), real));
    }
    if let Some((inputs, targets)) = inputs.masks.as_ref().zip(targets.masks.as_ref()) {
        line["mask_share"] = json!(nested(&each_view(&joined(inputs, targets)?, kept_share), real));
    }

    let (_, count, _, height, width) = inputs.images.dim();
    let shape = format!("{height}x{width}:{count}+{}:{real}", targets.frames.ncols());
    let marked = scenes[..real]
        .iter()
        .zip(replaced)
        .map(|(name, &replaced)| format!("{name}{}", if replaced { " (stands in)" } else { "" }));
    output.item(
        &line,
        [("bucket", bucket.to_string()), ("shape", shape), ("scenes", abridged(marked))],
    )
}

/// Each scene's inputs, and then its targets.
fn joined<T: Clone, D: RemoveAxis>(
    inputs: &Array<T, D>,
    targets: &Array<T, D>,
) -> Result<Array<T, D>> {
    Ok(concatenate(Axis(1), &[inputs.view(), targets.view()])?)
}

fn each_view<T>(maps: &Array4<T>, figure: fn(ArrayView2<'_, T>) -> f64) -> Array2<f64> {
    let (scenes, views, _, _) = maps.dim();
    Array2::from_shape_fn((scenes, views), |(scene, view)| {
        figure(maps.slice(s![scene, view, .., ..]))
    })
}

/// The mean over the pixels that have a depth. If none has, it is NaN, which JSON shows as null.
fn mean_depth(depth: ArrayView2<'_, f32>) -> f64 {
    let known = depth.iter().filter(|&&z| z > 0.0).map(|&z| f64::from(z));
    known.clone().sum::<f64>() / known.count() as f64
}

fn kept_share(mask: ArrayView2<'_, u8>) -> f64 {
    mask.iter().filter(|&&kept| kept > 0).count() as f64 / mask.len() as f64
}
