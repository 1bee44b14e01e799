//! `tallow scenes`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use ndarray::{Axis, concatenate};
use serde_json::json;
use tallow_loader::Order;
use tallow_multiview::{Bucket, Poses, SceneBatch, SceneConfig, SceneDataset, SceneInfo};

use crate::Usage;
use crate::batches::{BatchFlags, nested};
use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::stderr::each_sound;
use crate::table::abridged;

#[derive(Subcommand)]
pub enum Command {
    /// Show each scene's layout and how many of its images are there
    #[command(after_help = "Example:\n  tallow scenes info data/scenes")]
    Info {
        /// One scene, a folder of them, or a file that lists them
        dir: PathBuf,
        /// TOML with the dataset's settings, such as `undistort` and `image_folder`
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Print one epoch's batches, as a model would get them
    #[command(
        after_help = "Example:\n  tallow scenes batches data/scenes --bucket 224x224:6+2:4 --limit 3 --png sheets"
    )]
    Batches {
        /// One scene, a folder of them, or a file that lists them
        dir: PathBuf,
        /// A shape of batch; give several to draw among them
        #[arg(long, value_name = "HxW:INPUTS+TARGETS:BATCH", num_args = 1..)]
        bucket: Vec<Bucket>,
        /// The frame of the poses: world, first or mean [default: mean]
        #[arg(long)]
        poses: Option<Poses>,
        /// Fail on a scene that cannot be loaded, instead of replacing it
        #[arg(long)]
        strict: bool,
        /// Write a contact sheet of each batch into this folder
        #[arg(long, value_name = "DIR")]
        png: Option<PathBuf>,
        /// full, or blocks to read long runs and only this rank's share [default: full]
        #[arg(long)]
        order: Option<Order>,
        #[command(flatten)]
        flags: Box<BatchFlags>,
    },
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Info { dir, config } => {
                info(&dir, &ConfigFile::read(config.as_deref())?.scenes()?, output)
            }
            Self::Batches { dir, bucket, poses, strict, png, order, flags } => {
                let mut config = flags.config_file()?.scenes()?;
                flags.apply(
                    &mut config.seed,
                    &mut config.shard,
                    &mut config.threads,
                    &mut config.keep_remainder,
                )?;
                config.order = order.unwrap_or(config.order);
                config.poses = poses.unwrap_or(config.poses);
                config.strict |= strict;
                config.buckets = if bucket.is_empty() { config.buckets } else { bucket };
                if config.buckets.is_empty() {
                    return Err(Usage(
                        "give a --bucket such as 224x224:6+2:4, or a --config that has buckets"
                            .into(),
                    )
                    .into());
                }
                let mut numbers = 0..;
                flags.for_each(
                    &SceneDataset::open(dir, config)?.train()?,
                    output,
                    |output, batch| {
                        if let Some((folder, number)) = png.as_ref().zip(numbers.next()) {
                            tallow_files::write_atomically(
                                folder.join(format!("batch-{number:05}.png")),
                                &batch.contact_sheet(),
                            )?;
                        }
                        print_batch(output, &batch)
                    },
                )
            }
        }
    }
}

fn info(dir: &Path, config: &SceneConfig, output: &mut Output) -> Result<()> {
    each_sound(
        tallow_multiview::survey(dir, config)?,
        |SceneInfo { path, layout, listed, views, .. }| {
            let (path, format) = (path.display().to_string(), layout.to_string());
            output.item(
                &json!({"path": path, "format": format, "views": views, "listed": listed}),
                [
                    ("path", path),
                    ("format", format),
                    ("views", views.to_string()),
                    ("listed", listed.to_string()),
                ],
            )
        },
    )
}

fn print_batch(output: &mut Output, batch: &SceneBatch) -> Result<()> {
    let SceneBatch { bucket, inputs, targets, scenes, replaced, real_rows, .. } = batch;
    let (real, view) = (*real_rows, Axis(1));
    let [input_paths, target_paths] =
        [inputs, targets].map(|views| views.paths.map(|path| path.display().to_string()));
    let line = json!({
        "bucket": bucket,
        "scenes": scenes[..real],
        "replaced": replaced[..real],
        "images": nested(&concatenate(view, &[input_paths.view(), target_paths.view()])?, real),
        "frames": nested(&concatenate(view, &[inputs.frames.view(), targets.frames.view()])?, real),
        "intrinsics": nested(&concatenate(view, &[inputs.intrinsics.view(), targets.intrinsics.view()])?, real),
        "c2w": nested(&concatenate(view, &[inputs.c2w.view(), targets.c2w.view()])?, real),
        "filler": scenes.len() - real,
    });
    let (_, count, _, height, width) = inputs.images.dim();
    let marked = scenes[..real]
        .iter()
        .zip(replaced)
        .map(|(name, &replaced)| format!("{name}{}", if replaced { " (stands in)" } else { "" }));
    let shape = format!("{height}x{width}:{count}+{}:{real}", targets.frames.ncols());
    output.item(
        &line,
        [("bucket", bucket.to_string()), ("shape", shape), ("scenes", abridged(marked))],
    )
}
