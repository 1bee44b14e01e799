//! Whether a scene's poses fit its pictures. Errors are in pixels of views up to 384 wide.

use rayon::prelude::*;
use tallow_multiview::{Layout, TiePoint, View};

use super::conventions::Convention;
use super::geometry::{Camera, Epipolar, distance};
use super::matching::{self, Match};
use super::{features, picture};

const FEWEST_MATCHES: usize = 12;
/// A point that moves less fits any convention, and may be a watermark or a turntable's backdrop.
const LEAST_MOTION: f64 = 3.0;
/// Right poses give under 1 pixel on real scenes. Between these two, nothing is claimed.
const FITS: f64 = 1.25;
const MISFITS: f64 = 2.5;
/// Another convention is named if it fits, and does so this many times better.
const CLEARLY_BETTER: f64 = 3.0;

pub(super) enum PoseFit {
    /// With the median error.
    Fits(f64),
    Misfit(Misfit),
    CannotTell,
}

pub(super) struct Misfit {
    pub(super) error: f64,
    pub(super) pairs: usize,
    pub(super) evidence: Evidence,
    /// A convention that fits, with its error.
    pub(super) better: Option<(Convention, f64)>,
    /// A typical pair, as positions among the views, and its picture.
    pub(super) example: [usize; 2],
    pub(super) png: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    TiePoints,
    Pictures,
    /// The reconstruction agrees with itself, but not with the images.
    PicturesAgainstTiePoints,
}

/// Two views that share enough points.
struct Pair {
    views: [usize; 2],
    matches: Vec<Match>,
}

struct Scene<'a> {
    views: &'a [View],
    cameras: Vec<Camera>,
    layout: Layout,
}

/// The reconstruction's points decide where there are any, unless the pictures clearly disagree:
/// the points can't see images that were swapped, and may be stale where cameras were rescaled.
pub(super) fn judge(
    views: &[View],
    tie_points: &[Vec<TiePoint>],
    layout: Layout,
) -> anyhow::Result<PoseFit> {
    let scene = Scene { views, cameras: views.iter().map(Camera::of).collect(), layout };
    let by_id = scene
        .pairs(|pair| matching::by_id(pair.map(|at| (&scene.cameras[at], &tie_points[at][..]))));
    let features: Vec<_> = views.par_iter().map(|view| features::detect(&view.pixels)).collect();
    let by_appearance =
        scene.pairs(|[first, second]| matching::by_appearance(&features[first], &features[second]));

    let by_points = scene.judge(&by_id, Evidence::TiePoints)?;
    Ok(match (by_points, scene.judge(&by_appearance, Evidence::Pictures)?) {
        (PoseFit::Fits(_), PoseFit::Misfit(misfit)) => {
            PoseFit::Misfit(Misfit { evidence: Evidence::PicturesAgainstTiePoints, ..misfit })
        }
        (PoseFit::CannotTell, by_pictures)
        | (PoseFit::Misfit(_), by_pictures @ PoseFit::Fits(_)) => by_pictures,
        (by_points, _) => by_points,
    })
}

impl Scene<'_> {
    fn pairs(&self, matches: impl Fn([usize; 2]) -> Vec<Match> + Sync) -> Vec<Pair> {
        let all: Vec<_> = (0..self.views.len())
            .flat_map(|second| (0..second).map(move |first| [first, second]))
            .collect();
        let pair = |views| {
            let mut matches = matches(views);
            matches.retain(|&[here, there]| distance(here, there) >= LEAST_MOTION);
            (matches.len() >= FEWEST_MATCHES).then_some(Pair { views, matches })
        };
        all.into_par_iter().filter_map(pair).collect()
    }

    fn judge(&self, pairs: &[Pair], evidence: Evidence) -> anyhow::Result<PoseFit> {
        if pairs.is_empty() {
            return Ok(PoseFit::CannotTell);
        }
        let errors = self.errors(pairs, Convention::STATED);
        let error = quantile(errors.clone(), 0.5);
        if error <= FITS {
            return Ok(PoseFit::Fits(error));
        }
        let better = match self.best_other(pairs) {
            Some((convention, other)) if other <= FITS && error > CLEARLY_BETTER * other => {
                Some((convention, other))
            }
            _ => None,
        };
        // Symmetric objects and repeated patterns give some pairs false matches, but not most.
        let do_most_misfit = pairs.len() > 1 && quantile(errors.clone(), 0.25) > MISFITS;
        if better.is_none() && !do_most_misfit {
            return Ok(PoseFit::CannotTell);
        }
        let misfits = pairs.iter().zip(errors).filter(|&(_, own)| own >= error);
        let example = misfits
            .map(|(pair, _)| pair)
            .max_by_key(|pair| pair.matches.len())
            .unwrap_or(&pairs[0]);
        let png =
            picture::epipolar_lines(example.views.map(|at| &self.views[at]), &example.matches)?;
        Ok(PoseFit::Misfit(Misfit {
            error,
            pairs: pairs.len(),
            evidence,
            better,
            example: example.views,
            png,
        }))
    }

    /// The other convention that fits best, with its error. The simplest wins a near tie.
    fn best_other(&self, pairs: &[Pair]) -> Option<(Convention, f64)> {
        let with_error = |convention| (convention, quantile(self.errors(pairs, convention), 0.5));
        Convention::others()
            .map(with_error)
            .reduce(|best, next| if next.1 < 0.8 * best.1 { next } else { best })
    }

    /// The median epipolar error of each pair.
    fn errors(&self, pairs: &[Pair], convention: Convention) -> Vec<f64> {
        let of_pair = |pair: &Pair| {
            let [first, second] = pair.views.map(|at| {
                let mut camera = self.cameras[at];
                camera.pose = convention.corrected(camera.pose, self.layout);
                camera
            });
            let error = |&[here, there]: &Match| Epipolar::new(&first, here, &second).error(there);
            quantile(pair.matches.iter().map(error).collect(), 0.5)
        };
        pairs.iter().map(of_pair).collect()
    }
}

/// `values` is not empty.
pub(super) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}
