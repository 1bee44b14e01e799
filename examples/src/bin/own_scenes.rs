//! A scene source of your own: views that are rendered when they are asked for.
//!
//! `own_scenes [SHEET.png]` also writes a picture of the first batch.

use anyhow::Result;
use ndarray::Array3;
use tallow_loader::Rng;
use tallow_multiview::{
    SceneConfig, SceneDataset, SceneRequest, SceneSource, Size, SourceError, View,
};

const VIEWS: usize = 10;

/// Each scene is a striped wall at z = 1, and its cameras slide along x.
struct Walls;

impl SceneSource for Walls {
    fn scenes(&self) -> usize {
        40
    }

    fn views(&self, _scene: usize) -> Option<usize> {
        Some(VIEWS)
    }

    fn load(&self, mut request: SceneRequest<'_>) -> Result<Vec<View>, SourceError> {
        let (Size { height, width }, mut rng) =
            (request.bucket.size, Rng::new(&[request.scene as u64]));
        let colour = [(); 3].map(|()| rng.below(256) as u8);
        let focal = width as f64;
        let cx = width as f64 / 2.0;
        let cy = height as f64 / 2.0;
        let view = |frame: usize| {
            let x = frame as f64 / 20.0;
            let pixels = Array3::from_shape_fn((height, width, 3), |(_, column, channel)| {
                let on_wall = x + (column as f64 + 0.5 - cx) / focal;
                if (on_wall * 10.0).sin() > 0.0 { colour[channel] } else { 255 }
            });
            // Camera to world, with OpenCV's axes.
            let c2w = [[1., 0., 0., x], [0., 1., 0., 0.], [0., 0., 1., 0.], [0., 0., 0., 1.]];
            View::new(pixels, [focal, focal, cx, cy], c2w, frame)
        };
        Ok(request.choose_frames(VIEWS)?.into_iter().map(view).collect())
    }
}

fn main() -> Result<()> {
    let mut config = SceneConfig::default();
    config.buckets = vec!["64x96:2+1:8".parse()?, "32x48:6+2:2".parse()?];
    let scenes = SceneDataset::new(Walls, config)?;
    let mut sheet = std::env::args().nth(1);
    let mut seen = 0;
    for batch in scenes.train()?.epoch(0) {
        let batch = batch?;
        println!("bucket {}: inputs {:?}", batch.bucket, batch.inputs.images.dim());
        seen += batch.real_rows;
        sheet.take().map(|path| std::fs::write(path, batch.contact_sheet())).transpose()?;
    }
    println!("{seen} scenes in the epoch");
    Ok(())
}
