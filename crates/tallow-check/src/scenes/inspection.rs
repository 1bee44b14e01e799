//! Looks at some views of one scene, and keeps what the check `data` needs of them.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use tallow_loader::{Fingerprint, Rng};
use tallow_multiview::{SceneFolder, SceneInfo, View};

use super::geometry::Pose;
use super::pose_fit::{self, PoseFit};

const LONGEST_SIDE: usize = 384;
/// An image is blank if no pixel is further than this from the first, in any channel.
const BLANK_RANGE: u8 = 3;
/// Focal lengths, in image widths: fields of view from 157° down to 0.6°.
const FOCAL_LENGTHS: std::ops::Range<f64> = 0.1..100.0;
/// Where a principal point usually lies, as a share of the image's width or height.
const CENTRES: std::ops::Range<f64> = 0.3..0.7;

pub(super) struct Inspection {
    pub(super) info: SceneInfo,
    pub(super) images: Vec<Image>,
    /// Whether it has several views, all with one pose.
    pub(super) is_still: bool,
    /// `None` if the cameras don't move or the intrinsics are impossible, so that no pose could
    /// fit.
    pub(super) pose_fit: Option<PoseFit>,
    pub(super) odd_intrinsics: Option<OddIntrinsics>,
    /// The farthest depth in its views, as a multiple of the least step between two cameras.
    pub(super) depth_reach: Option<f64>,
}

pub(super) struct Image {
    pub(super) path: PathBuf,
    pub(super) hash: u64,
    pub(super) is_blank: bool,
}

pub(super) struct OddIntrinsics {
    /// Such as `a.png has a focal length of 0.002 times its width`.
    pub(super) seen: String,
    /// Whether no real camera has them. Others may be the result of a crop.
    pub(super) is_impossible: bool,
}

pub(super) fn inspect(
    folder: &SceneFolder,
    scene: usize,
    most_views: usize,
    rng: Rng,
) -> Result<Inspection> {
    let info = folder.info(scene).map_err(|error| anyhow!("{error}"))?.clone();
    let poses: Vec<_> = folder.poses(scene)?.iter().map(Pose::of).collect();
    let chosen = neighbouring_views(&poses, most_views, rng);
    let views = folder.whole_views(scene, &chosen, LONGEST_SIDE)?;

    let is_still = poses.len() > 1 && poses.iter().all(|pose| *pose == poses[0]);
    let odd_intrinsics = views.iter().find_map(odd_intrinsics);
    let is_explained = is_still || odd_intrinsics.as_ref().is_some_and(|odd| odd.is_impossible);
    let pose_fit = if is_explained {
        None
    } else {
        Some(pose_fit::judge(&views, &folder.tie_points(scene, &chosen)?, info.layout)?)
    };
    Ok(Inspection {
        info,
        images: views.iter().map(Image::of).collect(),
        is_still,
        pose_fit,
        odd_intrinsics,
        depth_reach: depth_reach(&views),
    })
}

/// The farthest depth, measured against the closest two cameras and not the whole path, since a long
/// drive is longer than anything that is seen from it.
fn depth_reach(views: &[View]) -> Option<f64> {
    let depths = views.iter().flat_map(|view| &view.depth).flatten().copied();
    let farthest = depths.filter(|&depth| depth > 0.0).reduce(f32::max)?;
    let apart =
        |[a, b]: &[View; 2]| (0..3).map(|i| (a.c2w[i][3] - b.c2w[i][3]).abs()).fold(0.0, f64::max);
    let closest = views.array_windows().map(apart).filter(|&apart| apart > 0.0).reduce(f64::min)?;
    Some(f64::from(farthest) / closest)
}

/// Random views, each with some that are likely to show the same things: later frames, and the view
/// with the most similar rotation. That choice is the same under any convention for poses.
fn neighbouring_views(poses: &[Pose], most: usize, mut rng: Rng) -> Vec<usize> {
    let mut anchors: Vec<_> = (0..poses.len()).collect();
    let mut chosen = Vec::new();
    for &mut anchor in rng.choose(&mut anchors, most) {
        let alignment = |view: &usize| poses[anchor].alignment(&poses[*view]);
        let others = (0..poses.len()).filter(|view| view.abs_diff(anchor) > 1);
        let most_alike = others.max_by(|a, b| alignment(a).total_cmp(&alignment(b)));
        for view in [anchor, anchor + 1, anchor + 5].into_iter().chain(most_alike) {
            if view < poses.len() && chosen.len() < most && !chosen.contains(&view) {
                chosen.push(view);
            }
        }
    }
    chosen.sort_unstable();
    chosen
}

impl Image {
    fn of(view: &View) -> Self {
        let pixels = view.pixels.as_standard_layout();
        let bytes = pixels.as_slice().unwrap_or_default();
        let (colours, _) = bytes.as_chunks::<3>();
        let is_like_first =
            |colour: &[u8; 3]| (0..3).all(|at| colour[at].abs_diff(colours[0][at]) <= BLANK_RANGE);
        Self {
            path: view.path.clone(),
            hash: Fingerprint::new().bytes(bytes).finish(),
            is_blank: colours.iter().all(is_like_first),
        }
    }
}

fn odd_intrinsics(view: &View) -> Option<OddIntrinsics> {
    let (height, width, _) = view.pixels.dim();
    let [fx, fy, cx, cy] = view.intrinsics;
    let focal = [fx / width as f64, fy / width as f64];
    let across = cx / width as f64;
    let down = cy / height as f64;
    let is_impossible = !focal.iter().all(|focal| FOCAL_LENGTHS.contains(focal));
    let is_off_centre = !CENTRES.contains(&across) || !CENTRES.contains(&down);
    (is_impossible || is_off_centre).then(|| OddIntrinsics {
        seen: format!(
            "{} has a focal length of {:.3} times its width, and its principal point {:.1}% across and {:.1}% down",
            view.path.display(),
            focal[0],
            100.0 * across,
            100.0 * down
        ),
        is_impossible,
    })
}
