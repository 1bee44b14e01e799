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
            if config.depth {
                check_map(view.depth.as_ref(), view.frame, "depth map", to_load.size)?;
            } else {
                view.depth = None;
            }
            if config.masks {
                check_map(view.mask.as_ref(), view.frame, "mask", to_load.size)?;
            } else {
                view.mask = None;
            }
        }

        let Normalised { transform, scale } = normalise(&mut poses, bucket.inputs, config.poses);
        views.par_iter_mut().zip(poses).try_for_each(|(view, pose)| {
            view.c2w = pose.rows();
            changes.apply(view, bucket.size)?;
            if let Some(depth) = &mut view.depth {
                *depth *= scale as f32;
            }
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
    let &Bucket { size, inputs, targets, .. } = bucket;
    if views.len() != inputs + targets {
        return Err(format!("the source gave {} views for {inputs}+{targets}", views.len()));
    }
    let mut poses = Vec::with_capacity(views.len());
    for view in views {
        let pose = checked_pose(view, size);
        poses.push(pose.map_err(|problem| format!("frame {}: {problem}", view.frame))?);
    }
    Ok(poses)
}

fn checked_pose(view: &View, Size { height, width }: Size) -> Result<Pose, String> {
    let found = view.pixels.dim();
    if found != (height, width, 3) {
        return Err(format!("the pixels are {found:?}, not ({height}, {width}, 3)"));
    }
    if !view.intrinsics.iter().all(|&x| (x as f32).is_finite()) {
        return Err("the intrinsics are not finite".into());
    }
    Pose::from_rows(&view.c2w)
}

/// A depth map or a mask that is wanted must be there, at the image's size.
fn check_map<T>(
    map: Option<&ndarray::Array2<T>>,
    frame: usize,
    what: &str,
    Size { height, width }: Size,
) -> Result<(), String> {
    let Some(map) = map else { return Err(format!("frame {frame} has no {what}")) };
    let found = map.dim();
    if found != (height, width) {
        return Err(format!("frame {frame}: the {what} is {found:?}, not ({height}, {width})"));
    }
    Ok(())
}
