//! One row of a batch: a source's views, checked, normalised and augmented.

use rayon::prelude::*;

use crate::normalise::{Normalised, normalise};
use crate::pose::Pose;
use crate::{Bucket, SceneRequest, SceneSource, Size, SourceError, View};

pub(crate) struct Sample {
    pub(crate) scene: usize,
    /// The inputs, then the targets.
    pub(crate) views: Vec<View>,
    /// From the scene's world to the batch's, before the scale.
    pub(crate) transform: [[f64; 4]; 4],
    pub(crate) scale: f64,
    pub(crate) is_flipped: bool,
}

impl Sample {
    pub(crate) fn load(
        source: &dyn SceneSource,
        request: SceneRequest<'_>,
    ) -> Result<Self, SourceError> {
        let SceneRequest { scene, bucket, config, .. } = request;
        let changes = config.augment.draw(request.rng.named("augment"));
        let to_load = config.augment.to_load(bucket);
        let mut views = source.load(SceneRequest { bucket: &to_load, ..request })?;
        let mut poses = checked_poses(&views, &to_load)?;
        for view in &mut views {
            keep_if(config.depth, &mut view.depth, view.frame, "depth map", to_load.size)?;
            keep_if(config.masks, &mut view.mask, view.frame, "mask", to_load.size)?;
        }

        let Normalised { transform, scale } = normalise(&mut poses, bucket.inputs, config.poses);
        views.par_iter_mut().zip(poses).try_for_each(|(view, pose)| {
            view.c2w = pose.rows();
            changes.apply(view, bucket.size)?;
            view.depth.iter_mut().for_each(|depth| *depth *= scale as f32);
            Ok::<_, String>(())
        })?;
        let mut transform = transform.rows();
        if changes.is_flipped {
            transform[0] = transform[0].map(|number| 0.0 - number);
        }
        Ok(Self { scene, views, transform, scale, is_flipped: changes.is_flipped })
    }
}

fn checked_poses(views: &[View], bucket: &Bucket) -> Result<Vec<Pose>, String> {
    let &Bucket { size: Size { height, width }, inputs, targets, .. } = bucket;
    if views.len() != inputs + targets {
        return Err(format!("the source gave {} views for {inputs}+{targets}", views.len()));
    }
    let pose_of = |view: &View| match view.pixels.dim() {
        found if found != (height, width, 3) => {
            Err(format!("the pixels are {found:?}, not ({height}, {width}, 3)"))
        }
        _ if !view.intrinsics.iter().all(|&x| (x as f32).is_finite()) => {
            Err("the intrinsics are not finite".into())
        }
        _ => Pose::from_rows(&view.c2w),
    };
    let placed = |view| pose_of(view).map_err(|problem| format!("frame {}: {problem}", view.frame));
    views.iter().map(placed).collect()
}

/// Drops a map that is not wanted. One that is must be there, at `size`.
fn keep_if<T>(
    is_wanted: bool,
    map: &mut Option<ndarray::Array2<T>>,
    frame: usize,
    what: &str,
    Size { height, width }: Size,
) -> Result<(), String> {
    match map.as_ref().map(|map| map.dim()) {
        _ if !is_wanted => *map = None,
        Some(found) if found == (height, width) => {}
        Some(found) => {
            return Err(format!("frame {frame}: the {what} is {found:?}, not ({height}, {width})"));
        }
        None => return Err(format!("frame {frame} has no {what}")),
    }
    Ok(())
}
