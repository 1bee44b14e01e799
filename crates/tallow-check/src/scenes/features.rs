//! Corners with binary descriptors, after ORB but at one scale.

use std::sync::LazyLock;

use ndarray::Array3;
use tallow_loader::Rng;

use super::geometry::Pixel;

const MOST_FEATURES: usize = 500;
/// The radius of the patch that a descriptor reads, in pixels.
const RADIUS: isize = 12;
/// A corner's smaller eigenvalue, in squared grey levels a pixel. Below it is noise.
const WEAKEST: f32 = 2.0;

/// The pairs of offsets whose brightness a descriptor compares.
static PATTERN: LazyLock<Vec<[[f32; 2]; 2]>> = LazyLock::new(|| {
    let mut rng = Rng::new(&[]).named("descriptor");
    let mut offset = || loop {
        let [x, y] = [(); 2].map(|()| (rng.normal() * RADIUS as f64 * 0.45) as f32);
        if x.hypot(y) < RADIUS as f32 {
            return [x, y];
        }
    };
    (0..256).map(|_| [offset(), offset()]).collect()
});

pub(super) struct Feature {
    pub(super) pixel: Pixel,
    descriptor: [u64; 4],
}

impl Feature {
    /// How many of the 256 comparisons differ.
    pub(super) fn distance(&self, other: &Self) -> u32 {
        let [a, b, c, d] = self.descriptor;
        let [e, f, g, h] = other.descriptor;
        (a ^ e).count_ones() + (b ^ f).count_ones() + (c ^ g).count_ones() + (d ^ h).count_ones()
    }
}

/// The strongest corners of an RGB image.
pub(super) fn detect(pixels: &Array3<u8>) -> Vec<Feature> {
    let (height, width, _) = pixels.dim();
    let margin = RADIUS as usize + 1;
    if height.min(width) <= 2 * margin {
        return Vec::new();
    }
    let grey = Plane::grey(pixels);
    let strength = grey.corner_strength();
    let inside = (margin..height - margin)
        .flat_map(|y| (margin..width - margin).map(move |x| y * width + x));
    let mut corners: Vec<_> = inside.filter(|&at| strength.is_peak(at)).collect();
    corners.sort_by(|&a, &b| strength.values[b].total_cmp(&strength.values[a]));
    corners.truncate(MOST_FEATURES);

    let smooth = grey.blurred().blurred();
    let feature =
        |at| Feature { pixel: strength.subpixel_peak(at), descriptor: smooth.descriptor(at) };
    corners.into_iter().map(feature).collect()
}

/// One number for each pixel, row after row.
struct Plane {
    values: Vec<f32>,
    width: usize,
}

impl Plane {
    fn grey(pixels: &Array3<u8>) -> Self {
        let bytes = pixels.as_standard_layout();
        let (colours, _) = bytes.as_slice().unwrap_or_default().as_chunks();
        let level = |colour: &[u8; 3]| colour.map(f32::from).iter().sum::<f32>() / 3.0;
        Self { values: colours.iter().map(level).collect(), width: pixels.dim().1 }
    }

    /// Applies `filter` to each pixel and its neighbours `step` before and after it. The results at
    /// the edges mean nothing, and no feature is taken there.
    fn filtered(&self, step: usize, filter: impl Fn(f32, f32, f32) -> f32) -> Self {
        let mut values = self.values.clone();
        let after = self.values[step..].iter().zip(&self.values[2 * step..]);
        for ((value, &before), (&own, &after)) in
            values[step..].iter_mut().zip(&self.values).zip(after)
        {
            *value = filter(before, own, after);
        }
        Self { values, width: self.width }
    }

    fn blurred(&self) -> Self {
        let binomial = |before, own, after| (before + 2.0 * own + after) / 4.0;
        self.filtered(1, binomial).filtered(self.width, binomial)
    }

    /// Shi and Tomasi's measure: the smaller eigenvalue of the gradients' covariance.
    fn corner_strength(&self) -> Self {
        let slope = |before, _, after| (after - before) / 2.0;
        let across = self.filtered(1, slope);
        let down = self.filtered(self.width, slope);
        let mean_product = |a: &Self, b: &Self| {
            let values = a.values.iter().zip(&b.values).map(|(a, b)| a * b).collect();
            Self { values, width: self.width }.blurred().blurred().values
        };
        let xx = mean_product(&across, &across);
        let yy = mean_product(&down, &down);
        let xy = mean_product(&across, &down);
        let smaller = |((xx, yy), xy): ((f32, f32), f32)| {
            (xx + yy) / 2.0 - (((xx - yy) / 2.0).powi(2) + xy * xy).sqrt()
        };
        Self { values: xx.into_iter().zip(yy).zip(xy).map(smaller).collect(), width: self.width }
    }

    fn near(&self, at: usize, x: isize, y: isize) -> f32 {
        self.values[at.wrapping_add_signed(y * self.width as isize + x)]
    }

    fn is_peak(&self, at: usize) -> bool {
        let own = self.values[at];
        own > WEAKEST
            && (-2..=2).all(|y| (-2..=2).all(|x| (x, y) == (0, 0) || self.near(at, x, y) < own))
    }

    /// Where between the pixels a peak is, by a parabola on each axis.
    fn subpixel_peak(&self, at: usize) -> Pixel {
        let shift = |x: isize, y: isize| {
            let [before, own, after] =
                [-1, 0, 1].map(|step| f64::from(self.near(at, step * x, step * y)));
            (before - after) / (2.0 * (before - 2.0 * own + after))
        };
        [(at % self.width) as f64 + 0.5 + shift(1, 0), (at / self.width) as f64 + 0.5 + shift(0, 1)]
    }

    /// The pattern is turned towards the patch's bright side, so that a camera may roll.
    fn descriptor(&self, at: usize) -> [u64; 4] {
        let mut moment = [0.0f32; 2];
        for y in -RADIUS..=RADIUS {
            let reach = (RADIUS * RADIUS - y * y).isqrt();
            for x in -reach..=reach {
                moment[0] += x as f32 * self.near(at, x, y);
                moment[1] += y as f32 * self.near(at, x, y);
            }
        }
        let (sin, cos) = moment[1].atan2(moment[0]).sin_cos();
        let level = |[x, y]: [f32; 2]| {
            self.near(
                at,
                (cos * x - sin * y).round() as isize,
                (sin * x + cos * y).round() as isize,
            )
        };
        let mut words = [0; 4];
        for (bit, &[first, second]) in PATTERN.iter().enumerate() {
            words[bit / 64] |= u64::from(level(first) < level(second)) << (bit % 64);
        }
        words
    }
}
